"""The arguments of `keras-ctr`. Importing the package loads TensorFlow, so they stand outside: `--help` is instant."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

KINDS = (
    "categorical, numeric, text, vector, timestamp[:FORMAT or UNIT][@ZONE], "
    "hashed[:BUCKETS], multivalued[:SEPARATOR] or sequence:SHARED[:SEPARATOR]"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        from importlib import metadata  # only now, as it is slow to import

        try:
            print(f"keras-ctr {metadata.version('keras_ctr')}")
        except metadata.PackageNotFoundError:
            parser.error("keras_ctr is not installed, so its version is not known")
        parser.exit()


def _duration(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _threshold(text: str) -> tuple[str, float]:
    column, _, value = text.rpartition("=")
    return column, float(value)


def _list(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


_COLUMNS: dict[str, Any] = {"type": _list, "action": "extend", "default": [], "metavar": "COL,…"}


def _add_data(command: argparse.ArgumentParser, labelled: bool = True, nargs: str = "+") -> None:
    add = command.add_argument
    add(
        "data", nargs=nargs, metavar="DATA", help="files, globs or folders: CSV, TSV, Parquet, JSON Lines, libFM family"
    )
    add("--names", type=_list, metavar="A,B,…", help="the columns' names, for files with no header")
    add("--format", help="csv, tsv, parquet, jsonl, libfm, libsvm, libffm or yzx; by default as the file's name says")
    add("--field-map", metavar="FILE", help="for the libFM family: lines of field:value<TAB>index")
    add("--encoding", default="utf-8", help="of CSV and TSV (default: utf-8)")
    add(
        "--delimiter",
        type=lambda text: text.replace("\\t", "\t"),
        help="of CSV and TSV; by default, as the first line shows",
    )
    add("--quoting", action=argparse.BooleanOptionalAction, help="whether double quotes enclose cells, or are text")
    add("--escape", metavar="CHAR", help="what stands before a quote within a cell, such as Spark's backslash")
    if labelled:
        add("--label", action="append", metavar="COL", help="the column of labels (libFM has none); repeat for several")
        add("--weight", metavar="COL", help="the column of sample weights, which for a rate are the impressions")


def _add_training(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--task",
        action="append",
        default=[],
        metavar="KIND",
        help="binary (the default), regression or rate; with several labels, one for each, or COL=KIND for some",
    )
    add("--seed", type=int, metavar="N")
    add("--ignore", **_COLUMNS, help="columns to leave out")
    add("--training-only", **_COLUMNS, help="columns that are not known when scoring")
    add("--field", action="append", default=[], metavar="COL=KIND", help=f"a column's kind: {KINDS}")
    add("--split-by-time", metavar="COL", help="hold out the latest rows; a log that is in order needs no flag")
    add("--no-split-by-time", dest="split_by_time", action="store_const", const=False, help="hold out random rows")
    add("--split-by-group", metavar="COL", help="hold out whole groups")
    add("--label-delay", type=_duration, metavar="SPAN", help="after which a label is complete, such as 28D")
    add("--history", metavar="COL", help="the column of times; adds what each user or item has just done")
    add(
        "--history-key",
        dest="history_keys",
        type=_list,
        action="append",
        metavar="COL[,COL]",
        help="a column or a pair to follow; repeat for several; by default they are picked",
    )
    add("--history-delay", type=_duration, metavar="SPAN", help="after which a label reaches the history")
    add("--history-lag", type=_duration, metavar="SPAN", help="how stale the history will be when scoring")
    add("--history-half-life", dest="history_half_lives", type=_duration, action="append", metavar="SPAN")
    add("--history-row-id", metavar="COL", help="the column that tells a row when it is sent again")
    add("--negative-sample-rate", type=float, metavar="W", help="the share of the negatives that the data has kept")
    add("--positive", metavar="LABEL", help="the label that means a click; by default the second in sorted order")
    add("--time-limit", type=float, metavar="SECONDS", help="stop then, with the best model so far")
    add("--max-epochs", type=int, metavar="N", help="the most passes over the data in each trial")


def _add_backtesting(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--models", type=_list, nargs="+", metavar="A,B,…", help="default: fnn, or mmoe for several labels")
    add("--time", metavar="COL", help="the column of times; a log that is in order needs no flag")
    add("--every", type=_duration, default="1D", metavar="SPAN", help="the length of a period (default: 1D)")
    add("--periods", type=int, default=7, metavar="N", help="how many to score (default: 7)")
    add("--refresh", type=_list, default=["fit"], metavar="WAY,…", help="fit (the default), partial_fit or none")
    add("--checkpoint", metavar="DIR", help="keep the results there as they come, and resume from them")


def _add_recommending(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--user", metavar="COL", help="the column of users (default: user)")
    add("--item", metavar="COL", help="the column of items (default: item)")
    add("--time", metavar="COL", help="the column of dates or numbers; without it, the events have no order")
    add("--time-format", metavar="FORMAT", help="how the dates are written, such as %%d-%%m-%%Y")
    add("--weight", dest="event_weight", metavar="COL", help="the column of strengths, such as play counts")
    add("--users", metavar="FILE", help="a table with the user column and attributes")
    add("--items", metavar="FILE", help="a table with the item column and attributes")
    add("--ranker", help="a model's name in lower case, or none (default: fnn)")
    add("--seed", type=int, metavar="N")
    add("--k", "-k", type=int, default=10, metavar="N", help="how many items each user gets (default: 10)")
    add("--only", metavar="FILE", help="a table whose user column says who gets a list; by default all do")
    add("--allowed", metavar="FILE", help="a table whose item column says what may be recommended")
    add("--include-seen", action=argparse.BooleanOptionalAction, help="whether users get items that they have had")
    add("--test", metavar="FILE", help="later events; print the ranking metrics on them as JSON")
    add("--save", metavar="DIR", help="keep the recommender there")
    add("--load", metavar="DIR", help="use a saved recommender; DATA is then optional, and adds new events")
    add("--out", metavar="FILE", help="for the lists; by default standard output, unless --save or --test is given")


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="keras-ctr", description="Click-through-rate models, from raw files to a SavedModel.")
    top.add_argument("--version", action=_Version, nargs=0, help="show the version of keras_ctr and exit")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose)

    train = command("train", "train a model, and write model.keras, saved_model/ and metrics.json")
    _add_data(train)
    train.add_argument("--out", required=True, metavar="DIR")
    train.add_argument("--model", help="a model's name in lower case (default: fnn, or mmoe for several labels)")
    train.add_argument("--onnx", action="store_true", help="also write model.onnx, which takes raw values")
    train.add_argument("--validation", nargs="+", metavar="DATA", help="rows to validate on; by default, held-out ones")
    train.add_argument("--update-from", metavar="DIR", help="grow and train further the model that `train` wrote there")
    train.add_argument("--checkpoint", metavar="DIR", help="keep the job's state there, and resume from it")
    _add_training(train)

    predict = command("predict", "write a CSV with each row's prediction, in the order of the input")
    predict.add_argument("model", metavar="DIR", help="what `train` wrote, or a .keras file")
    _add_data(predict, labelled=False)
    predict.add_argument("--out", metavar="FILE", help="by default, standard output")
    predict.add_argument("--keep", **_COLUMNS, help="columns to copy")

    evaluate = command("evaluate", "print a model's metrics on labelled rows, as JSON")
    evaluate.add_argument("model", metavar="DIR", help="what `train` wrote, or a .keras file")
    _add_data(evaluate)
    evaluate.add_argument("--group", metavar="COL", help="the column of users or requests, for GAUC, NDCG and MRR")
    evaluate.add_argument("--report", metavar="FILE", help="also write an HTML report")
    evaluate.add_argument("--by", **_COLUMNS, help="the report's segments")

    observe = command("observe", "give new rows to the history of a model that was trained with --history")
    observe.add_argument("model", metavar="DIR", help="what `train` wrote")
    _add_data(observe)
    observe.add_argument("--no-labels", action="store_true", help="the rows' labels have not come yet")

    drift = command("drift", "print how far rows have moved from those of training; exit with 3 past the threshold")
    drift.add_argument("model", metavar="DIR", help="what `train` wrote, or a .keras file")
    _add_data(drift, labelled=False)
    drift.add_argument(
        "--threshold",
        type=_threshold,
        action="append",
        default=[],
        metavar="[COL=]X",
        help="the shift past which a column has drifted; repeat it for single columns",
    )
    drift.add_argument("--ignore", **_COLUMNS, help="columns to leave out")
    drift.add_argument("--group", metavar="COL", help="the column, such as a request's id, of rows that go together")

    compare = command("compare", "train several models on one split, and print their scores")
    _add_data(compare)
    compare.add_argument("--models", type=_list, nargs="+", metavar="A,B,…", help="default: lr,fm,fnn,deepfm")
    _add_training(compare)

    backtest = command("backtest", "walk forward through a log, and print the scores of each of its last periods")
    _add_data(backtest)
    _add_backtesting(backtest)
    _add_training(backtest)

    gate = command("gate", "say whether a new model may replace the old one; exit with 3 if not")
    gate.add_argument("new", metavar="NEW", help="what `train` wrote, or a .keras file")
    gate.add_argument("old", metavar="OLD", help="the same, or the SavedModel that is being served")
    _add_data(gate)
    gate.add_argument("--group", metavar="COL", help="the column, such as a request's id, of rows that go together")
    gate.add_argument("--negative-sample-rate", type=float, metavar="W", help="the share of negatives that DATA kept")
    gate.add_argument("--ignore", **_COLUMNS, help="columns whose unit is meant to have changed")

    recommend = command("recommend", "write a CSV with the best items for each user, from a log of events")
    _add_data(recommend, labelled=False, nargs="*")
    _add_recommending(recommend)

    demo = command("demo", "run FM to FNN to SavedModel on a simulated click log")
    demo.add_argument("--out", metavar="DIR", help="where to keep the export; by default it is not kept")
    demo.add_argument("--rows", type=int, default=200_000, metavar="N")
    return top


@contextlib.contextmanager
def _without_native_logs() -> Iterator[None]:
    """TensorFlow's libraries write notices as they load, whatever their log level. They are shown only on failure."""
    with tempfile.TemporaryFile() as notices:
        original = os.dup(2)
        os.dup2(notices.fileno(), 2)
        try:
            yield
        except BaseException:
            notices.seek(0)
            os.write(original, notices.read())
            raise
        finally:
            os.dup2(original, 2)
            os.close(original)


def _tell(kind: str, message: Any) -> None:
    print(f"keras-ctr: {kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        with _without_native_logs():
            from keras_ctr.cli.options import start_backend

            start_backend(arguments)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell("warning", message)
            return importlib.import_module(f"keras_ctr.cli.{arguments.command}").run(arguments) or 0
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (ValueError, OSError, ImportError, FloatingPointError) as error:
        _tell("error", error)
        return 1


if __name__ == "__main__":
    sys.exit(main())

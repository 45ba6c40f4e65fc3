import io
import json
import subprocess
import sys
from importlib import metadata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from support import ROOT, predict, python, served

import keras_ctr as kc
from keras_ctr_cli import main

pytestmark = pytest.mark.slow

SCRIPT = ROOT / "keras_ctr_cli.py"


def run(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def job(clicks, tmp_path_factory):
    folder, (X, y) = tmp_path_factory.mktemp("job"), clicks
    table = X.assign(row=[f"{n:05}" for n in range(len(X))], tags=X["site"] + " x", y=np.where(y, "yes", "no"), w=1 + y)
    table[:4000].to_csv(folder / "train.csv", index=False)
    table[4000:].to_csv(folder / "test.csv", index=False)
    options = ["--ignore", "row", "--field", "tags=multivalued: ", "--field", "user=hashed:50", "--weight", "w"]
    options += ["--model", "fm", "--seed", 0, "--max-epochs", 3, "--validation", folder / "test.csv"]
    assert run("train", folder / "train.csv", "--label", "y", "--out", folder / "out", *options) == 0
    return folder, table[4000:]


def test_train_writes_a_model_an_export_and_metrics(job):
    folder, test = job
    model, metrics = kc.load_model(folder / "out/model.keras"), json.loads((folder / "out/metrics.json").read_text())
    assert model.encoder.summary()["kind"].tolist() == ["Hashed", *["Categorical"] * 4, "MultiValued"]
    assert_allclose(served(folder / "out/saved_model", test), predict(model, test), atol=1e-5)
    assert metrics["auc"] == pytest.approx(roc_auc_score(test["y"], predict(model, test)), abs=1e-4)


def test_predict_keeps_order_and_text(job, capsys):
    folder, test = job
    test = test.assign(note=np.resize(["=1+1", "-5", "a,b"], len(test)))
    test.to_csv(folder / "noted.csv", index=False)
    assert run("predict", folder / "out", folder / "noted.csv", "--keep", "row", "--keep", "note") == 0
    scored = pd.read_csv(io.StringIO(capsys.readouterr().out), dtype={"row": str})
    assert scored["row"].tolist() == test["row"].tolist() and scored["note"][:3].tolist() == ["'=1+1", "-5", "a,b"]
    assert_allclose(scored[["probability"]], predict(kc.load_model(folder / "out/model.keras"), test), atol=1e-6)


def test_no_rows_give_a_header_and_a_failure_leaves_the_earlier_output(job, tmp_path):
    folder, test = job
    test[:0].to_csv(tmp_path / "empty.csv", index=False)
    (tmp_path / "ragged.csv").write_text(test.to_csv(index=False) + "a,b\n")
    for name, status in (("empty.csv", 0), ("ragged.csv", 1)):
        assert run("predict", folder / "out", tmp_path / name, "--out", tmp_path / "scores.csv") == status
        assert (tmp_path / "scores.csv").read_text() == "probability\n"


def test_evaluate_prints_json_and_writes_a_report(job, capsys, tmp_path):
    folder, test = job
    options = ["--group", "user", "--by", "device", "--report", tmp_path / "report.html"]
    assert run("evaluate", folder / "out", folder / "test.csv", *options) == 0
    metrics, p = json.loads(capsys.readouterr().out), predict(kc.load_model(folder / "out/model.keras"), test)
    assert metrics["auc"] == pytest.approx(roc_auc_score(test["y"], p)) and metrics["gauc"] > 0.5
    assert "By device" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_update_from_grows_the_model(job, tmp_path):
    folder, test = job
    test.assign(item="new").to_csv(tmp_path / "next.csv", index=False)
    assert (
        run("train", tmp_path / "next.csv", "--update-from", folder / "out", "--out", tmp_path, "--max-epochs", 1) == 0
    )
    assert {"new", "item_0"} <= set(kc.embeddings.get(kc.load_model(tmp_path / "model.keras"), "item").index)
    assert json.loads((tmp_path / "metrics.json").read_text())["unseen"]["item"] == 1


def test_compare_and_demo(job, capsys):
    assert (
        run("compare", job[0] / "train.csv", "--label", "y", "--ignore", "w,row", "--models", "fm", "--max-epochs", 1)
        == 0
    )
    assert run("demo", "--rows", 1000) == 0
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("auc_low", "FNN from the FM", "best possible", "someone_new"))


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["train", "absent.csv", "--label", "y", "--out", "new"], "absent.csv"),
        (["train", "train.csv", "--label", "z", "--out", "new"], "no column 'z'"),
        (["train", "train.csv", "--out", "new"], "--label"),
        (["train", "train.csv", "--label", "slot", "--out", "new"], "slot_3"),
        (["train", "train.csv", "--label", "y", "--out", "new", "--field", "user=prose"], "COL=KIND"),
        (["train", "train.csv", "--label", "y", "--out", "new", "--model", "x"], "no model 'x'"),
        (["predict", "train.csv", "test.csv"], "not a Keras model"),
        (["predict", "out", "test.csv", "--out", "test.csv"], "one of the input files"),
    ],
    ids=range(8),
)
def test_a_mistake_gets_one_line(job, arguments, message, capsys, monkeypatch):
    monkeypatch.chdir(job[0])
    assert run(*arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_fresh_process_prints_nothing_but_that_line(job):
    done = subprocess.run(
        [sys.executable, SCRIPT, "predict", job[0] / "out", "absent.csv"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1), done.stderr


@pytest.mark.parametrize(
    "arguments, words",
    [(["train", "--help"], "--label"), (["--version"], f"keras-ctr {metadata.version('keras_ctr')}")],
)
def test_help_and_version_load_no_heavy_library(arguments, words):
    done = python("-X", "importtime", SCRIPT, *arguments)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert words in done.stdout and "argparse" in imported
    assert imported.isdisjoint({"keras_ctr", "numpy", "keras", "tensorflow"})

"""Raw values to ids."""

import copy
import hashlib
import html
import json
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from keras_ctr._system import memory
from keras_ctr.data.rows import CELLS, OUTCOME
from keras_ctr.fields import schema
from keras_ctr.fields.arrays import Arrays, concatenate, take
from keras_ctr.fields.base import MISSING, Field, columns_of, require_count
from keras_ctr.fields.infer import infer, is_margin
from keras_ctr.fields.layout import Layout
from keras_ctr.fields.lists import ListField
from keras_ctr.history.transformer import History
from keras_ctr.io import context
from keras_ctr.io.frames import as_frame, is_frame
from keras_ctr.io.labels import as_numbers
from keras_ctr.io.tables import FrameTable, Table, as_table
from keras_ctr.parsing.arrow_reader import ArrowReader
from keras_ctr.parsing.errors import BadValueError
from keras_ctr.parsing.reader import Array, Reader
from keras_ctr.repeats.draws import Draws
from keras_ctr.statistics import fitting
from keras_ctr.statistics.features import Statistics
from keras_ctr.statistics.fitting import with_clicks
from keras_ctr.statistics.orders import in_folds
from keras_ctr.statistics.witnesses import Clicks, Witnesses


def column_list(columns: Hashable | Iterable[Hashable]) -> list[str]:
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        return [str(columns)]
    return [str(column) for column in columns]


class FieldEncoder(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turns the raw columns of a table into the ids that the models read. Each column becomes one field.

    Columns are matched by name, extra ones are ignored, and unseen ids never fail. Print a fitted encoder to
    see what it inferred.

    Args:
        fields: The kind of each column that should not be inferred, as `{column: kc.fields.…}`.
        ignore: Columns to leave out.
        min_count: How often a value must occur to get a row of its own. By default 2; 5 for whole numbers in a
            table of 1,000 rows or more; and 1 in a table of under 100 rows.
        training_only: Columns, such as the position on the page, that are known in training but not when scoring.
            Outside training they count as unknown, and the export does not take them.
        statistics: Whether the model also gets label statistics: the click rate and the count of each value, and of
            the crosses of columns that the labels point to. `fit` then needs `y`, by which it also tells ids from
            quantities. By default they are off in a plain model, and on in `CTRClassifier`.

    Example:
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"user": ["a", "b", "a"], "price": [9.5, 3.0, None]})
        >>> FieldEncoder().fit(frame).summary()[["kind", "size"]].to_dict("index")
        {'user': {'kind': 'Categorical', 'size': 4}, 'price': {'kind': 'Numeric', 'size': 4}}
    """

    statistics: bool | None = None
    statistics_: Statistics | None = None
    history: History | None = None  # an estimator's, which adds its columns to a table that lacks them
    _fitted_rows: int | None = None  # once it has grown
    _earlier_kinds: list[dict[str, Any]] | None = None

    def __init__(
        self,
        fields: Mapping[Any, Field] | None = None,
        ignore: Iterable[Hashable] = (),
        min_count: int | None = None,
        training_only: Iterable[Hashable] = (),
        statistics: bool | None = None,
    ) -> None:
        self.fields = fields
        self.ignore = ignore
        self.min_count = min_count
        self.training_only = training_only
        self.statistics = statistics

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learns the fields of `X`: a table, an array of raw values, or what `kc.read` returns.

        Label statistics count a row and its copies once, and take weights that count rows as so many rows.
        """
        table = as_table(X)
        if not self.statistics:
            return self.fit_table(table)
        self._fit_draws(*with_clicks(table, y, sample_weight))
        return self

    def _fit_draws(self, table: Table, clicks: Clicks) -> tuple[Draws, Table, Clicks]:
        """Fits on the independent rows. Returns all rows, those, and what reads their labels."""
        targets = clicks.targets(table.all_labels())
        kind = "binary" if clicks.label is None and np.isin(targets, (0, 1)).all() else "regression"
        draws = Draws.of(table, self.columns_to_serve(table), targets, kind)
        table, clicks = draws.independent(), Clicks(as_numbers, by_weight=True) if draws.become_rates else clicks
        self.fit_table(table, clicks)
        return draws, table, clicks

    def columns_to_serve(self, table: Table) -> list[str]:
        """The columns of `table` that scoring would read after a `fit` on it."""
        crossed = {name for field in (self.fields or {}).values() for name in getattr(field, "columns", ())}
        left_out = {*column_list(self.ignore), *self._withheld} - crossed
        return [name for name in table.columns if name not in left_out]

    def fit_table(self, table: Table, clicks: Clicks | None = None, witnesses: Witnesses | None = None) -> Self:
        """`fit`. Given `clicks`, the labels have a say in kinds and crosses: those of `witnesses`, or else all."""
        require_count("min_count", self.min_count)
        if not len(table):
            raise ValueError(f"{table.source} has no rows to fit the encoder on.")
        witnesses = witnesses or Witnesses(table)
        fields = self._choose_fields(table, clicks, witnesses)
        table.arranged(fields).fit(fields)
        memory.release()  # counting needs several times the memory of its result
        self.set_fields(fields, len(table))
        self.history = self._fitted_rows = None
        self.columns_ = table.columns  # all of them, for arrays, which have no names
        if self.statistics and clicks:
            self.set_statistics(fitting.fit(self.served_fields, table.arranged(fields), clicks, witnesses))
        return self

    def count_pending(self, table: Table) -> None:
        """Takes rows whose labels are still to come into the counts of the statistics, until the next `grown`."""
        if self.statistics_:
            self.set_statistics(fitting.with_pending(self.statistics_, self.table(table)))

    def set_fields(self, fields: list[Field], rows: int) -> None:
        self.fields_, self.rows_ = fields, rows
        self.set_statistics(None)

    def set_statistics(self, statistics: Statistics | None) -> None:
        self.statistics_ = statistics and statistics.linked(self.fields_)
        self._fingerprint: str | None = None

    @property
    def table_fields(self) -> list[Field]:
        """The fields that a model has: one for each column, then those that carry the statistics."""
        self.require_fitted()
        return self.fields_ + (self.statistics_.groups if self.statistics_ else [])

    def for_retraining(self, table: Table) -> Self:
        """An unfitted encoder for a raw `table`. If this one, or the one it is a clone of, was fitted, kinds stay."""
        twin = clone(self)
        if twin._earlier_kinds is not None:
            twin.fields = {options["name"]: schema.from_data(options) for options in twin._earlier_kinds}
            twin.ignore = [name for name in table.columns if name not in twin.fields]
        return twin

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        twin._earlier_kinds = self._kinds() if hasattr(self, "fields_") else self._earlier_kinds
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.target_tags.required = bool(self.statistics)
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _kinds(self) -> list[dict[str, Any]]:
        """The options of each fitted field. A `min_count` that the user did not give the field is left open."""
        given = {str(name): getattr(field, "min_count", None) for name, field in (self.fields or {}).items()}
        fields = [field for field in self.fields_ if field.name not in self.history_columns]
        return [schema.options_of(f) | {"name": f.name, "min_count": given.get(f.name)} for f in fields]

    def _choose_fields(self, table: Table, clicks: Clicks | None, witnesses: Witnesses) -> list[Field]:
        given = {str(name): field for name, field in (self.fields or {}).items()}
        for name, field in given.items():
            if not isinstance(field, Field):
                raise TypeError(f"`fields` needs a kind such as kc.fields.Numeric() for {name!r}. Received: {field!r}")
            if not field.has_column and name in table.columns:
                raise ValueError(f"{name!r} is a column, so the {type(field).__name__} needs another name.")
        derived = [name for name, field in given.items() if not field.has_column]
        named = [*(name for name in given if name not in derived), *column_list(self.ignore)]
        table.require(named + column_list(self.training_only))
        given = table.known_fields() | given
        side_columns = [name for field in given.values() for name in field.side_columns]
        left_out = {*column_list(self.ignore), *side_columns}
        names = [name for name in table.columns if name not in left_out]
        if not names + derived:
            raise ValueError(f"{table.source} has no columns to make fields of.")
        sample = table.sample([*names, *side_columns] or table.columns[:1])
        try:
            fields = {
                name: copy.copy(given[name]) if name in given else infer(sample[name], table.untyped)
                for name in names + derived
                if name in given or not is_margin(sample[name])
            }
            if clicks:
                tied = {name for field in given.values() for name in field.partners}
                free = {name: field for name, field in fields.items() if name not in {*given, *tied}}
                fields |= fitting.judge(free, witnesses, clicks)
            for name, field in fields.items():
                field.name = name
                field.take_defaults(self.min_count, table.max_size)
                witnesses.prepare(field, sample)
        except BadValueError as error:
            raise ValueError(f"{table.locate(sample.index[error.row])}{error}") from None
        linked = schema.link(list(fields.values()))
        self._check_training_only(linked)
        return linked

    @property
    def _withheld(self) -> set[str]:
        return set(column_list(self.training_only))

    def _check_training_only(self, fields: list[Field]) -> None:
        for field in fields:
            if isinstance(field, ListField) and field.name in self._withheld:
                raise ValueError(f"Column {field.name!r} holds lists, so it cannot be `training_only`.")
            if not field.has_column and self._withheld & set(field.inputs):
                raise ValueError(f"{field.name!r} is made of a `training_only` column, which scoring does not have.")
        if {field.name for field in fields} <= self._withheld:
            raise ValueError("Every column is `training_only`, which leaves nothing to score with.")

    def transform(self, X: Any) -> dict[str, np.ndarray]:
        """Returns the arrays that a model reads. Their layout may change between releases.

        Label statistics come from all rows of `fit`, so for those very rows use `fit_transform`.
        """
        table = self.table(X)
        return concatenate(list(table.map(self.encode, self.columns_in(table), "Encoding")))

    def fit_transform(self, X: Any, y: Any = None) -> dict[str, np.ndarray]:
        """`fit` and `transform`, but each row's label statistics come from other folds of the rows than its own."""
        whole = as_table(X)
        if not self.statistics:
            return self.fit(whole).transform(whole)
        draws, table, clicks = self._fit_draws(*with_clicks(whole, y))
        if self.statistics_ is None:
            return self.transform(whole)
        if draws.is_counted:
            raise ValueError("A counted row is in every fold. Call `fit`, and give the model's `fit` the raw rows.")
        columns = self.columns_in(table) + table.targets
        chunks = table.map(lambda chunk: self.encode(chunk, clicks(table, chunk)), columns, "Encoding")
        places = np.unique(draws.originals, return_inverse=True)[1]  # a copy gets the statistics of its original
        return take(in_folds(self.statistics_, concatenate(list(chunks))), places)

    @property
    def history_columns(self) -> list[str]:
        return self.history.columns_ if self.history else []

    @property
    def raw_columns(self) -> list[str]:
        """Those of the table that the user gave to `fit`."""
        added = self.history_columns
        return [name for name in self.columns_ if name not in added]

    @property
    def n_features_in_(self) -> int:
        self.require_fitted()
        return len(self.raw_columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """As in scikit-learn, an encoder that was fitted on an array has none."""
        positions = [str(position) for position in range(self.n_features_in_)]
        if self.raw_columns == positions:
            raise AttributeError(
                "`feature_names_in_` needs a table with names, but the encoder was fitted on an array."
            )
        return np.array(self.raw_columns, object)

    @property
    def requested_columns(self) -> list[str]:
        """Those of the `raw_columns` that scoring reads."""
        raw = set(self.raw_columns)
        return [name for name in columns_of(self.served_fields) if name in raw]

    def table(self, X: Any) -> Table:
        """`X` as a table that the fields can read."""
        table = self.raw_table(X)
        lacking = set(self.history_columns).intersection(columns_of(self.fields_)) - set(table.columns)
        return self.history.widened(table) if self.history and lacking else table

    def raw_table(self, X: Any) -> Table:
        """`X` as a table. An array has no names, so its columns are taken to be the fitted ones, in order."""
        self.require_fitted()
        if isinstance(X, Table) or is_frame(X):
            return as_table(X).arranged(self.fields_)
        frame, columns = as_frame(context.spread(X, self.fields_) if isinstance(X, Mapping) else X), self.raw_columns
        if isinstance(frame.columns, pd.RangeIndex) and not all(name.isdigit() for name in columns):
            if frame.shape[1] != len(columns):
                columns = [name for name in columns if name in columns_of(self.fields_)]
            if frame.shape[1] != len(columns):
                raise ValueError(f"The array has {frame.shape[1]} columns, but the encoder reads {columns}.")
            frame = frame.set_axis(columns, axis=1)
        return FrameTable(frame)

    def columns_in(self, table: Table) -> list[str]:
        """The columns to read from `table`: those of all fields, except absent ones that only training needs."""
        absent = self._withheld - set(table.columns)
        return columns_of(field for field in self.fields_ if field.name not in absent)

    def encode(self, frame: pd.DataFrame, clicks: np.ndarray | None = None) -> Arrays:
        """`transform` for one chunk of a table. Given its `clicks`, it adds what redrawing the statistics needs."""
        if absent := [name for name in columns_of(self.fields_) if name not in frame]:
            frame = frame.copy(deep=False)
            frame[absent] = None
        arrays, cells = self.read(ArrowReader(frame), self.layout)
        if self.statistics_ and clicks is not None:
            outcomes = self.statistics_.scale.outcomes(clicks)
            arrays |= {CELLS: cells, OUTCOME: np.stack([outcomes.trials, outcomes.clicks], 1, dtype=np.float32)}
        return {key: np.ascontiguousarray(array) for key, array in arrays.items()}

    def read(self, reader: Reader, layout: Layout) -> tuple[dict[str, Array], Array]:
        """A model's inputs, from any reader; and each row's cells, if there are label statistics."""
        values, cells = [reader.encoded(field) for field in self.fields_], None
        if self.statistics_:
            features, cells = self.statistics_.encode(reader)
            values.append(features)
        packed = layout.pack(values, reader.stack)
        return {key: packed[key].astype(spec.dtype, copy=False) for key, spec in layout.specs().items()}, cells

    @property
    def layout(self) -> Layout:
        """Where each field stands, in a model's inputs and in its table."""
        fields, withheld = self.table_fields, self._withheld
        positions = {field.name: position for position, field in enumerate(fields)}
        return Layout([field.slot(positions)._replace(training_only=field.name in withheld) for field in fields])

    @property
    def fitted_rows(self) -> int:
        """The rows of `fit`, without those that it has grown by."""
        return self._fitted_rows or self.rows_

    def grown(self, X: Any, clicks: Clicks | None = None, memory: float = np.inf) -> tuple[Self, np.ndarray]:
        """An encoder that also knows the frequent new values of `X` and, for each of its rows, the row of ours.

        Given `clicks`, its label statistics take in the rows too. A value that the last `memory` rows have not shown
        loses its statistics, and gives up its row to a new one.
        """
        table, grown = self.table(X), self.copy()
        tallies, grown._fitted_rows = table.tally(grown.fields_).aging(len(table), memory), self.fitted_rows
        sources, offset = [], 0
        for before, field in zip(self.fields_, grown.fields_, strict=True):
            rows = field.grow(tallies)
            if field.size:
                rows[MISSING] = before.missing_id
            sources.append(offset + rows)
            offset += before.size
        sources.append(np.arange(offset, self.layout.rows))

        statistics = grown.statistics_
        if statistics and clicks:
            statistics = fitting.grow(statistics, table, clicks, memory)
        grown.set_fields(grown.fields_, self.rows_ + len(table))
        grown.set_statistics(statistics)
        return grown, np.concatenate(sources)

    @property
    def served_fields(self) -> list[Field]:
        return [field for field in self.fields_ if field.name not in self._withheld]

    def index(self, column: Hashable) -> int:
        """The position of a column's field."""
        self.require_fitted()
        names = [field.name for field in self.fields_]
        if str(column) not in names:
            raise ValueError(f"There is no field {column!r}. The fields are {names}.")
        return names.index(str(column))

    def require_fitted(self) -> None:
        if not hasattr(self, "fields_"):
            raise NotFittedError("This FieldEncoder is not fitted yet: call `encoder.fit(X)` first.")

    def fingerprint(self) -> str:
        """A digest that is equal for encoders that encode alike."""
        if self._fingerprint is None:
            digest = hashlib.sha256()
            for field in self.fields_:
                digest.update(schema.dumps([field])[0].encode())
            if self.statistics_:
                digest.update(json.dumps(self.statistics_.to_data()).encode())
            self._fingerprint = digest.hexdigest()
        return self._fingerprint

    def digests(self) -> np.ndarray:
        """For each field, a number that tells whether a table of weights was trained for it."""
        return np.array([schema.digest(field) for field in self.table_fields], np.int64)

    def copy(self) -> Self:
        """An independent encoder. Fitted arrays are never changed in place, so the two can share them."""
        self.require_fitted()
        twin = copy.copy(self)
        twin.fields_ = schema.link([copy.copy(field) for field in self.fields_])
        twin.statistics_ = self.statistics_ and self.statistics_.linked(twin.fields_)
        return twin

    def get_config(self) -> dict[str, Any]:
        """The fitted encoder as plain data."""
        self.require_fitted()
        return {
            "format_version": schema.FORMAT_VERSION,
            "fields": schema.dumps(self.fields_),
            "rows": self.rows_,
            "fitted_rows": self._fitted_rows,
            "columns": self.columns_,
            "given": {str(name): schema.options_of(field) for name, field in (self.fields or {}).items()},
            "ignore": column_list(self.ignore),
            "min_count": self.min_count and int(self.min_count),
            "training_only": column_list(self.training_only),
            "with_statistics": self.statistics,
            "statistics": self.statistics_ and json.dumps(self.statistics_.to_data(), ensure_ascii=False),
        }

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        schema.check_version(config["format_version"])
        given = {name: schema.from_data(data) for name, data in config["given"].items()}
        encoder = cls(given or None, tuple(config["ignore"]), config["min_count"], tuple(config["training_only"]))
        encoder.set_fields(schema.loads(config["fields"]), config["rows"])
        encoder.columns_, encoder.statistics = list(config["columns"]), config.get("with_statistics")
        encoder._fitted_rows = config.get("fitted_rows")
        if config.get("statistics"):
            encoder.set_statistics(Statistics.from_data(json.loads(config["statistics"])))
        return encoder

    def summary(self) -> pd.DataFrame:
        """Each field's kind, its number of table rows, its share of missing values, a note, and why it was chosen."""
        self.require_fitted()
        rows = {
            field.name: {
                "kind": type(field).__name__,
                "size": field.size,
                "missing": round(field.missing_share, 3),
                "note": _note(field) + (", in training only" if field.name in self._withheld else ""),
                "why": field.reason or "given",
            }
            for field in self.fields_
        }
        return pd.DataFrame.from_dict(rows, orient="index")

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        if not hasattr(self, "fields_"):
            return super().__repr__(N_CHAR_MAX)
        return f"FieldEncoder, fitted on {self.rows_:,} rows\n{self.summary().to_string()}{self._footnotes()}"

    def _footnotes(self) -> str:
        close_calls = [f"fields={{{f.name!r}: kc.fields.{f.alternative}}}" for f in self.fields_ if f.alternative]
        crosses = [name for name in self.statistics_.names if " × " in name] if self.statistics_ else []
        sections = {
            "Close calls, and the line that decides each the other way:": close_calls,
            "Label statistics are kept for single columns, and for these crosses:": crosses,
        }
        return "".join("\n  ".join([f"\n{title}", *lines]) for title, lines in sections.items() if lines)

    def _repr_html_(self) -> str:
        if not hasattr(self, "fields_"):
            return super()._repr_html_()
        footnotes = f'<pre class="tex2jax_ignore">{html.escape(self._footnotes())}</pre>'
        return self.summary().to_html(classes="tex2jax_ignore") + footnotes

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}


def _note(field: Field) -> str:
    used = np.flatnonzero(field.counts)
    if list(used) == [MISSING]:
        return "all missing"
    if field.is_too_sparse():
        return "no value is frequent enough to learn from, as in a row id"
    return "constant" if len(used) == 1 else field.describe()

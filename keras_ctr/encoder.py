"""Raw values to ids."""

from __future__ import annotations

import copy
import hashlib
import html
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import NotFittedError

from keras_ctr._system import memory
from keras_ctr.fields import schema
from keras_ctr.fields.arrays import concatenate
from keras_ctr.fields.base import MISSING, BadValueError, Field, require_count
from keras_ctr.fields.infer import infer
from keras_ctr.fields.layout import Layout
from keras_ctr.fields.lists import ListField
from keras_ctr.fields.tally import Tallies
from keras_ctr.io.frames import as_frame, is_frame
from keras_ctr.io.tables import FrameTable, Table, as_table


def _names(columns: Hashable | Iterable[Hashable]) -> list[str]:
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

    Example:
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"user": ["a", "b", "a"], "price": [9.5, 3.0, None]})
        >>> FieldEncoder().fit(frame).summary()[["kind", "size"]].to_dict("index")
        {'user': {'kind': 'Categorical', 'size': 4}, 'price': {'kind': 'Numeric', 'size': 4}}
    """

    _earlier_kinds: list[dict[str, Any]] | None = None

    def __init__(
        self,
        fields: Mapping[Any, Field] | None = None,
        ignore: Iterable[Hashable] = (),
        min_count: int | None = None,
        training_only: Iterable[Hashable] = (),
    ) -> None:
        self.fields = fields
        self.ignore = ignore
        self.min_count = min_count
        self.training_only = training_only

    def fit(self, X: Any, y: Any = None) -> FieldEncoder:
        """Learns the fields of `X`: a DataFrame, an array of raw values, or what `kc.read` returns."""
        require_count("min_count", self.min_count)
        table = as_table(X)
        if not len(table):
            raise ValueError(f"{table.source} has no rows to fit the encoder on.")
        fields = self._choose_fields(table)
        tallies = observe(fields, table.arranged(fields))
        for field in fields:
            field.finish(tallies, len(table))
        memory.release()  # counting needs several times the memory of its result
        self.set_fields(fields, len(table))
        self.columns_ = table.columns  # all of them, for arrays, which have no names
        return self

    def set_fields(self, fields: list[Field], rows: int) -> None:
        self.fields_, self.rows_ = fields, rows
        self._fingerprint: str | None = None

    def open_columns(self, table: Table) -> list[str]:
        """The columns whose kind is left to inference, and on whose kind no other field depends."""
        given = table.known_fields() | {str(name): field for name, field in (self.fields or {}).items()}
        tied = {name for field in given.values() for name in (*field.side_columns, *field.partners)}
        return [name for name in table.columns if name not in {*given, *tied, *_names(self.ignore)}]

    def for_retraining(self, table: Table) -> FieldEncoder:
        """An unfitted encoder for `table`. If this one, or the one it is a clone of, was fitted, the kinds stay."""
        twin = clone(self)
        if twin._earlier_kinds is not None:
            twin.fields = {options["name"]: schema.from_data(options) for options in twin._earlier_kinds}
            read = columns_of(twin.fields.values())
            twin.ignore = [name for name in table.columns if name not in read]
        return twin

    def __sklearn_clone__(self) -> FieldEncoder:
        twin = super().__sklearn_clone__()
        twin._earlier_kinds = self._kinds() if hasattr(self, "fields_") else self._earlier_kinds
        return twin

    def _kinds(self) -> list[dict[str, Any]]:
        """The options of each fitted field. A `min_count` that the user did not give the field is left open."""
        given = {str(name): getattr(field, "min_count", None) for name, field in (self.fields or {}).items()}
        return [schema.options_of(f) | {"name": f.name, "min_count": given.get(f.name)} for f in self.fields_]

    def _choose_fields(self, table: Table) -> list[Field]:
        given = {str(name): field for name, field in (self.fields or {}).items()}
        for name, field in given.items():
            if not isinstance(field, Field):
                raise TypeError(f"`fields` needs a kind such as kc.fields.Numeric() for {name!r}. Received: {field!r}")
        table.require([*given, *_names(self.ignore), *_names(self.training_only)])
        given = table.known_fields() | given
        side_columns = [name for field in given.values() for name in field.side_columns]
        left_out = {*_names(self.ignore), *side_columns}
        names = [name for name in table.columns if name not in left_out]
        if not names:
            raise ValueError(f"{table.source} has no columns to make fields of.")
        sample = table.sample([*names, *side_columns])
        try:
            fields = [copy.copy(given[n]) if n in given else infer(sample[n], table.untyped) for n in names]
            for name, field in zip(names, fields, strict=True):
                field.name = name
                field.take_defaults(self.min_count, table.max_size)
                field.prepare(sample)
        except BadValueError as error:
            raise ValueError(f"{table.locate(sample.index[error.row])}{error}") from None
        for field in fields:
            if isinstance(field, ListField) and field.name in _names(self.training_only):
                raise ValueError(f"Column {field.name!r} holds lists, so it cannot be `training_only`.")
        if set(names) <= set(_names(self.training_only)):
            raise ValueError("Every column is `training_only`, which leaves nothing to score with.")
        return schema.link(fields)

    def transform(self, X: Any) -> dict[str, np.ndarray]:
        """Returns the arrays that a model reads. Their layout may change between releases."""
        table = self.table(X)
        return concatenate(list(table.map(self.encode, self.columns_in(table), "Encoding")))

    def table(self, X: Any) -> Table:
        """`X` as a table. An array has no names, so its columns are taken to be the fitted ones, in order."""
        self.require_fitted()
        if isinstance(X, Table) or is_frame(X):
            return as_table(X).arranged(self.fields_)
        frame, columns = as_frame(X), self.columns_
        if isinstance(frame.columns, pd.RangeIndex) and not all(name.isdigit() for name in columns):
            columns = (
                columns if frame.shape[1] == len(columns) else [c for c in columns if c in columns_of(self.fields_)]
            )
            if frame.shape[1] != len(columns):
                raise ValueError(f"The array has {frame.shape[1]} columns, but the encoder reads {columns}.")
            frame = frame.set_axis(columns, axis=1)
        return FrameTable(frame)

    def columns_in(self, table: Table) -> list[str]:
        """The columns to read from `table`: those of all fields, except absent ones that only training needs."""
        absent = set(_names(self.training_only)) - set(table.columns)
        return columns_of(field for field in self.fields_ if field.name not in absent)

    def encode(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        """`transform` for one chunk of a table."""
        if absent := [name for name in columns_of(self.fields_) if name not in frame]:
            frame = frame.copy(deep=False)
            frame[absent] = None
        return self.layout.pack([field.encode(frame) for field in self.fields_], np.stack)

    @property
    def layout(self) -> Layout:
        """Where each field stands, in a model's inputs and in its table."""
        self.require_fitted()
        positions = {field.name: position for position, field in enumerate(self.fields_)}
        withheld = set(_names(self.training_only))
        return Layout([field.slot(positions)._replace(training_only=field.name in withheld) for field in self.fields_])

    def grown(self, X: Any) -> tuple[FieldEncoder, np.ndarray]:
        """An encoder that also knows the frequent new values of `X` and, for each of its rows, the row of ours."""
        table, grown = self.table(X), self.copy()
        tallies = observe(grown.fields_, table)
        sources, offset = [], 0
        for before, field in zip(self.fields_, grown.fields_, strict=True):
            rows = field.grow(tallies)
            if field.size:
                rows[MISSING] = before.missing_id
            sources.append(offset + rows)
            offset += before.size
        grown.set_fields(grown.fields_, self.rows_ + len(table))
        return grown, np.concatenate(sources)

    @property
    def served_fields(self) -> list[Field]:
        withheld = set(_names(self.training_only))
        return [field for field in self.fields_ if field.name not in withheld]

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
            self._fingerprint = digest.hexdigest()
        return self._fingerprint

    def digests(self) -> np.ndarray:
        """For each field, a number that tells whether a table of weights was trained for it."""
        return np.array([schema.digest(field) for field in self.fields_], np.int64)

    def copy(self) -> FieldEncoder:
        """An independent encoder. Fitted arrays are never changed in place, so the two can share them."""
        self.require_fitted()
        twin = copy.copy(self)
        twin.fields_ = schema.link([copy.copy(field) for field in self.fields_])
        return twin

    def get_config(self) -> dict[str, Any]:
        """The fitted encoder as plain data."""
        self.require_fitted()
        return {
            "format_version": schema.FORMAT_VERSION,
            "fields": schema.dumps(self.fields_),
            "rows": self.rows_,
            "columns": self.columns_,
            "given": {str(name): schema.options_of(field) for name, field in (self.fields or {}).items()},
            "ignore": _names(self.ignore),
            "min_count": self.min_count and int(self.min_count),
            "training_only": _names(self.training_only),
        }

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> FieldEncoder:
        schema.check_version(config["format_version"])
        given = {name: schema.from_data(data) for name, data in config["given"].items()}
        encoder = cls(given or None, tuple(config["ignore"]), config["min_count"], tuple(config["training_only"]))
        encoder.set_fields(schema.loads(config["fields"]), config["rows"])
        encoder.columns_ = list(config["columns"])
        return encoder

    def summary(self) -> pd.DataFrame:
        """Each field's kind, its number of table rows, its share of missing values, a note, and why it was chosen."""
        self.require_fitted()
        withheld = set(_names(self.training_only))
        rows = {
            field.name: {
                "kind": type(field).__name__,
                "size": field.size,
                "missing": round(field.missing_share, 3),
                "note": _note(field) + (", in training only" if field.name in withheld else ""),
                "why": field.reason or "given",
            }
            for field in self.fields_
        }
        return pd.DataFrame.from_dict(rows, orient="index")

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        if not hasattr(self, "fields_"):
            return super().__repr__(N_CHAR_MAX)
        return f"FieldEncoder, fitted on {self.rows_:,} rows\n{self.summary().to_string()}{self._close_calls()}"

    def _close_calls(self) -> str:
        lines = [f"fields={{{f.name!r}: kc.fields.{f.alternative}}}" for f in self.fields_ if f.alternative]
        return "\n  ".join(["\nClose calls, and the line that decides each the other way:", *lines]) if lines else ""

    def _repr_html_(self) -> str:
        if not hasattr(self, "fields_"):
            return super()._repr_html_()
        close_calls = f'<pre class="tex2jax_ignore">{html.escape(self._close_calls())}</pre>'
        return self.summary().to_html(classes="tex2jax_ignore") + close_calls

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}


def columns_of(fields: Iterable[Field]) -> list[str]:
    return list(dict.fromkeys(name for field in fields for name in field.inputs))


def observe(fields: list[Field], table: Table) -> Tallies:
    """Shows every row of `table` to the fields, in one pass."""
    tallies = Tallies(bounded=table.max_size is not None)

    def add(frame: pd.DataFrame) -> None:
        for field in fields:
            field.observe(frame, tallies)

    for _ in table.map(add, columns_of(fields), "Counting"):
        pass
    return tallies


def _note(field: Field) -> str:
    used = np.flatnonzero(field.counts)
    if list(used) == [MISSING]:
        return "all missing"
    if field.is_too_sparse():
        return "no value is frequent enough to learn from, as in a row id"
    return "constant" if len(used) == 1 else field.describe()

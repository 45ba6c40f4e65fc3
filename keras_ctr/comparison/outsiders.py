"""Training and scoring the scikit-learn estimators of other libraries, on the rows that ours get."""

import contextlib
import copy
import dataclasses
import warnings
from collections.abc import Collection, Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils.validation import has_fit_parameter

from keras_ctr.exceptions import ModelWarning
from keras_ctr.io.resampled import Resampled
from keras_ctr.io.tables import Table
from keras_ctr.parsing.numbers import read_numbers
from keras_ctr.tasks import Task

_text_columns = make_column_selector(dtype_exclude=["number", "bool"])


@dataclasses.dataclass(frozen=True)
class PlainRows:
    """Rows in memory, as scikit-learn takes them."""

    X: Any
    y: np.ndarray
    weights: np.ndarray | None

    @classmethod
    def of(cls, X: Any, table: Table, task: Task, left_out: Collection[str]) -> Self:
        """`table` is `X` with its labels. Several labels become numbers, with NaN for a missing one."""
        labels = task.read(table.all_labels(), table)
        y = task.targets(labels) if task.shape else pd.Series(labels).infer_objects().to_numpy()
        y = y.astype(int) if y.dtype == bool else y  # which every library takes
        names = [name for name in table.columns if name not in left_out]
        return cls(_features(X, table, names), y, table.all_weights())

    def select(self, marks: np.ndarray) -> Self:
        return type(self)(self.X[marks], self.y[marks], None if self.weights is None else self.weights[marks])

    def of_side(self, side: Resampled) -> Self:
        return dataclasses.replace(self.select(np.isin(np.arange(len(self.y)), side.rows)), weights=side.weights)


def _features(X: Any, table: Table, names: list[str]) -> Any:
    """A DataFrame or an array stays as the user made it. Any other table becomes a DataFrame of plain types."""
    if isinstance(X, pd.DataFrame):
        return X.loc[:, [str(name) in names for name in X.columns]]
    if isinstance(X, np.ndarray):
        return X[:, [int(name) for name in names]]
    frame = pd.concat(table.map(lambda chunk: chunk, names), ignore_index=True)
    frame = pa.Table.from_pandas(frame).to_pandas(ignore_metadata=True)
    return frame.apply(_typed) if table.untyped else frame


def _typed(text: pd.Series) -> pd.Series:
    numbers, unreadable = read_numbers(text)
    if unreadable.any():
        return text
    is_whole = (np.abs(numbers) < 2**53).all() and not (numbers % 1).any()
    return pd.Series(numbers.astype(int) if is_whole else numbers)


def fitted(name: Any, estimator: Any, train: PlainRows, seed: int) -> Any:
    """A fitted copy. If it refuses the raw table, it is tried once more, behind an encoder of the text columns."""
    train = train.select(~pd.isna(train.y).reshape(len(train.y), -1).any(axis=1))
    try:
        return _fit(name, _copy(estimator), train, seed)
    except Exception as error:  # each library has its own kinds
        error.add_note(f"This is the error of {name!r}, which was given the table's columns as they are.")
        can_encode = isinstance(train.X, pd.DataFrame) and train.y.ndim == 1 and _text_columns(train.X)
        if not can_encode:
            raise
        try:
            model = _fit(name, _behind_encoder(_copy(estimator), train), train, seed)
        except Exception:
            raise error from None
        warnings.warn(
            f"{name!r} refused the raw table ({str(error).strip().splitlines()[0][:200]}), so its text columns went "
            "through scikit-learn's TargetEncoder. For its best result, pass it in a pipeline of your own, or with "
            "its own option for categories.",
            ModelWarning,
            stacklevel=4,
        )
        return model


def _copy(estimator: Any) -> Any:
    try:
        return clone(estimator)
    except RuntimeError:  # CatBoost copies its list of categories, which `clone` refuses
        return copy.deepcopy(estimator)


def _behind_encoder(estimator: Any, train: PlainRows) -> Pipeline:
    encoder = TargetEncoder(target_type="binary" if len(pd.unique(train.y)) == 2 else "continuous")
    return make_pipeline(make_column_transformer((encoder, _text_columns), remainder="passthrough"), estimator)


@contextlib.contextmanager
def _seeded(estimator: Any, seed: int) -> Iterator[None]:
    """Some parts, such as `TargetEncoder`, take no seed and draw from NumPy's. The caller's own goes on afterwards."""
    parameters, state = estimator.get_params(), np.random.get_state()
    if open_seeds := [key for key in parameters if key.endswith("random_state") and parameters[key] is None]:
        estimator.set_params(**dict.fromkeys(open_seeds, seed))
    np.random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(state)


def _fit(name: Any, estimator: Any, train: PlainRows, seed: int) -> Any:
    last, argument = estimator, "sample_weight"
    if isinstance(estimator, Pipeline):
        last, argument = estimator[-1], f"{estimator.steps[-1][0]}__sample_weight"
    is_weighted = train.weights is not None and has_fit_parameter(last, "sample_weight")
    with _seeded(estimator, seed):
        estimator.fit(train.X, train.y, **({argument: train.weights} if is_weighted else {}))
    if train.weights is not None and not is_weighted:
        message = f"{name!r} takes no `sample_weight`, so it is trained without the weights."
        warnings.warn(message, ModelWarning, stacklevel=5)
    return estimator

"""Batches for Keras's loops, as `tf.data`."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import keras
import numpy as np
import tensorflow as tf

Dataset: TypeAlias = tf.data.Dataset

_PREFETCHED = 16
_FIRST_BATCHES = 100


def dataset(
    blocks: Callable[[], Iterator[dict[str, np.ndarray]]],
    specs: Mapping[str, tuple[tuple[int | None, ...], str]],
    arrange: Callable[[dict[str, Any]], tuple[Any, ...]],
    size: int,
    count: int | None,
) -> Dataset:
    """Cuts a pass of `blocks` into its `count` batches, as `arrange` makes them. With no count, the passes never end.

    Python hands over large blocks and TensorFlow cuts them, which keeps the interpreter out of most steps.
    """

    def arranged() -> Iterator[tuple[Any, ...]]:
        return (arrange({key: block[key] for key in specs}) for block in blocks())

    signature = arrange({key: tf.TensorSpec(*spec) for key, spec in specs.items()})
    cut = Dataset.from_generator(arranged, output_signature=signature)
    cut = cut.repeat().rebatch(size, drop_remainder=True) if count is None else cut.rebatch(size)
    cut = cut.apply(tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY if count is None else count))
    options = tf.data.Options()
    options.autotune.enabled = False  # the end of `fit` would wait for its thread, for up to a minute
    options.experimental_optimization.apply_default_optimizations = False  # each pass would wait for them
    return cut.with_options(options)


def prefetched(batches: Dataset, most: int | None = None) -> Dataset:
    return (batches.take(most) if most else batches).prefetch(_PREFETCHED)


def is_batched(x: object) -> bool:
    """Whether `x` yields encoded batches of its own, which go to Keras as they are."""
    return isinstance(x, Dataset | tf.distribute.DistributedDataset | keras.utils.PyDataset | Iterator)


def with_checked_labels(batches: Any, checked: Callable[[tf.Tensor], tf.Tensor]) -> Any:
    """Holds a user's dataset to the same labels as a table."""
    if not isinstance(batches, tf.data.Dataset) or not isinstance(batches.element_spec, tuple):
        return batches
    return batches.map(tf.autograph.experimental.do_not_convert(lambda x, y, *weight: (x, checked(y), *weight)))


def first_labels(batches: Any) -> tuple[Any, list[tf.Tensor]]:
    """The user's batches, none of them used up, and the labels of the first ones."""
    if isinstance(batches, keras.utils.PyDataset):
        first = [batches[index] for index in range(min(batches.num_batches or _FIRST_BATCHES, _FIRST_BATCHES))]
    else:
        first = list(itertools.islice(batches, _FIRST_BATCHES))
    if isinstance(batches, Iterator):
        batches = (batch for batch in itertools.chain(first, batches))
    return batches, [tf.distribute.get_strategy().experimental_local_results(batch[1])[0] for batch in first]

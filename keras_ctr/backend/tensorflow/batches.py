"""Batches for Keras's loops, as `tf.data`."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from keras_ctr.backend.common import own_batches

Dataset: TypeAlias = tf.data.Dataset

_PREFETCHED = 16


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
    """Whether `x` yields encoded batches of its own."""
    return isinstance(x, tf.distribute.DistributedDataset) or own_batches.is_batched(x)


def checked(batches: Any, inputs: own_batches.Check, labels: own_batches.Check | None) -> Any:
    """Holds a user's batches to the same `inputs` and `labels` as a table. Here the step checks the inputs itself."""
    if not (labels and isinstance(batches, tf.data.Dataset) and isinstance(batches.element_spec, tuple)):
        return batches
    return batches.map(tf.autograph.experimental.do_not_convert(lambda x, y, *weight: (x, labels(y), *weight)))


def first_labels(batches: Any) -> tuple[Any, list[tf.Tensor]]:
    """The user's batches, none of them used up, and the labels of the first ones."""
    batches, labels = own_batches.first_labels(batches)
    return batches, [tf.distribute.get_strategy().experimental_local_results(part)[0] for part in labels]

"""Batches that a user brings: a `PyDataset`, a generator, a PyTorch `DataLoader` or a `tf.data.Dataset`."""

import itertools
import sys
from collections.abc import Callable, Iterator, Sequence, Sized
from typing import Any

import keras
import numpy as np

Batch = tuple[Any, ...]
Check = Callable[[Any], Any]  # raises, or gives what it was given in the form that a step takes

_FIRST_BATCHES = 100


def _is_tf_data(x: object) -> bool:
    """A library that has not been imported cannot have made `x`."""
    return "tensorflow" in sys.modules and isinstance(x, sys.modules["tensorflow"].data.Dataset)


def _is_loader(x: object) -> bool:
    return "torch.utils.data" in sys.modules and isinstance(x, sys.modules["torch.utils.data"].DataLoader)


def is_batched(x: object) -> bool:
    """Whether `x` yields encoded batches of its own."""
    return isinstance(x, keras.utils.PyDataset | Iterator) or _is_loader(x) or _is_tf_data(x)


def first_labels(batches: Any) -> tuple[Any, list[Any]]:
    """The batches, none of them used up, and the labels of the first ones."""
    if isinstance(batches, keras.utils.PyDataset):
        first = [batches[index] for index in range(min(batches.num_batches or _FIRST_BATCHES, _FIRST_BATCHES))]
    else:
        first = list(itertools.islice(batches, _FIRST_BATCHES))
    if isinstance(batches, Iterator):
        batches = (batch for batch in itertools.chain(first, batches))
    return batches, [batch[1] for batch in first]


def checked(batches: Any, inputs: Check, labels: Check | None) -> Any:
    """The same kind of source, whose batches are checked on the host before a step sees them."""

    def each(batch: Any) -> Batch:
        x, *targets = _as_arrays(batch if isinstance(batch, tuple | list) else [batch])
        return _as_arrays([inputs(x), labels(targets[0]), *targets[1:]] if labels and targets else [inputs(x)])

    if getattr(batches, "is_checked", False):
        return batches
    if isinstance(batches, keras.utils.PyDataset):
        return _CheckedPyDataset(batches, each)
    if isinstance(batches, Iterator):
        return (each(batch) for batch in batches)
    return _checked_tf_data(batches, each) if _is_tf_data(batches) else _checked_loader(batches, each)


def _as_arrays(batch: Sequence[Any]) -> Batch:
    def as_array(part: Any) -> np.ndarray:
        return keras.ops.convert_to_numpy(part) if keras.ops.is_tensor(part) else np.asarray(part)

    return keras.tree.map_structure(as_array, tuple(part for part in batch if part is not None))


class _CheckedPyDataset(keras.utils.PyDataset):
    def __init__(self, source: keras.utils.PyDataset, check: Callable[[Any], Batch]) -> None:
        super().__init__(source.workers, source.use_multiprocessing, source.max_queue_size)
        self.source, self.check = source, check
        self.on_epoch_begin, self.on_epoch_end = source.on_epoch_begin, source.on_epoch_end

    @property
    def num_batches(self) -> int | None:
        return self.source.num_batches

    def __getitem__(self, index: int) -> Batch:
        return self.check(self.source[index])


def _checked_tf_data(source: Any, check: Callable[[Any], Batch]) -> Any:
    import tensorflow as tf

    first = check(next(iter(source)))
    signature = keras.tree.map_structure(lambda array: tf.TensorSpec([None] * array.ndim, array.dtype), first)
    dataset = tf.data.Dataset.from_generator(lambda: map(check, source), output_signature=signature)
    count = source.cardinality()
    return (
        dataset
        if count == tf.data.UNKNOWN_CARDINALITY
        else dataset.apply(tf.data.experimental.assert_cardinality(count))
    )


def _checked_loader(source: Any, check: Callable[[Any], Batch]) -> Any:
    from torch.utils import data

    class Checked(data.IterableDataset):
        def __iter__(self) -> Iterator[Batch]:
            return map(check, source)

    class CheckedAndSized(Checked):
        def __len__(self) -> int:
            return len(source)

    return data.DataLoader(CheckedAndSized() if isinstance(source.dataset, Sized) else Checked(), batch_size=None)

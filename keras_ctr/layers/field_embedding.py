from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

import keras
import numpy as np
import tensorflow as tf

from keras_ctr.layers.dropout import uniform
from keras_ctr.layers.layout import Layout
from keras_ctr.quiet import quietly
from keras_ctr.row_kernels import RowL2

Inputs = dict[str, Any]
L = TypeVar("L")


@dataclasses.dataclass
class _Read:
    """Rows that were read from the table ahead of the call."""

    inputs: Inputs | None = None
    values: tf.Tensor | None = None


@keras.saving.register_keras_serializable("keras_ctr")
class FieldEmbedding(keras.layers.Layer):
    """Gives each field's value a weight `w` and a vector `v`, from one table for all fields.

    Ids `(B, F)`, each counted from 0 within its field, give `(w, v)` of shapes `(B, F, 1)` and `(B, F, K)`. Built
    from an encoder, the layer also takes what `transform` returns, with its numbers, lists and weights. An id
    outside its field is an error. The table's gradient is sparse.

    Args:
        fields: A fitted `FieldEncoder`, or the size of each field.
        embedding_dim: K.
        field_bias: Whether the table holds `w`. Without it, `w` is zero.
        unknown_rate: The share of each field's values that training replaces with id 0, so that the row for
            unseen values gets trained. One number, or one for each field.
        stddev: Of the normal distribution that vectors start from. Weights start at zero.
        return_histories: Whether to add a third result: `(vectors, weights)` for each `Sequence` field, of shapes
            `(B, L, K)` and `(B, L)`, where a weight of 0 marks padding.

    Attributes:
        table: `(rows, 1 + K)`, with `w` in the first column; `(rows, K)` without `field_bias`.
        l2: `(rows, 2)`, the strength of L2 on each row's `w` and `v`, which `kc.optimizers.RowAdam` applies.

    Example:
        >>> w, v = FieldEmbedding([3, 5], embedding_dim=4)(np.array([[0, 4], [2, 1]]))
        >>> tuple(w.shape), tuple(v.shape)
        ((2, 2, 1), (2, 2, 4))
    """

    def __init__(
        self,
        fields: Any,
        embedding_dim: int,
        field_bias: bool = True,
        unknown_rate: float | Sequence[float] = 0.0,
        stddev: float = 0.01,
        return_histories: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        if not isinstance(embedding_dim, int | np.integer) or embedding_dim + field_bias < 1 or embedding_dim < 0:
            raise ValueError(f"`embedding_dim` must be a positive integer. Received: embedding_dim={embedding_dim!r}")
        self.layout = Layout.of(fields)
        self.embedding_dim, self.field_bias = int(embedding_dim), int(field_bias)
        self.unknown_rate = np.asarray(unknown_rate, np.float32)
        self.stddev, self.return_histories = stddev, return_histories
        self.supports_jit = False  # XLA would drop the check of ids, and make the gradient dense
        self.seed_generator = keras.random.SeedGenerator()
        self._read = _Read()

        shape = (self.layout.rows, field_bias + self.embedding_dim)
        self.table = self.add_weight(shape, self._initial_table, name="table", autocast=False)
        self.l2 = self.add_weight((self.layout.rows, 2), "zeros", trainable=False, name="l2")
        self.frozen = self.add_weight((len(self.layout.slots),), "zeros", trainable=False, name="frozen")
        # Kept as weights so that they survive `compile`, `save` and `load_weights` alike.
        self.trained, self.pretrained = (
            self.add_weight((), "zeros", trainable=False, aggregation="only_first_replica", name=name)
            for name in ("trained", "pretrained")
        )
        self.table.row_l2 = RowL2(self.l2, self.field_bias)
        self.built = True

    def _initial_table(self, shape: tuple[int, int], dtype: str) -> tf.Tensor:
        scales = self.stddev * (np.arange(shape[1]) >= self.field_bias).astype(np.float32)
        seed = tf.cast(self.seed_generator.next(), tf.int64)
        # Within a graph the product overwrites its factor, so a large table never exists twice.
        with quietly():
            return tf.function(lambda seed: tf.random.stateless_normal(shape, seed) * scales, autograph=False)(seed)

    def call(self, inputs: Any, training: bool = False) -> tuple[Any, ...]:
        if self._read.inputs is not None:
            return self._pool(self._read.values, self._read.inputs, training)
        inputs = self.prepare(self.layout.checked(inputs if isinstance(inputs, Mapping) else {"ids": inputs}), training)
        return self._pool(tf.gather(self.table.value, self.rows(inputs)), inputs, training)

    @contextlib.contextmanager
    def reading(self, values: tf.Tensor, inputs: Inputs) -> Iterator[None]:
        """Within this, a call pools `values`, the table's rows for prepared `inputs`, and leaves the table alone."""
        self._read.values, self._read.inputs = values, inputs
        try:
            yield
        finally:
            self._read.values = self._read.inputs = None

    def prepare(self, inputs: Inputs, training: bool) -> Inputs:
        """Makes unknown the values that this call must not see."""
        slots = self.layout.slots
        if training:
            self.trained.assign(1.0)
        if training and self.unknown_rate.any():
            # One draw for an example, shifted for each field, costs far less than a draw for each value.
            draw = uniform([tf.shape(next(iter(inputs.values())))[0], 1], self.seed_generator)
            shifted = draw + np.arange(len(slots), dtype=np.float32) / len(slots)
            return self.layout.hidden(inputs, shifted - tf.floor(shifted) < self.unknown_rate)
        if not training and any(slot.training_only for slot in slots):
            return self.layout.hidden(inputs, tf.constant([[slot.training_only for slot in slots]]))
        return inputs

    def rows(self, inputs: Inputs) -> tf.Tensor:
        """The table rows that prepared inputs read, `(B, S)`: ids, the rows below and above numbers, then lists."""
        blocks = []
        for key, fields in self.layout.keys.items():
            ids = [tf.floor(inputs[key]), tf.math.ceil(inputs[key])] if key == "numbers" else [inputs[key]]
            blocks += [tf.cast(block, tf.int32) + self.layout.offsets[fields] for block in ids]
        return tf.concat(blocks, axis=1)

    def _pool(self, values: tf.Tensor, inputs: Inputs, training: bool) -> tuple[Any, ...]:
        width, start = self.table.shape[1], 0
        pooled, histories = {}, []
        for key, fields in self.layout.keys.items():
            length = inputs[key].shape[1] or tf.shape(inputs[key])[1]
            stop = start + (2 * length if key == "numbers" else length)
            block, start = values[:, start:stop], stop
            if key == "numbers":
                share = (inputs[key] - tf.floor(inputs[key]))[..., None]
                block = (1 - share) * block[:, :length] + share * block[:, length:]
            if training:
                block = self._hold_frozen(block, fields)
            if key not in ("ids", "numbers"):
                slot, weights = self.layout.slots[fields[0]], inputs[self.layout.weights_key(key)]
                if slot.shares is not None:
                    histories.append((block[..., self.field_bias :], weights))
                block = self._sum(block * weights[..., None], slot.interact)
            pooled[key] = block
        runs = [pooled[key][:, first:last] for key, first, last in self.layout.runs]
        joined = tf.ensure_shape(tf.concat(runs, axis=1), [None, len(self.layout.slots), width])
        joined = tf.cast(joined, self.compute_dtype)
        w = joined[..., :1] if self.field_bias else tf.zeros_like(joined[..., :1])
        v = joined[..., self.field_bias :]
        return (w, v, histories) if self.return_histories else (w, v)

    def _hold_frozen(self, block: tf.Tensor, fields: np.ndarray) -> tf.Tensor:
        with tf.init_scope():  # read when tracing, so that a model with no frozen field pays nothing
            frozen = self.frozen.numpy()[[self.layout.owner(field) for field in fields]] > 0
        if not frozen.any():
            return block
        vectors = np.arange(block.shape[-1]) >= self.field_bias
        return tf.where(frozen[:, None] & vectors, tf.stop_gradient(block), block)

    def _sum(self, weighted: tf.Tensor, interact: bool) -> tf.Tensor:
        total = tf.reduce_sum(weighted, axis=1, keepdims=True)
        if not (interact and self.field_bias):
            return total
        # The pairs within a list are lost by pooling, so their FM term joins the field's weight.
        squares = tf.square(total[..., 1:]) - tf.reduce_sum(tf.square(weighted[..., 1:]), axis=1, keepdims=True)
        return tf.concat([total[..., :1] + 0.5 * tf.reduce_sum(squares, axis=2, keepdims=True), total[..., 1:]], 2)

    def compute_output_spec(self, inputs: Any, training: bool = False) -> tuple[Any, ...]:
        batch, fields = keras.tree.flatten(inputs)[0].shape[0], len(self.layout.slots)

        def tensor(*shape: int | None) -> keras.KerasTensor:
            return keras.KerasTensor((batch, *shape), self.compute_dtype)

        w, v = tensor(fields, 1), tensor(fields, self.embedding_dim)
        histories = [(tensor(None, self.embedding_dim), tensor(None)) for _ in self.layout.histories]
        return (w, v, histories) if self.return_histories else (w, v)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "fields": [slot._asdict() for slot in self.layout.slots],
            "embedding_dim": self.embedding_dim,
            "field_bias": bool(self.field_bias),
            "unknown_rate": self.unknown_rate.tolist(),
            "stddev": self.stddev,
            "return_histories": self.return_histories,
        }


def layers_of(model: keras.Layer, kind: type[L]) -> list[L]:
    """The layers of one kind in `model`, at any depth."""
    return [layer for layer in model._flatten_layers() if isinstance(layer, kind)]


def unchecked_call(model: keras.Model, inputs: Inputs) -> tf.Tensor:
    """`model(inputs)` for an export, without the check of ids."""
    embedding = embedding_of(model)
    prepared = embedding.prepare(inputs, training=False)
    with embedding.reading(tf.gather(embedding.table.value, embedding.rows(prepared)), prepared):
        return model(inputs, training=False)


def embedding_of(model: keras.Layer) -> FieldEmbedding:
    found = layers_of(model, FieldEmbedding)
    if len(found) != 1:
        raise ValueError(f"Expected a model with one FieldEmbedding, but {model.name!r} has {len(found)}.")
    return found[0]

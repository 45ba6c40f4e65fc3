from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops

from keras_ctr._legacy import formats as legacy
from keras_ctr._system import compat
from keras_ctr.backend import tensors
from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.forms import Bags, Form, Inputs, JoinedSums, PairWeights, Slot
from keras_ctr.fields.layout import Layout
from keras_ctr.optimizers.row_l2 import RowL2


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
        unknown_rate: The rate of id dropout: the share of each field's values that training replaces with id 0, so
            that the row for unseen values gets trained. One number, or one for each field. Values tend to be dropped
            together, as a new user and a new item come together.
        stddev: Of the normal distribution that vectors start from. Weights start at zero.
        return_histories: Whether to add a third result: `(vectors, weights)` for each `Sequence` field, of shapes
            `(B, L, K)` and `(B, L)`, where a weight of 0 marks padding.
        field_aware: Whether a vector is made of one part for each field, as in FFM. The values of one list then pair
            by their own field's part.

    Attributes:
        table: `(rows, 1 + K)`, with `w` in the first column; `(rows, K)` without `field_bias`.
        l2: `(rows, 2)`, the strength of L2 on each row's `w` and `v`, which `kc.optimizers.RowAdam` applies.

    Example:
        >>> encoder = FieldEncoder().fit(X := {"user": ["ann", "bob", "eve"], "item": [3, 7, 3]})
        >>> lookup = FieldEmbedding(encoder, embedding_dim=4)
        >>> w, v = lookup(encoder.transform(X))
        >>> tuple(w.shape), tuple(v.shape), tuple(lookup.field("item", v).shape)
        ((3, 2, 1), (3, 2, 4), (3, 4))
    """

    def __init__(
        self,
        fields: FieldEncoder | Sequence[int] | Sequence[Mapping[str, Any]],
        embedding_dim: int,
        field_bias: bool = True,
        unknown_rate: float | Sequence[float] = 0.0,
        stddev: float = 0.01,
        return_histories: bool = False,
        field_aware: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        if not isinstance(embedding_dim, int | np.integer) or embedding_dim < (0 if field_bias else 1):
            raise ValueError(f"`embedding_dim` must be a positive integer. Received: embedding_dim={embedding_dim!r}")
        self.layout = _layout_of(fields)
        self.embedding_dim, self.field_bias = int(embedding_dim), int(field_bias)
        self.unknown_rate = np.asarray(unknown_rate, np.float32)
        self.stddev, self.return_histories = stddev, return_histories
        self.supports_jit = tensors.CAN_COMPILE_LOOKUP
        self.seed_generator = keras.random.SeedGenerator()

        shape = (self.layout.rows, self.field_bias + self.embedding_dim)
        self.table = self.add_weight(shape, self._initial_table, name="table", autocast=False)
        self.l2 = self.add_weight((self.layout.rows, 2), "zeros", trainable=False, name="l2")
        self.frozen = self.add_weight((len(self.layout.slots),), "zeros", trainable=False, name="frozen")
        # Kept as weights so that they survive `compile`, `save` and `load_weights` alike.
        self.trained, self.pretrained = (
            self.add_weight((), "zeros", trainable=False, aggregation="only_first_replica", name=name)
            for name in ("trained", "pretrained")
        )
        self.table.row_l2 = RowL2(self.l2, self.field_bias)
        self.digests = fields.digests() if isinstance(fields, FieldEncoder) else None
        self.own_pairs = None
        if field_aware and any(slot.interact for slot in self.layout.slots):
            self.own_pairs = self.add_weight((), "ones", trainable=False, name="own_pairs")
        self.built = True

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        if self.digests is not None:
            store["digests"] = self.digests

    def load_own_variables(self, store: Any) -> None:
        saved = np.asarray(store["digests"]) if "digests" in store.keys() else None  # noqa: SIM118  (it is no dict)
        if saved is not None and self.digests is not None and not np.array_equal(saved, self.digests):
            names = [slot.name for slot in self.layout.slots]
            odd = np.array(names)[saved != self.digests].tolist() if len(saved) == len(names) else names
            raise ValueError(
                f"The weights were trained with another vocabulary in the fields {odd}. Build the model on the "
                "encoder that they were saved with, or save and load the whole model."
            )
        earlier = {} if self.own_pairs is None else legacy.LOOKUP_WEIGHTS
        super().load_own_variables(legacy.with_later_weights(store, earlier))

    def _initial_table(self, shape: tuple[int, int], dtype: str) -> KerasTensor:
        scales = np.where(np.arange(shape[1]) < self.field_bias, 0, self.stddev).astype(np.float32)
        return tensors.scaled_normal(shape, scales, self.seed_generator)

    def call(self, inputs: Any, training: bool = False) -> tuple[Any, ...]:
        self.table.row_l2.last_read = self.l2.value
        return self.look_up(self.layout.checked(inputs), training)

    def field(self, name: Hashable, v: KerasTensor) -> KerasTensor:
        """One column's part of `v` or `w`: from `(B, F, K)` to `(B, K)`."""
        names = [slot.name for slot in self.layout.slots]
        if str(name) not in names:
            raise ValueError(f"There is no field {name!r}. The fields are {names}.")
        return v[:, names.index(str(name))]

    def look_up(self, inputs: Inputs, training: bool = False) -> tuple[Any, ...]:
        """`call` without the check of ids, in its two steps. The training step pools from rows of its own."""
        inputs = self.prepare(inputs, training)
        return self.pool(self.table.value, {form: form.rows(inputs) for form in self.layout.forms}, inputs, training)

    def prepare(self, inputs: Inputs, training: bool) -> Inputs:
        """Makes unknown the values that this call must not see."""
        slots = self.layout.slots
        if training:
            self.trained.assign(1.0)
        if training and self.unknown_rate.any():
            return self.layout.drop_ids(inputs, self._draw_dropped(ops.shape(next(iter(inputs.values())))[0]))
        if not training and any(slot.training_only for slot in slots):
            return self.layout.drop_ids(inputs, ops.convert_to_tensor([[slot.training_only for slot in slots]]))
        return inputs

    def _draw_dropped(self, examples: KerasTensor) -> KerasTensor:
        """`(B, F)`. Only some examples are "new", and each of those loses up to a third of its values."""
        new_share = min(3 * float(self.unknown_rate.max()), 1.0)
        draws = tensors.uniform([examples, 1 + len(self.layout.slots)], self.seed_generator)
        return (draws[:, :1] < new_share) & (draws[:, 1:] < tensors.constant(self.unknown_rate) / new_share)

    def summed_forms(self) -> list[Form]:
        """The layout's forms, with those that are sums as one. That is quicker, but only on a tensor and unexported."""
        sums = [] if tensors.may_be_set(self.frozen) else [form for form in self.layout.forms if form.is_sum]
        others = [form for form in self.layout.forms if not (sums and form.is_sum)]
        return [JoinedSums(sums), *others] if sums else others

    def pool(self, table: Any, rows: Mapping[Form, KerasTensor], inputs: Inputs, training: bool) -> tuple[Any, ...]:
        """From the `rows` of a `table` that each form reads to the layer's outputs."""
        blocks = {form: form.read(table, rows[form], inputs) for form in rows}
        if training and tensors.may_be_set(self.frozen):
            blocks = {form: self._hold_frozen(form, block) for form, block in blocks.items()}
        pooled = {form: form.pool(block, inputs, self._pair_weights(form)) for form, block in blocks.items()}
        joined = ops.reshape(self.layout.join(pooled), (-1, len(self.layout.slots), self.table.shape[1]))
        joined = ops.cast(joined, self.compute_dtype)
        if self.field_bias:
            w, v = tensors.split(joined, [1, self.embedding_dim], axis=2)
        else:
            w, v = ops.zeros_like(joined[..., :1]), joined
        if not self.return_histories:
            return w, v
        return w, v, [(blocks[form][..., self.field_bias :], inputs[form.weights_key]) for form in self._histories()]

    def _pair_weights(self, form: Form) -> PairWeights:
        """How much each number of a vector counts in the pairs within a list; `None` if they have no place to go."""
        if not (self.layout.slots[form.fields[0]].interact and self.field_bias and self.embedding_dim):
            return None
        if self.own_pairs is None:
            return 1.0
        fields = len(self.layout.slots)
        own = np.repeat(np.arange(fields) == form.fields[0], self.embedding_dim // fields)
        return ops.where(own, 1.0, 1 - self.own_pairs.value)

    def _histories(self) -> list[Bags]:
        return [form for form in self.layout.forms if isinstance(form, Bags) and form.slots[0].shares is not None]

    def _hold_frozen(self, form: Form, block: KerasTensor) -> KerasTensor:
        owners = form.by_read(np.array([self.layout.owner(field) for field in form.fields], np.int32))
        is_frozen = tensors.take(self.frozen.value, owners) > 0
        is_vector = ops.arange(block.shape[-1]) >= self.field_bias
        return ops.where(is_frozen[:, None] & is_vector, ops.stop_gradient(block), block)

    def compute_output_spec(self, inputs: Any, training: bool = False) -> tuple[Any, ...]:
        batch, fields = keras.tree.flatten(inputs)[0].shape[0], len(self.layout.slots)

        def tensor(*shape: int | None) -> KerasTensor:
            return KerasTensor((batch, *shape), self.compute_dtype)

        w, v = tensor(fields, 1), tensor(fields, self.embedding_dim)
        histories = [(tensor(None, self.embedding_dim), tensor(None)) for _ in self._histories()]
        return (w, v, histories) if self.return_histories else (w, v)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "fields": [slot._asdict() for slot in self.layout.slots],
            "embedding_dim": self.embedding_dim,
            "field_bias": bool(self.field_bias),
            "unknown_rate": self.unknown_rate.tolist(),
            "stddev": self.stddev,
            "return_histories": self.return_histories,
            "field_aware": self.own_pairs is not None,
        }


def _layout_of(fields: Any) -> Layout:
    """From a fitted encoder, a list of sizes, or saved slots."""
    if isinstance(fields, FieldEncoder):
        return fields.layout
    if len(fields) and all(isinstance(slot, Mapping) for slot in fields):
        return Layout([Slot(**slot) for slot in fields])
    if not len(fields) or not all(isinstance(size, int | np.integer) and size > 0 for size in fields):
        raise ValueError(f"`fields` must be a fitted FieldEncoder or a list of field sizes. Received: {fields!r}")
    return Layout([Slot(str(index), int(size)) for index, size in enumerate(fields)])


def embedding_of(model: keras.Layer) -> FieldEmbedding:
    """The lookup of any Keras model, such as one of the user's own."""
    found = compat.layers_of(model, FieldEmbedding)
    if len(found) != 1:
        raise ValueError(f"Expected a model with one FieldEmbedding, but {model.name!r} has {len(found)}.")
    return found[0]

"""Callbacks for `fit`."""

import warnings
from typing import Any

import keras
import numpy as np

from keras_ctr._system.compat import layers_of
from keras_ctr.data.rows import Rows
from keras_ctr.encoder import FieldEncoder
from keras_ctr.exceptions import ModelWarning
from keras_ctr.fields import schema
from keras_ctr.fields.arrays import Arrays
from keras_ctr.layers import BiasedFieldConcat, FieldEmbedding
from keras_ctr.layers.lookup.field_embedding import embedding_of
from keras_ctr.models import FM, CTRModel
from keras_ctr.regularization import RARE, crowding_of

__all__ = ["FMWeightTransfer"]

_CHECKED_ROWS = 20_000
_MOST_MEMORISED = 0.15  # of the loss; on new rows, rare values seldom take off more than a few percent
_LEAST_LASTING = 1 / 3  # of that gain; if so much holds on validation rows, rare values have taught the FM something
_MOST_CROWDING = 0.5  # ids for each row


class FMWeightTransfer(keras.callbacks.Callback):
    """Before the first step of `fit`, copies whichever of an FM's `w0`, `w` and `v` the model has, times `scale`.

    It copies once: a second `fit`, a recompile or a reload keeps what was learned since. The FM is left unchanged.

    An FM learns the labels of rare values by heart, and a network that trains on the same rows then trusts it too much.
    So an exact copy gives a `ModelWarning` if values with under 30 examples take 15% off the FM's loss on the rows of
    this `fit`, unless a third of that gain holds on its validation rows. It also warns if there is an id for every two
    rows. A `scale` of 0.1 keeps the directions that the FM found, and lets the network outgrow them. With a dataset or
    a generator, nothing is checked.

    Args:
        fm: A trained `kc.models.FM`, with the model's vocabulary and `embedding_dim`.
        scale: The factor for all copied numbers. The model's base rate is not scaled.

    Example:
        >>> import keras_ctr as kc
        >>> X, y, _ = kc.datasets.make_clicks(256)
        >>> fm = FM(kc.FieldEncoder().fit(X))
        >>> _ = fm.fit(X, y, verbose=0)
        >>> _ = kc.models.FNN(fm.encoder).fit(X, y, verbose=0, callbacks=[FMWeightTransfer(fm)])
    """

    def __init__(self, fm: FM, scale: float = 1.0) -> None:
        super().__init__()
        if not isinstance(fm, FM):
            raise TypeError(f"`fm` must be a kc.models.FM. Received: {type(fm).__name__}")
        if not (np.isfinite(scale) and scale > 0):
            raise ValueError(f"`scale` must be a positive number. Received: scale={scale!r}")
        self.fm, self.scale = fm, scale

    def on_train_begin(self, logs: Any = None) -> None:
        is_new = not embedding_of(self.model).pretrained.numpy()
        transfer(self.fm, self.model, self.scale)
        if is_new and self.scale >= 1 and (doubt := _doubt_about(self.fm, self.model)):
            warnings.warn(
                f"{doubt} An exact copy can then be worse than a random start. Write "
                "`kc.callbacks.FMWeightTransfer(fm, scale=0.1)`, and compare that with a fit without the callback.",
                ModelWarning,
                stacklevel=2,
            )


def _doubt_about(fm: FM, model: keras.Model) -> str | None:
    """Why `model` should not trust the FM on the rows that it is about to train on."""
    if not isinstance(model, CTRModel) or model.rows_in_training is None or model.task.first.kind != fm.task.kind:
        return None

    def share_on(rows: Rows | None) -> float:
        return _share_of_rare_values(fm, model.task.for_first(rows.sample(_CHECKED_ROWS))) if rows else 0.0

    share = share_on(model.rows_in_training)
    if share > _MOST_MEMORISED and share_on(model.rows_in_validation) < _LEAST_LASTING * share:
        return f"The FM has memorised these rows: values with under {RARE} examples take {share:.0%} off its loss."
    if not fm.task.weights_are_trials and crowding_of(fm.encoder, 1) > _MOST_CROWDING:
        return "The FM has an id for every two rows or fewer, so it has either memorised them or learned few pairs."
    return None


def _share_of_rare_values(fm: FM, rows: Arrays) -> float:
    """The share of the FM's calibrated loss on `rows` that its rare values take off."""
    rare = np.flatnonzero(np.concatenate([field.counts for field in fm.encoder.fields_]) < RARE)
    with_rare = fm.task.calibration(fm.predict_logits(rows), rows)[2]
    without_rare = fm.task.calibration(fm.logits_without(rare, rows), rows)[2]
    return 1 - with_rare / without_rare if without_rare else 0.0


def transfer(fm: FM, model: keras.Model, scale: float) -> None:
    source, target = fm.parts.lookup, embedding_of(model)
    copies = max(target.embedding_dim // (getattr(model, "embedding_dim", 0) or target.embedding_dim or 1), 1)
    if isinstance(model, CTRModel):
        _require_same_fields(fm.encoder, model.encoder)
    _require_same_shape(source, target, copies)
    if target.pretrained.numpy():
        return
    if target.trained.numpy():
        raise ValueError(
            f"Model {model.name!r} was already trained from random weights, and the transfer would wipe what it "
            "learned. Make a new model, or leave the callback out."
        )
    if not source.trained.numpy():
        warnings.warn("The FM has not been trained, so the transfer copies random numbers.", ModelWarning, stacklevel=2)

    table = scale * fm.get_table()
    w_width = int(target.field_bias)
    w, v = table[:, :w_width], np.tile(table[:, 1:], copies)[:, : target.embedding_dim]
    for field in np.flatnonzero(target.frozen.numpy()):  # the user's own vectors
        rows = target.layout.span(field)
        v[rows] = target.table.numpy()[rows, w_width:]
    target.table.assign(np.hstack([w, v]))
    if not isinstance(model, CTRModel) or type(model.parts.head) is type(fm.parts.head):  # w0 is on that head's scale
        _transfer_bias(fm.parts.head.bias.numpy(), model, scale)
    target.pretrained.assign(1.0)


def _transfer_bias(w0: np.ndarray, model: keras.Model, scale: float) -> None:
    """The head's bias carries the base rate, so a shrunken copy moves it from there and not from zero."""
    concats = layers_of(model, BiasedFieldConcat)
    for concat in concats:
        concat.w0.assign(scale * w0)
    if isinstance(model, CTRModel):
        bias = model.parts.head.bias
        is_started = bias.numpy().any() or model.task.has_unit  # `fit` sets no click rate for a `tf.data.Dataset`
        base = bias.numpy() if is_started else w0
        share = min(scale, 1) if model.parts.lookup.field_bias and not concats else 0
        bias.assign(share * w0 + (1 - share) * base)


def _require_same_fields(source: FieldEncoder, target: FieldEncoder) -> None:
    names = [[field.name for field in encoder.table_fields] for encoder in (source, target)]
    if names[0] != names[1]:
        raise ValueError(f"The FM has the fields {names[0]}, but the model has {names[1]}. Give both one encoder.")
    for ours, theirs in zip(source.table_fields, target.table_fields, strict=True):
        if schema.digest(ours) != schema.digest(theirs):
            raise ValueError(
                f"Field {ours.name!r} has another vocabulary in the FM ({ours.size:,} rows) than in the model "
                f"({theirs.size:,} rows). Give both one encoder."
            )


def _require_same_shape(source: FieldEmbedding, target: FieldEmbedding, copies: int) -> None:
    sizes = [{slot.name: slot.size for slot in layer.layout.slots} for layer in (source, target)]
    if list(sizes[0].values()) != list(sizes[1].values()):
        raise ValueError(f"The FM's fields have the sizes {sizes[0]}, but the model's have {sizes[1]}.")
    if target.embedding_dim not in (0, copies * source.embedding_dim):
        raise ValueError(
            f"The FM has embedding_dim={source.embedding_dim}, but the model has embedding_dim="
            f"{target.embedding_dim // copies}, in field {next(iter(sizes[1]))!r} and all others."
        )

"""Where a model's training starts: at the mean label, and with what it takes from the FM."""

from __future__ import annotations

from typing import NamedTuple

import keras
import numpy as np

from keras_ctr._system.compat import layers_of
from keras_ctr.callbacks import transfer
from keras_ctr.data.moments import Moments
from keras_ctr.models import FM, FNN, CTRModel
from keras_ctr.recipe import defaults
from keras_ctr.statistics.features import GROUP


class Start(NamedTuple):
    """What the model takes from the FM."""

    scale: float  # of the copy; 0 is a random start
    distillation: float  # the share of each label that the FM's prediction replaces
    with_weights: bool  # whether the copy has the FM's weights, or only its vectors
    with_sums: bool  # whether the first layer starts by adding up the vectors, as the FM does

    @classmethod
    def of(cls, model: CTRModel, is_normalized: bool, scale: float | None, distillation: float | None) -> Start:
        """With the user's values in place of ours."""
        if type(model) is FM:
            return cls(0.0, 0.0, False, False)
        # The FM's weights know the labels of the very rows that the network trains on. The statistics do not.
        with_weights = scale is not None or model.encoder.statistics_ is None or model.multiplies_vectors
        if scale is None:  # a model with no vectors is a baseline
            scale = 0.0 if not model.embedding_dim else defaults.NORMALIZED_SCALE if is_normalized else 1.0
        if distillation is None:
            distillation = defaults.NORMALIZED_DISTILLATION if is_normalized and scale and not model.task.shape else 0.0
        return cls(scale, distillation, with_weights, type(model) is FNN and scale > 0 and not is_normalized)

    def apply(self, model: CTRModel, fm: FM | None, moments: Moments) -> None:
        model.task.require_variety(moments)
        model.task.start(model.parts.head, moments)
        if fm is not None and self.scale:
            transfer(fm, model, self.scale)
        lookup, table = model.parts.lookup, model.get_table()
        columns = sum(field.size for field in model.encoder.fields_)
        if not self.with_weights:
            table[:columns, : lookup.field_bias] = 0
        if not model.multiplies_vectors:  # each feature of the statistics then reaches the first layer at its own size
            vectors = table[columns:, lookup.field_bias :]
            vectors[:] = np.tile(_spread(GROUP, lookup.embedding_dim), (len(vectors) // GROUP, 1))
        model.set_table(table)
        if self.with_sums:
            _add_up_vectors(model)


def _spread(features: int, width: int) -> np.ndarray:
    """Gives each feature a place of its own in a vector, as far as there is room."""
    return np.eye(width, dtype=np.float32)[np.arange(features) % width]


def _add_up_vectors(fnn: CTRModel) -> None:
    """Makes up to half of the first layer's units read `s = Σ_i v_i`, a pair of units for each number, as `s` and `-s`.

    The FM's pair term is `|s|² / 2`, less a part that each value has by itself, and `silu(s) + silu(-s)` is close to
    `s² / 2`. From random weights, a network seldom finds these sums before it has begun to overfit.
    """
    lookup, first = fnn.parts.lookup, layers_of(fnn.parts.network, keras.layers.Dense)[0]
    numbers = min(lookup.embedding_dim, first.units // 4)
    of_field = np.eye(lookup.field_bias + lookup.embedding_dim, numbers, -lookup.field_bias)
    sums = defaults.SUM_WEIGHT * np.tile(of_field, (len(fnn.encoder.fields_), 1))

    kernel = first.kernel.numpy()
    kernel[:, : 2 * numbers] = 0
    kernel[lookup.field_bias :][: len(sums), : 2 * numbers] = np.hstack([sums, -sums])  # `w0` stands before the fields
    first.kernel.assign(kernel)

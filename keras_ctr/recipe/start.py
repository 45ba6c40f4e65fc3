"""Where a model's training starts: at the mean label, and with what it takes from the FM."""

import keras
import numpy as np

from keras_ctr._system.compat import layers_of
from keras_ctr.callbacks import transfer
from keras_ctr.data.moments import Moments
from keras_ctr.fields.arrays import Arrays
from keras_ctr.models import FM, CTRModel
from keras_ctr.recipe import defaults
from keras_ctr.recipe.gains import is_better
from keras_ctr.recipe.plan import Start
from keras_ctr.statistics.features import GROUP


def set_start(model: CTRModel, start: Start, fm: FM | None, moments: Moments) -> None:
    model.task.require_variety(moments)
    model.task.start(model.parts.head, moments)
    if fm is not None and start.scale:
        transfer(fm, model, start.scale)
    lookup, table = model.parts.lookup, model.get_table()
    w_width, columns = int(lookup.field_bias), sum(field.size for field in model.encoder.fields_)
    if not model.multiplies_vectors:
        if not start.with_weights:
            table[:columns, :w_width] = 0
        # Each feature of the statistics gets a place in a vector, and so reaches the first layer at its own size.
        vectors = table[columns:, w_width:]
        vectors[:] = np.eye(lookup.embedding_dim)[np.arange(len(vectors)) % GROUP % lookup.embedding_dim]
    model.set_table(table)
    if start.with_sums:
        _add_up_vectors(model)


def add_up_rates(fm: CTRModel, rows: Arrays) -> None:
    """Makes the logit `w0 + a · Σ_k rate_k`, with the `a` that suits the `rows`: 1 if the keys are independent.

    From weights of 0, the rates would reach that size only after the ids have begun to overfit. Where they do not
    clearly beat the mean, `a` would be a guess, and stays 0.
    """
    table, statistics, before = fm.get_table(), fm.encoder.statistics_, fm.predict_logits(rows)
    assert statistics is not None
    weights = table[-statistics.width :][: len(statistics.keys), 0]
    weights[:] = 1
    fm.set_table(table)
    weights[:] = fm.task.calibration(fm.predict_logits(rows), rows)[0] if is_better(fm, rows, before) else 0
    fm.set_table(table)


def _add_up_vectors(fnn: CTRModel) -> None:
    """Makes up to half of the first layer's units read `s = Σ_i v_i`, a pair of units for each number, as `s` and `-s`.

    The FM's pair term is `|s|² / 2`, less a part that each value has by itself, and `silu(s) + silu(-s)` is close to
    `s² / 2`. From random weights, a network seldom finds these sums before it has begun to overfit.
    """
    lookup, first = fnn.parts.lookup, layers_of(fnn.parts.network, keras.layers.Dense)[0]
    w_width, numbers = int(lookup.field_bias), min(lookup.embedding_dim, first.units // 4)
    of_field = np.eye(w_width + lookup.embedding_dim, numbers, -w_width)
    sums = defaults.SUM_WEIGHT * np.tile(of_field, (len(fnn.encoder.fields_), 1))

    kernel = first.kernel.numpy()
    if len(kernel) != w_width + len(of_field) * len(fnn.encoder.table_fields):  # a subclass with a network of its own
        return
    kernel[:, : 2 * numbers] = 0
    kernel[w_width:][: len(sums), : 2 * numbers] = np.hstack([sums, -sums])  # `w0` stands before the fields
    first.kernel.assign(kernel)

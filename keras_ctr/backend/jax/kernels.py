"""The work on a table's rows. Shapes are fixed, so lists of rows are padded and carry a count."""

import jax
import jax.numpy as jnp
import keras

from keras_ctr.backend.common.optimizer import Gradient, TouchedRows


def distinct(gradient: Gradient) -> TouchedRows:
    """Of a dense gradient, the rows that are not zero."""
    if isinstance(gradient, TouchedRows):
        return gradient
    is_touched = jnp.any(gradient != 0, axis=1)
    rows = jnp.flatnonzero(is_touched, size=len(gradient))
    return TouchedRows(gradient[rows], rows, is_touched.sum())


def unique(rows: jax.Array, most: int, scratch: jax.Ref) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The different rows padded to `most`, their count, and each input's place among them.

    Every occurrence writes its position into `scratch`, a cell for each table row. The one that stays stands for all.
    """
    positions = jnp.arange(len(rows))
    scratch[rows] = positions
    winners = scratch[rows]
    ranks = jnp.cumsum(winners == positions)
    places = ranks.at[winners].get(mode="promise_in_bounds") - 1
    return jnp.zeros(most, rows.dtype).at[places].set(rows), ranks[-1], places


@jax.jit(donate_argnums=0)
def _scattered(table: jax.Array, rows: jax.Array, values: jax.Array) -> jax.Array:
    return table.at[rows].set(values, mode="drop")


def write(variable: keras.Variable, rows: jax.Array, values: jax.Array) -> None:
    """In place. A row beyond the end is dropped."""
    variable.assign(_scattered(variable.value, rows, values))

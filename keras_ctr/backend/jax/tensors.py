"""The operations that `keras.ops` lacks or makes slower, and the compiling of scorers."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import keras
import numpy as np

from keras_ctr.backend.common.tensors import hashed_uniform, sigmoid_for_loss, with_rank

__all__ = ["sigmoid_for_loss", "with_rank"]

WIDEST_FLOAT = "float32"
CAN_COMPILE_LOOKUP = True
_SHORTEST = 16

constant = keras.ops.convert_to_tensor
materialized = jax.lax.optimization_barrier


def take(x: Any, indices: Any, axis: int = 0) -> jax.Array:
    return jnp.take(keras.ops.convert_to_tensor(x), jnp.asarray(indices), axis, mode="clip")


def split(x: jax.Array, lengths: Sequence[int], axis: int) -> list[jax.Array]:
    return jnp.split(x, list(itertools.accumulate(lengths))[:-1], axis)


def side_by_side(w: jax.Array, v: jax.Array) -> jax.Array:
    return jnp.concatenate([w, v], axis=2)


def in_xla() -> bool:
    return True


def has_values(tensors: Any) -> bool:
    return not any(isinstance(tensor, jax.core.Tracer) for tensor in jax.tree.leaves(tensors))


def may_be_set(flags: keras.Variable) -> bool:
    return not has_values(flags.value) or bool(flags.numpy().any())


def uniform(shape: Sequence[int], generator: keras.random.SeedGenerator) -> jax.Array:
    return materialized(hashed_uniform(jnp.arange(math.prod(shape)).reshape(shape), generator))


def asserted(value: Any, holds: Any, message: str, *shown: Any) -> Any:
    def fail(holds: Any, *shown: Any) -> NoReturn:
        raise ValueError(" ".join([message, *(str(np.asarray(tensor)[~np.asarray(holds)][:10]) for tensor in shown)]))

    if has_values(holds):
        return value if np.all(holds) else fail(holds, *shown)
    types = jax.eval_shape(lambda: value)
    return jax.lax.cond(jnp.all(holds), lambda: value, lambda: jax.pure_callback(fail, types, holds, *shown))


@jax.jit(static_argnums=0)
def _scaled_normal(shape: tuple[int, int], scales: np.ndarray, seed: jax.Array) -> jax.Array:
    return keras.random.normal(shape, seed=seed) * scales


def scaled_normal(shape: tuple[int, int], scales: np.ndarray, generator: keras.random.SeedGenerator) -> jax.Array:
    """As one program, so a large table never exists twice."""
    return _scaled_normal(shape, scales, generator.next())


def placed(variable: keras.Variable) -> jax.Array:
    """Its value, committed to its device. JAX would compile anew for each mix of values that are and that are not."""
    value = variable.value
    return value if value.committed else jax.device_put(value, value.sharding)


def traced(
    function: Callable[..., Any],
    specs: Sequence[tuple[tuple[int | None, ...], str]],
    variables: Sequence[keras.Variable],
) -> Callable[..., Any]:
    """`function` as a program for each padded number of rows and length of lists."""

    @jax.jit
    def program(values: list[jax.Array], *arrays: jax.Array) -> Any:
        with keras.StatelessScope(list(zip(variables, values, strict=True))):
            return function(*arrays)

    def call(*arrays: np.ndarray) -> Any:
        padded = [_padded(array, shape) for array, (shape, _) in zip(arrays, specs, strict=True)]
        outputs = program(list(map(placed, variables)), *padded)
        return jax.tree.map(lambda output: np.asarray(output)[: len(arrays[0])], outputs)

    return call


def padded_length(length: int) -> int:
    """A program serves one shape, so lengths are rounded up to powers of two."""
    return max(1 << (length - 1).bit_length(), _SHORTEST)


def _padded(array: np.ndarray, shape: tuple[int | None, ...]) -> np.ndarray:
    lengths = [fixed or padded_length(length) for fixed, length in zip(shape, array.shape, strict=True)]
    padded = np.zeros(lengths, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded

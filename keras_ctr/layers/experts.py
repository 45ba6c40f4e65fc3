from collections.abc import Sequence

from keras import KerasTensor, ops

from keras_ctr.layers.dense import dense


def mixture(x: KerasTensor, experts: Sequence[KerasTensor]) -> KerasTensor:
    """Adds a gate, which weighs the `experts` by what it reads in `x` (Ma et al., 2018): `Σ_e softmax(W x)_e · f_e`.

    Args:
        x: A symbolic tensor, `(B, n)`.
        experts: Symbolic tensors of one shape, `(B, units)`, which is also that of the result.
    """
    if len(experts) == 1:
        return experts[0]
    gate = ops.softmax(dense(x, len(experts), use_bias=False))
    return ops.sum(ops.expand_dims(gate, 2) * ops.stack(experts, axis=1), axis=1)

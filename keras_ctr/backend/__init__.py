"""What differs between Keras's backends. Other code imports these names from here, and never asks whose they are.

It deals in tensors, arrays and functions, and imports nothing of ours but `_system`, so any module may import it.
`common/` holds what two or all of the backends do alike.
"""

from typing import TYPE_CHECKING

import keras

if TYPE_CHECKING or keras.backend.backend() == "tensorflow":
    from keras_ctr.backend.tensorflow import batches, cluster, exports, kernels, optimizer, step, tensors
elif keras.backend.backend() == "jax":
    from keras_ctr.backend.common import batches, cluster, exports
    from keras_ctr.backend.jax import kernels, optimizer, step, tensors
elif keras.backend.backend() == "torch":
    from keras_ctr.backend.common import batches, cluster, exports
    from keras_ctr.backend.torch import kernels, optimizer, step, tensors
else:
    raise ImportError(
        f"keras_ctr runs on TensorFlow, JAX and PyTorch, but KERAS_BACKEND is {keras.backend.backend()!r}."
    )

__all__ = ["batches", "cluster", "exports", "kernels", "optimizer", "step", "tensors"]

"""What differs between Keras's backends. Other code imports these names from here, and never asks whose they are.

It deals in tensors, arrays and functions, and imports nothing of ours but `_system`, so any module may import it.
"""

from keras_ctr.backend.tensorflow import batches, cluster, kernels, optimizer, step, tensors

__all__ = ["batches", "cluster", "kernels", "optimizer", "step", "tensors"]

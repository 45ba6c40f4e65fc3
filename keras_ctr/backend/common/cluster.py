"""On JAX and PyTorch a model trains on one device. Several workers are TensorFlow's, so here they are refused."""

import contextlib
import sys
from collections.abc import Sequence

import keras
import numpy as np

from keras_ctr._system import compat


class Strategy:
    """As much of TensorFlow's strategies as one device needs."""

    num_replicas_in_sync = 1

    def scope(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()


class SingleDeviceModel(compat.Model):
    distribute_strategy = Strategy()


def _refusal(cause: str) -> ValueError:
    return ValueError(
        f"Training on several workers or devices needs KERAS_BACKEND=tensorflow and a `tf.distribute` strategy, "
        f"but the backend is {keras.backend.backend()!r} and {cause}."
    )


def start(clustered: bool) -> Strategy:
    """For a command."""
    if clustered:
        raise _refusal("TF_CONFIG is set")
    return current()


def current() -> Strategy:
    return Strategy()


def is_in_scope() -> bool:
    """Never: each way of asking for one raises, as every process would train alone or average dense gradients."""
    tf, torch = sys.modules.get("tensorflow"), sys.modules.get("torch")
    if tf and tf.distribute.has_strategy():
        raise _refusal("the model is made in a strategy's scope")
    if torch and torch.distributed.is_available() and torch.distributed.is_initialized():
        raise _refusal("`torch.distributed` is initialised")
    if keras.distribution.distribution() is not None:
        raise _refusal("a `keras.distribution` is set")
    return False


def is_chief(strategy: Strategy) -> bool:
    return True


def gather(strategy: Strategy, numbers: Sequence[float]) -> np.ndarray:
    return np.array([numbers], float)


def agree(strategy: Strategy, text: str) -> bool:
    return True

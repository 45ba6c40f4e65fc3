"""Makes PyTorch on a CPU as strict as it is on a GPU, where a tensor cannot silently become a NumPy array."""

import inspect

import torch

_TO_NUMPY = torch.Tensor.numpy
_GO_BETWEENS = "numpy", "torch", "pandas", "sklearn", "scipy"
_ONLY_ON_CPU = "keras_ctr.backend.torch.cpu"


def _numpy(tensor, **options):
    """Our code must go through Keras's conversion, which fetches from the device. A test may take the short way."""
    frame = inspect.currentframe().f_back
    while frame.f_globals["__name__"].startswith(_GO_BETWEENS) or frame.f_code.co_name == "__torch_function__":
        frame = frame.f_back
    caller = frame.f_globals["__name__"]
    assert caller == _ONLY_ON_CPU or not caller.startswith("keras_ctr."), "this would fail on a GPU"
    return _TO_NUMPY(tensor.detach(), **options)


torch.Tensor.numpy = _numpy

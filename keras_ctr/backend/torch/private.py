"""Every private name of PyTorch that keras_ctr uses. They serve only speed, so each gives way if it is gone."""

import torch


def product(x: torch.Tensor, kernel: torch.Tensor) -> torch.Tensor:
    """`x @ kernel` on a CPU by oneDNN, without a gradient."""
    if not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        return x @ kernel
    return torch.ops.mkldnn._linear_pointwise(x, kernel.T, None, "none", [], "")

"""Tensors as the native kernels take them."""

from typing import Any

import torch
from numpy.typing import NDArray


def is_native(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype in (torch.float32, torch.float64)


def array(tensor: torch.Tensor) -> NDArray[Any]:
    """A view of the same memory."""
    values: NDArray[Any] = tensor.detach().resolve_neg().numpy()
    return values

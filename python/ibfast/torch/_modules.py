"""Layers that stand in for PyTorch's circular convolutions."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ibfast.torch._bilinear import is_transformed
from ibfast.torch._functions import conv_layer


class CircularConv1d(nn.Conv1d):
    """``nn.Conv1d(..., padding="same", padding_mode="circular")``, at any kernel's cost of one FFT.

    It has the same parameters, starting values and outputs.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | tuple[int],
        bias: bool = True,
        *,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            padding="same",
            padding_mode="circular",
            bias=_flag(bias),
            device=device,
            dtype=dtype,
        )

    def forward(self, input: Tensor) -> Tensor:
        return _convolve(input, self.weight, self.bias)


class CircularConv2d(nn.Conv2d):
    """The same as `CircularConv1d`, for ``nn.Conv2d``."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | tuple[int, int],
        bias: bool = True,
        *,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            padding="same",
            padding_mode="circular",
            bias=_flag(bias),
            device=device,
            dtype=dtype,
        )

    def forward(self, input: Tensor) -> Tensor:
        return _convolve(input, self.weight, self.bias)


def _flag(bias: object) -> bool:
    """``nn.Conv1d`` has its stride in this place."""
    if not isinstance(bias, numbers.Integral | np.bool_) or bias not in (0, 1):
        raise TypeError(
            f"bias is {bias!r:.60}; expected True or False. "
            "For a stride s, take every s-th position of the output"
        )
    return bool(bias)


def _convolve(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if x.ndim == weight.ndim - 1:  # one example without a batch
        return _convolve(x[None], weight, bias)[0]
    y = conv_layer(x, weight, norm=None, origin="center")
    if bias is None:
        return y
    bias = bias.reshape(-1, *[1] * (weight.ndim - 2))
    # In place is quicker, but under vmap the bias may have a batch that y lacks.
    return y + bias.to(y.dtype) if is_transformed() else y.add_(bias)


torch.fx.wrap("_convolve")  # symbolic_trace cannot follow a branch on shapes

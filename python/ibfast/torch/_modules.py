"""Layers that stand in for PyTorch's circular convolutions."""

from typing import Any

import torch
from torch import Tensor, nn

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
            bias=bias,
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
            bias=bias,
            device=device,
            dtype=dtype,
        )

    def forward(self, input: Tensor) -> Tensor:
        return _convolve(input, self.weight, self.bias)


def _convolve(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if x.ndim == weight.ndim - 1:  # one example without a batch
        return _convolve(x[None], weight, bias)[0]
    y = conv_layer(x, weight, norm=None, origin="center")
    return y if bias is None else y.add_(bias.reshape(-1, *[1] * (weight.ndim - 2)))

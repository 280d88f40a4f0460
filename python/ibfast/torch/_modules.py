"""Layers that stand in for PyTorch's convolutions."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ibfast.torch._drop_in import convolution


class _Faster(nn.modules.conv._ConvNd):
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding: Any = self.padding
        circular = self.padding_mode == "circular" and padding == "same"
        if self.padding_mode != "zeros" and not circular:
            zeros = self._reversed_padding_repeated_twice
            input, padding = nn.functional.pad(input, zeros, self.padding_mode), 0
        steps = self.stride, padding, self.dilation, self.groups
        return convolution(input, weight, bias, len(self.kernel_size), *steps, circular)


class Conv1d(_Faster, nn.Conv1d):
    """``nn.Conv1d``, with its arguments and its ``state_dict``, by ibfast where that is faster."""


class Conv2d(_Faster, nn.Conv2d):
    """The same as `Conv1d`, for ``nn.Conv2d``."""


class Conv3d(_Faster, nn.Conv3d):
    """The same as `Conv1d`, for ``nn.Conv3d``."""


class _Circular:
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | tuple[int, ...],
        bias: bool = True,
        *,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        # PyTorch's layers have their stride in this place.
        if not isinstance(bias, numbers.Integral | np.bool_) or bias not in (0, 1):
            raise TypeError(
                f"bias is {bias!r:.60}; expected True or False. For a stride, use Conv1d or Conv2d "
                "with padding_mode='circular'"
            )
        sizes = in_channels, out_channels, kernel_size
        options = {"bias": bool(bias), "device": device, "dtype": dtype}
        super().__init__(*sizes, padding="same", padding_mode="circular", **options)


class CircularConv1d(_Circular, Conv1d):
    """``Conv1d(..., padding="same", padding_mode="circular")``. Its fourth argument is `bias`."""


class CircularConv2d(_Circular, Conv2d):
    """The same as `CircularConv1d`, for `Conv2d`."""

"""The convolutions through `torch.fft`, for tensors that are not on the CPU."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ibfast.torch import _shapes


def circular_conv(x: Tensor, w: Tensor, ndim: int, ortho: bool, centered: bool) -> Tensor:
    _shapes.circular_conv(x.shape, w.shape, ndim)
    return _through_spectra(torch.mul, x, w, ndim, ortho, centered)


def conv_layer(x: Tensor, w: Tensor, ortho: bool, centered: bool) -> Tensor:
    _shapes.conv_layer(x.shape, w.shape)
    return _through_spectra(_over_channels, x, w, x.ndim - 2, ortho, centered)


def _over_channels(signals: Tensor, filters: Tensor) -> Tensor:
    return torch.einsum("bi...,oi...->bo...", signals, filters)


def _through_spectra(
    product: Callable[[Tensor, Tensor], Tensor],
    x: Tensor,
    w: Tensor,
    ndim: int,
    ortho: bool,
    centered: bool,
) -> Tensor:
    sizes, axes = x.shape[-ndim:], tuple(range(-ndim, 0))
    dtype = torch.promote_types(x.dtype, torch.float32)  # half precision has few FFT lengths
    filters = w.to(dtype)
    for axis, size in zip(axes, sizes, strict=True):
        taps, shape = w.shape[axis], list(filters.shape)
        shape[axis] = size
        places = (torch.arange(taps, device=w.device) - centered * ((taps - 1) // 2)) % size
        filters = filters.new_zeros(shape).index_add(axis, places, filters)
    spectra = product(
        torch.fft.rfftn(x.to(dtype), dim=axes), torch.fft.rfftn(filters, dim=axes).conj()
    )
    y: Tensor = torch.fft.irfftn(spectra, sizes, axes)
    return (y / math.sqrt(math.prod(sizes)) if ortho else y).to(x.dtype)

"""The convolutions through `torch.fft`, for tensors that are not on the CPU."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ibfast.kernels import LayerOptions
from ibfast.torch import _shapes


def circular_conv(x: Tensor, w: Tensor, ndim: int, norm: str | None, origin: str) -> Tensor:
    lengths = _shapes.circular_conv(x.shape, w.shape, ndim)[-ndim:]
    origins = [(taps - 1) // 2 * (origin == "center") for taps in w.shape[-ndim:]]
    steps = [(length, start, 1, 1) for length, start in zip(lengths, origins, strict=True)]
    return _correlate(torch.mul, x, w, steps, True, norm)


def convolve(x: Tensor, w: Tensor, ndim: int, mode: str) -> Tensor:
    lengths, steps = _shapes.convolve(x.shape, w.shape, ndim, mode)[-ndim:], []
    for length, size, taps in zip(lengths, x.shape[-ndim:], w.shape[-ndim:], strict=True):
        dropped = 0 if mode == "causal" else (size + taps - 1 - length) // 2  # from the full result
        steps.append((length, taps - 1 - dropped, 1, 1))
    return _correlate(torch.mul, x, w.flip(tuple(range(-ndim, 0))), steps, False, None)


def conv_layer(x: Tensor, w: Tensor, options: LayerOptions, norm: str | None) -> Tensor:
    def over_channels(signals: Tensor, filters: Tensor) -> Tensor:
        grouped = (options.groups, -1)
        operands = signals.unflatten(1, grouped), filters.unflatten(0, grouped)
        return torch.einsum("bgi...,goi...->bgo...", *operands).flatten(1, 2)

    steps = options.steps(options.result_shape(x.shape, w.shape))
    return _correlate(over_channels, x, w, steps, options.circular, norm)


def _correlate(
    product: Callable[[Tensor, Tensor], Tensor],
    x: Tensor,
    w: Tensor,
    steps: Sequence[tuple[int, int, int, int]],
    circular: bool,
    norm: str | None,
) -> Tensor:
    """`steps` has the output's length, the origin, the stride and the dilation of each axis."""
    axes = tuple(range(-len(steps), 0))
    dtype = torch.promote_types(x.dtype, torch.float32)  # half precision has few FFT lengths
    filters, grid, kept = w.to(dtype), [], []
    for axis, (length, origin, stride, dilation) in zip(axes, steps, strict=True):
        size, taps, span = x.shape[axis], w.shape[axis], (length - 1) * stride + 1
        if not circular:  # with room for the zeros at both ends
            size = max(size + origin, span + (taps - 1) * dilation)
        shape = list(filters.shape)
        shape[axis] = size
        places = (origin - dilation * torch.arange(taps, device=w.device)) % size
        filters = filters.new_zeros(shape).index_add(axis, places, filters)
        grid.append(size)
        kept.append(slice(0, span, stride))
    fft = torch.fft
    there, back = (fft.fftn, fft.ifftn) if dtype.is_complex else (fft.rfftn, fft.irfftn)
    spectra = product(there(x.to(dtype), grid, axes), there(filters, grid, axes))
    y: Tensor = back(spectra, grid, axes)[..., *kept]
    return (y / math.sqrt(math.prod(x.shape[axes[0] :])) if norm else y).to(x.dtype)

"""The convolutions on tensors of any dtype, on any device."""

from typing import Any, Literal

import torch
from torch import Tensor

from ibfast import kernels
from ibfast._util.checks import instance
from ibfast._util.threads import resolve_threads
from ibfast.torch import _operators, _spectral

_NATIVE = (torch.float32, torch.float64, torch.complex64, torch.complex128)


def convolve(
    x: Tensor, w: Tensor, mode: kernels.Mode = "full", *, ndim: int = 1, threads: int | None = None
) -> Tensor:
    """`ibfast.convolve` on tensors, under any of PyTorch's transforms and compilers.

    Contiguous tensors on the CPU are not copied, unless they are in half precision, which is
    computed in float32. Tensors on another device go through `torch.fft`.
    """
    ndim = kernels.linear_options(ndim, mode)[0]
    x, w = _operands(x, w)
    if not (x.is_cpu and w.is_cpu):
        return _spectral.convolve(x, w, ndim, mode)
    return _on_cpu(_operators.convolve, x, w, ndim, mode, _threads(threads))


def circular_conv(
    x: Tensor,
    w: Tensor,
    *,
    ndim: int = 1,
    norm: Literal["ortho"] | None = "ortho",
    origin: Literal["first", "center"] = "first",
    threads: int | None = None,
) -> Tensor:
    """`ibfast.circular_conv` on tensors, which are treated as in `convolve`."""
    ndim = kernels.circular_options(ndim, norm, origin)[0]
    x, w = _operands(x, w)
    if not (x.is_cpu and w.is_cpu):
        return _spectral.circular_conv(x, w, ndim, norm, origin)
    return _on_cpu(_operators.circular_conv, x, w, ndim, norm, origin, _threads(threads))


def conv_layer(
    x: Tensor,
    w: Tensor,
    *,
    padding: kernels.Padding = "circular",
    groups: int = 1,
    stride: kernels.PerAxis = 1,
    dilation: kernels.PerAxis = 1,
    norm: Literal["ortho"] | None = "ortho",
    origin: Literal["first", "center"] = "first",
    threads: int | None = None,
) -> Tensor:
    """`ibfast.conv_layer` on tensors, which are treated as in `convolve`."""
    kernels.circular_options(1, norm, origin)
    x, w = _operands(x, w)
    options = kernels.layer_options(x.shape, w.shape, padding, groups, stride, dilation, origin)
    if not (x.is_cpu and w.is_cpu):
        return _spectral.conv_layer(x, w, options, norm)
    steps = options.groups, options.stride, options.dilation
    ends = (padding, []) if isinstance(padding, str) else ("valid", options.zeros)
    return _on_cpu(_operators.conv_layer, x, w, norm, origin, _threads(threads), *steps, *ends)


def _operands(x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
    """Both in the dtype of their product, in float64 if they are whole, or as autocast asks."""
    dtype = instance("x", x, Tensor, "a tensor").dtype
    if instance("w", w, Tensor, "a tensor").dtype != dtype:
        dtype = torch.promote_types(dtype, w.dtype)
    dtype = dtype if dtype.is_floating_point or dtype.is_complex else torch.float64
    if dtype != torch.float64 and not dtype.is_complex and not x.is_meta:
        device = "cpu" if x.is_cpu else x.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else dtype
    return (x, w) if x.dtype == w.dtype == dtype else (x.to(dtype), w.to(dtype))


def _threads(threads: int | None) -> int | None:
    return None if threads is None else resolve_threads(threads)


def _on_cpu(operator: Any, x: Tensor, w: Tensor, *options: Any) -> Tensor:
    if x.dtype in _NATIVE:
        return operator(x, w, *options)
    wide = torch.promote_types(x.dtype, torch.float32)
    return operator(x.to(wide), w.to(wide), *options).to(x.dtype)

"""The convolutions on tensors of any real dtype, on any device."""

from typing import Any, Literal

import torch
from torch import Tensor

from ibfast._util.checks import instance
from ibfast._util.threads import resolve_threads
from ibfast.kernels import checked_options
from ibfast.torch import _operators, _spectral


def circular_conv(
    x: Tensor,
    w: Tensor,
    *,
    ndim: int = 1,
    norm: Literal["ortho"] | None = "ortho",
    origin: Literal["first", "center"] = "first",
    threads: int | None = None,
) -> Tensor:
    """`ibfast.circular_conv` on tensors, under any of PyTorch's transforms and compilers.

    Contiguous tensors on the CPU are not copied, unless they are in half precision, which is
    computed in float32. Tensors on another device go through `torch.fft`.
    """
    ndim, ortho, centered = checked_options(ndim, norm, origin)
    x, w = _operands(x, w)
    if not (x.is_cpu and w.is_cpu):
        return _spectral.circular_conv(x, w, ndim, ortho, centered)
    return _on_cpu(_operators.circular_conv, x, w, (ndim, norm, origin), threads)


def conv_layer(
    x: Tensor,
    w: Tensor,
    *,
    norm: Literal["ortho"] | None = "ortho",
    origin: Literal["first", "center"] = "first",
    threads: int | None = None,
) -> Tensor:
    """`ibfast.conv_layer` on tensors, which are treated as in `circular_conv`."""
    _, ortho, centered = checked_options(1, norm, origin)
    x, w = _operands(x, w)
    if not (x.is_cpu and w.is_cpu):
        return _spectral.conv_layer(x, w, ortho, centered)
    return _on_cpu(_operators.conv_layer, x, w, (norm, origin), threads)


def _operands(x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
    """Both in the dtype of their product, in float64 if they are whole, or as autocast asks."""
    dtype = instance("x", x, Tensor, "a tensor").dtype
    if instance("w", w, Tensor, "a tensor").dtype != dtype:
        dtype = torch.promote_types(dtype, w.dtype)
    if dtype.is_complex:
        raise TypeError(f"x and w have dtypes {x.dtype} and {w.dtype}; expected real numbers")
    dtype = dtype if dtype.is_floating_point else torch.float64
    if dtype != torch.float64 and not x.is_meta:
        device = "cpu" if x.is_cpu else x.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else dtype
    return (x, w) if x.dtype == w.dtype == dtype else (x.to(dtype), w.to(dtype))


def _on_cpu(
    operator: Any, x: Tensor, w: Tensor, options: tuple[Any, ...], threads: int | None
) -> Tensor:
    threads = None if threads is None else resolve_threads(threads)
    if x.dtype in (torch.float32, torch.float64):
        return operator(x, w, *options, threads)
    return operator(x.float(), w.float(), *options, threads).to(x.dtype)

"""The convolutions, differentiable to any order."""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from ibfast import kernels
from ibfast._util.checks import instance
from ibfast.kernels._conv import checked_options
from ibfast.torch import _plain
from ibfast.torch._tensors import array, is_native


def circular_conv(
    x: Tensor,
    w: Tensor,
    *,
    ndim: int = 1,
    norm: Literal["ortho"] | None = "ortho",
    origin: Literal["first", "center"] = "first",
    threads: int | None = None,
) -> Tensor:
    """`ibfast.circular_conv` on tensors. Contiguous ones on the CPU are not copied.

    Tensors on another device, or in half precision, go through `torch.fft`.
    """
    x, w = _operands(x, w)
    if not (is_native(x) and is_native(w)):
        return _plain.circular_conv(x, w, *checked_options(ndim, norm, origin))
    options = {"ndim": ndim, "norm": norm, "origin": origin, "threads": threads}
    return _apply(_Kernel(kernels.circular_conv, kernels.circular_conv_backward, options), x, w)


def conv_layer(
    x: Tensor,
    w: Tensor,
    *,
    norm: Literal["ortho"] | None = "ortho",
    origin: Literal["first", "center"] = "first",
    threads: int | None = None,
) -> Tensor:
    """`ibfast.conv_layer` on tensors, which are treated as in `circular_conv`."""
    x, w = _operands(x, w)
    if not (is_native(x) and is_native(w)):
        return _plain.conv_layer(x, w, *checked_options(1, norm, origin)[1:])
    options = {"norm": norm, "origin": origin, "threads": threads}
    return _apply(_Kernel(kernels.conv_layer, kernels.conv_layer_backward, options), x, w)


def _operands(x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
    """Both in the dtype that PyTorch would give their product, or in float64 if they are whole."""
    dtypes = [instance(name, one, Tensor, "a tensor").dtype for name, one in (("x", x), ("w", w))]
    dtype = functools.reduce(torch.promote_types, dtypes)
    if dtype.is_complex:
        raise TypeError(f"x and w have dtypes {x.dtype} and {w.dtype}; expected real numbers")
    dtype = dtype if dtype.is_floating_point else torch.float64
    return x.to(dtype), w.to(dtype)


class _Kernel(NamedTuple):
    forward: Callable[..., Any]
    backward: Callable[..., Any]
    options: dict[str, Any]


def _apply(kernel: _Kernel, x: Tensor, w: Tensor) -> Tensor:
    y: Tensor = _Forward.apply(kernel, x, w)
    return y


class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernel: _Kernel, x: Tensor, w: Tensor) -> Tensor:
        ctx.kernel = kernel
        ctx.save_for_backward(x, w)
        return torch.from_numpy(kernel.forward(array(x), array(w), **kernel.options))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return None, *_Backward.apply(ctx.kernel, *ctx.saved_tensors, *grads)


class _Backward(torch.autograd.Function):
    """``sum(grad * conv(x, w))`` is linear in each of the three, so the same two kernels serve."""

    @staticmethod
    def forward(
        ctx: Any, kernel: _Kernel, x: Tensor, w: Tensor, grad: Tensor
    ) -> tuple[Tensor, ...]:
        ctx.kernel = kernel
        ctx.save_for_backward(x, w, grad)
        gradients = kernel.backward(array(x), array(w), array(grad), **kernel.options)
        return tuple(map(torch.from_numpy, gradients))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (x, w, grad), (of_x, of_w) = ctx.saved_tensors, grads
        of_grad = _apply(ctx.kernel, of_x, w) + _apply(ctx.kernel, x, of_w)
        return None, *_Backward.apply(ctx.kernel, of_x, of_w, grad), of_grad

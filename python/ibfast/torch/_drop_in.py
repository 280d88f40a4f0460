"""PyTorch's own convolution functions, run by whichever library should be the faster."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ibfast import kernels
from ibfast._util.checks import Shape
from ibfast.torch._bilinear import LIBRARY, is_transformed
from ibfast.torch._functions import conv_layer

Sizes = int | Sequence[int]

_THEIRS = {1: functional.conv1d, 2: functional.conv2d, 3: functional.conv3d}
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_REAL = (torch.float32, torch.float64, torch.bfloat16, torch.float16)

# Costs are in multiply-adds at the CPU's peak rate.
_CALL = 2e6  # the Python round a kernel
_TRANSPOSE = 150  # moving one value to or from the channels-last layout
_MARGIN = 1.3  # the planner's estimates are rough, so PyTorch gets the benefit of the doubt
_LANES = 16


def _function(ndim: int) -> Any:
    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: str | Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        return convolution(input, weight, bias, ndim, stride, padding, dilation, groups)

    conv.__name__ = conv.__qualname__ = f"conv{ndim}d"
    conv.__doc__ = f"`torch.nn.functional.conv{ndim}d`, by ibfast where that should be faster."
    return conv


conv1d, conv2d, conv3d = map(_function, _THEIRS)


def convolution(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    ndim: int,
    stride: Sizes,
    padding: str | Sizes,
    dilation: Sizes,
    groups: int,
    circular: bool = False,
) -> Tensor:
    """With `circular`, the padding is "same" and wraps round."""
    if not torch.compiler.is_compiling() and isinstance(x, Tensor) and isinstance(w, Tensor):
        return _by_the_faster(x, w, bias, ndim, stride, padding, dilation, groups, circular)
    # Compilers cannot follow the choice, so they get it as an operator that they then expand.
    named, zeros = (padding, 0) if isinstance(padding, str) else (None, padding)
    lists = [[one] if isinstance(one, int) else list(one) for one in (stride, zeros, dilation)]
    y: Tensor = torch.ops.ibfast.convolution(x, w, bias, ndim, *lists, groups, circular, named)
    return y


def _expanded(
    x: Tensor, w: Tensor, bias: Any, ndim: int, stride: Any, zeros: Any, *rest: Any
) -> Tensor:
    dilation, groups, circular, named = rest
    return _by_the_faster(x, w, bias, ndim, stride, named or zeros, dilation, groups, circular)


LIBRARY.define(
    "convolution(Tensor x, Tensor w, Tensor? bias, int ndim, int[] stride, int[] zeros, "
    "int[] dilation, int groups, bool circular, str? padding) -> Tensor",
    tags=(torch.Tag.pt2_compliant_tag,),
)
for _key in ("CompositeImplicitAutograd", "FuncTorchBatchedDecomposition"):
    LIBRARY.impl("convolution", _expanded, _key)


def _by_the_faster(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    ndim: int,
    stride: Sizes,
    padding: str | Sizes,
    dilation: Sizes,
    groups: int,
    circular: bool,
) -> Tensor:
    if x.ndim == w.ndim - 1 == ndim + 1:  # one example without a batch
        return _by_the_faster(x[None], w, bias, ndim, stride, padding, dilation, groups, circular)[
            0
        ]
    steps = stride, padding, dilation, groups
    layout = _CHANNELS_LAST.get(x.ndim) if _has_channels_last(x) or _has_channels_last(w) else None
    if not _is_ours(x, w, bias, ndim, steps, circular, layout is not None):
        if not circular:
            return _THEIRS[ndim](x, w, bias, *steps)
        zeros = kernels.layer_options(x.shape, w.shape, "same", groups, stride, dilation).zeros
        last_first = [one for axis in reversed(range(ndim)) for one in zeros[2 * axis :][:2]]
        padded = functional.pad(x, last_first, "circular")
        return _THEIRS[ndim](padded, w, bias, stride, 0, dilation, groups)
    y = conv_layer(
        x,
        w,
        padding="circular" if circular else padding,
        groups=groups,
        stride=stride,
        dilation=dilation,
        norm=None,
        origin="center" if circular else "first",
        threads=torch.get_num_threads(),
    )
    if bias is not None:
        bias = bias.reshape(-1, *[1] * ndim)
        # In place is quicker, but under vmap the bias may have a batch that y lacks.
        y = y + bias.to(y.dtype) if is_transformed() else y.add_(bias)
    return y if layout is None or is_transformed() else y.contiguous(memory_format=layout)


def _has_channels_last(tensor: Tensor) -> bool:
    return tensor.ndim > 3 and _known(tensor.stride(1)) == 1 < _known(tensor.stride(-1))


def _known(size: Any) -> int:
    """A symbolic size's present value. Either choice is right at any size, so it needs no guard."""
    return size if type(size) is int else int(size.node.hint or 1)


def _is_ours(
    x: Tensor, w: Tensor, bias: Any, ndim: int, steps: Any, circular: bool, last: bool
) -> bool:
    """PyTorch also gets any call that is wrong, so that the errors are its own."""
    if x.ndim != ndim + 2 or torch.jit.is_tracing():
        return False
    # PyTorch's circular padding goes round once at most, and has no FFT on other devices.
    sizes = zip(x.shape[2:], w.shape[2:], strict=False)
    if circular and (not x.is_cpu or any(_known(k) > _known(n) for n, k in sizes)):
        return True
    if not (x.is_cpu and w.is_cpu and x.dtype == w.dtype and x.dtype in _REAL):
        return False
    if bias is not None and (bias.dtype != x.dtype or bias.shape != w.shape[:1]):
        return False
    dtype = x.dtype
    if dtype != torch.float64 and torch.is_autocast_enabled("cpu"):
        dtype = torch.get_autocast_dtype("cpu")
    setting = dtype, last, w.requires_grad and torch.is_grad_enabled()
    try:
        return _is_faster(x.shape, w.shape, steps, *setting)
    except TypeError:  # lists and symbolic sizes cannot be keys of a cache
        return _is_faster(*_frozen((x.shape, w.shape, steps)), *setting)


def _frozen(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(map(_frozen, value))
    return _known(value) if isinstance(value, torch.SymInt) else value


@functools.lru_cache(1024)
def _is_faster(
    x: Shape, w: Shape, steps: Any, dtype: torch.dtype, last: bool, training: bool
) -> bool:
    stride, padding, dilation, groups = steps
    try:
        options = kernels.layer_options(x, w, padding, groups, stride, dilation)
        speedup = options.speedup(x, w, single=dtype != torch.float64)
    except (TypeError, ValueError):
        return False
    if padding in ("causal", "circular") or (padding == "same" and max(options.stride) > 1):
        return False
    y = math.prod(options.result_shape(x, w))
    products = y * math.prod(w[1:])
    copies = (last + (dtype.itemsize == 2) / 4) * (math.prod(x) + math.prod(w) + y)
    ours = _MARGIN * products / speedup + _TRANSPOSE * copies + _CALL
    return bool(ours < products * _their_cost(w, options, dtype, training))


def _their_cost(
    w: Shape, options: kernels.LayerOptions, dtype: torch.dtype, training: bool
) -> float:
    """PyTorch's time for each multiply-add, as measured with version 2.13 on AVX-512."""
    depthwise = w[1] == 1 and w[0] == options.groups > 1
    if dtype == torch.float64:  # it unfolds the input, and takes groups one by one
        return 20 if depthwise else 2 + 16 * options.groups / w[0]
    # oneDNN has a channel in each SIMD lane.
    channels = w[0] if depthwise else w[0] // options.groups
    cost = math.ceil(channels / _LANES) * _LANES / channels
    if depthwise:  # its fast kernels take only short filters, and shorter ones going backward
        reach = (w[-1] - 1) * options.dilation[-1] + 1
        longest = 13 if not training else 3 if len(w) < 5 else 0
        return 20 if reach > longest else 1.7 * cost
    # Some CPUs multiply bfloat16 natively.
    return cost / 3 if dtype == torch.bfloat16 and not training else cost

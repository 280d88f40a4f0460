"""The native convolutions as the operators in ``torch.ops.ibfast``, with their rules for vmap."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ibfast import kernels
from ibfast.torch import _bilinear, _shapes

_OPTIONS = "str? norm, str origin, int? threads"
Axes = Sequence[int | None]  # where each argument has its batch, if it has one


def _run(name: str, names: tuple[str, ...], *arguments: Any) -> Any:
    """Call a NumPy kernel on the tensors' own memory. The last arguments are its options."""
    count = len(arguments) - len(names)
    result = getattr(kernels, name)(
        *[tensor.numpy(force=True) for tensor in arguments[:count]],
        **dict(zip(names, arguments[count:], strict=True)),
    )
    return torch.from_numpy(result) if count == 2 else tuple(map(torch.from_numpy, result))


def _kernels(name: str, *first: str) -> tuple[Any, Any]:
    names = (*first, "norm", "origin", "threads")
    return functools.partial(_run, name, names), functools.partial(_run, f"{name}_backward", names)


circular_conv, _circular_conv_backward = _bilinear.register(
    "circular_conv",
    f"int ndim, {_OPTIONS}",
    _kernels("circular_conv", "ndim"),
    lambda x, w, ndim, *_: _shapes.circular_conv(x, w, ndim),
)
conv_layer, _conv_layer_backward = _bilinear.register(
    "conv_layer", _OPTIONS, _kernels("conv_layer"), lambda x, w, *_: _shapes.conv_layer(x, w)
)


def _batch_first(size: int, axes: Axes, *tensors: Tensor) -> list[Tensor]:
    """Views with the batch as their first axis. A tensor without one is repeated."""
    return [
        tensor.expand(size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)
        for tensor, axis in zip(tensors, axes, strict=False)
    ]


def _aligned(x: Tensor, w: Tensor, ndim: int) -> list[Tensor]:
    """Both with axes of length 1 after the batch, so that their batches meet in broadcasting."""
    _shapes.circular_conv(x.shape[1:], w.shape[1:], ndim)  # or the batch could be convolved
    rank = max(x.ndim, w.ndim)
    return [one[:, *[None] * (rank - one.ndim)] for one in (x, w)]


def _vmap_conv(info: Any, axes: Axes, x: Tensor, w: Tensor, ndim: int, *rest: Any) -> Any:
    x, w = _batch_first(1, axes, x, w)
    return circular_conv(*_aligned(x, w, ndim), ndim, *rest), 0


def _vmap_conv_backward(
    info: Any, axes: Axes, x: Tensor, w: Tensor, grad: Tensor, ndim: int, *rest: Any
) -> Any:
    x, w, grad = _batch_first(info.batch_size, axes, x, w, grad)
    of_x, of_w = _circular_conv_backward(*_aligned(x, w, ndim), grad, ndim, *rest)
    return (of_x.reshape(x.shape), of_w.reshape(w.shape)), (0, 0)


def _vmap_layer(info: Any, axes: Axes, x: Tensor, w: Tensor, *options: Any) -> Any:
    """A batch of inputs joins the examples, and a batch of filters joins the output channels."""
    xs, ws = _batch_first(info.batch_size, axes, x, w)
    shape = _shapes.conv_layer(xs.shape[1:], ws.shape[1:])
    if axes[1] is None:
        return conv_layer(xs.flatten(0, 1), w, *options).unflatten(0, xs.shape[:2]), 0
    if axes[0] is None:
        return conv_layer(x, ws.flatten(0, 1), *options).unflatten(1, ws.shape[:2]), 1
    results = [conv_layer(*pair, *options) for pair in zip(xs, ws, strict=True)]
    return torch.stack(results) if results else x.new_empty(0, *shape), 0


def _vmap_layer_backward(
    info: Any, axes: Axes, x: Tensor, w: Tensor, grad: Tensor, *options: Any
) -> Any:
    """The kernel sums the filters' gradient over its examples, so each member needs a call."""
    x, w, grad = _batch_first(info.batch_size, axes, x, w, grad)
    results = [_conv_layer_backward(*three, *options) for three in zip(x, w, grad, strict=True)]
    if not results:
        return (torch.empty_like(x), torch.empty_like(w)), (0, 0)
    return tuple(map(torch.stack, zip(*results, strict=True))), (0, 0)


torch.library.register_vmap("ibfast::circular_conv", _vmap_conv)
torch.library.register_vmap("ibfast::circular_conv_backward", _vmap_conv_backward)
torch.library.register_vmap("ibfast::conv_layer", _vmap_layer)
torch.library.register_vmap("ibfast::conv_layer_backward", _vmap_layer_backward)

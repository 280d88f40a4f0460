"""The native convolutions as the operators in ``torch.ops.ibfast``, with their rules for vmap."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ibfast import kernels
from ibfast._util.checks import Shape
from ibfast.torch import _bilinear, _shapes

_CIRCULAR = "str? norm, str origin, int? threads"
Axes = Sequence[int | None]  # where each argument has its batch, if it has one


def _kernels(name: str, keywords: Callable[..., dict[str, Any]]) -> tuple[Any, Any]:
    """Callers of the NumPy kernels on the tensors' own memory."""

    def forward(x: Tensor, w: Tensor, *options: Any) -> Tensor:
        arrays = x.numpy(force=True), w.numpy(force=True)
        return torch.from_numpy(getattr(kernels, name)(*arrays, **keywords(*options)))

    def backward(x: Tensor, w: Tensor, grad: Tensor, *options: Any) -> tuple[Tensor, ...]:
        arrays = [tensor.numpy(force=True) for tensor in (x, w, grad)]
        gradients = getattr(kernels, f"{name}_backward")(*arrays, **keywords(*options))
        return tuple(map(torch.from_numpy, gradients))

    return forward, backward


def _named(*names: str) -> Callable[..., dict[str, Any]]:
    return lambda *options: dict(zip(names, options, strict=False))  # defaults may be left out


def _layer_keywords(*options: Any) -> dict[str, Any]:
    names = "norm", "origin", "threads", "groups", "stride", "dilation", "padding", "zeros"
    keywords = _named(*names)(*options)
    if zeros := keywords.pop("zeros", None):
        keywords["padding"] = list(zip(zeros[::2], zeros[1::2], strict=True))
    return keywords


def _layer_shape(x: Shape, w: Shape, *options: Any) -> Shape:
    keywords = _layer_keywords(*options)
    del keywords["norm"], keywords["threads"]
    return kernels.layer_options(x, w, **keywords).result_shape(x, w)


circular_conv, _circular_conv_backward = _bilinear.register(
    "circular_conv",
    f"int ndim, {_CIRCULAR}",
    _kernels("circular_conv", _named("ndim", "norm", "origin", "threads")),
    lambda x, w, ndim, *_: _shapes.circular_conv(x, w, ndim),
)
convolve, _convolve_backward = _bilinear.register(
    "convolve",
    "int ndim, str mode, int? threads",
    _kernels("convolve", _named("ndim", "mode", "threads")),
    lambda x, w, ndim, mode, _: _shapes.convolve(x, w, ndim, mode),
)
# Any `zeros`, before and after each axis in turn, take the place of `padding`.
conv_layer, _conv_layer_backward = _bilinear.register(
    "conv_layer",
    f"{_CIRCULAR}, int groups=1, int[] stride=[1], int[] dilation=[1], "
    "str padding='circular', int[] zeros=[]",
    _kernels("conv_layer", _layer_keywords),
    _layer_shape,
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


def _vmap_conv(call: Any, _: Any, axes: Axes, x: Tensor, w: Tensor, ndim: int, *rest: Any) -> Any:
    x, w = _batch_first(1, axes, x, w)
    return call(*_aligned(x, w, ndim), ndim, *rest), 0


def _vmap_conv_backward(
    call: Any, info: Any, axes: Axes, x: Tensor, w: Tensor, grad: Tensor, ndim: int, *rest: Any
) -> Any:
    x, w, grad = _batch_first(info.batch_size, axes, x, w, grad)
    of_x, of_w = call(*_aligned(x, w, ndim), grad, ndim, *rest)
    return (of_x.reshape(x.shape), of_w.reshape(w.shape)), (0, 0)


def _in_channels(tensor: Tensor) -> Tensor:
    return tensor.transpose(0, 1).flatten(1, 2)


def _in_groups(size: int, norm: Any, origin: str, threads: Any, groups: int = 1, *rest: Any) -> Any:
    """A layer's options, once each member of a batch has groups of its own."""
    return norm, origin, threads, groups * size, *rest


def _vmap_layer(info: Any, axes: Axes, x: Tensor, w: Tensor, *options: Any) -> Any:
    """A batch of inputs alone joins the examples. Any other makes more groups."""
    size = info.batch_size
    xs, ws = _batch_first(size, axes, x, w)
    shape = _layer_shape(xs.shape[1:], ws.shape[1:], *options)
    if axes[1] is None:
        return conv_layer(xs.flatten(0, 1), w, *options).unflatten(0, xs.shape[:2]), 0
    if size == 0:
        return x.new_empty(0, *shape), 0
    y = conv_layer(_in_channels(xs), ws.flatten(0, 1), *_in_groups(size, *options))
    return y.unflatten(1, ws.shape[:2]), 1


def _vmap_layer_backward(
    info: Any, axes: Axes, x: Tensor, w: Tensor, grad: Tensor, *options: Any
) -> Any:
    size = info.batch_size
    x, w, grad = _batch_first(size, axes, x, w, grad)
    if size == 0:
        return (torch.empty_like(x), torch.empty_like(w)), (0, 0)
    joined = _in_channels(x), w.flatten(0, 1), _in_channels(grad)
    of_x, of_w = _conv_layer_backward(*joined, *_in_groups(size, *options))
    return (of_x.unflatten(1, (size, x.shape[2])), of_w.unflatten(0, w.shape[:2])), (1, 0)


for _name, _rule in {
    "circular_conv": functools.partial(_vmap_conv, circular_conv),
    "circular_conv_backward": functools.partial(_vmap_conv_backward, _circular_conv_backward),
    "convolve": functools.partial(_vmap_conv, convolve),
    "convolve_backward": functools.partial(_vmap_conv_backward, _convolve_backward),
    "conv_layer": _vmap_layer,
    "conv_layer_backward": _vmap_layer_backward,
}.items():
    torch.library.register_vmap(f"ibfast::{_name}", _rule)

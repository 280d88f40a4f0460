"""The shapes of the convolutions' results, for tensors that never reach the native checks."""

import torch

from ibfast._util.checks import Shape


def circular_conv(x: Shape, w: Shape, ndim: int) -> Shape:
    if min(len(x), len(w)) < ndim or 0 in (*x[-ndim:], *w[-ndim:]):
        raise ValueError(f"{_shapes(x, w)}; expected {ndim} last axes that are not empty")
    return (*torch.broadcast_shapes(x[:-ndim], w[:-ndim]), *x[-ndim:])


def convolve(x: Shape, w: Shape, ndim: int, mode: str) -> Shape:
    shape = circular_conv(x, w, ndim)
    pairs = list(zip(x[-ndim:], w[-ndim:], strict=True))
    if mode == "valid" and any(a > b > 1 for a, b in pairs) and any(b > a > 1 for a, b in pairs):
        raise ValueError(f"{_shapes(x, w)}; expected one to contain the other, in mode 'valid'")
    if mode == "full":
        return (*shape[:-ndim], *(a + b - 1 for a, b in pairs))
    if mode == "valid":
        return (*shape[:-ndim], *(a - b + 1 if a >= b else b - a + 1 for a, b in pairs))
    return shape


def _shapes(x: Shape, w: Shape) -> str:
    return f"x has shape {tuple(x)} and w has shape {tuple(w)}"

"""The shapes of the convolutions' results, for tensors that never reach the native checks."""

import torch

from ibfast._util.checks import Shape


def circular_conv(x: Shape, w: Shape, ndim: int) -> Shape:
    if min(len(x), len(w)) < ndim or 0 in (*x[-ndim:], *w[-ndim:]):
        raise ValueError(f"{_shapes(x, w)}; expected {ndim} last axes that are not empty")
    return (*torch.broadcast_shapes(x[:-ndim], w[:-ndim]), *x[-ndim:])


def conv_layer(x: Shape, w: Shape) -> Shape:
    if len(x) not in (3, 4) or len(w) != len(x) or w[1] != x[1]:
        raise ValueError(f"{_shapes(x, w)}; expected (B, Cin, *S) and (Cout, Cin, *K)")
    return (x[0], w[0], *x[2:])


def _shapes(x: Shape, w: Shape) -> str:
    return f"x has shape {tuple(x)} and w has shape {tuple(w)}"

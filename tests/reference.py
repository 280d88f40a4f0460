"""Slow, plain definitions that the product is tested against."""

import numpy as np


def _taps(w, ndim, origin):
    """Each tap's index, and how far it reaches along each axis."""
    sizes = w.shape[-ndim:]
    centre = [(size - 1) // 2 if origin == "center" else 0 for size in sizes]
    return [((..., *tap), np.subtract(tap, centre)) for tap in np.ndindex(sizes)]


def _scale(x, ndim, norm):
    return 1 / np.sqrt(np.prod(x.shape[-ndim:])) if norm == "ortho" else 1.0


def _sum_to(array, shape):
    array = array.sum(tuple(range(array.ndim - len(shape))))
    return array.sum(tuple(i for i, size in enumerate(shape) if size == 1), keepdims=True)


def conv(x, w, ndim=1, norm="ortho", origin="first"):
    x, w = np.asarray(x, float), np.asarray(w, float)
    axes, spread = tuple(range(-ndim, 0)), (..., *[None] * ndim)
    terms = (w[tap][spread] * np.roll(x, -reach, axes) for tap, reach in _taps(w, ndim, origin))
    return sum(terms) * _scale(x, ndim, norm)


def conv_backward(x, w, grad, ndim=1, norm="ortho", origin="first"):
    x, w = np.asarray(x, float), np.asarray(w, float)
    grad = np.asarray(grad, float) * _scale(x, ndim, norm)
    axes, spread = tuple(range(-ndim, 0)), (..., *[None] * ndim)
    grad_x = np.zeros(grad.shape)
    grad_w = np.zeros(grad.shape[:-ndim] + w.shape[-ndim:])
    for tap, reach in _taps(w, ndim, origin):
        grad_x += w[tap][spread] * np.roll(grad, reach, axes)
        grad_w[tap] = (grad * np.roll(x, -reach, axes)).sum(axes)
    return _sum_to(grad_x, x.shape), _sum_to(grad_w, w.shape)

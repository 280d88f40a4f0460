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


def layer(x, w, norm="ortho", origin="first"):
    return conv(np.asarray(x)[:, None], w, np.ndim(w) - 2, norm, origin).sum(2)


def layer_backward(x, w, grad, norm="ortho", origin="first"):
    spread = np.broadcast_to(grad[:, :, None], (len(x), len(w), *x.shape[1:]))
    grad_x, grad_w = conv_backward(x[:, None], w, spread, w.ndim - 2, norm, origin)
    return grad_x[:, 0], grad_w


def _kind(net):
    return type(net).__name__


def _convolve(net, x, w, grad=None):
    """One layer, or its gradients. Zero padding is circular on a signal with room after it."""
    bare = w.ndim == x.ndim - 1
    x, w = (x[:, None], w[None, None]) if bare else (x, w)
    room = [(0, 0)] * 2 + [(0, taps * (net.padding == "zeros")) for taps in w.shape[2:]]
    inside, gain = (..., *map(slice, x.shape[2:])), 1 / np.sqrt(x[0, 0].size)
    if grad is None:
        y = gain * layer(np.pad(x, room), w, None)[inside]
        return y[:, 0] if bare else y
    grad = gain * np.pad(grad[:, None] if bare else grad, room)
    grad_x, grad_w = layer_backward(np.pad(x, room), w, grad, None)
    return (grad_x[inside][:, 0], grad_w[0, 0]) if bare else (grad_x[inside], grad_w)


def activations(net, weights, X):
    """What enters each layer, one layer at a time."""
    if _kind(net) == "FullyConnected":
        X = X.reshape(len(X), -1)
    elif getattr(net, "channel_axis", None) is not None:
        X = np.moveaxis(X, net.channel_axis, 1)
    elif getattr(net, "channels", 1) > 1:
        X = X[:, None]
    values = [X]
    for layer in weights[:-1]:
        if _kind(net) == "FullyConnected":
            values.append(values[-1] @ layer)
        elif _kind(net) == "Diagonal":
            values.append(values[-1] * layer)
        else:
            values.append(_convolve(net, values[-1], layer))
    return values


def outputs(net, weights, X):
    if getattr(net, "tied", False):
        return np.tensordot(X, weights[0] ** net.depth - weights[1] ** net.depth, X.ndim - 1)
    last = activations(net, weights, X)[-1]
    return np.tensordot(last, weights[-1], last.ndim - 1)


def backpropagate(net, weights, X, grad_outputs):
    if getattr(net, "tied", False):
        pull = net.depth * np.tensordot(grad_outputs, X, 1)
        return [pull * weights[0] ** (net.depth - 1), -pull * weights[1] ** (net.depth - 1)]
    *values, last = activations(net, weights, X)
    gradients = [np.tensordot(last, grad_outputs, (0, 0))]
    several = grad_outputs.ndim > 1
    grad = (np.inner if several else np.multiply.outer)(grad_outputs, weights[-1])
    for value, layer in zip(values[::-1], weights[-2::-1], strict=True):
        if _kind(net) == "FullyConnected":
            grad, own = grad @ layer.T, value.T @ grad
        elif _kind(net) == "Diagonal":
            grad, own = grad * layer, (grad * value).sum(0)
        else:
            grad, own = _convolve(net, value, layer, grad)
        gradients.insert(0, own)
    return gradients


def loss_and_slopes(margins, loss):
    if loss == "exponential":
        return np.exp(-margins).sum(), -np.exp(-margins)
    if loss == "hinge":
        return np.maximum(1 - margins, 0).sum(), -1.0 * (margins < 1)
    return np.logaddexp(0, -margins).sum(), -np.exp(-np.logaddexp(0, margins))


def _of_classes(scores, y, loss):
    own = np.eye(scores.shape[1])[y]
    leads = (scores * own).sum(1, keepdims=True) - scores
    if loss == "hinge":
        active = (leads < 1) * (1 - own)
        return (active * (1 - leads)).sum(), active - own * active.sum(1, keepdims=True)
    terms = np.exp(-leads) * (1 - own)
    sums = terms.sum(1, keepdims=True)
    if loss == "exponential":
        return sums.sum(), terms - own * sums
    return np.log1p(sums).sum(), (terms - own * sums) / (1 + sums)


def loss_gradient(net, weights, X, y, loss):
    """`y` holds signs, or classes counted from 0, or real targets."""
    scores = outputs(net, weights, X)
    if loss == "squared":
        total, slopes = np.square(scores - y).sum() / 2, scores - y
    elif scores.ndim > 1:
        total, slopes = _of_classes(scores, y, loss)
    else:
        total, slopes = loss_and_slopes(y * scores, loss)
        slopes = y * slopes
    return total, backpropagate(net, weights, X, slopes)


def descend(net, weights, X, y, loss, step_sizes, normalized):
    """The final weights, and the sum of the effective step sizes."""
    time = 0
    for step_size in step_sizes:
        total, gradients = loss_gradient(net, weights, X, y, loss)
        rate = step_size / total if normalized else step_size
        weights = [w - rate * g for w, g in zip(weights, gradients, strict=True)]
        time += rate
    return weights, time


def philox(counter, seed):
    """Philox4x32-10 on arrays of counters."""
    a, b, c, d = (np.array(word, np.uint64) for word in np.broadcast_arrays(*counter))
    keys, low = [seed % 2**32, seed >> 32], 2**32 - 1
    for _ in range(10):
        first, second = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = (
            (second >> 32) ^ b ^ keys[0],
            second & low,
            (first >> 32) ^ d ^ keys[1],
            first & low,
        )
        keys = [(keys[0] + 0x9E3779B9) & low, (keys[1] + 0xBB67AE85) & low]
    return np.stack([a, b, c, d], axis=-1)


def noise(size, seed, chain, step):
    words = philox([np.arange(size // 4 + 1), chain, step % 2**32, step >> 32], seed).reshape(-1, 2)
    radii = np.sqrt(-2 * np.log((words[:, 0] + 0.5) / 2**32))
    angles = np.pi / 2 * ((words[:, 1] % 2**30 + 0.5) / 2**30 - 0.5)
    pairs = np.column_stack([np.cos(angles), np.sin(angles)])
    pairs = np.where(words[:, 1:] >> 30 & 1, pairs[:, ::-1], pairs)
    return (pairs * np.where(words[:, 1] >> 31, -radii, radii)[:, None]).ravel()[:size]

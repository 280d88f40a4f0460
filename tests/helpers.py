"""Networks and checks that several test files use."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import ibfast as ib

KINDS = [ib.FullyConnected, ib.Convolutional, ib.Diagonal]


def penalised_by(l1_ratio):
    """The option of scikit-learn's LogisticRegression for a 1-norm or a 2-norm, in any version."""
    import sklearn
    from packaging.version import Version

    if Version(sklearn.__version__) < Version("1.8"):
        return {"penalty": "l1" if l1_ratio else "l2"}
    return {"l1_ratio": l1_ratio}


class Squares(ib.Network):
    """A user's network: beta = u**2 - v**2."""

    degree = 2

    def __repr__(self):
        return "Squares()"

    def init(self, shape, *, scale=0.1, seed=0):
        return list(np.random.default_rng(seed).normal(0, scale, (2, *shape)))

    def predictor(self, weights):
        return weights[0] ** 2 - weights[1] ** 2

    def backward(self, weights, grad_beta):
        return [2 * weights[0] * grad_beta, -2 * weights[1] * grad_beta]


class Relu(ib.Model):
    """A user's model: two layers with a ReLU between them."""

    degree = 2

    def __init__(self, width=12, outputs=()):
        self.width, self.last = width, (width, *outputs)

    def init(self, shape, *, scale=0.1, seed=0):
        random = np.random.default_rng(seed)
        return [random.normal(0, scale, size) for size in ((*shape, self.width), self.last)]

    def forward(self, weights, X):
        return np.maximum(X @ weights[0], 0) @ weights[1]

    def gradient(self, weights, X, grad_outputs):
        hidden = np.maximum(X @ weights[0], 0)
        back = grad_outputs.reshape(len(X), -1) @ weights[1].reshape(self.width, -1).T
        return [X.T @ (back * (hidden > 0)), hidden.T @ grad_outputs]


class Rmsprop(ib.Optimizer):
    """A user's optimiser, as in PyTorch. It works in place."""

    def __init__(self, batch_size=None):
        self.batch_size = batch_size

    def start(self, weights):
        return [np.zeros_like(layer) for layer in weights]

    def update(self, weights, gradient, state, step):
        for layer, slope, square in zip(weights, gradient, state, strict=True):
            square += 0.01 * (slope**2 - square)
            layer -= 0.001 * slope / (np.sqrt(square) + 1e-3)
        return weights, state


class LogCosh(ib.Loss):
    """A user's loss on real targets."""

    classifies = False

    def value(self, outputs, y):
        return np.log(np.cosh(outputs - y)).reshape(len(y), -1).sum(axis=1)

    def gradient(self, outputs, y):
        return np.tanh(outputs - y)


# Networks beyond the paper's, each with the shape of an example.
VARIANTS = [
    (ib.Convolutional(2, kernel_size=3), (10,)),
    (ib.Convolutional(2, kernel_size=(2, 3), channels=3), (4, 5)),
    (ib.Convolutional(2, channels=2), (9,)),
    (ib.Convolutional(2, channel_axis=1), (2, 8)),
    (ib.Convolutional(2, channels=2, channel_axis=-1), (3, 4, 2)),
    (ib.Convolutional(1, channels=2, channel_axis=-1), (6, 3)),
    (ib.Convolutional(2, padding="zeros"), (11,)),
    (ib.Convolutional(2, kernel_size=2, channels=2, channel_axis=1, padding="zeros"), (2, 3, 4)),
    (ib.Convolutional(3, kernel_size=4, channels=2), (12,)),
    (ib.Convolutional(3, channels=2, channel_axis=1), (2, 6)),
    (ib.Convolutional(3, kernel_size=2, padding="zeros"), (4, 4)),
    (ib.Convolutional(2, outputs=3), (3, 4)),
    (ib.Convolutional(3, kernel_size=3, channels=2, outputs=3), (10,)),
    (ib.Convolutional(2, channels=2, channel_axis=1, outputs=2), (2, 7)),
    (ib.Diagonal(1, tied=True), (11,)),
    (ib.Diagonal(2, tied=True), (3, 5)),
    (ib.Diagonal(3, tied=True), (17,)),
    (ib.FullyConnected(1, outputs=3), (9,)),
    (ib.FullyConnected(2, outputs=4), (3, 4)),
    (ib.FullyConnected(3, width=[5, 4], outputs=3), (10,)),
]


def variant_data(net, shape, loss="exponential", count=8):
    """Fewer examples than coordinates, so that any labels are separable and any targets fit."""
    random, outputs = np.random.default_rng(0), getattr(net, "outputs", 1)
    X = random.standard_normal((count, *shape))
    if loss == "squared":
        return X, random.standard_normal((count, outputs)[: 1 + (outputs > 1)])
    return X, np.arange(count) % outputs if outputs > 1 else np.arange(count) % 2 * 2 - 1


def flat(weights):
    return np.concatenate([np.ravel(layer) for layer in weights])


def assert_same_run(run, other):
    np.testing.assert_array_equal(flat(run.weights), flat(other.weights))
    np.testing.assert_array_equal(run.predictor, other.predictor)
    assert (run.steps, run.log_loss, run.margin) == (other.steps, other.log_loss, other.margin)
    assert run.history["log_time"][-1] == other.history["log_time"][-1]


def assert_interruptible(endless):
    """Ctrl-C ends a call that would otherwise run for minutes."""
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    # A background job inherits a shell's choice to ignore the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    start = time.monotonic()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            endless()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)
    assert time.monotonic() - start < 20


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=False
    )

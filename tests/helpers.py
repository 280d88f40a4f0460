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


class Squares(ib.Network):
    """A user's network: beta = u**2 - v**2."""

    degree = 2

    def init(self, shape, *, scale=0.1, seed=0):
        return list(np.random.default_rng(seed).normal(0, scale, (2, *shape)))

    def predictor(self, weights):
        return weights[0] ** 2 - weights[1] ** 2

    def backward(self, weights, grad_beta):
        return [2 * weights[0] * grad_beta, -2 * weights[1] * grad_beta]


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

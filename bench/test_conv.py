"""Circular convolution at more sizes than `ibfast bench` has, and the cost of a small call."""

import subprocess
import sys

import numpy as np
import pytest

import ibfast as ib
from ibfast._bench import conv

SHAPES = [
    (1, 1024),
    *[(256, length) for length in (64, 256, 784, 1009, 1024)],
    (64, 4096),
    (8, 65536),
    (256, 28, 28),
]
MEAN_TARGET = 3.5 if ib.info()["simd"] == "avx512" else 2.5
NEIGHBOURS = [(256, 1000), (256, 1080), (256, 1536), (3, 1024), (17, 1024)]


@pytest.mark.parametrize("direction", [conv.forward, conv.backward])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "shape",
    SHAPES + [pytest.param(one, marks=pytest.mark.long) for one in NEIGHBOURS],
    ids=lambda shape: "x".join(map(str, shape)),
)
def test_conv(race_workload, shape, dtype, direction):
    others = {} if shape in SHAPES else {"table": "Circular convolution, neighbouring sizes"}
    race_workload(direction(shape, dtype), 1.5, MEAN_TARGET, **others)


def test_small_call(race):
    x, w = np.random.default_rng(0).standard_normal((2, 64))
    peers = {"one rfft": lambda: np.fft.rfft(x)}
    race("Overheads", "circular_conv, 64 samples", lambda: ib.circular_conv(x, w), peers, target=1)


def test_import(race):
    def importing(name):
        return lambda: subprocess.run([sys.executable, "-c", f"import {name}"], check=True)

    race("Overheads", "import", importing("ibfast"), {"numpy": importing("numpy")}, target=1 / 1.5)

"""The generator's known answers, the normals' distribution, and the fused step."""

import itertools

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ibfast as ib
from ibfast._native import core

DTYPES = [np.float32, np.float64]


def noise(shape, dtype=np.float64, order="C", **counter):
    x = np.zeros(shape, dtype, order)
    ib.sgld_step(x, np.zeros(shape), step_size=0.5, **{"seed": 0, "step": 0} | counter)
    return x


@pytest.mark.parametrize(
    ("word", "answer"),
    [
        (0, "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        (2**32 - 1, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    ],
)
def test_known_answers(word, answer):
    expected, key = [int(text, 16) for text in answer.split()], word << 32 | word
    assert core.philox_words([word] * 4, key) == expected
    assert reference.philox([word] * 4, key).tolist() == expected


def test_extreme_words():
    for words in itertools.product([0, 1, 2**31, 2**32 - 1], repeat=2):
        single, double = core.normals_of(words * 2)
        assert_allclose(single, double, atol=2e-5, equal_nan=False)
    assert np.abs(core.normals_of([0, 2**29] * 2)).max(axis=1).min() > 6.7


@pytest.mark.parametrize(("dtype", "tol"), [(np.float32, 1e-4), (np.float64, 1e-14)])
def test_every_length(dtype, tol):
    random = np.random.default_rng(0)
    counter = {"seed": 2**63 + 5, "chain": 2**32 - 1, "step": 2**40 + 3}
    for size in [*range(300), 16_385, 100_003]:
        x, grad = random.normal(size=(2, size + 1)).astype(dtype)
        expected = x[:-1] - 0.1 * grad[:-1] + 0.6**0.5 * reference.noise(size, **counter)
        beyond = x[-1]
        ib.sgld_step(x[:-1], grad[:-1], step_size=0.1, temperature=3, **counter)
        assert_allclose(x[:-1], expected, atol=tol, rtol=0)
        assert x[-1] == beyond


@pytest.mark.parametrize("dtype", DTYPES)
def test_distribution_and_tails(dtype):
    values = noise(2**23, dtype).astype(float)
    edges = np.r_[-np.inf, np.linspace(-4.5, 4.5, 91), np.inf]
    expected = len(values) * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(np.histogram(values, edges)[0], expected).pvalue > 1e-3
    for lag in (1, 2, 4):
        for power in (1, 2):
            assert abs(np.corrcoef(values[lag:] ** power, values[:-lag] ** power)[0, 1]) < 1.5e-3


def test_counters_give_independent_noise():
    streams = [
        noise(10_000, seed=a, chain=b, step=c) for a, b, c in itertools.product((0, 1), repeat=3)
    ]
    assert abs(np.corrcoef(streams) - np.eye(8)).max() < 0.045


def test_noise_follows_the_index():
    plain = noise((300, 401), threads=1)
    assert_array_equal(noise((300, 401), order="F", threads=2), plain)
    wide = np.zeros((600, 401))
    ib.sgld_step(wide[::-2], np.zeros((300, 401), ">i2"), step_size=0.5, seed=0, step=0)
    assert_array_equal(wide[::-2], plain)
    assert not wide[::2].any()


def test_overlap_and_schedules():
    x = np.arange(100.0)
    ib.sgld_step(x[1:], x[:-1], step_size=lambda step: step / 4, temperature=0, seed=0, step=4)
    assert_array_equal(x[1:], 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": [0.0, 0.0]}, "x is list"),
        ({"x": np.zeros(2, int)}, "x is int64"),
        ({"x": np.broadcast_to(0.0, 2)}, "read-only"),
        ({"grad": [1.0]}, "grad has shape"),
        ({"step_size": -1}, "step_size is -1"),
        ({"temperature": np.nan}, "temperature is nan"),
        ({"seed": 2**64}, "seed is"),
        ({"chain": -1}, "chain is -1"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ib.sgld_step(
            **{"x": np.zeros(2), "grad": [0, 0], "step_size": 1, "seed": 0, "step": 0} | change
        )

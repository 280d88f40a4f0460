"""Gibbs measures, mixing times and Cheeger constants, against closed forms."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import ibfast as ib
from ibfast import langevin as lv
from ibfast._native import core

FLAT, NORMAL, WELL = lv.Quadratic(0), lv.Quadratic(1), lv.Polynomial([1, 0, -2, 0, 1])
PLANE = lv.Box([-6, -6], [6, 6])
TILTED = lv.Where(lambda x: 0.6 * x[:, 0] + 0.8 * x[:, 1] <= 0)


def test_gibbs_on_a_line():
    found, exact = lv.gibbs(NORMAL, lv.Box(-1, 9), temperature=4), stats.truncnorm(-0.5, 4.5, 0, 2)
    assert_allclose(found.density, exact.pdf(found.grid), rtol=1e-6)
    assert found.mass(lv.Sublevel(2)) == pytest.approx(exact.cdf(2), rel=1e-5)
    assert found.boundary(lv.Box(-1, 0.3) | lv.Box(2, 3)) == pytest.approx(
        exact.pdf([0.3, 2, 3]).sum()
    )
    assert found.distance(exact.rvs(100_000, random_state=0)) < 0.015
    assert found.distance(exact.rvs(100_000, random_state=0) + 1) > 0.25
    assert found.distance([20, np.nan]) == pytest.approx(1)


def test_gibbs_in_a_plane():
    found = lv.gibbs(NORMAL, PLANE)
    assert_allclose(found.density, stats.norm.pdf(found.grid).prod(axis=-1), rtol=1e-6)
    assert found.mass(lv.Ball(0, 1)) == pytest.approx(1 - np.exp(-0.5), rel=1e-3)
    assert found.boundary(lv.Ball(0, 1)) == pytest.approx(np.exp(-0.5), rel=1e-3)
    assert found.boundary(TILTED) == pytest.approx(stats.norm.pdf(0), rel=1e-3)
    points = np.random.default_rng(0).normal(size=(100_000, 2))
    assert found.distance(points) < 0.02 < 0.3 < found.distance(np.add(points, [1, 0]))
    disc = lv.gibbs(FLAT, lv.Ball([0, 0], 1))
    assert disc.boundary(lv.Ball(0, 1)) == 0
    assert disc.boundary(TILTED) == pytest.approx(2 / np.pi, rel=0.01)


def test_mixing_time():
    steps, grid = np.arange(1, 400)[:, None], np.linspace(-7, 7, 2001)
    laws = stats.norm.pdf(grid, 3 * 0.99**steps, np.sqrt((1 - 0.99 ** (2 * steps)) / 0.995))
    distances = np.trapezoid(abs(laws - stats.norm.pdf(grid)), grid) / 2
    found = lv.mixing_time(NORMAL, [3], lv.SGLD(0.01), lv.Box(-7, 7))
    assert found == pytest.approx(1 + np.argmax(distances <= 0.25), rel=0.06)
    with pytest.warns(ib.ConvergenceWarning, match="raise max_steps"):
        assert lv.mixing_time(NORMAL, [3], lv.SGLD(0.01), lv.Box(-7, 7), max_steps=9) == np.inf


@pytest.mark.parametrize(
    ("potential", "region", "value", "ends"),
    [
        (NORMAL, lv.Box(-np.inf, 0), np.sqrt(2 / np.pi), (-9, 0)),
        (FLAT, lv.Box(0, 1) | lv.Box(2, 4.5), 0.8, (2, 4.5)),
        (FLAT, ~lv.Box(-5, 7), 0.25, (-9, -5)),
        (FLAT, lv.Box(-20, 20), 0, (-9, 9)),
    ],
)
def test_cheeger_on_a_line(potential, region, value, ends):
    found = lv.cheeger_constant(potential, region, lv.Box(-9, 9))
    assert found.value == pytest.approx(value, rel=1e-6)
    assert_allclose(
        [found.subset.high, max(found.subset.low, -7)], [ends[1], max(ends[0], -7)], atol=1e-6
    )


@pytest.mark.parametrize("temperature", [0.3, 0.01])
def test_the_cut_lies_near_the_barrier(temperature):
    grid = np.linspace(-2, 0.9, 200_001)
    density = np.exp(-((grid**2 - 1) ** 2) / temperature)
    ratios = density[1:] / integrate.cumulative_trapezoid(density, grid).clip(1e-300)
    found = lv.cheeger_constant(WELL, lv.Box(-2, 0.9), lv.Box(-2, 2), temperature=temperature)
    assert found.value == pytest.approx(ratios.min(), rel=1e-4)


def test_a_faint_well_is_found():
    # Its mass is e**-200 of the other's, but its walls are higher.
    def value(x):
        return np.interp(x[:, 0], [-2, -1, 0, 1, 2], [0, 10, 230, 200, 240])

    found = lv.cheeger_constant(lv.Custom(value), lv.Box(-1.9, 2), lv.Box(-2, 2))
    assert found.value == pytest.approx(np.exp(-30) / (1 / 30 + 1 / 40), rel=1e-3)


@pytest.mark.parametrize(
    ("potential", "region", "value"),
    [
        (FLAT, lv.Ball([1, 0.3], 0.5), 4),
        (FLAT, lv.Box([0, 0], [1, 1]), 2 + np.sqrt(np.pi)),
        (
            FLAT,
            lv.Where(lambda x: abs(x @ [[0.6, 0.8], [-0.8, 0.6]]).max(axis=1) <= 0.5),
            2 + np.sqrt(np.pi),
        ),
        (FLAT, lv.Shell(1, 2) | lv.Ball([4, 4], 0.5), 2),
        (FLAT, lv.Box(-6, [0, 6]), 1 / 6),
        (NORMAL, TILTED, np.sqrt(2 / np.pi)),
    ],
)
def test_cheeger_in_a_plane(potential, region, value):
    found = lv.cheeger_constant(potential, region, PLANE)
    assert found.value == pytest.approx(value, rel=0.02)
    measure = lv.gibbs(potential, PLANE)
    assert measure.mass(found.subset & ~region) == 0
    assert measure.mass(found.subset) > 0.9 * measure.mass(region)


def test_a_cold_well_in_a_plane_matches_the_line():
    ridge = lv.Custom(lambda x: WELL.value(x[:, :1]) + x[:, 1] ** 2)
    line = lv.cheeger_constant(WELL, lv.Box(-2, 0.9), lv.Box(-2, 2), temperature=0.03)
    plane = lv.cheeger_constant(ridge, lv.Box(-2, [0.9, 2]), lv.Box([-2, -2], 2), temperature=0.03)
    assert line.value < 1e-13
    assert plane.value == pytest.approx(line.value, rel=0.02)


def test_min_cut_against_every_subset():
    random, subsets = np.random.default_rng(0), np.array([*itertools.product((0, 1), repeat=10)])
    for _ in range(50):
        weights, gains = random.random((2, 10)), random.normal(size=10)
        cuts = sum(
            (subsets[:, k:] != subsets[:, :-k]) @ w[:-k]
            for k, w in zip((1, 3), weights, strict=True)
        )
        assert (
            core.min_cut([1, 3], weights, gains).tolist()
            == subsets[np.argmin(cuts - subsets @ gains)].tolist()
        )


def test_bound():
    bowl, outside = lv.Quadratic(np.ones(30)), ~lv.Ball(0, 7)
    found = lv.cheeger_bound(bowl, outside, lv.Ball(0, 12), temperature=0.5, samples=500)
    assert found.value == pytest.approx(7 / 0.5 - 29 / 7, rel=1e-3)
    assert "estimate" in repr(found)
    region = lv.Box(1, 9)
    bound = lv.cheeger_bound(NORMAL, region, lv.Box(-9, 9)).value
    assert 0.99 < bound < lv.cheeger_constant(NORMAL, region, lv.Box(-9, 9)).value
    disc = lv.cheeger_bound(FLAT, lv.Ball([0, 0], 2), PLANE, field=lambda x: -x / 2)
    assert disc.value == pytest.approx(1)


def test_bound_shows_nothing_for_a_trap():
    assert lv.cheeger_bound(WELL, lv.Box(-2, 0.5), lv.Box(-2, 2), temperature=0.1).value == 0
    # The slope is steep everywhere, but it leads into a wall.
    assert lv.cheeger_bound(lv.Polynomial([0, 5]), lv.Box(0, 1), lv.Box(0, 2)).value == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lv.gibbs(NORMAL, ~lv.Ball(0, 1)), "expected a bounded set"),
        (lambda: lv.gibbs(NORMAL, lv.Ball([0, 0, 0], 1)), "dimension is 3"),
        (lambda: lv.gibbs(NORMAL, PLANE, temperature=0), "temperature is 0"),
        (lambda: lv.cheeger_constant(NORMAL, lv.Box(7, 8), PLANE), "some mass"),
        (lambda: lv.cheeger_constant(NORMAL, lv.Sublevel(-1), lv.Box(0, 1)), "some mass"),
        (lambda: lv.gibbs(lv.Custom(lambda x: x[:, 0] * np.nan), PLANE), "NaN"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()

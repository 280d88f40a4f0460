"""Sets and densities that an even grid misses: the exact value, or a refusal."""

import numpy as np
import pytest
from numpy import pi
from scipy import stats

from ibfast import langevin as lv

FLAT, NORMAL = lv.Quadratic(0), lv.Quadratic(1)
SQUARE, LINE, SPOT = lv.Box([-2, -2], 2), lv.Box(-2, 2), np.array([0.3, 0.1])
LEFT = lv.Box(-9, [0, 9])


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def disc(radius):
    return lv.Where(lambda x: np.hypot(*(x - SPOT).T) <= radius)


def rooms(width):
    """Two, joined by a passage."""
    return lv.Box([-2, -1], [-0.5, 1]) | lv.Box([0.5, -1], [2, 1]) | lv.Box([-1, 0], [1, width])


@pytest.mark.parametrize(
    ("hole", "perimeter"),
    [
        (lv.Ball(SPOT, 0.02), 2 * pi * 0.02),
        (lv.Ball(SPOT, 0.005), 2 * pi * 0.005),
        slow(lv.Ball(SPOT, 1e-6), 2 * pi * 1e-6),
        (disc(0.004), 2 * pi * 0.004),
        slow(lv.Sublevel(5e-9, lv.Quadratic(1, SPOT)), 2 * pi * 1e-4),
        slow(lv.Ball(SPOT, 0.01) | lv.Ball([-1.5, 1], 0.003), 2 * pi * 0.013),
        (lv.Ball(SPOT, 0.01) | lv.Ball([0.321, 0.1], 0.01), 2 * pi * 0.01 + 0.042),  # their hull's
        slow(lv.Ball([2, 0.1], 0.01), pi * 0.01),  # on the domain's edge
        slow(lv.Box([-0.25, 0.1], [0.25, 0.10001]), 1),
    ],
)
def test_small_and_thin_holes(hole, perimeter):
    assert lv.cheeger_constant(FLAT, ~hole, SQUARE).value == pytest.approx(perimeter / 16, rel=0.02)


@pytest.mark.parametrize(
    ("potential", "region", "domain", "value"),
    [
        slow(FLAT, lv.Ball([-1.9, -1.9], 0.004) | lv.Ball([1.9, 1.9], 0.005), SQUARE, 400),
        slow(FLAT, lv.Box([0, 0], [1, 1e-6]), SQUARE, 2e6),
        (FLAT, LEFT, rooms(0.1), 0.1 / 3.05),
        slow(lv.Quadratic(1e6), LEFT, SQUARE, 1e3 * np.sqrt(2 / pi)),
        (FLAT, ~lv.Ball(0.3, 1e-9), LINE, 1 / 2.3),
        (FLAT, ~lv.Sublevel(1e-16, lv.Quadratic(1, [0.31])), LINE, 1 / 2.31),
        (FLAT, lv.Ball(-1.9, 1e-7) | lv.Ball(1.9, 2e-7), LINE, 5e6),
        (FLAT, lv.Box(-9, 1), lv.Box(-2, 0) | lv.Box(1e-9, 2), 0),
        (NORMAL, lv.Box(-np.inf, 0), lv.Box(-1e7, 1e7), np.sqrt(2 / pi)),
    ],
)
def test_small_thin_and_far_parts(potential, region, domain, value):
    found = lv.cheeger_constant(potential, region, domain).value
    assert found == pytest.approx(value, rel=0.02 if domain._dim == 2 else 1e-3)


@pytest.mark.parametrize(
    ("potential", "domain", "A", "mass", "boundary"),
    [
        (FLAT, SQUARE, lv.Ball(SPOT, 1e-4), pi * 1e-8 / 16, 2 * pi * 1e-4 / 16),
        slow(FLAT, SQUARE, lv.Box([0, 0], [1, 1e-5]), 1e-5 / 16, 2 / 16),
        (FLAT, SQUARE, lv.Shell(1, 1.00001), 2 * pi * 1e-5 / 16, None),
        (FLAT, lv.Ball([-9, 0], 0.001) | lv.Ball([9, 5], 0.002), lv.Box(0, 99), 0.8, None),
        slow(lv.Quadratic(1e6, SPOT), SQUARE, lv.Ball(SPOT, 1e-3), 1 - np.exp(-0.5), None),
        (FLAT, LINE, lv.Ball(0.3, 1e-9), 5e-10, 0.5),
        (NORMAL, lv.Box(-1e6, 2e6), lv.Box(0, 1), stats.norm.cdf(1) - 0.5, 0.64091),
    ],
)
def test_gibbs(potential, domain, A, mass, boundary):
    found = lv.gibbs(potential, domain)
    assert found.mass(A) == pytest.approx(mass, rel=0.01, abs=0)
    assert boundary is None or found.boundary(A) == pytest.approx(boundary, rel=0.01)


def test_a_wide_domain_does_not_shorten_the_mixing_time():
    near, wide = (lv.mixing_time(NORMAL, [3], lv.SGLD(0.01), lv.Box(-r, r)) for r in (7, 1e6))
    assert wide == pytest.approx(near, rel=0.05)


@pytest.mark.parametrize(
    "call",
    [
        lambda: lv.cheeger_constant(FLAT, ~disc(1e-5), SQUARE),
        slow(lambda: lv.cheeger_constant(FLAT, lv.Shell(1, 1.0001), SQUARE)),
        slow(lambda: lv.cheeger_constant(FLAT, LEFT, rooms(0.002))),
        lambda: lv.gibbs(FLAT, SQUARE).boundary(lv.Shell(1, 1.001)),
        lambda: lv.gibbs(lv.Quadratic(1e6 * np.outer([1, -0.7], [1, -0.7]) + np.eye(2)), SQUARE),
    ],
)
def test_what_no_grid_resolves_is_refused(call):
    with pytest.raises(ValueError, match="raise resolution"):
        call()


def test_the_bound_finds_small_traps():
    assert lv.cheeger_bound(NORMAL, lv.Box(1, 9) | lv.Ball(0, 1e-7), lv.Box(-9, 9)).value == 0
    bowl, vast = lv.Quadratic(np.ones(10), 3), lv.Box(-1e4, 1e4)
    assert lv.cheeger_bound(bowl, lv.Box(-9e3, 9e3), vast).value == 0
    assert 0 < lv.cheeger_bound(bowl, ~lv.Ball(3, 5), vast).value <= 5 - 9 / 5 + 1e-3

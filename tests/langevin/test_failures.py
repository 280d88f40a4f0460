"""Chains that cannot start or cannot move, and Ctrl-C in the middle of a step."""

import functools

import numpy as np
import pytest
from helpers import assert_interruptible
from numpy.testing import assert_array_equal

import ibfast as ib
from ibfast import langevin as lv
from ibfast._native import core
from ibfast._util import limits

RUNS = {
    "sample": functools.partial(lv.sample, steps=200),
    "minimize": functools.partial(lv.minimize, steps=200),
    "hitting_times": functools.partial(lv.hitting_times, target=lv.Box(50, 60), max_steps=200),
}
every_run = pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)


def half_line(outside):
    return lambda x: np.where(x[:, 0] > 0, x[:, 0], outside)


@every_run
@pytest.mark.parametrize("gradient", [np.ones_like, None])
@pytest.mark.parametrize(("outside", "word"), [(np.inf, "zero"), (np.nan, "undefined")])
def test_mala_needs_a_density_at_its_start(run, gradient, outside, word):
    potential = lv.Custom(half_line(outside), gradient)
    with pytest.raises(ValueError, match=f"x0 of chain 1, so the density there is {word}"):
        run(potential, [[1], [-0.01], [2]], lv.MALA(0.5))
    assert (run(potential, [[1], [2]], lv.MALA(0.5)).diverged_at == -1).all()


def test_a_singular_unmixing_matrix_has_no_density():
    with pytest.raises(ValueError, match="density there is zero"):
        lv.sample(lv.ICA(np.eye(2)), np.zeros(4), lv.MALA(0.1), steps=5, chains=3)


@every_run
@pytest.mark.parametrize("sampler", [lv.SGLD(1e-4), lv.SGHMC(1e-3), lv.MALA(1e-4)], ids=repr)
@pytest.mark.parametrize(("slope", "word"), [(np.nan, "NaN"), (np.inf, "infinite")])
def test_a_bad_gradient_at_the_start_is_named(run, sampler, slope, word):
    potential = lv.Custom(np.abs, lambda x: np.where(x == 0, slope, np.sign(x)))
    with pytest.raises(ib.DivergenceError, match=f"gradient is {word} at x0 of chain 0") as caught:
        run(potential, [0], sampler)
    assert "step_size" not in str(caught.value)
    with pytest.warns(ib.ConvergenceWarning, match=f"gradient is {word} at x0 of chain 1"):
        assert run(potential, [[9], [0]], sampler).diverged_at.tolist() == [-1, 1]


def test_a_nan_gradient_on_the_way_is_named():
    potential = lv.Custom(gradient=lambda x: np.where(x > 0, 1, np.nan))
    with pytest.raises(ib.DivergenceError, match=r"step 3; the gradient is NaN at \[-0.5\]"):
        lv.sample(potential, [1.5], lv.SGLD(1, temperature=0), steps=9)


@every_run
@pytest.mark.parametrize("sampler", [lv.MALA(1e6), lv.SGLD(1, max_move=1e-9)], ids=repr)
def test_accepting_nothing_warns(run, sampler):
    with pytest.warns(
        ib.ConvergenceWarning, match="3 of 3 chains .* no proposal in steps 1 to 200"
    ):
        run(lv.Quadratic(1), [0], sampler, chains=3)


def test_one_stuck_chain_and_sticking_after_burn_in():
    with pytest.warns(ib.ConvergenceWarning, match=r"1 of 2 chains \(1\) accepted no"):
        lv.sample(lv.Polynomial([0, 0, 0, 0, 1]), [[0], [30]], lv.MALA(0.1), steps=200)
    leaping = lv.MALA(lambda step: 0.5 if step < 20 else 1e6)
    with pytest.warns(ib.ConvergenceWarning, match="in steps 21 to 50"):
        assert np.ptp(lv.sample(lv.Quadratic(1), [0], leaping, steps=50, burn_in=20).draws) == 0


def test_ordinary_rejections_do_not_warn():
    assert (
        0.3 < lv.sample(lv.Quadratic(1), 0, lv.MALA(2), steps=3, chains=999).acceptance_rate < 0.7
    )
    at_rest = lv.minimize(
        lv.Quadratic(1), 1, lv.SGLD(0.1, temperature=0), steps=200, domain=lv.Box(1, 2)
    )
    assert at_rest.best == 1


@pytest.fixture(scope="module")
def costly():
    """An evaluation takes about a millisecond."""
    return lv.GaussianMixture(np.random.default_rng(0).standard_normal(200_000))


MANY = {"x0": np.zeros(2), "chains": 500_000}
ANYWHERE = lv.Where(lambda x: x[:, 0] < 99)


@pytest.mark.parametrize(
    "call",
    [
        lambda f: lv.sample(f, sampler=lv.MALA(1e-9), steps=1, threads=1, **MANY),
        lambda f: lv.sample(f, sampler=lv.MALA(1e-9), steps=1, threads=3, **MANY),
        lambda f: lv.sample(f, sampler=lv.SGLD(1e-9), steps=1, domain=ANYWHERE, **MANY),
        lambda f: lv.sample(f, sampler=lv.SGLD(1e-9), steps=1, domain=lv.Sublevel(1e9), **MANY),
        lambda f: lv.sample(f, [0, 0], lv.HMC(1e-9, leaps=10**10), steps=1),
        lambda f: lv.sample(f, [0, 0], lv.HMC(1e-9, leaps=10**10), steps=1, chains=3, threads=3),
        lambda _: lv.sample(lv.Quadratic(1), [0], lv.HMC(leaps=10**10), steps=9, burn_in=5),
        lambda f: lv.minimize(f, sampler=lv.SGLD(1e-9), steps=1, **MANY),
        lambda f: f.gradient(np.zeros((500_000, 2))),
        lambda f: lv.gibbs(f, lv.Box(-1, 1), resolution=700),
    ],
)
def test_ctrl_c_within_one_step(costly, call):
    assert_interruptible(lambda: call(costly))


WIDE = {"potential": lv.Quadratic(1), "x0": np.zeros(100), "sampler": lv.HMC(), "burn_in": 500}


@pytest.mark.parametrize(
    ("call", "job"),
    [
        (lambda: lv.sample(**WIDE, steps=10**7), "keeping"),
        (lambda: lv.sample(**WIDE, steps=500, chains=10**7), "10000000 chains"),
        (lambda: lv.sample(**WIDE, steps=500, chains=20_000), "running 20000 chains"),
        (lambda: lv.sample(**WIDE | {"x0": np.zeros(101)}, steps=500, chains=5000), "tuning"),
        (lambda: lv.laplace(lv.Quadratic(1), np.zeros(5000)), "Hessian"),
        (lambda: lv.gibbs(lv.Quadratic(1), lv.Ball([0, 0], 1), resolution=9000), "grid"),
        (
            lambda: lv.learning_coefficient(lv.Quadratic(1), 0, beta=1, steps=10**5, chains=10**4),
            "judging",
        ),
    ],
)
def test_a_job_that_cannot_fit_in_a_gigabyte_never_starts(monkeypatch, call, job):
    monkeypatch.setattr(limits, "_memory_bounds", lambda: [(10**9, "this test leaves")])
    monkeypatch.setattr(core, "advance_chains", None)
    with pytest.raises(ValueError, match=f"{job}.* needs about"):
        call()


@pytest.mark.parametrize("dim", [1, 5])
def test_a_block_taken_in_parts_has_the_same_bits(dim):
    potential = lv.LogisticRegression(*ib.datasets.make_separable(50, dim), prior_scale=1)
    x = np.random.default_rng(0).standard_normal((70, dim))
    assert_array_equal(potential.value(x), [potential.value(point) for point in x])
    assert_array_equal(potential.gradient(x), [potential.gradient(point) for point in x])
    for sampler in (lv.MALA(0.01), lv.SGLD(0.01, batch_size=7)):
        apart = lv.sample(potential, x, sampler, steps=20)
        assert_array_equal(
            lv.sample(potential, x, sampler, steps=20, domain=ANYWHERE).draws, apart.draws
        )


@pytest.mark.parametrize("name", ["chain", "draw"])
def test_arviz_keeps_two_names(name):
    result = lv.sample(lv.Quadratic([1, 2]), [0, 0], lv.SGLD(0.1), steps=5)
    with pytest.raises(ValueError, match=f"names holds '{name}'"):
        result.to_arviz([name, "b"])


def test_an_empty_bound_says_what_to_try():
    well = lv.Polynomial([1, 0, -2, 0, 1])
    bound = lv.cheeger_bound(well, lv.Box(-2, 0.9), lv.Box(-2, 2), temperature=0.3)
    assert bound.value == 0
    assert "proves nothing" in repr(bound)

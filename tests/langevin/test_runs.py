"""What sample, minimize and hitting_times keep, and what they survive."""

import tracemalloc

import numpy as np
import pytest
from helpers import assert_interruptible
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import ibfast as ib
from ibfast import langevin as lv

WELL = lv.Polynomial([1, 0, -2, 0, 1])
LOGISTIC = lv.LogisticRegression(*ib.datasets.make_separable(50, 5), prior_scale=1)
SETTINGS = [
    (WELL, lv.SGLD(lv.Cyclical(0.05, 17))),
    (lv.Quadratic([1, 2, 3]), lv.MALA(0.4)),
    (lv.Quadratic(np.ones(40)), lv.SGHMC(0.1, preconditioner="rmsprop")),
    (LOGISTIC, lv.SGHMC(0.02, batch_size=7)),
]


@pytest.mark.parametrize(("potential", "sampler"), SETTINGS)
def test_only_seed_and_number_decide_a_chain(tmp_path, potential, sampler):
    def run(x0, **options):
        return lv.sample(potential, x0, sampler, domain=lv.Box(-1.4, 1.4), **options)

    start = np.zeros(potential.dim)
    whole = run(start, steps=300, chains=70, seed=5, threads=1).draws
    assert_array_equal(run(start, steps=300, chains=70, seed=5, threads=3).draws, whole)
    assert_array_equal(run(start, steps=300, seed=5).draws, whole[:1])
    thinned = run(start, steps=300, chains=70, seed=5, burn_in=11, thin=7)
    assert_array_equal(thinned.draws, whole[:, 17::7])
    assert_array_equal(thinned.last, whole[:, -1])
    run(start, steps=101, chains=70, seed=5).save(tmp_path / "chains.npz")
    assert_array_equal(run(ib.load(tmp_path / "chains.npz"), steps=199).draws, whole[:, 101:])
    assert len(np.unique([whole[:4, 50], run(start, steps=51, chains=4).last])) == 8 * len(start)


@pytest.mark.parametrize(("potential", "sampler"), SETTINGS)
def test_minimum_and_hits_are_those_of_the_path(tmp_path, potential, sampler):
    start = np.ones((40, potential.dim)) * np.linspace(0, 1, 40)[:, None]
    path = np.hstack([start[:, None], lv.sample(potential, start, sampler, steps=200).draws])
    values = potential.value(path)
    found = lv.minimize(potential, start, sampler, steps=200)
    assert_array_equal(found.x, path[np.arange(40), values.argmin(axis=1)])
    assert potential.value(found.best) == found.value.min() == values.min()

    level = np.median(values.min(axis=1))
    lv.hitting_times(potential, start, sampler, lv.Sublevel(level), max_steps=200).save(
        tmp_path / "h"
    )
    hits, arrived = ib.load(tmp_path / "h"), (values <= level).any(axis=1)
    first = np.where(arrived, (values <= level).argmax(axis=1), 200)
    assert_array_equal(hits.steps, np.where(arrived, first, np.inf))
    assert_array_equal(hits.position, path[np.arange(40), first])


def test_rejections_are_counted():
    result = lv.sample(lv.Quadratic(0), [0], lv.SGLD(0.5), steps=5000, domain=lv.Ball(0, 1))
    assert abs(result.draws).max() <= 1
    assert result.acceptance_rate == np.mean(np.diff(result.draws[0, :, 0], prepend=0) != 0) < 0.7


def test_one_divergence_loses_nothing_else():
    with pytest.warns(ib.ConvergenceWarning, match="chain 1 at step 4"):
        result = lv.sample(WELL, [[1], [50], [-1]], lv.SGLD(0.01), steps=100)
    calm = lv.sample(WELL, [[1], [0], [-1]], lv.SGLD(0.01), steps=100)
    assert_array_equal(result.diverged_at, [-1, 4, -1])
    assert_array_equal(result.draws[::2], calm.draws[::2])
    assert_array_equal(np.isnan(result.draws[1, :, 0]), np.arange(100) >= 3)
    assert result.last[1] == result.draws[1, 2]
    assert np.isnan(lv.sample(WELL, result, lv.SGLD(0.01), steps=5).draws[1]).all()


def test_all_diverge():
    with pytest.raises(ib.DivergenceError, match=r"chain \d at step") as caught:
        lv.sample(lv.Quadratic(1), [1], lv.SGLD(2.5), steps=500, chains=3)
    assert caught.value.step == caught.value.partial.diverged_at.min()
    assert np.isfinite(caught.value.partial.last).all()


def test_memory_is_only_for_kept_draws():
    tracemalloc.start()
    lv.sample(lv.Quadratic(1), np.zeros(100_000), lv.SGLD(0.1), steps=500, burn_in=300, thin=100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * 800_000


def test_interrupt_and_errors_in_callbacks():
    assert_interruptible(lambda: lv.minimize(WELL, [0], lv.SGLD(0.01), steps=1e12, chains=999))
    with pytest.raises(ZeroDivisionError):
        lv.sample(lv.Custom(gradient=lambda x: 1 / 0), [0], lv.SGLD(0.1), steps=5, chains=99)


@pytest.mark.filterwarnings(r"ignore:\s*ArviZ is undergoing")
def test_arviz():
    pytest.importorskip("arviz")
    result = lv.sample(lv.Quadratic([1, 2]), [0, 0], lv.MALA(0.5), steps=50, chains=3)
    assert_array_equal(result.to_arviz().posterior["x"], result.draws)
    assert_array_equal(result.to_arviz(["a", "b"]).posterior["b"], result.draws[..., 1])


def test_plot():
    result = lv.sample(lv.Quadratic([1, 2]), [0, 0], lv.MALA(0.5), steps=50, chains=3)
    lines = ib.plot.chains(result, coordinate=1, ax=Figure().subplots()).lines
    assert_array_equal([line.get_ydata() for line in lines], result.draws[..., 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"potential": np.sin}, "lv.Custom"),
        ({"x0": [0, 0]}, "x0 has shape"),
        ({"x0": [[0], [1]], "chains": 3}, "chains is 3"),
        ({"domain": lv.Box(1, 2)}, "outside the domain"),
        ({"domain": lv.Ball([0, 0], 2)}, "dimension 1"),
        ({"burn_in": 11}, "burn_in is 11"),
        ({"steps": 1e15}, "needs about"),
        ({"sampler": lv.SGLD(1, batch_size=2)}, "has no examples"),
        ({"sampler": lv.SGLD(1, preconditioner=[1, 2])}, "preconditioner has shape"),
        ({"sampler": lv.SGLD(lambda step: -1)}, r"step_size\(0\) is -1"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lv.sample(**{"potential": WELL, "x0": [0], "sampler": lv.SGLD(0.1), "steps": 10} | change)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lv.SGLD(1, preconditioner=[[1, 2], [2, 1]]), "not positive definite"),
        (lambda: lv.SGLD(1, control_variate=[0]), "give batch_size"),
        (lambda: lv.MALA(1, temperature=0), "temperature is 0"),
        (lambda: lv.MALA(1, preconditioner="rmsprop"), "for MALA"),
    ],
)
def test_bad_samplers(call, message):
    with pytest.raises(ValueError, match=message):
        call()

"""What chains say about themselves, on funnels and hierarchical models with known answers."""

import dataclasses
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import ibfast as ib
from ibfast import langevin as lv

EFFECTS = np.array([28, 8, -3, 7, -1, 1, 18, 12])
VARIANCES = np.array([15, 10, 16, 11, 9, 11, 10, 18]) ** 2


def schools(centred):
    """The eight schools, in mu, log tau, and the effects or else their standard scores."""

    def parts(x):
        mu, tau, own = x[:, :1], np.exp(x[:, 1:2]), x[:, 2:]
        scores, effects = ((own - mu) / tau, own) if centred else (own, mu + tau * own)
        return mu, tau, scores, (effects - EFFECTS) / VARIANCES

    def value(x):
        mu, tau, scores, misfits = parts(x)
        prior = mu**2 / 50 + np.log1p(tau**2 / 25) + (8 * centred - 1) * x[:, 1:2]
        return prior[:, 0] + (scores**2 + misfits**2 * VARIANCES).sum(axis=1) / 2

    def gradient(x):
        mu, tau, scores, misfits = parts(x)
        if centred:
            to_mu, to_tau, own = -scores / tau, 1 - scores**2, scores / tau + misfits
        else:
            to_mu, to_tau, own = misfits, misfits * tau * scores, scores + misfits * tau
        to_tau = to_tau.sum(axis=1, keepdims=True) + 2 * tau**2 / (25 + tau**2) - 1
        return np.hstack([to_mu.sum(axis=1, keepdims=True) + mu / 25, to_tau, own])

    return lv.Custom(value, gradient, dim=10)


def chance_of_tau_below(limit):
    def density(tau):
        marginal = stats.multivariate_normal(cov=25 + np.diag(VARIANCES + tau**2))
        return marginal.pdf(EFFECTS) * 1e15 / (25 + tau**2)

    return integrate.quad(density, 0, limit)[0] / integrate.quad(density, 0, 500)[0]


def funnel(scale):
    """Neal's, with x[0] ~ N(0, scale**2) as the log variance of x[1]."""

    def value(x):
        return (x[:, 0] ** 2 / scale**2 + x[:, 0] + x[:, 1] ** 2 * np.exp(-x[:, 0])) / 2

    def gradient(x):
        slope = x[:, 1] * np.exp(-x[:, 0])
        return np.column_stack([x[:, 0] / scale**2 + (1 - x[:, 1] * slope) / 2, slope])

    return lv.Custom(value, gradient, dim=2)


def sampled(potential, sampler=None, x0=None, **options):
    """It warns once if the chains have not converged, and else not at all."""
    settings = {"steps": 1300, "burn_in": 300, "chains": 4} | options
    x0 = np.zeros(potential.dim) if x0 is None else x0
    with warnings.catch_warnings(record=True, action="always") as caught, np.errstate(all="ignore"):
        chains = lv.sample(potential, x0, sampler or lv.HMC(), **settings)
    assert [each.category for each in caught] == [ib.ConvergenceWarning] * (not chains.converged)
    return chains


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("centred", [False, True])
def test_eight_schools_are_right_or_not_converged(centred, seed):
    chains = sampled(schools(centred), seed=seed, steps=800 if centred else 1300)
    assert chains.converged or centred
    if chains.converged:
        found = np.mean(chains.draws[..., 1] < np.log(0.5))
        assert found == pytest.approx(chance_of_tau_below(0.5), abs=0.025)


@pytest.mark.parametrize("seed", range(3))
def test_a_mild_funnel_converges_to_its_exact_tail(seed):
    chains = sampled(funnel(1.5), seed=seed, steps=2300)
    assert chains.converged
    assert np.mean(chains.draws[..., 0] < -2) == pytest.approx(stats.norm.cdf(-2 / 1.5), abs=0.02)


def test_retries_leave_a_funnel_as_it_is_and_get_into_its_neck():
    """Chains that start from exact draws must stay exact, however coarse their step."""
    random, count = np.random.default_rng(0), 20_000
    logs = 3 * random.normal(size=count)
    start = np.column_stack([logs, np.exp(logs / 2) * random.normal(size=count)])
    tuned = sampled(lv.Quadratic([1, 1]), chains=1)
    memory = np.repeat(tuned._resume["memory"], count, axis=0)
    many = dataclasses.replace(
        tuned,
        last=start,
        diverged_at=np.full(count, -1),
        _resume=tuned._resume | {"memory": memory},
    )
    last = sampled(funnel(3), x0=many, steps=20, burn_in=0, chains=1).last
    assert stats.kstest(last[:, 0] / 3, "norm").pvalue > 1e-3
    assert stats.kstest(last[:, 1] * np.exp(-last[:, 0] / 2), "norm").pvalue > 1e-3
    assert np.mean(last[logs < -5, 0] != logs[logs < -5]) > 0.9


@pytest.mark.filterwarnings(r"ignore:\s*ArviZ is undergoing")
@pytest.mark.parametrize("thin", [1, 7])
def test_divergences_are_counted_saved_and_exported(thin, tmp_path):
    # Leapfrog steps above 2 are unstable on a standard normal.
    sampler = lv.HMC(lambda step: 30 if step in (3, 50, 51) else 0.5)
    sampled(lv.Quadratic([1]), sampler, burn_in=10, thin=thin).save(tmp_path / "chains.npz")
    chains = ib.load(tmp_path / "chains.npz")
    assert set(chains.divergences) <= {1, 2}  # some trajectories take much smaller steps
    assert not chains.converged
    assert "diverged" in repr(chains)
    marked = np.asarray(chains.to_arviz().sample_stats["diverging"])
    assert set(marked.nonzero()[1]) == {40 // thin, 41 // thin}
    assert_array_equal(marked.sum(axis=1), chains.divergences if thin == 1 else 1)


def test_leaving_the_domain_is_no_divergence():
    # A gamma density, whose potential and gradient are NaN below 0.
    gamma = lv.Custom(lambda x: x - 5 * np.log(x), lambda x: 1 - 5 / np.sqrt(x) ** 2, dim=1)
    chains = sampled(gamma, lv.HMC(1.2, leaps=3), x0=[5], domain=lv.Box(0, np.inf))
    without = sampled(gamma, lv.HMC(1.2, leaps=3), x0=[5])
    assert_array_equal(chains.draws, without.draws)
    assert chains.divergences.sum() < without.divergences.sum() / 2
    assert "give its support as the domain" in repr(without)


def test_short_runs_and_other_samplers():
    assert "effective draws" in repr(sampled(lv.Quadratic([1]), steps=350))
    chains = lv.sample(lv.Quadratic(1), [0], lv.SGLD(0.1), steps=5000, chains=4)
    assert (chains.converged, chains.divergences.tolist()) == (True, [0] * 4)
    assert "bias is not judged" in repr(chains)
    assert not lv.sample(lv.Quadratic(1), [0], lv.SGLD(1e-4), steps=5000, chains=4).converged


def test_hmc_of_an_older_file_is_not_vouched_for():
    old = ib.load(Path(__file__).parents[1] / "stored" / "format2" / "tuned_chains.npz")
    assert (old.divergences, old.converged, len(old.summary())) == (None, False, 2)
    assert "continue them" in repr(old)
    assert lv.sample(lv.Quadratic([1, 100]), old, lv.HMC(), steps=2000).converged


def test_the_summary_is_that_of_arviz():
    with warnings.catch_warnings(action="ignore"):
        import arviz

    chains = sampled(funnel(1), steps=801)
    table, columns = chains.summary(), np.moveaxis(chains.draws, 2, 0)
    expected = {
        "mean": np.mean,
        "sd": lambda x: x.std(ddof=1),
        "5%": lambda x: np.quantile(x, 0.05),
        "50%": np.median,
        "95%": lambda x: np.quantile(x, 0.95),
        "mcse_mean": lambda x: arviz.mcse(x).item(),
        "ess_bulk": arviz.ess,
        "ess_tail": lambda x: arviz.ess(x, method="tail", prob=(0.05, 0.95)),
        "r_hat": arviz.rhat,
    }
    assert list(table) == list(expected)
    for name, measure in expected.items():
        assert_allclose(table[name], [measure(column) for column in columns], 1e-9, err_msg=name)


@pytest.mark.parametrize(("dim", "steps"), [(3, 0), (3, 1), (3, 500), (80_000, 20)])
def test_printing_gives_means_and_deviations(dim, steps):
    chains = lv.sample(lv.Quadratic(1), np.zeros(dim), lv.SGLD(0.1), steps=steps)
    lines = str(chains).splitlines()
    assert len(lines) <= 13
    assert ("_mixing" in vars(chains)) == (dim == 3)
    if steps > 1:
        shown, own = [float(word) for word in lines[3].split()[1:]], chains.draws[..., 1]
        assert shown == pytest.approx([own.mean(), own.std(ddof=1)], rel=1e-3)
    else:
        assert chains.summary()["r_hat"].isna().all()

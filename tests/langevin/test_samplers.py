"""Every sampler against exact distributions and exact steps."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from scipy import integrate, stats

import ibfast as ib
from ibfast import langevin as lv

NORMAL = lv.Quadratic(1)


def draws(potential, x0, sampler, steps=4000, chains=256, **options):
    result = lv.sample(
        potential, x0, sampler, steps=steps, chains=chains, burn_in=steps // 4, **options
    )
    return result.draws.reshape(-1, len(x0))


@pytest.mark.parametrize("dim", [1, 3, 16, 17, 70])
@pytest.mark.parametrize("custom", [False, True])
def test_steps_follow_the_formula(dim, custom):
    matrix = np.eye(dim) + 0.3
    potential = lv.Custom(gradient=lambda x: x @ matrix) if custom else lv.Quadratic(matrix)
    root = np.tril(np.ones((dim, dim))) / dim
    sampler = lv.SGLD(
        lv.PolynomialDecay(0.01), temperature=lambda step: step, preconditioner=root @ root.T
    )
    result = lv.sample(potential, np.ones(dim), sampler, steps=6, chains=43, seed=9)
    for chain in (0, 42):
        x = np.ones(dim)
        for step in range(6):
            rate, noise = 0.01 * (1 + step) ** -0.55, reference.noise(dim, 9, chain, step)
            x = x - rate * root @ root.T @ matrix @ x + np.sqrt(2 * rate * step) * root @ noise
            assert_allclose(result.draws[chain, step], x, atol=1e-12)


@pytest.mark.parametrize(
    ("sampler", "variance"),
    [
        (lv.SGLD(0.5), 1 / (1 - 0.25)),
        (lv.SGLD(0.1, temperature=3), 3 / (1 - 0.05)),
        (lv.MALA(0.8), 1),
        (lv.MALA(1.5, temperature=0.2), 0.2),
        (lv.SGHMC(1.0), 1),
        (lv.SGHMC(0.3, temperature=2, friction=3), 2),
    ],
    ids=repr,
)
def test_stationary_variance(sampler, variance):
    assert draws(NORMAL, [0], sampler).var() == pytest.approx(variance, rel=0.015)


@pytest.mark.parametrize(
    "sampler", [lv.SGLD(0.004), lv.MALA(0.1), lv.MALA(0.3, max_move=0.5), lv.SGHMC(0.02)], ids=repr
)
def test_double_well_on_a_domain(sampler):
    values = draws(
        lv.Polynomial([0, 0.5, -2, 0, 1]), [0], sampler, 40_000, domain=lv.Box(-1.5, 2), thin=20
    )
    grid = np.linspace(-1.5, 2, 2001)
    mass = integrate.cumulative_trapezoid(np.exp(-0.5 * grid + 2 * grid**2 - grid**4), initial=0)
    assert (
        stats.kstest(values[:, 0], lambda x: np.interp(x, grid, mass / mass[-1])).statistic < 0.015
    )


@pytest.mark.parametrize(
    "sampler",
    [
        lv.SGLD(0.02, preconditioner=[1, 100]),
        lv.SGLD(0.03, preconditioner="rmsprop"),
        lv.SGHMC(0.3, preconditioner="rmsprop"),
        lv.SGHMC(0.5, preconditioner=[[1, 3], [3, 100]]),
        lv.MALA(0.5, preconditioner=[[1, 3], [3, 100]]),
    ],
    ids=repr,
)
def test_preconditioners(sampler):
    values = draws(lv.Quadratic([1, 0.01]), [0, 0], sampler, 40_000, thin=10)
    assert_allclose(values.var(axis=0), [1, 100], rtol=0.05)


@pytest.mark.parametrize("centred", [False, True])
def test_minibatch_noise(centred):
    data = stats.zscore(np.random.default_rng(0).normal(size=1000))
    potential = lv.LinearRegression(np.ones((1000, 1)), data, noise_scale=1)
    sampler = lv.SGLD(5e-5, batch_size=10, control_variate=[0.1] if centred else None)
    expected = (1 + (not centred) * 5e-5 * 1000**2 / 20) / 1000 / (1 - 0.025)
    assert draws(potential, [0], sampler, 40_000, 16).var() == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("temperature", [0, 1e-6])
def test_cold_chains_descend(temperature):
    last = lv.sample(NORMAL, [1], lv.SGLD(0.01, temperature=temperature), steps=300).last
    assert last[0, 0] == pytest.approx(0.99**300, abs=5e-3 if temperature else 1e-15)


def test_a_network_descends_as_in_training():
    net, (X, y) = ib.Convolutional(3), ib.datasets.make_separable(9, (3, 4))
    loss, run = lv.NetworkLoss(net, X, y), ib.train(net, X, y, optimizer=ib.GD(0.1), steps=50)
    last = lv.sample(
        loss, loss.flatten(net.init((3, 4))), lv.SGLD(0.1, temperature=0), steps=50
    ).last
    assert_allclose(loss.weights(last[0]), run.weights, atol=1e-12)


def test_ica_unmixes():
    mixing = np.array([[1, 0.6], [-0.4, 1]])
    X = np.random.default_rng(0).logistic(size=(5000, 2)) @ mixing.T
    found = draws(lv.ICA(X), [1, 0, 0, 1], lv.SGLD(2e-6, batch_size=100), 20_000, 2).mean(axis=0)
    assert_allclose(found.reshape(2, 2) @ mixing, np.eye(2), atol=0.1)


def test_mean_hitting_time():
    step, heat = 0.002, 0.5
    grid = np.linspace(-3, 0.5 + 0.5826 * np.sqrt(2 * step * heat), 5001)
    density = np.exp(-((grid**2 - 1) ** 2) / heat)
    rates = integrate.cumulative_trapezoid(density, grid, initial=0) / density / heat
    expected = np.trapezoid(rates[grid >= -1], grid[grid >= -1]) / step
    well, sampler = lv.Polynomial([1, 0, -2, 0, 1]), lv.SGLD(step, temperature=heat)
    found = lv.hitting_times(well, [-1], sampler, lv.Box(0.5, np.inf), max_steps=1e6, chains=8000)
    assert found.steps.mean() == pytest.approx(expected, rel=0.04)

"""HMC and the diagnostics, against exact distributions and ArviZ."""

import dataclasses
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import ibfast as ib
from ibfast import langevin as lv

WELL = lv.Polynomial([1, 0, -2, 0, 1])
short_runs = pytest.mark.filterwarnings("ignore:the draws cannot be trusted")


def tuned(potential, x0, steps=2500, **options):
    settings = {"steps": steps, "burn_in": 500, "chains": 4} | options
    return lv.sample(potential, x0, lv.HMC(), **settings)


def correlated(dim, decades):
    """A covariance's root, with strong correlations and scales over so many decades."""
    mixing = np.linalg.cholesky(0.01 * np.eye(dim) + 0.99)
    return np.logspace(-decades / 2, decades / 2, dim)[:, None] * mixing


@pytest.mark.parametrize(("dim", "decades"), [(1, 12), (2, 12), (7, 8), (30, 6), (120, 6)])
def test_it_tunes_itself_to_any_scales(dim, decades):
    root = correlated(dim, decades)
    inverse = np.linalg.inv(root)
    chains = tuned(lv.Quadratic(inverse.T @ inverse, 5 * root[:, 0]), np.zeros(dim))
    white = (chains.draws.reshape(-1, dim) - 5 * root[:, 0]) @ inverse.T
    assert abs(white.mean(axis=0)).max() < 0.12
    assert abs(white.std(axis=0) - 1).max() < 0.08
    assert chains.r_hat.max() < 1.02
    assert chains.ess.min() > (4000 if dim <= 30 else 500)


def test_a_few_stiff_and_wide_directions_among_many():
    random, dim = np.random.default_rng(0), 150
    widths = np.r_[1e-3, 1e-2, 1e2, np.ones(dim - 3)]
    axes = np.linalg.qr(random.normal(size=(dim, dim))).Q
    inverse = axes.T / widths[:, None] * 10 ** random.uniform(-2, 2, dim)
    potential = lv.Quadratic(inverse.T @ inverse)
    chains = tuned(potential, np.zeros(dim), steps=1200)
    assert chains.converged
    assert abs((chains.draws @ inverse.T).std(axis=(0, 1)) - 1).max() < 0.1


@short_runs
def test_chains_that_were_stored_with_a_diagonal_metric_continue():
    potential = lv.Quadratic(np.logspace(-6, 6, 101))
    chains = tuned(potential, np.zeros(101), steps=300, burn_in=300)
    memory = chains._resume["memory"][:, :6]
    stored = dataclasses.replace(chains, _resume=chains._resume | {"memory": memory})
    first, second = (lv.sample(potential, x0, lv.HMC(), steps=5).draws for x0 in (chains, stored))
    assert_array_equal(first, second)


@pytest.mark.parametrize(
    "sampler",
    [
        lv.HMC(temperature=0.5),
        pytest.param(
            lv.HMC(0.3, leaps=4, temperature=0.5, preconditioner=2),
            marks=pytest.mark.filterwarnings("ignore:.* trajectories diverged"),  # in the tails
        ),
    ],
)
@pytest.mark.parametrize("low", [-3, -0.5])
def test_a_double_well_has_its_exact_moments(sampler, low):
    def moment(k):
        return integrate.quad(lambda x: x**k * np.exp(-2 * (x**2 - 1) ** 2), low, 3)[0]

    draws = lv.sample(
        WELL, [1], sampler, steps=4500, burn_in=500, chains=128, domain=lv.Box(low, 3)
    ).draws
    assert draws.mean() == pytest.approx(moment(1) / moment(0), abs=0.03)
    assert np.mean(draws**2) == pytest.approx(moment(2) / moment(0), abs=0.005)


def test_a_flat_potential_fills_a_small_domain():
    draws = tuned(lv.Quadratic(0), [0], domain=lv.Box(-1e-3, 1e-3), steps=20_500, thin=20).draws
    assert stats.kstest(draws.ravel(), stats.uniform(-1e-3, 2e-3).cdf).pvalue > 1e-3


def test_a_raw_logistic_posterior_matches_quadrature():
    random = np.random.default_rng(0)
    X = np.column_stack([np.ones(60), random.gamma(2, 3000, 60)])
    y = random.random(60) < 1 / (1 + np.exp(X[:, 1] / 5000 - 1))
    grid = np.stack(np.meshgrid(np.linspace(-3, 6, 300), np.linspace(-1e-3, 3e-4, 300)), -1)
    grid = grid.reshape(-1, 2)
    mass = np.exp(-np.logaddexp(0, -grid @ X.T * (2 * y - 1)).sum(axis=1))
    mean = mass @ grid / mass.sum()
    deviation = np.sqrt(mass @ (grid - mean) ** 2 / mass.sum())
    draws = tuned(lv.LogisticRegression(X, y), [0, 0], steps=8000).draws.reshape(-1, 2)
    assert abs((draws.mean(axis=0) - mean) / deviation).max() < 0.03
    assert_allclose(draws.std(axis=0), deviation, rtol=0.03)


@short_runs
@pytest.mark.parametrize("dim", [1, 3, 20, 101])
def test_draws_depend_on_neither_stops_nor_threads_nor_other_chains(dim, tmp_path):
    potential, x0 = lv.Quadratic(np.arange(1, dim + 1)), np.ones(dim)
    whole = tuned(potential, x0, steps=140, burn_in=100, chains=40, threads=2)
    tuned(potential, x0, steps=120, burn_in=100, chains=2, threads=1).save(tmp_path / "first.npz")
    rest = lv.sample(potential, ib.load(tmp_path / "first.npz"), lv.HMC(), steps=20)
    assert_array_equal(rest.draws, whole.draws[:2, 20:])


@short_runs
def test_own_functions_give_the_same_draws():
    own = lv.Custom(lambda x: (x**2).sum(axis=1) / 2, lambda x: x)
    ours, theirs = (
        lv.sample(f, [1, 2], lv.HMC(0.3), steps=50, chains=3) for f in (lv.Quadratic(1), own)
    )
    assert_allclose(theirs.draws, ours.draws, atol=1e-12)


def test_a_trajectory_that_blows_up_is_only_rejected():
    with pytest.warns(ib.ConvergenceWarning, match="accepted no proposal"):
        chains = lv.sample(WELL, [1], lv.HMC(1e6), steps=30, chains=2)
    assert (chains.draws == 1).all()
    assert chains.divergences.tolist() == [30, 30]


@short_runs
def test_retries_depend_on_no_other_chain():
    sextic = lv.Polynomial([0, 0, 1, 0, 0, 0, 1e3])
    many, one = (tuned(sextic, [0], steps=1500, chains=count).draws for count in (40, 1))
    assert_array_equal(many[:1], one)


def test_errors_say_what_to_do():
    for call in (lv.sample, lv.minimize):
        with pytest.raises(ValueError, match="burn_in=500"):
            call(WELL, [1], lv.HMC(), steps=10)
    assert lv.minimize(WELL, tuned(WELL, [1]), lv.HMC(), steps=100).value.min() < 1e-3
    with pytest.raises(ValueError, match="start HMC where it is finite"):
        tuned(lv.Custom(lambda x: np.full(len(x), np.inf), lambda x: x), [1])
    for bad in ({"leaps": 0}, {"temperature": 0}, {"preconditioner": "rmsprop"}, {"step_size": -1}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            lv.HMC(**bad)


@pytest.mark.parametrize("count", [4, 5, 9, 50, 1001])
def test_diagnostics_are_those_of_arviz(count):
    with warnings.catch_warnings(action="ignore"):
        import arviz

    noise = np.random.default_rng(count).standard_t(2, (4, count, 6))
    draws = noise.copy()
    draws[..., 1] = noise[..., 1].cumsum(axis=1)  # slow
    draws[:, 1:, 2] -= 0.9 * noise[:, :-1, 2]  # antithetic
    draws[0, :, 3] += 5
    draws[0, :, 4] *= 10
    draws[..., 5] = noise[..., 5].round()  # ties
    chains = dataclasses.replace(lv.sample(WELL, [1], lv.SGLD(0.01), steps=1), draws=draws)
    columns = np.moveaxis(draws, 2, 0)
    assert_allclose(chains.r_hat, [arviz.rhat(column) for column in columns], rtol=1e-9)
    assert_allclose(chains.ess, [arviz.ess(column) for column in columns], rtol=1e-9)


def test_the_summary_and_the_plot_show_chains_that_have_not_mixed():
    apart = lv.sample(WELL, [[-1], [1]], lv.MALA(1e-3, temperature=0.01), steps=500)
    assert "NOT MIXED" in repr(apart)
    assert "NOT MIXED" not in repr(tuned(WELL, [1]))
    assert f"{apart.r_hat[0]:.3f}" in ib.plot.chains(apart).get_title()


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_laplace_finds_the_mode_and_the_inverse_hessian(scale):
    random = np.random.default_rng(1)
    plain, scales = random.normal(1, 1, (200, 3)), np.array([1, scale, 1 / scale])
    y = random.random(200) < 0.4
    found = lv.laplace(lv.LogisticRegression(plain * scales, y), np.zeros(3))
    chances = 1 / (1 + np.exp(-plain @ (found.mode * scales)))
    assert abs(plain.T @ (chances - y)).max() < 1e-8
    exact = np.linalg.inv(plain.T * (chances * (1 - chances)) @ plain)
    assert_allclose(found.covariance * np.outer(scales, scales), exact, rtol=1e-5)


def test_exact_hessian_products_are_those_of_differences():
    random = np.random.default_rng(2)
    X, y = random.normal(size=(40, 3)), np.arange(40) % 3
    tanh, options = ib.MLP(2, width=2, activation="tanh", outputs=3), {"prior_scale": 2}
    for potential in (
        lv.Quadratic(X.T @ X) + 3 * lv.LogisticRegression(X, y > 0, reduction="mean", **options),
        lv.LinearRegression(X, y, noise_scale=0.5) - lv.Quadratic([1, 2, 3]) + lv.Quadratic(2),
        lv.Polynomial([1, 2, 3, 4, 5]),
        lv.NetworkLoss(tanh, X, y, loss="logistic", **options),
        lv.NetworkLoss(tanh, X, y, fixed={0: tanh.init(3)[0]}),
        lv.NetworkLoss(ib.Convolutional(3), X, y, loss="squared"),
    ):
        x, moves = random.normal(size=potential.dim), random.normal(size=(2, potential.dim))
        ahead, behind = (potential.gradient(x + step * moves) for step in (1e-5, -1e-5))
        # A step of NaN would spoil any difference.
        assert_allclose(potential._hvp(x, moves, np.nan), (ahead - behind) / 2e-5, 1e-6, 1e-7)


def test_laplace_leaves_a_maximum():
    assert abs(lv.laplace(WELL, [0]).mode[0]) == pytest.approx(1)


@pytest.mark.parametrize(
    "potential",
    [
        lv.LogisticRegression([[1], [-2]], [1, 0]),
        lv.Quadratic([1, 0]),
        lv.Quadratic([1, -1]),
        lv.Polynomial([0, 0, 0, 0, 1]),
        lv.Polynomial([16, -32, 24, -8, 1]),
        lv.Custom(lambda x: abs(x[:, 0]), np.sign, dim=1),
    ],
)
def test_laplace_refuses_what_has_no_gaussian(potential):
    with pytest.raises(ValueError, match="no minimum with a positive definite Hessian"):
        lv.laplace(potential, np.ones(potential.dim))

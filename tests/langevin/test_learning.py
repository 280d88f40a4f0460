"""The learning coefficient, against exact values."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ibfast as ib
from ibfast import langevin as lv


def aoyagi(widths, rank):
    """The least coefficient of a linear network that fits a target of this rank (Aoyagi, 2024)."""
    costs = {widths[0]: 0}  # by the rank so far
    for width in widths[1:]:
        costs = {
            now: min(cost + (r - now) * (width - now) for r, cost in costs.items() if r >= now)
            for now in range(rank, min(max(costs), width) + 1)
        }
    return (rank * (widths[0] + widths[-1] - rank) + costs[rank]) / 2


def linear(widths, rank):
    """The squared loss of fitting a target, and a fit whose layers all have the target's rank."""
    net = ib.FullyConnected(len(widths) - 1, width=widths[1:-1], outputs=widths[-1])
    layers = [np.eye(m, rank) @ np.eye(rank, n) for m, n in itertools.pairwise(widths)]
    target = np.eye(widths[0], rank) @ np.eye(rank, widths[-1])
    loss = lv.NetworkLoss(
        net, np.eye(widths[0]), target if widths[-1] > 1 else target[:, 0], loss="squared"
    )
    return loss, np.concatenate([layer.ravel() for layer in layers])


@pytest.mark.parametrize(("width", "beta", "exact"), [(1, 1e2, 0.3387678), (2, 1e2, 1.35633)])
def test_exact_values_at_finite_beta(width, beta, exact):
    found = lv.learning_coefficient(*linear([width] * 3, 0), beta=beta)
    assert found.converged
    assert found.error <= 0.005 * found.value
    assert found.value == pytest.approx(exact, rel=0.02)


@pytest.mark.slow
def test_chains_reach_the_sharp_ends_of_a_narrow_cross():
    found = lv.learning_coefficient(*linear([1, 1, 1], 0), beta=1e6, tolerance=0.01)
    assert found.converged
    assert abs(found.value - 0.4347165) < 3 * found.error


def test_chains_that_agree_but_stick_are_not_trusted():
    with pytest.warns(ib.ConvergenceWarning, match="stick where the loss is sharpest"):
        found = lv.learning_coefficient(
            *linear([1, 1, 1], 0), beta=1e4, sampler=lv.HMC(0.03), steps=60_000
        )
    assert found.r_hat < 1.05
    assert not found.converged


@pytest.mark.parametrize(
    ("widths", "rank", "exact"),
    [([5, 4, 5], 2, 10.5), ([10, 10, 10], 5, 47), ([6, 4, 5, 7], 2, 14)],
)
def test_linear_networks(widths, rank, exact):
    found = lv.learning_coefficient(*linear(widths, rank), beta=1e4, tolerance=0.015)
    assert aoyagi(widths, rank) == exact
    assert found.converged
    assert found.value == pytest.approx(exact, rel=0.05)


def test_the_error_bar_is_the_spread_over_seeds():
    curvatures = np.array([1e-2, 1, 1e4])
    exact = np.sum(3 * curvatures / (3 * curvatures + 2)) / 2
    runs = [
        lv.learning_coefficient(
            lv.Quadratic(curvatures, 1) + 7,
            np.ones(3),
            beta=3,
            localization=2,
            steps=900,
            seed=seed,
        )
        for seed in range(40)
    ]
    assert 0.7 < np.sqrt(np.mean([((run.value - exact) / run.error) ** 2 for run in runs])) < 1.4


def regression(count=2000, **options):
    random = np.random.default_rng(0)
    X = random.normal(size=(count, 6))
    y = X[:, 0] + random.normal(size=count)
    loss = lv.NetworkLoss(ib.FullyConnected(1), X, y, loss="squared", **options)
    return loss, np.linalg.lstsq(X, y, rcond=None)[0]


def test_the_default_beta_suits_sums_and_means(tmp_path):
    summed, mean = (lv.learning_coefficient(*regression(reduction=r)) for r in ("sum", "mean"))
    assert summed.beta == pytest.approx(1 / np.log(2000)) == mean.beta / 2000
    assert_allclose([summed.value, mean.value], 3, rtol=0.02)
    summed.save(tmp_path / "found.npz")
    assert repr(ib.load(tmp_path / "found.npz")) == repr(summed)
    with pytest.raises(ValueError, match="give beta"):
        lv.learning_coefficient(lv.Quadratic(1), [0])


def test_minibatches():
    found = lv.learning_coefficient(
        *regression(), sampler=lv.SGLD(2e-5, batch_size=200), steps=30_000, chains=8
    )
    assert found.converged
    assert found.value == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize(
    ("potential", "x", "sampler", "cause"),
    [
        (lv.Quadratic(1), [1], None, "a loss below that at x"),
        (lv.Quadratic([1, 0.1]), [0, 0], lv.SGLD(1e-7), "chains disagree"),
        # The loss settles along the stiff axis at once, and shows nothing of the other.
        (lv.Quadratic([1e5, 0.1]), [0, 0], lv.MALA(1e-7), "chains disagree"),
        (lv.Quadratic(1), [0], lv.HMC(lambda step: 0.05 if step % 2000 else 9), "diverged, so"),
        (lv.Quadratic([1, 1]), [0, 0], lv.SGLD(5e-3), "at half the step size"),
    ],
)
def test_failures_are_named(potential, x, sampler, cause):
    with pytest.warns(ib.ConvergenceWarning, match=cause):
        found = lv.learning_coefficient(potential, x, beta=100, sampler=sampler)
    assert not found.converged
    assert cause in found.message


@pytest.mark.parametrize(
    "options", [{"tolerance": 1e-6}, {"sampler": lv.SGLD(1e-3), "steps": 10**12}, {"steps": 10**12}]
)
def test_max_seconds_gives_the_estimate_so_far(options):
    with pytest.warns(ib.ConvergenceWarning, match="max_seconds=0.3 stopped"):
        found = lv.learning_coefficient(
            lv.Quadratic(1), np.zeros(200), beta=100, max_seconds=0.3, **options
        )
    assert not found.converged
    assert found.value == found.trace.mean() == pytest.approx(100, rel=0.3)


def test_time_to_spare_changes_nothing():
    first, second = (
        lv.learning_coefficient(*linear([2, 2, 2], 1), beta=1e3, tolerance=0.05, max_seconds=limit)
        for limit in (None, 1e6)
    )
    assert repr(first) == repr(second)


def test_an_interrupt_keeps_the_estimate_so_far():
    def interrupted_after(limit):
        calls = itertools.count()

        def gradient(x):
            if next(calls) == limit:
                raise KeyboardInterrupt
            return x

        potential = lv.Custom(lambda x: np.square(x).sum(axis=1) / 2, gradient)
        return lv.learning_coefficient(potential, np.zeros(6), beta=1e4, tolerance=1e-6)

    with pytest.raises(KeyboardInterrupt):  # there is no estimate yet
        interrupted_after(10)
    with pytest.warns(ib.ConvergenceWarning, match="Ctrl-C stopped"):
        found = interrupted_after(4000)
    assert not found.converged
    assert abs(found.value - 3) < 4 * found.error < 0.6


def test_the_coefficient_of_the_last_layer_alone():
    net = ib.Sequential(
        ib.layers.Dense(4, bias=True), ib.layers.Activation("tanh"), ib.layers.Dense(1)
    )
    X, weights = np.random.default_rng(0).normal(size=(30, 3)), net.init(3, scale=1)
    held = dict(enumerate(weights[:2]))
    loss = lv.NetworkLoss(net, X, net.forward(weights, X), loss="squared", fixed=held)
    found = lv.learning_coefficient(loss, loss.flatten(weights), beta=1e6, tolerance=0.01)
    assert found.value == pytest.approx(4 / 2, rel=0.04)  # it is a linear regression


def test_a_flat_loss_constrains_nothing():
    found = lv.learning_coefficient(lv.Quadratic(0), [0, 0], beta=1)
    assert (found.value, found.error, found.converged) == (0, 0, True)

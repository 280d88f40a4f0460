"""Potentials against their formulas, and sets against theirs."""

import pickle

import numpy as np
import pytest
import reference
from helpers import KINDS, Squares
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import ibfast as ib
from ibfast import langevin as lv

random = np.random.default_rng(0)
X, y = ib.datasets.make_separable(75, 3)
A = random.normal(size=(3, 3))
A += A.T


def network_case(net, shape):
    data = ib.datasets.make_separable(9, shape)
    potential = lv.NetworkLoss(net, *data, loss="logistic")

    def formula(x):
        weights = potential.weights(x)
        custom = isinstance(net, Squares)
        scores = (
            net.forward(weights, data[0]) if custom else reference.outputs(net, weights, data[0])
        )
        return np.logaddexp(0, -data[1] * scores).sum()

    return potential, formula


def mixture(x):
    means = x[0] + np.r_[0, x[1:]]
    return (
        -special.logsumexp(-((X[:, :1] - means) ** 2) / 8, axis=1).sum() + x @ (x / [1, 4, 9]) / 2
    )


def unmixing(x):
    sources = X @ x.reshape(3, 3).T
    return -stats.logistic.logpdf(sources).sum() - 75 * np.linalg.slogdet(x.reshape(3, 3))[1]


CASES = {
    "matrix": (lv.Quadratic(A, [1, 2, 3]), lambda x: (x - [1, 2, 3]) @ A @ (x - [1, 2, 3]) / 2),
    "diagonal": (lv.Quadratic([1, 5], 2), lambda x: (x - 2) ** 2 @ [0.5, 2.5]),
    "polynomial": (lv.Polynomial([1, -2, 0, 3]), lambda x: 1 - 2 * x[0] + 3 * x[0] ** 3),
    "logistic": (
        lv.LogisticRegression(X, np.where(y > 0, "b", "a"), prior_scale=2, reduction="mean"),
        lambda x: np.logaddexp(0, -y * (X @ x)).mean() + x @ x / 8,
    ),
    "linear": (
        lv.LinearRegression(X, 3 * y + 1, noise_scale=2),
        lambda x: ((X @ x - 3 * y - 1) ** 2).sum() / 8,
    ),
    "zero-one": (
        lv.ZeroOneLoss(X, y, smoothing=0.3),
        lambda x: stats.norm.sf(y * (X @ x) / np.linalg.norm(X, axis=1) / 0.3).mean(),
    ),
    "mixture": (
        lv.GaussianMixture(X[:, 0], components=3, noise_scale=2, prior_scale=[1, 2, 3]),
        mixture,
    ),
    "ica": (lv.ICA(X), unmixing),
    "subclass": network_case(Squares(), 4),
    **{f"{kind.__name__} {s}": network_case(kind(3), s) for kind in KINDS for s in (7, (2, 3))},
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    potential, formula = CASES[name]
    x = np.random.default_rng(1).normal(size=(11, potential.dim))
    assert_allclose(potential.value(x), [formula(point) for point in x], rtol=1e-12)
    assert np.ndim(potential.value(x[0])) == 0
    steps = 1e-6 * np.eye(potential.dim)
    slopes = [[(formula(point + h) - formula(point - h)) / 2e-6 for h in steps] for point in x]
    assert_allclose(potential.gradient(x), slopes, rtol=1e-5, atol=1e-6)
    assert_array_equal(
        pickle.loads(pickle.dumps(potential)).gradient(x[3]), potential.gradient(x)[3]
    )


@pytest.mark.parametrize("name", ["logistic", "linear", "zero-one", "mixture", "ica", "Diagonal 7"])
@pytest.mark.parametrize("centred", [False, True])
def test_minibatch_gradients_are_unbiased(name, centred):
    potential, _ = CASES[name]
    x = np.random.default_rng(1).normal(size=potential.dim)
    descent = lv.SGLD(1, temperature=0, batch_size=5, control_variate=x + 0.05 if centred else None)
    estimates = x - lv.sample(potential, x, descent, steps=1, chains=20_000).last
    errors = (estimates.mean(axis=0) - potential.gradient(x)) / stats.sem(estimates)
    assert 0.01 < abs(errors).max() < 4


def test_smoothed_zero_one_loss_is_the_mean_of_the_papers_estimate():
    x, noise = np.array([0.5, -0.2, 0.4]), 0.3 * random.normal(size=(200_000, 3))
    losses = (y * ((x + noise) @ X.T) <= 0).mean(axis=1)
    estimate = (losses - (y * (X @ x) <= 0).mean()) @ noise / 0.3**2 / len(noise)
    assert_allclose(CASES["zero-one"][0].gradient(x), estimate, atol=3e-3)


def test_far_margins_stay_finite():
    potential = lv.LogisticRegression([[1.0]], [1])
    assert_allclose(potential.value([-1000, -50, 1000]), [1000, 50, 0])
    assert_allclose(potential.gradient([-1000, -50, 1000]), [-1, -1, 0])


def test_sets():
    x = random.normal(size=(500, 2))
    radii = np.linalg.norm(x, axis=1)
    box, ring = lv.Box([-1, 0], [np.inf, 1]), lv.Shell(0.5, 1)
    in_box, in_ring = (x[:, 0] >= -1) & (abs(x[:, 1] - 0.5) <= 0.5), abs(radii - 0.75) <= 0.25
    for region, expected in [
        (box | ring, in_box | in_ring),
        (~box & ring, ~in_box & in_ring),
        (lv.Ball([1, 0], 2), np.linalg.norm(x - [1, 0], axis=1) <= 2),
        (lv.Sublevel(2, lv.Quadratic(1)), radii <= 2),
        (lv.Where(lambda x: x[:, 0] > x[:, 1]), x[:, 0] > x[:, 1]),
    ]:
        assert_array_equal(region.contains(x), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lv.Quadratic([[1, 2], [0, 1]]), "not symmetric"),
        (lambda: lv.Quadratic([1, 2], [0, 0, 0]), "precision has length 2 and mean has length 3"),
        (lambda: lv.Quadratic([1, 2]).value([1, 2, 3]), r"x has shape \(3,\)"),
        (lambda: lv.Custom(), "value is None"),
        (lambda: lv.Custom(np.sum).value([[1, 2]] * 3), r"value returned shape \(\)"),
        (lambda: lv.Custom(gradient=np.sin).value([1]), "give lv.Custom a value"),
        (lambda: lv.LogisticRegression(X, y, prior_scale=0), "prior_scale is 0"),
        (lambda: lv.LinearRegression(X, y.astype(str), noise_scale=1), "y has dtype"),
        (lambda: lv.Box(1, 0), "low <= high"),
        (lambda: lv.Shell(2, 1), "inner is 2"),
        (lambda: lv.Box([0, 0], 1) & lv.Ball([0], 1), "different dimensions"),
        (lambda: lv.Sublevel(1).contains([0]), "has no potential"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()

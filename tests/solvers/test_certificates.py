"""Certificates pass what is stationary and fail what is not."""

import convex
import numpy as np
import pytest
import reference
from helpers import KINDS, Squares, flat
from scipy.optimize import nnls

import ibfast as ib

X, y = ib.datasets.make_separable(150, (5, 8), margin=2)
ROWS = convex.signed(X, y)
SVM = ib.max_margin(X, y, ib.Lp(2)).predictor


@pytest.mark.parametrize("penalty", [ib.Lp(1), ib.FourierLp(1), ib.Lp(np.inf)], ids=repr)
def test_a_norm_gives_the_duality_gap(penalty):
    assert (
        ib.stationarity(X, y, 7 * ib.max_margin(X, y, penalty).predictor, penalty).residual < 1e-8
    )
    gap = 1 - convex.least_penalty(X, y, penalty) / penalty(SVM)
    assert gap > 1e-3
    assert ib.stationarity(X, y, SVM, penalty).residual == pytest.approx(gap, abs=1e-6)


@pytest.mark.parametrize("penalty", [ib.Lp(0.5), ib.FourierLp(2 / 3)], ids=repr)
def test_below_one_it_is_the_weighted_fit(penalty):
    matrix = convex.transform(penalty, (5, 8))
    spectrum = matrix @ SVM.ravel()
    images = abs(spectrum)[:, None] * (matrix @ ROWS.T)
    target = spectrum * abs(spectrum) ** (penalty.p - 1)
    system = np.vstack([images.real, images.imag, ROWS @ SVM.ravel() - 1])
    goal = np.r_[target.real, target.imag, 0]
    expected = nnls(system, goal)[1] / np.linalg.norm(goal)
    found = ib.stationarity(X, y, 1e-30 * SVM, penalty)
    assert expected > 1e-3
    assert found.residual == pytest.approx(expected, rel=1e-8)
    assert np.linalg.norm(system @ found.dual - goal) == pytest.approx(nnls(system, goal)[1])


def test_a_tiny_coordinate_cannot_hide_the_others():
    found = ib.stationarity([[1, 1, 0], [0, 0, 1e15]], [1, 1], [0.9, 0.1, 1e-15], ib.Lp(0.5))
    assert found.residual > 0.1


def test_a_constrained_maximum_passes():
    assert ib.stationarity([[1, 1]], [1], [0.5, 0.5], ib.Lp(0.5)).residual < 1e-14


@pytest.mark.parametrize("penalty", [ib.Lp(0.5), ib.FourierLp(0.4), ib.FourierLp(0.1)], ids=repr)
def test_noise_in_the_zeros_does_not_count(penalty):
    data = ib.datasets.make_separable()
    beta = ib.max_margin(*data, penalty).predictor
    noise = np.random.default_rng(0).normal(size=64)
    assert ib.stationarity(*data, beta + 1e-12 * noise, penalty).residual < 1e-8
    assert ib.stationarity(*data, beta + 1e-4 * noise, penalty).residual > 1e-3


@pytest.mark.parametrize("beta", [-SVM, 0 * SVM])
def test_no_margin_no_certificate(beta):
    assert ib.stationarity(X, y, beta, ib.Lp(1)).residual == np.inf
    assert ib.weight_stationarity(ib.Diagonal(1), [beta], X, y).residual == np.inf


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_weights(kind, depth):
    net = kind(depth)
    best = net.factor(ib.max_margin(X, y, net.penalty((5, 8))).predictor)
    assert ib.weight_stationarity(net, best, X, y).residual < 1e-7

    weights = ib.train(net, X, y, log_loss=-3, steps=10**6).weights
    margins = y * reference.outputs(net, weights, X)
    scaled = [layer / margins.min() ** (1 / depth) for layer in weights]
    gradients = [
        flat(reference.backpropagate(net, scaled, x[None], s[None]))
        for x, s in zip(X, y, strict=True)
    ]
    size = np.linalg.norm(flat(scaled))
    system = np.column_stack([gradients, (margins / margins.min() - 1) * depth / size]).T
    goal = np.append(flat(scaled), 0)
    found = ib.weight_stationarity(net, weights, X, y)
    assert found.residual > 1e-3
    assert found.residual == pytest.approx(nnls(system, goal)[1] / size, rel=1e-6)
    assert found.residual == pytest.approx(np.linalg.norm(system @ found.dual - goal) / size)


def test_weights_of_a_subclass():
    def roots(beta):
        return [np.sqrt(np.maximum(beta, 0)), np.sqrt(np.maximum(-beta, 0))]

    best = roots(ib.max_margin(X, y, ib.Lp(1)).predictor)
    assert ib.weight_stationarity(Squares(), best, X, y).residual < 1e-8
    assert ib.weight_stationarity(Squares(), roots(SVM), X, y).residual > 1e-3

"""An intercept is one more coordinate, outside any transform."""

import numpy as np
import pytest
from helpers import flat, variant_data
from numpy.testing import assert_allclose

import ibfast as ib
from ibfast._problem.basis import Basis, StackedBasis, spectral_basis, with_intercept

NETS = [
    (ib.FullyConnected(1, intercept=True), (5,)),
    (ib.FullyConnected(3, outputs=3, intercept=True), (2, 3)),
    (ib.Diagonal(3, intercept=True), (2, 3)),
    (ib.Diagonal(2, tied=True, intercept=True), (1,)),
    (ib.Convolutional(2, intercept=True), (3, 4)),
    (ib.Convolutional(3, channels=2, channel_axis=-1, intercept=True), (5, 2)),
]


@pytest.mark.parametrize(("net", "shape"), NETS, ids=str)
def test_factor_reaches_the_cost(net, shape):
    weights, origin = net.init(shape, scale=1), np.zeros((1, *shape))
    weights[-1] *= np.linspace(0.5, 2, len(weights[-1])).reshape(-1, *[1] * (weights[-1].ndim - 1))
    beta, intercept = net.predictor(weights), net.forward(weights, origin)[0]
    best, X = net.factor(beta, intercept), variant_data(net, shape)[0]
    assert_allclose(net.forward(best, X), net.forward(weights, X), atol=1e-10)
    assert flat(best) @ flat(best) == pytest.approx(net.cost(beta, intercept))
    assert net.cost(beta) < net.cost(beta, intercept) <= flat(weights) @ flat(weights) * (1 + 1e-12)


@pytest.mark.parametrize(("net", "shape"), NETS, ids=str)
def test_runs_keep_their_intercept(net, shape, tmp_path):
    X, y = variant_data(net, shape, "squared")
    ib.train(net, X, y + 5, loss="squared", steps=50).save(tmp_path / "run")
    run = ib.load(tmp_path / "run")
    assert run.net == net
    assert_allclose(run.intercept, net.forward(run.weights, 0 * X)[0])
    assert_allclose(run.predict(X), net.forward(run.weights, X))
    assert_allclose(run.history["direction"][-1], run.direction)


def test_the_two_points_that_need_one():
    net = ib.FullyConnected(1, intercept=True)
    steady = ib.GD(0.1, normalized=True)  # automatic steps may stop just after an overshoot
    run = ib.train(net, [[1], [3]], [-1, 1], optimizer=steady, log_loss=-1e4, steps=1e6)
    assert_allclose(np.r_[run.predictor, run.intercept] / run.margin, [1, -2], atol=1e-3)
    assert ib.train(ib.FullyConnected(1), [[1], [3]], [-1, 1]).intercept == 0


@pytest.mark.parametrize(
    "plain", [Basis((3, 4)), spectral_basis((3, 4), None), spectral_basis((3, 4), 1)], ids=type
)
def test_the_basis_keeps_inner_products_and_gains_one_group(plain):
    basis, (beta, x) = with_intercept(plain), np.random.default_rng(0).normal(size=(2, 3, 4))
    coordinates = basis.join(beta, -2.0)
    row = basis.signed_rows(x[None], -np.ones(1))[0, : basis.size]
    assert row @ coordinates == pytest.approx(2 - np.vdot(x, beta))
    assert_allclose(basis.groups.norms(coordinates), [*plain.groups.norms(plain.encode(beta)), 2])
    assert_allclose(basis.decode(coordinates), beta)
    assert basis.intercept(coordinates) == pytest.approx(-2)


def test_each_output_has_its_own():
    basis = with_intercept(StackedBasis(2, (2,)))
    assert_allclose(basis.join(np.array([[1, 2], [3, 4]]), np.array([5, 6])), [1, 2, 5, 3, 4, 6])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ib.Diagonal(intercept="yes"), "intercept is 'yes'"),
        (lambda: ib.Diagonal().cost([1], 2), "give it intercept=True"),
        (lambda: ib.Diagonal(intercept=True).factor([1], [1, 2]), "intercept has shape"),
        (lambda: ib.Diagonal(intercept=True).predictor([[1], [2]]), "weights has layers of shapes"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()

"""The linearised network, against gradients taken one example at a time, a formula and cvxpy."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

import ibfast as ib
from ibfast.layers import Activation, Conv, Dense, Embedding, Pool


class Own(ib.Model):
    def init(self, shape, *, scale=0.1, seed=0):
        return ib.MLP(2, width=5).init(shape, scale=scale, seed=seed)

    def forward(self, weights, X):
        return np.maximum(X @ weights[0], 0) @ weights[1]

    def gradient(self, weights, X, slopes):
        hidden = np.maximum(X @ weights[0], 0)
        return [X.T @ (np.outer(slopes, weights[1]) * (hidden > 0)), slopes @ hidden]


TANH, GELU = Activation("tanh"), Activation("gelu")
NETS = [
    (ib.MLP(3, width=6), (4,)),
    (ib.MLP(2, width=6, bias=True, outputs=3), (2, 3)),
    (ib.MLP(3, width=(4, 5), bias="all", activation="gelu", outputs=2), (4,)),
    (ib.ConvNet(kernel_size=3, channels=2, pool="max", outputs=2), (4, 6)),
    (ib.Sequential(Conv(2, 3, bias=True), TANH, Dense(8), Conv(2, 2), GELU, Dense(1)), (6,)),
    (ib.Sequential(Pool("average"), Dense(3, bias=True), TANH, Dense(2), TANH), (6,)),
    (ib.Sequential(Embedding(4, 3), Activation("square"), Dense(4)), (2,)),
    (ib.Convolutional(3, intercept=True), (6,)),
    (ib.FullyConnected(2, outputs=3), (4,)),
    (Own(), (4,)),
]


def drawn(net, shape, count=7, seed=0):
    random = np.random.default_rng(seed)
    tokens = "Embedding" in repr(net)
    X = random.integers(0, 4, (count, *shape)) if tokens else random.normal(size=(count, *shape))
    return ib.Tangent(net, net.init(shape, scale=0.7)), X


def features(lazy, X):
    """(N, outputs, weights)."""
    shape = lazy.net.forward(lazy.weights, X[:1]).shape
    units = np.eye(np.prod(shape)).reshape(-1, *shape)
    rows = [[lazy.net.gradient(lazy.weights, x[None], unit) for unit in units] for x in X]
    return np.array([[np.concatenate(arrays, axis=None) for arrays in row] for row in rows])


@pytest.mark.parametrize("block", [2**24, 100])
@pytest.mark.parametrize(("net", "shape"), NETS, ids=repr)
def test_kernel_and_outputs(net, shape, block, monkeypatch):
    monkeypatch.setattr("ibfast.networks._jacobian._BLOCK", block)
    (lazy, X), move = drawn(net, shape), net.init(shape, seed=5)
    rows, other = features(lazy, X), drawn(net, shape, 3, 1)[1]
    for found, rows2 in (lazy.kernel(X), rows), (lazy.kernel(X, other), features(lazy, other)):
        wanted = np.einsum("nkp,mlp->nkml", rows, rows2).squeeze()
        assert_allclose(found, wanted, atol=1e-12 * abs(wanted).max(), strict=True)
    wanted = (rows @ np.concatenate(move, axis=None)).squeeze()
    assert_allclose(lazy.forward(move, X), wanted, atol=1e-12, strict=True)


def test_the_kernel_of_two_relu_layers_has_a_formula():
    lazy, X = drawn(ib.MLP(2, width=50), (3,))
    hidden = np.maximum(X @ lazy.weights[0], 0)
    gates = (hidden > 0) * lazy.weights[1]
    assert_allclose(lazy.kernel(X), gates @ gates.T * (X @ X.T) + hidden @ hidden.T)
    frame = pd.DataFrame(X, columns=list("abc"))
    assert_allclose(lazy.kernel(frame, frame[list("cab")]), lazy.kernel(X))
    with pytest.raises(ValueError, match="expected"):
        lazy.kernel(X[:, :2])


@pytest.mark.parametrize("batch", [None, 3])
@pytest.mark.parametrize(("net", "shape"), [NETS[0], NETS[-1]], ids=repr)
def test_training_is_that_of_a_linear_model_on_the_gradients(net, shape, batch):
    (lazy, X), y = drawn(net, shape), np.arange(7) % 2
    rows, options = (
        features(lazy, X)[:, 0],
        {"optimizer": ib.GD(0.01, batch_size=batch), "steps": 30},
    )
    linear = ib.train(ib.FullyConnected(1), rows, y, init=[0 * rows[0]], **options)
    assert_allclose(
        np.concatenate(ib.train(lazy, X, y, **options).weights, None), linear.predictor, atol=1e-12
    )


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_widest_margin_is_cvxpy_s(outputs):
    lazy, X = drawn(ib.MLP(2, width=20, bias=True, outputs=outputs), (2,), 18)
    X[-1], y = X[0], np.resize(np.arange(max(outputs, 2)), 18)
    y[-1], rows = y[0], features(lazy, X)
    leads = (
        [rows[n, y[n]] - rows[n, k] for n in range(18) for k in range(outputs) if k != y[n]]
        if outputs > 1
        else (2 * y - 1)[:, None] * rows[:, 0]
    )
    v = cp.Variable(rows.shape[2])
    value = cp.Problem(cp.Minimize(cp.sum_squares(v) / 2), [np.array(leads) @ v >= 1]).solve(
        "CLARABEL"
    )
    found = ib.max_margin(X, y, lazy)
    assert found.converged
    assert (found.value, found.lower_bound) == pytest.approx((value, value), 1e-6)
    assert_allclose(np.concatenate(found.weights, None), v.value, atol=1e-4 * abs(v.value).max())
    assert_allclose(found.dual.sum(), 2 * value, 1e-6)
    assert_equal(found.predict(X), y)


def test_classes_that_the_kernel_does_not_separate():
    lazy, X = drawn(ib.MLP(2, width=20), (2,))
    X[1] = 2 * X[0]  # without a bias, these have proportional gradients
    with pytest.raises(ib.NotSeparableError, match="biases") as caught:
        ib.max_margin(X, np.arange(7) % 2, lazy)
    assert_allclose(caught.value.weights[:2], [2 / 3, 1 / 3], 1e-5)


def test_twins_of_two_classes_in_an_ill_conditioned_kernel():
    (lazy, X), y = drawn(ib.MLP(2, width=500, bias=True), (2,), 200), np.arange(200) % 2
    assert ib.max_margin(X, y, lazy).converged
    X[1] = X[0]
    with pytest.raises(ib.NotSeparableError) as caught:
        ib.max_margin(X, y, lazy)
    assert_allclose(caught.value.weights[:2], 0.5, 1e-4)


@pytest.mark.parametrize("net", [ib.MLP(2, width=9), Own()], ids=repr)
def test_runs_and_solutions_are_saved_with_the_tangent(net, tmp_path):
    (lazy, X), y = drawn(net, (4,)), list("abababa")
    for result in ib.train(lazy, X, y, steps=5), ib.max_margin(X, y, lazy):
        result.save(tmp_path / "a.npz")
        loaded = ib.load(tmp_path / "a.npz", net=lazy if isinstance(net, Own) else None)
        assert_equal(loaded.decision_function(X), result.decision_function(X))


@pytest.mark.parametrize("outputs", [1, 3])
def test_descent_tends_to_the_kernel_machine(outputs, tmp_path):
    lazy, X = drawn(ib.MLP(2, width=30, outputs=outputs), (6,), 9)
    y, weights = np.arange(9) % max(outputs, 2), np.arange(9) > 0
    result = ib.compare(lazy, X, y, steps=1500, sample_weight=weights)
    assert result.converged
    assert result.solution.value == pytest.approx(ib.max_margin(X[1:], y[1:], lazy).value)
    assert 0 <= result.margin_gap < 0.02
    assert "Shown: the solution has the least squared norm" in str(result)
    result.save(tmp_path / "a.npz")
    assert_equal(ib.load(tmp_path / "a.npz").solution.predict(X[1:]), y[1:])
    assert ib.load(tmp_path / "a.npz").solution.dual.shape[0] == 9


def test_decay_gives_kernel_ridge_regression():
    (lazy, X), y = drawn(ib.MLP(2, width=30), (3,)), np.linspace(0, 1, 7)
    result, kernel = (
        ib.compare(lazy, X, y, loss="squared", weight_decay=2, steps=50),
        lazy.kernel(X),
    )
    wanted = kernel @ np.linalg.solve(kernel + 2 * np.eye(7), y)
    assert_allclose(result.solution.decision_function(X), wanted, atol=1e-5)

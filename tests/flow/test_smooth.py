"""The flow of smooth models that are not linear, and of classes under the squared loss."""

import numpy as np
import pytest
from helpers import Squares, flat
from numpy.testing import assert_allclose
from scipy import special
from scipy.integrate import solve_ivp

import ibfast as ib
from ibfast.layers import Activation, Dense, Embedding

RANDOM = np.random.default_rng(0)


def stack(activation, width, outputs):
    return ib.Sequential(Dense(width, bias=True), Activation(activation), Dense(outputs, bias=True))


def output_slopes(outputs, y, loss):
    """The loss's gradient in the outputs. One output stands for a second one of 0."""
    if outputs.ndim == 1 and loss != "squared":
        return output_slopes(np.c_[0 * outputs, outputs], y, loss)[:, 1]
    own = np.eye(outputs.shape[1])[y]
    if loss == "exponential":
        rivals = np.exp(outputs - (outputs * own).sum(1, keepdims=True))
        return rivals - own * rivals.sum(1, keepdims=True)
    return (outputs if loss == "squared" else special.softmax(outputs, axis=1)) - own


def integrate(net, start, X, y, loss, time, decay=0):
    ends = np.cumsum([layer.size for layer in start])[:-1]

    def slope(_, values):
        weights = [v.reshape(w.shape) for v, w in zip(np.split(values, ends), start, strict=True)]
        slopes = output_slopes(net.forward(weights, X), y, loss)
        return -flat(net.gradient(weights, X, slopes)) - decay * values

    return solve_ivp(slope, (0, time), flat(start), "DOP853", rtol=1e-9, atol=1e-11).y[:, -1]


@pytest.mark.parametrize(
    ("net", "count", "loss"),
    [
        (stack("tanh", 5, 1), 12, "exponential"),
        (stack("gelu", 4, 3), 9, "squared"),
        (stack("square", 60, 3), 9, "logistic"),
        (stack("tanh", 1100, 1), 10, "logistic"),
        (stack("tanh", 20, 1), 300, "logistic"),
        (stack("gelu", 20, 3), 150, "exponential"),
        (stack("tanh", 20, 3), 100, "squared"),
        (ib.Sequential(Embedding(5, 12), Activation("square"), Dense(3)), 20, "logistic"),
        (ib.FullyConnected(2, outputs=3), 9, "squared"),
    ],
    ids=str,
)
def test_matches_scipy(net, count, loss):
    random, time = np.random.default_rng(count), 10 / count
    X = random.integers(5, size=(count, 2)) if count == 20 else random.normal(size=(count, 3))
    start = net.init(X.shape[1:], scale=0.2)
    y = np.arange(count) % max(net.forward(start, X)[0].size, 2)
    run = ib.flow(net, X, y, loss=loss, time=time, init=start, keep="weights", test=(X, y))
    assert_allclose(flat(run.weights), integrate(net, start, X, y, loss, time), atol=1e-6)
    assert run.converged
    assert_allclose(run.history["error"], run.history["test_error"])
    assert run.history["error"][-1] == pytest.approx(1 - run.score(X, y))
    steps = ib.train(net, X, y, loss=loss, init=run.weights, steps=0)
    assert (run.margin, run.log_loss) == pytest.approx((steps.margin, steps.log_loss))
    assert run.history.keys() >= steps.history.keys()


@pytest.mark.parametrize(
    ("net", "loss"),
    [
        (ib.Convolutional(2), "exponential"),
        (ib.Diagonal(3), "logistic"),
        (ib.FullyConnected(2, outputs=3), "logistic"),
        (stack("tanh", 30, 3), "squared"),
    ],
    ids=str,
)
def test_decay_matches_scipy(net, loss):
    X, start = 100 * np.random.default_rng(0).normal(size=(9, 3)), net.init(3, scale=0.05)
    X = X / 100 if isinstance(net, ib.Sequential) else X
    y = np.arange(9) % max(net.forward(start, X)[0].size, 2)
    run = ib.flow(net, X, y, loss=loss, time=0.2, init=start, weight_decay=3)
    assert_allclose(flat(run.weights), integrate(net, start, X, y, loss, 0.2, 3), atol=1e-6)


def test_a_network_without_a_degree_comes_to_rest_under_decay():
    net, X, y = (
        stack("tanh", 6, 1),
        np.random.default_rng(0).normal(size=(20, 2)),
        np.arange(20) % 2,
    )
    run = ib.flow(net, X, y, loss="logistic", init=1, weight_decay=0.1)
    gradient = net.gradient(run.weights, X, output_slopes(run.decision_function(X), y, "logistic"))
    assert run.stop_reason == "limit"
    assert_allclose(flat(gradient), -0.1 * flat(run.weights), atol=1e-7)


def test_classes_under_the_squared_loss_are_one_hot():
    X, y = RANDOM.normal(size=(8, 3)), np.array(list("abcabcab"))
    hot = 1.0 * (y[:, None] == list("abc"))
    run = ib.flow(stack("tanh", 30, 3), X, y, loss="squared", init=0.5)
    assert run.converged
    assert_allclose(run.decision_function(X), hot, atol=1e-6)
    result = ib.compare(ib.FullyConnected(2, outputs=3), X, y, loss="squared")
    assert result.converged
    assert_allclose(result.run.predictor, np.linalg.lstsq(X, hot)[0].T, atol=1e-5)
    assert set(result.run.predict(X)) <= set("abc")


def test_the_limit_of_a_wide_network_of_squares():
    run = ib.flow(ib.MLP(2, width=1500, activation="square"), np.eye(2), [1, -1], init=0.01)
    assert run.converged
    assert flat(run.weights) @ flat(run.weights) == pytest.approx(2 * 3 * 2 ** (-2 / 3), rel=1e-5)


def test_the_limit_of_a_large_subclass():
    X, y = ib.datasets.make_separable(2, 2100)
    run = ib.flow(Squares(), X, y, tol=1e-4)
    assert run.converged
    assert ib.stationarity(X, y, run.predictor, ib.Lp(1)).residual < 1e-3

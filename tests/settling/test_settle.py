"""Settling, against closed forms, convex solvers and the formula of its certificate."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import LogCosh, Relu, assert_interruptible, flat, penalised_by
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import ibfast as ib
from ibfast.layers import Activation, Dense, Embedding

X = np.random.default_rng(0).standard_normal((24, 2))
y = np.sin(2 * X[:, 0]) > X[:, 1]
DEEP = ib.MLP(3, width=16, bias=True)


def half_squares(run):
    return flat(run.weights) @ flat(run.weights) / 2


def modular(p):
    net = ib.Sequential(Embedding(p, 16 * p), Activation("square"), Dense(p))
    return net, *ib.datasets.make_modular(p)


@pytest.mark.parametrize("p", [5, 7, 23])
def test_the_closed_form_of_modular_addition(p):
    (net, pairs, sums), penalty = modular(p), ib.NeuronNorm(3)
    run = ib.settle(net, pairs, sums, penalty=penalty)
    assert run.converged
    assert penalty(net, run.weights) == pytest.approx((27 / 2 * p) ** 0.5 * (p - 1), rel=1e-6)
    energy = np.abs(np.fft.rfft(run.weights[0][0], axis=0)) ** 2
    alive = energy.sum(axis=0) > 1e-3 * energy.sum(axis=0).max()
    assert (energy.max(axis=0) > 0.99 * energy.sum(axis=0))[alive].all()


def test_modular_addition_under_the_sum_of_squares():
    assert half_squares(ib.settle(*modular(5))) == pytest.approx(11.7446029, rel=1e-6)


def test_orthonormal_inputs():
    run = ib.settle(
        ib.MLP(2, width=64),
        np.eye(3),
        [1, -1, 1],
        init=ib.train(ib.MLP(2, width=64), np.eye(3), [1, -1, 1], init=1e-3),
    )
    assert half_squares(run) == pytest.approx(1 + 2**0.5, rel=1e-6)


@pytest.mark.parametrize(
    "net",
    [ib.Diagonal(2, intercept=True), ib.Convolutional(2), ib.FullyConnected(3, width=5)],
    ids=str,
)
def test_linear_networks_reach_the_solvers_answer(net):
    data = ib.datasets.make_separable(10, 12)
    run, best = (
        ib.settle(net, *data),
        ib.max_margin(*data, net.penalty(12), intercept=net.intercept),
    )
    assert run.converged
    assert_allclose(run.predictor, best.predictor, atol=1e-4)


@pytest.mark.parametrize("reduction", ["sum", "mean"])
@pytest.mark.filterwarnings("ignore:The solver 'liblinear' was deprecated")
def test_decay_on_a_diagonal_network_is_the_lasso(reduction):
    (X, y), weights = ib.datasets.make_separable(30, 8), np.arange(30) % 3
    decay = 2.0 / (weights.sum() if reduction == "mean" else 1)
    terms = {"loss": "logistic", "weight_decay": decay, "reduction": reduction}
    run = ib.settle(ib.Diagonal(2), X, y, sample_weight=weights, **terms)
    lasso = LogisticRegression(
        **penalised_by(1), solver="liblinear", fit_intercept=False, tol=1e-10
    )
    assert_allclose(run.predictor, lasso.fit(X, y, weights / 2).coef_[0], atol=1e-5)
    dual = ib.weight_stationarity(run.net, run.weights, X, y, sample_weight=weights, **terms).dual
    assert_allclose(dual, weights * y / (1 + np.exp(y * run.decision_function(X))) / 2)
    assert ib.compare(run.net, X, y, run=run, tol=1e-5).converged


def test_decay_lowers_singular_values():
    target, net = np.diag([3.0, 1.0, 0.2]), ib.FullyConnected(2, outputs=3)
    run = ib.settle(net, np.eye(3), target, loss="squared", weight_decay=0.5)
    assert_allclose(run.predictor, np.diag([2.5, 0.5, 0]), atol=1e-5)
    run = ib.settle(
        ib.MatrixFactorization(2), *ib.entries(target), loss="squared", weight_decay=0.5
    )
    assert_allclose(run.predictor, np.diag([2.5, 0.5, 0]), atol=1e-5)


def test_a_tangent_model_settles_from_zero_on_its_kernel_machine():
    net = ib.Tangent(DEEP, DEEP.init(2, scale=1))
    best = ib.max_margin(X, y, net).value
    assert half_squares(ib.settle(net, X, y)) == pytest.approx(best, rel=1e-5)


def test_strong_decay_ends_at_zero():
    run = ib.settle(DEEP, X, y, weight_decay=100)
    assert run.converged
    assert not flat(run.weights).any()


def test_a_start_whose_loss_overflows():
    assert ib.settle(DEEP, 30 * X, y, init=3.0, weight_decay=1).converged


class Squared(Relu):
    degree = 3

    def forward(self, weights, X):
        return (X @ weights[0]) ** 2 @ weights[1]

    def gradient(self, weights, X, grad_outputs):
        hidden = X @ weights[0]
        return [X.T @ (2 * np.outer(grad_outputs, weights[1]) * hidden), grad_outputs @ hidden**2]


@pytest.mark.parametrize("terms", [{}, {"loss": LogCosh(), "weight_decay": 0.1}], ids=str)
def test_your_own_smooth_model_and_loss(terms):
    X, y = ib.datasets.make_separable(10, 5)
    run = ib.settle(Squared(8), X, y, **terms)
    assert run.converged
    assert half_squares(run) > 0.1
    built_in = ib.MLP(2, width=8, activation="square")
    assert ib.weight_stationarity(built_in, run.weights, X, y, **terms).residual < 1e-6


def test_the_run_that_it_returns(tmp_path, capsys):
    frame, labels = pd.DataFrame(X, columns=["a", "b"]), np.where(y, "yes", "no")
    start = ib.train(DEEP, frame, labels, steps=2000)
    run = ib.settle(DEEP, frame[["b", "a"]], labels, init=start, progress=True)
    assert "residual" in capsys.readouterr().err
    assert (run.converged, run.stop_reason, run.margin) == (True, "limit", pytest.approx(1))
    assert half_squares(run) < half_squares(start) / start.margin ** (2 / 3)
    assert list(run.history["step"]) == [run.steps]
    run.save(tmp_path / "run")
    loaded = ib.load(tmp_path / "run")
    assert loaded.score(frame[["b", "a"]], labels) == 1
    again = ib.settle(DEEP, frame, labels, init=loaded)
    assert again.steps == 0
    assert_allclose(flat(again.weights), flat(run.weights), rtol=1e-12)
    assert ib.train(DEEP, frame, labels, init=loaded, steps=10).log_loss < run.log_loss


def test_threads_change_no_bit():
    X, y = ib.datasets.make_separable(150, 200, margin=1)
    one, two = (ib.settle(ib.MLP(2, width=24), X, y, tol=1e-3, threads=n) for n in (1, 2))
    np.testing.assert_array_equal(flat(one.weights), flat(two.weights))


@pytest.mark.parametrize("scale", [1e-100, 1e-3, 1e100])
def test_the_scale_of_the_data_does_not_matter(scale):
    X, y = ib.datasets.make_separable(10, 5)
    assert ib.settle(ib.MLP(3, width=12), scale * X, y).converged


@pytest.mark.parametrize(
    ("net", "labels", "options", "reason", "cause"),
    [
        (DEEP, y, {"steps": 2000}, "steps", "above tol=1e-06; raise steps"),
        (DEEP, y, {"max_seconds": 1e-9}, "time", "raise max_seconds"),
        (ib.MLP(2, activation="identity"), y, {}, "stalled", "separate the classes; if .* overlap"),
        (
            ib.MLP(2, width=8, activation="square"),
            X[:, 0] ** 2 > X[:, 1] ** 2,
            {"tol": 1e-17},
            "stalled",
            "stopped falling",
        ),
    ],
)
def test_honest_causes(net, labels, options, reason, cause):
    with pytest.warns(ib.ConvergenceWarning, match=cause):
        run = ib.settle(net, X, labels, **options)
    assert (run.converged, run.stop_reason) == (False, reason)
    assert np.isfinite(flat(run.weights)).all()


def test_your_own_kinks_are_named_as_a_cause():
    data = np.c_[X, np.ones(24)], y
    with pytest.warns(ib.ConvergenceWarning, match="If Relu has kinks"):
        ib.settle(Relu(32), *data, init=ib.train(Relu(32), *data, steps=500), steps=1000)


def test_ctrl_c():
    data = ib.datasets.make_separable(3000, 50)
    assert_interruptible(lambda: ib.settle(ib.MLP(4), *data))


def test_the_certificate_stores_no_jacobian():
    random = np.random.default_rng(0)
    X, y, net = random.random((60, 300)), np.arange(60) % 10, ib.MLP(3, width=32, outputs=10)
    weights = ib.train(net, X - 0.5, y, steps=300).weights
    tracemalloc.start()
    residual = ib.weight_stationarity(net, weights, X - 0.5, y).residual
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 1e-3 < residual < 1
    assert peak < 50 * flat(weights).nbytes


def test_iteration_finds_the_residual_of_the_direct_fit(monkeypatch):
    net, labels = ib.MLP(2, width=8, activation="square", bias=True, outputs=3), np.arange(9) % 3
    data = np.random.default_rng(1).standard_normal((9, 4)), labels
    weights = ib.train(net, *data, steps=300).weights
    direct = ib.weight_stationarity(net, weights, *data)
    monkeypatch.setattr("ibfast._settling._certificate._SMALL", 0)
    found = ib.weight_stationarity(net, weights, *data)
    assert found.residual == pytest.approx(direct.residual, rel=1e-6)
    assert_allclose(found.dual, direct.dual, atol=1e-5)


@pytest.mark.parametrize(
    ("net", "options", "message"),
    [
        (DEEP, {"loss": "squared"}, "needs a weight_decay"),
        (DEEP, {"loss": "hinge", "weight_decay": 1}, "smooth loss"),
        (DEEP, {"weight_decay": -1}, "weight_decay"),
        (DEEP, {"steps": 0}, "steps"),
        (DEEP, {"penalty": ib.NeuronNorm(3)}, "two layers"),
        (DEEP, {"penalty": ib.Lp(1)}, "NeuronNorm"),
        (ib.Diagonal(2), {"penalty": ib.NeuronNorm(3)}, "two layers"),
        (ib.MLP(2, activation="tanh"), {}, "degree is None"),
    ],
)
def test_bad_input(net, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ib.settle(net, X, y, **options)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_channel_is_a_neuron(channels):
    net = ib.ConvNet(kernel_size=3, channels=channels, pool="max", outputs=2)
    weights = net.init((4, 6), scale=1)
    squares = sum((layer.reshape(channels, -1) ** 2).sum(axis=1) for layer in weights)
    assert ib.NeuronNorm(3)(net, weights) == pytest.approx((squares**1.5).sum())
    with pytest.raises(ValueError, match="above 1"):
        ib.NeuronNorm(1)

"""Weight decay: the penalised problem, and the flow and the steps that reach it."""

import dataclasses

import campaign_overlap
import convex
import cvxpy as cp
import numpy as np
import pytest
from helpers import Squares, flat, penalised_by
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import Lasso, LogisticRegression

import ibfast as ib

X, y = ib.datasets.make_separable(40, 8)
y[:6] *= -1


@pytest.mark.parametrize("decay", [1e-12, 0.1, 2])
def test_one_example(decay):
    result = ib.compare(ib.Diagonal(2), [[1]], [1], weight_decay=decay)
    assert result.converged
    for found in (result.run, result.solution):
        assert found.predictor[0] == pytest.approx(max(np.log(1 / decay), 0), abs=1e-6)


@pytest.mark.parametrize(("depth", "l1_ratio"), [(2, 1), (1, 0)])
@pytest.mark.filterwarnings("ignore:The solver 'liblinear' was deprecated")
def test_raw_data_agree_with_liblinear(depth, l1_ratio):
    X, y = load_breast_cancer(return_X_y=True)
    X = X[:, :10]
    result = ib.compare(ib.Diagonal(depth, intercept=True), X, y, loss="logistic", weight_decay=2)
    options = {"solver": "liblinear", "tol": 1e-9, "max_iter": 10_000, "random_state": 0}
    peer = LogisticRegression(**penalised_by(l1_ratio), **options).fit(X, y, sample_weight=0.5)
    assert result.converged
    assert np.array_equal(result.solution.predictor == 0, peer.coef_[0] == 0)
    for found in (result.run, result.solution):
        assert_allclose(found.decision_function(X), peer.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("loss", ["exponential", "logistic"])
def test_two_convolutional_layers_are_a_lasso_on_frequencies(loss):
    images, beta = X.reshape(40, 2, 4), cp.Variable(8)
    result = ib.compare(ib.Convolutional(2), images, y, loss=loss, weight_decay=4)
    norm, constraints = convex.norm(ib.FourierLp(1), (2, 4), beta)
    total = cp.sum(
        {"exponential": cp.exp, "logistic": cp.logistic}[loss](-convex.signed(X, y) @ beta)
    )
    least = cp.Problem(cp.Minimize(total + 4 * norm), constraints).solve("CLARABEL")
    assert result.converged
    assert result.solution.lower_bound <= result.solution.value == pytest.approx(least, rel=1e-7)
    assert result.solution.loss == pytest.approx(total.value, rel=1e-4)
    assert_allclose(result.run.predictor.ravel(), beta.value, atol=1e-4)
    assert abs(np.fft.fft2(result.solution.predictor)).min() < 1e-15


def test_several_classes_agree_with_cvxpy():
    labels, beta = np.arange(40) % 4, cp.Variable((4, 8))
    result = ib.compare(ib.FullyConnected(2, outputs=4), X, labels, loss="logistic", weight_decay=3)
    scores = X @ beta.T
    total = cp.sum(cp.log_sum_exp(scores, axis=1)) - cp.sum(scores[np.arange(40), labels])
    least = cp.Problem(cp.Minimize(total + 3 * cp.normNuc(beta))).solve("CLARABEL")
    assert result.converged
    assert result.solution.value == pytest.approx(least, rel=1e-7)


def test_the_squared_loss_lowers_singular_values():
    target = np.random.default_rng(0).normal(size=(5, 3))
    left, values, right = np.linalg.svd(target, full_matrices=False)
    result = ib.compare(
        ib.FullyConnected(2, outputs=3), np.eye(5), target, loss="squared", weight_decay=1.2
    )
    assert result.converged
    assert values[-1] < 1.2 < values[0]
    for found in (result.run, result.solution):
        assert_allclose(
            found.predict(np.eye(5)), left * np.maximum(values - 1.2, 0) @ right, atol=1e-6
        )


@pytest.mark.parametrize(
    "net",
    [
        ib.Diagonal(1, tied=True),
        ib.Diagonal(2, tied=True, intercept=True),
        ib.FullyConnected(2, intercept=True),
        ib.Convolutional(2, kernel_size=3, channels=3),
        ib.GroupConvolutional(ib.groups.dihedral(4), 2),
        ib.MatrixFactorization(2),
    ],
    ids=repr,
)
@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_the_flow_and_the_solver_meet(net, loss):
    examples = X.reshape(40, 2, 4) if isinstance(net, ib.MatrixFactorization) else X
    result = ib.compare(net, examples, y, loss=loss, weight_decay=2)
    weights = flat(result.run.weights)
    assert result.converged
    assert np.exp(result.run.log_loss) + weights @ weights == pytest.approx(result.solution.value)
    assert result.distance < 1e-4


def test_completion_agrees_with_cvxpy():
    random, matrix = np.random.default_rng(0), cp.Variable((5, 6))
    known = np.where(random.random((5, 6)) < 0.7, np.outer(range(5), range(6)), np.nan)
    data, mask = ib.entries(known), np.isfinite(known)
    result = ib.compare(ib.MatrixFactorization(2), *data, loss="squared", weight_decay=0.5)
    total = cp.sum_squares(matrix[mask] - known[mask]) / 2 + 0.5 * cp.normNuc(matrix)
    assert result.converged
    assert result.solution.value == pytest.approx(cp.Problem(cp.Minimize(total)).solve("CLARABEL"))
    assert_allclose(result.solution.predict(data[0]), result.run.predict(data[0]), atol=1e-4)


@pytest.mark.parametrize("net", [ib.Diagonal(3), ib.FullyConnected(3), Squares()], ids=str)
def test_beyond_that_it_is_stationary(net, tmp_path):
    result = ib.compare(net, X, y, weight_decay=0.1, init=0.5)
    weights, rows = result.run.weights, convex.signed(X, y)
    descent = net.backward(weights, np.exp(-rows @ result.run.predictor) @ rows)
    assert (result.converged, result.solution) == (True, None)
    assert flat(weights).any()
    assert_allclose(flat(descent), 0.1 * flat(weights), atol=1e-7)
    result.save(tmp_path / "saved")
    assert "Shown: the weights are a stationary point" in str(ib.load(tmp_path / "saved", net=net))


def test_a_deep_network_that_decays_to_zero_says_so():
    result = ib.compare(ib.Diagonal(4), X, y, weight_decay=1, init=0.01)
    assert not flat(result.run.weights).any()
    assert "larger init" in str(result)


def test_a_flow_from_a_huge_loss():
    start = [np.full(8, 20.0)] * 2
    far, near = (ib.flow(ib.Diagonal(2), X, y, weight_decay=1, init=one) for one in (start, 0.1))
    assert_allclose(far.predictor, near.predictor, atol=1e-6)


def test_a_loss_that_decay_does_not_allow():
    with pytest.warns(ib.ConvergenceWarning, match="under this decay"):
        assert not ib.flow(ib.Diagonal(2), X, y, weight_decay=1, log_loss=0).converged


@pytest.mark.parametrize(
    "rule", [ib.GD(weight_decay=0.05), ib.GD(0.2, weight_decay=0.05, momentum=0.8)]
)
def test_steps_reach_the_weighted_lasso(rule):
    net, weights, targets = ib.Diagonal(2), np.arange(40) % 3, X[:, 0] - X[:, 1] + 0.3 * y
    options = {"loss": "squared", "optimizer": rule, "sample_weight": weights, "reduction": "mean"}
    early, run = (ib.train(net, X, targets, steps=steps, **options) for steps in (10, 20_000))
    result = ib.compare(net, X, targets, run=run)
    peer = Lasso(0.05, fit_intercept=False, tol=1e-12).fit(X, targets, sample_weight=weights)
    assert result.converged
    for found in (run, result.solution):
        assert_allclose(found.predictor, peer.coef_, atol=1e-6)
    assert "Forecast: further training" in str(ib.compare(net, X, targets, run=early))


@pytest.mark.parametrize("decay", [0.5, 100])
@pytest.mark.parametrize("net", [ib.Convolutional(2), ib.FullyConnected(1)], ids=repr)
def test_automatic_steps_lower_the_loss_plus_decay_to_its_least(net, decay):
    options = {"optimizer": ib.GD(weight_decay=decay), "loss": "logistic"}
    run = ib.train(net, X, y, steps=20_000, **options)
    totals = np.exp(run.history["log_loss"]) + decay / 2 * np.exp(2 * run.history["log_norm"])
    assert np.diff(totals).max() < 1e-12
    assert ib.compare(net, X, y, run=run).converged
    whole, first = (ib.train(net, X, y, steps=steps, **options) for steps in (20, 8))
    assert np.array_equal(
        ib.train(net, X, y, steps=12, init=first, **options).predictor, whole.predictor
    )


def test_unequal_rates_and_decoupled_decay_stay_outside_the_theory():
    for options in (
        {"optimizer": ib.GD(weight_decay=1), "rates": [1, 0]},
        {"optimizer": ib.AdamW(0.01, weight_decay=1)},
    ):
        run = ib.train(ib.Diagonal(2), X, y, **options)
        assert "Nothing is forecast" in str(ib.compare(run.net, X, y, run=run))


def test_unbalanced_weights_with_the_right_predictor_do_not_pass():
    run = ib.flow(ib.Diagonal(2), X, y, weight_decay=1)
    lopsided = dataclasses.replace(run, weights=[2 * run.weights[0], run.weights[1] / 2])
    assert ib.compare(run.net, X, y, run=run).converged
    assert not ib.compare(run.net, X, y, run=lopsided).converged


def test_the_campaign_sees_a_wrong_bound():
    result = ib.compare(ib.Diagonal(2), X, y, weight_decay=1)
    problem = result.run.net, X, (y + 1) // 2, "exponential", 1
    campaign_overlap.check_decay(*problem, result)
    wrong = dataclasses.replace(result.solution, dual=1.001 * result.solution.dual)
    with pytest.raises(AssertionError):
        campaign_overlap.check_decay(*problem, dataclasses.replace(result, solution=wrong))


@pytest.mark.parametrize("decay", [-1, np.nan, "1"])
def test_a_bad_decay_is_refused(decay):
    with pytest.raises((ValueError, TypeError), match="weight_decay"):
        ib.compare(ib.Diagonal(2), X, y, weight_decay=decay)


@pytest.mark.parametrize("decay", [1, 1000])
@pytest.mark.parametrize("net", [ib.Convolutional(2), ib.FullyConnected(2)], ids=repr)
def test_any_time_will_do(net, decay):
    late, limit = (ib.flow(net, X, y, weight_decay=decay, time=time) for time in (1e30, None))
    assert late.stop_reason == "time"
    assert limit.predictor.any() == (decay == 1)
    assert_allclose(late.predictor, limit.predictor, atol=1e-6)


def test_a_network_too_narrow_for_the_convex_cost_is_only_stationary():
    net = ib.FullyConnected(2, width=2, outputs=3)
    result = ib.compare(net, np.eye(3), np.diag([3, 2, 1]), loss="squared", weight_decay=0.1)
    assert (result.converged, result.solution) == (True, None)


def test_deep_completion_is_stationary():
    data = ib.entries([[1, 2], [2, np.nan]])
    result = ib.compare(
        ib.MatrixFactorization(3), *data, loss="squared", weight_decay=0.01, init=0.5
    )
    assert result.converged
    assert_allclose(result.run.predict(data[0]), data[1], atol=0.05)


def test_a_deep_run_is_judged_with_its_weights():
    net, weights = ib.Diagonal(3), 1 + np.arange(40) % 3
    repeated = ib.flow(net, X.repeat(weights, 0), y.repeat(weights), weight_decay=1, init=0.5)
    options = {"optimizer": ib.GD(weight_decay=1), "init": repeated.weights, "steps": 0}
    for given, holds in ((weights, True), (None, False)):
        run = ib.train(net, X, y, sample_weight=given, **options)
        assert ib.compare(net, X, y, run=run).converged == holds

"""Classes that overlap: the ray, the flow along it, and the verdict."""

import dataclasses
import json

import campaign_overlap
import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from helpers import Squares
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, load_wine
from sklearn.linear_model import LogisticRegression

import ibfast as ib
from ibfast.cli import main
from ibfast.solvers import _ray

Z, ONES = np.array([[1, 0, 0], [1, 0, 0], [-1, 0, 0], [3, 1, 0], [-2, 0, 2.0]]), np.ones(5)
IRIS = load_iris(return_X_y=True)
TWO = IRIS[0][50:], IRIS[1][50:]


@pytest.mark.parametrize(("loss", "offset"), [("exponential", 0.5), ("logistic", 1)])
@pytest.mark.parametrize(
    "net", [ib.FullyConnected(1), ib.FullyConnected(3), ib.Diagonal(2)], ids=repr
)
def test_a_known_ray(net, loss, offset):
    result = ib.compare(net, Z, ONES, loss=loss)
    solution, run = result.solution, result.run
    assert (result.converged, run.stop_reason) == (True, "limit")
    assert_array_equal(solution.separable, [False, False, False, True, True])
    assert_allclose(solution.predictor, [0, 1, 0.5], atol=1e-8)
    assert_allclose(solution.offset, [offset * np.log(2), 0, 0], atol=1e-12)
    assert solution.loss == pytest.approx(8**0.5 if offset == 0.5 else np.log(27 / 4))
    assert_allclose(run.decision_function(Z[:3]), Z[:3] @ solution.offset, atol=1e-3)
    assert run.log_loss == pytest.approx(np.log(solution.loss), abs=1e-6)
    assert max(result.distance, result.history["distance"][-1], result.margin_gap) < 1e-6
    assert_allclose(result.history["log_loss"][-1], run.log_loss)
    assert "2 of the 5 examples can be separated" in str(result)
    assert "Shown: the loss is at its infimum, and the direction has the least" in str(result)


def test_iris(tmp_path):
    frame = load_iris(as_frame=True)
    X, y = frame.data, pd.Series(frame.target_names[frame.target])
    result = ib.compare(ib.FullyConnected(1, outputs=3, intercept=True), X, y, loss="logistic")
    solution = result.solution
    assert result.converged
    assert (solution.separable.shape, solution.separable.sum()) == ((150, 3), 200)
    assert (solution.value, solution.loss) == pytest.approx((1.0899449, 5.9492734), abs=1e-7)
    scores = solution.decision_function(X)
    own = scores[np.arange(150), frame.target]
    assert (np.logaddexp.reduce(scores, axis=1) - own).sum() == pytest.approx(solution.loss)
    assert (solution.predict(X) == y).sum() == 148
    assert_array_equal(solution.predict(X), result.run.predict(X))
    for one in (result, solution):
        one.save(tmp_path / "saved")
        loaded = ib.load(tmp_path / "saved")
        assert str(loaded) == str(one)
        assert_array_equal(
            getattr(loaded, "solution", loaded).decision_function(X.iloc[:, ::-1]), scores
        )


@pytest.mark.parametrize("penalty", [ib.Schatten(1), ib.Lp(1), ib.Lp(np.inf)], ids=repr)
def test_the_direction_agrees_with_cvxpy(penalty):
    net = ib.FullyConnected(1, outputs=3)
    solution = ib.compare(net, *IRIS, run=ib.train(net, *IRIS, steps=0), penalty=penalty).solution
    (rows, places), beta = campaign_overlap.rows_of(net, *IRIS), cp.Variable((3, 4))
    flat, separable = cp.vec(beta, "C"), solution.separable[places]
    norm = cp.normNuc(beta) if isinstance(penalty, ib.Schatten) else cp.norm(flat, penalty.p)
    constraints = [rows[separable] @ flat >= 1, beta[1] == beta[2]]
    assert solution.value == pytest.approx(
        cp.Problem(cp.Minimize(norm), constraints).solve("CLARABEL")
    )


@pytest.mark.parametrize("net", [ib.Convolutional(3), ib.Diagonal(2), Squares()], ids=str)
@pytest.mark.filterwarnings("ignore:'C' was deprecated")  # older scikit-learn has no other name
def test_where_nothing_can_be_separated_it_is_the_best_fit(net):
    result = ib.compare(net, *TWO, loss="logistic")
    best = LogisticRegression(C=np.inf, fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    assert result.converged
    assert not result.solution.predictor.any()
    assert_allclose(result.solution.offset, best.fit(*TWO).coef_[0], rtol=1e-8)
    assert_allclose(result.run.predictor, best.coef_[0], rtol=1e-5)
    assert_array_equal(result.solution.predict(TWO[0]), best.predict(TWO[0]))
    assert "none of the 100 examples" in str(result)


def test_a_run_of_steps_is_measured_against_the_ray():
    run = ib.train(ib.FullyConnected(1), Z, ONES, optimizer=ib.GD(0.1), steps=1000)
    result, beta = ib.compare(run.net, Z, ONES, run=run), run.predictor
    gap = 1 - min(beta[1], 2 * beta[2]) / np.hypot(*beta[1:]) * 1.25**0.5
    assert not result.converged
    assert result.margin_gap == pytest.approx(gap, abs=1e-7)
    assert result.certificate.residual == pytest.approx(max(gap, 1 - 8**0.5 / np.exp(run.log_loss)))
    assert "Forecast: further training tends to that infimum" in str(result)


@pytest.mark.parametrize(
    "options",
    [{"optimizer": ib.Steepest(1, lambda t: (t + 1) ** -0.5)}, {"loss": "hinge"}],
)
def test_nothing_is_forecast_without_a_theorem(options):
    run = ib.train(ib.FullyConnected(1), Z, ONES, steps=100, **options)
    assert "Nothing is forecast" in str(ib.compare(run.net, Z, ONES, run=run))


def test_a_deep_direction_is_measured_and_not_claimed():
    X, y = np.r_[Z[:3], [[0, 1, 2], [0, 1, 0.5]]], ONES
    result = ib.compare(ib.Diagonal(3), X, y, init=[np.array([0.1, 0.01, 0.5])] * 3)
    assert result.converged
    assert result.margin_gap == pytest.approx(0.5, abs=1e-5)
    assert "Not shown: that the direction" in str(result)
    assert "50.0% of the widest margin" in str(result)


def test_sample_weights_move_the_offset():
    X, weights = np.r_[Z, [[0, -1, 0]]], [1, 3, 1, 5, 5, 0]
    run = ib.train(ib.FullyConnected(1), X, np.ones(6), sample_weight=weights, steps=10)
    solution = ib.compare(run.net, X, np.ones(6), run=run).solution
    assert_allclose(solution.offset, [np.log(2), 0, 0])
    assert_array_equal(np.flatnonzero(solution.separable), [3, 4])
    assert solution.overlap.shape == (6,)


def test_wide_data_with_one_example_in_both_classes_and_one_of_zeros():
    X, y = ib.datasets.make_separable(12, 3000)
    X, y = np.r_[X, X[:1], 0 * X[:1]], np.r_[y, -y[0], 1]
    result = ib.compare(ib.FullyConnected(1), X, y)
    assert result.converged
    assert_array_equal(np.flatnonzero(~result.solution.separable), [0, 12, 13])
    assert result.solution.loss == pytest.approx(3)


@pytest.mark.parametrize("field", ["separable", "proof", "offset"])
def test_the_checker_refuses_a_wrong_ray(monkeypatch, field):
    wrong = {"separable": np.arange(5) > 3, "proof": np.ones(5), "offset": np.array([0.36, 0, 0])}
    right = _ray.Ray
    monkeypatch.setattr(_ray, "Ray", lambda *parts: right(*parts)._replace(**{field: wrong[field]}))
    with pytest.warns(ib.ConvergenceWarning):
        result = ib.compare(ib.FullyConnected(1), Z, ONES)
    assert not result.converged
    assert "can be separated" not in str(result)


@pytest.mark.parametrize("change", [{"predictor": [0, 1, 0.6]}, {"offset": [0.36, 0, 0]}], ids=str)
def test_the_campaign_sees_a_wrong_ray(change):
    result = ib.compare(ib.FullyConnected(1), Z, ONES)
    problem = result.run.net, Z, Z, np.ones(5, int), "exponential"
    campaign_overlap.check_ray(*problem, result)
    wrong = dataclasses.replace(result.solution, **{k: np.array(v) for k, v in change.items()})
    with pytest.raises(AssertionError):
        campaign_overlap.check_ray(*problem, dataclasses.replace(result, solution=wrong))


@pytest.mark.parametrize("data", [IRIS, load_wine(return_X_y=True)], ids=["iris", "wine"])
def test_a_first_call_ends_in_an_answer_or_in_advice_that_works(data):
    for kind in (ib.FullyConnected, ib.Diagonal, ib.Convolutional):
        with pytest.raises(ValueError, match="outputs=3"):
            ib.compare(kind(2), *data)
    assert ib.compare(ib.FullyConnected(2, outputs=3), *data).converged


def test_max_margin_points_to_compare():
    with pytest.raises(ib.NotSeparableError, match=r"ib\.compare"):
        ib.max_margin(*TWO, ib.Lp(2))


def test_every_kind_of_solution_predicts(tmp_path):
    X, y = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1.0]]), np.array(list("abba"))
    ib.max_margin(X, y, ib.VariationNorm(bias=True)).save(tmp_path / "saved")
    assert_array_equal(ib.load(tmp_path / "saved").predict(X), y)
    assert_array_equal(ib.compare(ib.MLP(2), X, y, steps=2000).solution.predict(X), y)
    assert_array_equal(
        ib.max_margin(X[:3], list("pqr"), ib.Lp(1), intercept=True).predict(X[:3]), list("pqr")
    )
    assert_allclose(ib.interpolate(X[:2], [3, 5], ib.Lp(1)).predict(X), [3, 5, -5, -3])
    with pytest.raises(ValueError, match="shape"):
        ib.load(tmp_path / "saved").predict(np.ones((2, 3)))


def test_from_a_shell(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savez("iris.npz", x=IRIS[0], y=IRIS[1])
    command = ["compare", "iris.npz", "--net", "fc", "--outputs", "3", "--json", "--out", "result"]
    assert not main(command)
    assert json.loads(capsys.readouterr().out)["separable"] == 200
    assert not main([*command, "--weight-decay", "1"])
    figures = json.loads(capsys.readouterr().out)
    assert (figures["stop_reason"], figures["converged"]) == ("limit", True)


@pytest.mark.parametrize("options", [{}, {"weight_decay": 1}, {"weight_decay": 1e6}], ids=str)
def test_figures(options):
    result = ib.compare(ib.Convolutional(2), *TWO, **options)
    for draw in (ib.plot.spectrum, ib.plot.predictor, ib.plot.convergence):
        ax = draw(result, ax=Figure().subplots())
        ax.figure.draw_without_rendering()
        assert ax.has_data()


def test_a_flow_that_cannot_reach_the_best_fit_says_so():
    with pytest.warns(ib.ConvergenceWarning, match="start at zero"):
        result = ib.compare(ib.Diagonal(2), *TWO, init=[np.array([1.0, 0, 0, 0])] * 2)
    assert result.solution.converged
    assert "Shown:" not in str(result)


@pytest.mark.parametrize(("depth", "loss"), [(2, "logistic"), (2, "exponential"), (3, "logistic")])
def test_a_network_that_is_too_narrow_is_stopped_with_advice_that_works(depth, loss):
    X, y = load_iris(return_X_y=True)
    with pytest.warns(ib.ConvergenceWarning, match="rank 2, .* set width=2"):
        result = ib.compare(ib.FullyConnected(depth, width=1, outputs=3), X, y, loss=loss)
    assert not result.converged
    assert result.run.steps < 1000
    assert "set width=2" in str(result)
    assert ib.compare(ib.FullyConnected(depth, width=2, outputs=3), X, y, loss=loss).converged


def test_a_narrow_network_goes_on_where_the_best_fit_has_low_rank():
    X, y = load_iris(return_X_y=True)
    assert ib.compare(ib.FullyConnected(2, width=1, outputs=3), X[:, [1, 1]], y).converged


def test_a_narrow_network_goes_on_where_another_ray_has_low_rank():
    # The first column separates two pairs of classes. The shortest direction also uses the second.
    X, y = np.array([[1, 0], [1, 0], [-1, 2], [-1, 2], [-3, -1], [-3, -1.0]]), [0, 1, 2, 3, 2, 3]
    X = np.vstack([X, X[:1] * 2, X[:1] * 2])
    assert ib.compare(ib.FullyConnected(2, width=1, outputs=4), X, [*y, 0, 1]).converged

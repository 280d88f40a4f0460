"""The flow at finite times, against SciPy's integration of the layer-by-layer gradient."""

import numpy as np
import pytest
import reference
from helpers import KINDS, Squares, assert_interruptible, assert_same_run, flat
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.optimize import minimize
from sklearn.datasets import load_iris

import ibfast as ib

X, y = ib.datasets.make_separable(10, 7)
X = 3 * X
MIXED = np.vstack([X] * 3 + [-X[:7]] + [-X]), np.concatenate([y] * 3 + [y[:7]] + [y])


def integrate(net, start, X, y, loss, time):
    ends = np.cumsum([layer.size for layer in start])[:-1]

    def slope(_, values):
        weights = [v.reshape(w.shape) for v, w in zip(np.split(values, ends), start, strict=True)]
        if isinstance(net, Squares):
            slopes = reference.loss_and_slopes(y * (X @ net.predictor(weights)), loss)[1]
            return -flat(net.backward(weights, (y * slopes) @ X))
        return -flat(reference.loss_gradient(net, weights, X, y, loss)[1])

    return solve_ivp(slope, (0, time), flat(start), "LSODA", rtol=1e-11, atol=1e-13).y[:, -1]


@pytest.mark.parametrize("net", [*(k(d) for k in KINDS for d in (1, 2, 4)), Squares()], ids=repr)
@pytest.mark.parametrize(("loss", "time"), [("exponential", 1e6), ("logistic", 3.0)])
def test_matches_scipy(net, loss, time):
    start = net.init((7,), scale=0.5)
    run = ib.flow(net, X, y, loss=loss, time=time, init=start)
    expected = integrate(net, start, X, y, loss, time)
    assert_allclose(flat(run.weights), expected, atol=1e-6 * abs(expected).max())
    assert (run.stop_reason, run.converged) == ("time", True)
    assert run.history["log_time"][-1] == pytest.approx(np.log(time), abs=1e-9)
    total, _ = reference.loss_and_slopes(y * run.decision_function(X), loss)
    assert run.log_loss == pytest.approx(np.log(total), abs=1e-9)


def test_tol_sets_the_error():
    net = ib.Convolutional(3)
    start = net.init(7, scale=0.5)
    expected = integrate(net, start, X, y, "exponential", 50)
    for tol in (1e-3, 1e-8):
        run = ib.flow(net, X, y, time=50, init=start, tol=tol)
        assert tol * 1e-4 < abs(flat(run.weights) - expected).max() < 2 * tol


def test_one_example_in_closed_form():
    # dw/dt = exp(-w) gives w = log(1 + t).
    for time in (0, 1e-30, 1, 1e300):
        run = ib.flow(ib.Diagonal(1), [[1]], [1], time=time, init=[[0.0]])
        assert run.predictor[0] == pytest.approx(np.log1p(time), rel=1e-6, abs=1e-14)


@pytest.mark.parametrize("level", [5, 0, -30, -1e4, -1e40])
def test_stops_at_a_loss(level):
    run = ib.flow(ib.Convolutional(3), X, y, log_loss=level)
    assert run.stop_reason == "log_loss"
    assert run.log_loss <= level
    if level < 5:
        assert run.log_loss == pytest.approx(level, rel=1e-9, abs=1e-9)
    if level < -10:
        assert (y * run.decision_function(X)).min() == pytest.approx(-level, rel=1e-6, abs=3)


def test_time_before_the_loss_is_a_miss():
    with pytest.warns(ib.ConvergenceWarning, match="raise time"):
        run = ib.flow(ib.Diagonal(2), X, y, time=1, log_loss=-100)
    assert (run.stop_reason, run.converged) == ("time", False)


@pytest.mark.parametrize("kind", KINDS)
def test_overlapping_classes_settle_at_the_least_loss(kind):
    rows = MIXED[0] * MIXED[1][:, None]
    least = minimize(lambda beta: np.log(np.exp(-rows @ beta).sum()), np.zeros(7), tol=1e-12).fun
    assert ib.flow(kind(2), *MIXED, time=1e200).log_loss == pytest.approx(least, abs=1e-9)
    with pytest.warns(ib.ConvergenceWarning, match="gradient is zero"):
        assert not ib.flow(kind(2), *MIXED, log_loss=-1).converged
    assert ib.flow(kind(2), *MIXED).log_loss == pytest.approx(least, abs=1e-9)


@pytest.mark.parametrize(("time", "scale"), [(1e12, 1), (1e30, 1), (1e300, 1e40)])
@pytest.mark.parametrize(("loss", "offset"), [("exponential", 0.5), ("logistic", 1)])
def test_partly_separable_classes_go_on_for_ever(time, loss, offset, scale):
    turn = np.array([[0.6, 0.8], [-0.8, 0.6]])
    rows = np.array([[1, 0], [1, 0], [-1, 0], [0, 1]]) @ turn * scale
    run = ib.flow(ib.FullyConnected(1), rows, [1] * 4, loss=loss, time=time, init=[np.zeros(2)])
    assert run.converged
    expected = offset * np.log(2), np.log(time) + 2 * np.log(scale)
    assert_allclose(turn @ run.predictor * scale, expected, rtol=1e-6)


@pytest.mark.parametrize("others", [[[1, 0], [-1, 0]], [[0, 0]]])
def test_an_example_that_starts_far_ahead_is_not_forgotten(others):
    rows = [*others, [0, 1]]
    run = ib.flow(ib.Diagonal(1), rows, [1] * len(rows), time=1e100, init=[np.array([0, 100.0])])
    assert run.predictor[1] == pytest.approx(np.log(1e100))


def test_iris_follows_its_ray():
    flowers, kinds = load_iris(return_X_y=True)
    net = ib.FullyConnected(1, outputs=3, intercept=True)
    kept = {"records": [1e200], "keep": "weights"}
    run = ib.flow(net, flowers, kinds, loss="logistic", time=1e300, **kept)
    assert np.exp(run.log_loss) == pytest.approx(5.9492734)
    move = np.diff(run.history["weights"], axis=0)[-1]
    assert np.linalg.norm(move) / np.log(1e100) == pytest.approx(1.0899449, rel=1e-5)


def test_a_fit_does_not_drift_where_the_data_see_nothing():
    examples = np.c_[X[:, :2], X[:, 0] + X[:, 1], 1e-7 * X[:, 2]]
    run = ib.flow(ib.Diagonal(1), examples, y, loss="squared", time=1e30, init=[np.zeros(4)])
    assert abs(run.predictor @ [1, 1, -1, 0]) < 1e-8 * np.linalg.norm(run.predictor)


def test_a_gradient_that_the_network_cancels_is_no_rest():
    turn = np.array([[0.6, 0.8], [-0.8, 0.6]])

    class Shared(ib.Network):
        """Two coefficients are one, so that the first two examples overlap for this network."""

        degree = 1

        def init(self, shape, *, scale=0.1, seed=0):
            return [100 * turn[1]]

        def predictor(self, weights):
            return turn[[0, 0, 1]] @ weights[0]

        def backward(self, weights, grad_beta):
            return [grad_beta @ turn[[0, 0, 1]]]

    with pytest.warns(ib.ConvergenceWarning, match="short of its target"):
        run = ib.flow(Shared(), np.eye(3), [1, -1, 1], time=1e100)
    assert not run.converged


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"time": 50}, 5),
        ({"time": 7}, 4),
        ({}, 6),
        ({"loss": "squared"}, 5),
        ({"log_loss": -60}, 6),
    ],
)
def test_records_at_given_times(options, count):
    net, times = ib.Diagonal(2), [7, 0.01, 0, 1e9, 0.5]
    run = ib.flow(net, X, y, records=np.array(times), keep="weights", **options)
    assert run.converged
    assert len(run.history["log_time"]) == count
    assert_allclose(np.exp(run.history["log_time"][:4]), [0, 0.01, 0.5, 7], rtol=1e-10)
    for weights, time in zip(run.history["weights"][1:4], (0.01, 0.5, 7), strict=True):
        expected = integrate(net, net.init(7), X, y, options.get("loss", "exponential"), time)
        assert_allclose(weights, expected, atol=2e-6)


def test_what_cannot_fit_is_refused_first(monkeypatch):
    monkeypatch.setattr("ibfast._util.limits._memory_bounds", lambda: [(10**8, "this test has")])
    wide = ib.datasets.make_separable(4, 20_000)
    with pytest.raises(ValueError, match=r"history of 200 records .* lower records"):
        ib.flow(ib.Diagonal(2), *wide)
    assert ib.flow(ib.Diagonal(2), *wide, records=10, time=1e-3).converged
    assert ib.flow(ib.Diagonal(2), X, y, records=10**9, keep="weights", time=1).converged
    with pytest.raises(ValueError, match="a step of the flow needs"):
        ib.flow(ib.FullyConnected(1, outputs=50), np.eye(50), np.eye(50), loss="squared")


def test_history():
    net = ib.Convolutional(2)
    run = ib.flow(net, X, y, time=100, records=20, keep=("weights", "gradient"))
    history = run.history
    assert {len(values) for values in history.values()} == {20}
    assert (history["step"][0], history["step"][-1]) == (0, run.steps)
    assert_allclose(history["weights"][[0, -1]], [flat(net.init(7)), flat(run.weights)])
    for i in (3, 12):
        weights = history["weights"][i]
        time = np.exp(history["log_time"][i])
        assert_allclose(weights, integrate(net, net.init(7), X, y, "exponential", time), atol=1e-6)
        margins = y * reference.outputs(net, np.split(weights, 2), X)
        shares = np.exp(-margins) / np.exp(-margins).sum()
        assert_allclose(history["gradient"][i], -(shares * y) @ X, atol=1e-8)
        assert history["log_norm"][i] == pytest.approx(np.log(np.linalg.norm(weights)))
        assert history["normalized_margin"][i] == pytest.approx(margins.min() / (weights @ weights))
    assert len(ib.flow(net, X, y, time=1, records=0).history["step"]) == 1


def test_threads_and_saving(tmp_path):
    one, two = (ib.flow(ib.Diagonal(2), X, y, threads=count) for count in (1, 2))
    two.save(tmp_path / "run.npz")
    assert_same_run(ib.load(tmp_path / "run.npz"), one)
    assert ib.train(one.net, X, y, init=one, steps=5).log_loss < one.log_loss


def test_interrupt():
    assert_interruptible(lambda: ib.flow(ib.FullyConnected(4), *ib.datasets.demo(), time=1e9))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"records": [1, -2]}, "a time in records is -2"),
        ({"time": -1}, "time is -1"),
        ({"tol": 2}, "tol is 2"),
        ({"log_loss": np.nan}, "log_loss"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        ib.flow(ib.Diagonal(2), X, y, **options)

"""The flow at finite times, against SciPy's integration of the layer-by-layer gradient."""

import numpy as np
import pytest
import reference
from helpers import KINDS, Squares, assert_interruptible, assert_same_run, flat
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.optimize import minimize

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
    with pytest.raises(ib.NotSeparableError):
        ib.flow(kind(2), *MIXED)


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
    [({"time": -1}, "time is -1"), ({"tol": 2}, "tol is 2"), ({"log_loss": np.nan}, "log_loss")],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        ib.flow(ib.Diagonal(2), X, y, **options)


def test_a_large_subclass_is_refused():
    with pytest.raises(ValueError, match="at most 4096"):
        ib.flow(Squares(), *ib.datasets.make_separable(2, 3000))

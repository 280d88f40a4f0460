"""Each further network and loss in train, flow and compare."""

import numpy as np
import pytest
import reference
from helpers import VARIANTS, Squares, assert_same_run, flat, variant_data
from scipy import integrate

import ibfast as ib

LOSSES = ["exponential", "logistic", "squared"]
PLAIN = [(kind(depth), (12,)) for kind in (ib.Convolutional, ib.FullyConnected) for depth in (1, 3)]


@pytest.mark.parametrize("loss", [*LOSSES, "hinge"])
@pytest.mark.parametrize(("net", "shape"), VARIANTS + PLAIN, ids=str)
def test_steps_match_the_definition(net, shape, loss):
    X, y = variant_data(net, shape, loss, count=75)
    run = ib.train(net, X, y, loss=loss, optimizer=ib.GD(1e-3), steps=20, init=0.3)
    weights, _ = reference.descend(net, net.init(shape, scale=0.3), X, y, loss, [1e-3] * 20, False)
    np.testing.assert_allclose(flat(run.weights), flat(weights), atol=1e-10)
    assert np.exp(run.log_loss) == pytest.approx(
        reference.loss_gradient(net, weights, X, y, loss)[0]
    )
    np.testing.assert_allclose(
        run.decision_function(X), reference.outputs(net, weights, X), atol=1e-10
    )


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("net", "shape"), VARIANTS, ids=str)
def test_automatic_steps_fit(net, shape, loss, tmp_path):
    X, y = variant_data(net, shape, loss)
    y = y if loss == "squared" else np.array(list("abcde"))[y + 1]
    run = ib.train(net, X, y, loss=loss, log_loss=-30, steps=10**6)
    assert abs(run.predict(X) - y).max() < 1e-6 if loss == "squared" else all(run.predict(X) == y)
    run.save(tmp_path / "run")
    assert ib.load(tmp_path / "run").net == net
    assert_same_run(ib.load(tmp_path / "run"), run)


@pytest.mark.parametrize("loss", ["logistic", "squared"])
@pytest.mark.parametrize(("net", "shape"), VARIANTS[1::3] + VARIANTS[-2:-1] + PLAIN, ids=str)
def test_flow_matches_scipy(net, shape, loss):
    X, y = variant_data(net, shape, loss)
    start = net.init(shape, scale=0.3)

    def slope(_, point):
        parts = np.split(point, np.cumsum([layer.size for layer in start])[:-1])
        weights = [part.reshape(layer.shape) for part, layer in zip(parts, start, strict=True)]
        return -flat(reference.loss_gradient(net, weights, X, y, loss)[1])

    wanted = integrate.solve_ivp(slope, (0, 2), flat(start), "DOP853", rtol=1e-10, atol=1e-12).y[
        :, -1
    ]
    run = ib.flow(net, X, y, loss=loss, time=2, init=start)
    assert np.linalg.norm(flat(run.weights) - wanted) < 2e-6 * np.linalg.norm(wanted)


@pytest.mark.parametrize(("width", "outputs"), [(1, 2), (13, 7), (130, 25), (261, 1)])
def test_wide_layers_match_the_definition(width, outputs):
    net = ib.FullyConnected(3, width=[width, 270], outputs=outputs)
    X, y = variant_data(net, (135,), "squared", count=70)
    run = ib.train(net, X, y, loss="squared", optimizer=ib.GD(1e-5), steps=2)
    weights, _ = reference.descend(net, net.init(135), X, y, "squared", [1e-5] * 2, False)
    np.testing.assert_allclose(flat(run.weights), flat(weights), rtol=0, atol=1e-13)


def test_softmax_flow_keeps_its_clock_into_the_tail():
    # With one direction and two classes, the lead m obeys dm/dt = 4 / (1 + exp(m)).
    net, X = ib.FullyConnected(1, outputs=2), [[1], [-1]]
    run = ib.flow(net, X, [0, 1], loss="logistic", time=1e30, init=[np.zeros((1, 2))])
    assert run.margin == pytest.approx(np.log(4e30), 1e-6)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("net", "shape"), VARIANTS, ids=str)
def test_compare(net, shape, loss):
    X, y = variant_data(net, shape, loss)
    result = ib.compare(net, X, y, loss=loss, keep="gradient")
    assert result.run.stop_reason == "limit"
    assert all(np.isfinite(result.history[key]).all() for key in ("normalized_margin", "direction"))
    if loss == "squared":
        np.testing.assert_allclose(result.run.predict(X), y, atol=1e-5)
        assert (result.solution is None) != (getattr(net, "tied", False) and net.depth < 3)
    else:
        assert ib.weight_stationarity(net, result.run.weights, X, y).residual < 1e-6
        assert (result.solution is None) == (net.penalty(shape) is None)
    assert result.converged, str(result)
    assert ("theory names none" in str(result)) == (result.solution is None)


def test_a_local_minimum_above_the_bound_is_not_a_success():
    X, y = (part[:24] for part in ib.datasets.demo())
    X = X.reshape(-1, 7, 4, 7, 4).mean((2, 4))
    one, two = (ib.compare(ib.Convolutional(kernel_size=3, channels=c), X, y) for c in (1, 4))
    assert two.converged
    assert (one.run.converged, one.converged) == (True, False)
    assert one.margin_gap > 1e-3
    assert "limit of its own" in str(one)


@pytest.mark.parametrize("alpha", [1e-6, 1e-2, 1, 100])
def test_tied_flow_finds_the_closed_form(alpha):
    X, y = variant_data(ib.Diagonal(), (40,), "squared", count=15)
    result = ib.compare(ib.Diagonal(tied=True), X, y, loss="squared", init=alpha)
    assert result.converged
    assert result.distance < 1e-5
    wanted = 2 * alpha**2 * np.sinh(result.solution.dual @ X)
    np.testing.assert_allclose(result.run.predictor, wanted, atol=1e-5)


@pytest.mark.parametrize(
    "net", [ib.FullyConnected(2), ib.Diagonal(2, tied=True), Squares()], ids=str
)
def test_more_examples_than_coordinates_give_least_squares(net):
    X, y = variant_data(net, (5,), "squared", count=200)
    best = np.linalg.lstsq(X, y)[0]
    np.testing.assert_allclose(ib.compare(net, X, y, loss="squared").run.predictor, best, atol=1e-6)
    np.testing.assert_allclose(ib.train(net, X, y, loss="squared").predictor, best, atol=1e-6)
    np.testing.assert_allclose(
        ib.flow(net, X, y, loss="squared", time=1e99).predictor, best, atol=1e-6
    )


def test_an_exact_fit_is_no_divergence():
    run = ib.train(ib.Diagonal(1), [[1]], [3], loss="squared", optimizer=ib.GD(1), init=[[3]])
    assert (run.stop_reason, run.predictor) == ("steps", 3)


def test_softmax_of_huge_equal_scores():
    net = ib.FullyConnected(1, outputs=2)
    run = ib.train(net, [[1], [1]], [0, 1], loss="logistic", steps=0, init=[[[1e8, 1e8]]])
    assert np.exp(run.log_loss) == pytest.approx(2 * np.log(2), 1e-14)


def test_a_subclass_may_name_a_fourier_penalty():
    class Mine(ib.Convolutional):
        def predictor(self, weights):
            return super().predictor(weights)

    assert ib.compare(Mine(), *ib.datasets.make_separable(6, 8)).converged


@pytest.mark.parametrize(
    ("shape", "seed", "loss"), [((12, 8), 0, "logistic"), ((14, 9), 1, "exponential")]
)
def test_the_flow_leaves_a_plateau_of_rank_one(shape, seed, loss):
    X, y = np.random.default_rng(seed).standard_normal(shape), np.arange(shape[0]) % 4
    run = ib.flow(ib.FullyConnected(4, outputs=4), X, y, loss=loss, init=1e-3)
    assert run.converged
    assert run.steps < 5000

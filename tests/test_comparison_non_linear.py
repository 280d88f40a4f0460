"""Comparisons of networks with activations: what is shown, and what is only forecast."""

import dataclasses

import numpy as np
import pytest
from helpers import Relu, flat
from sklearn import datasets, preprocessing

import ibfast as ib

PAIR = np.array([[1, 0.25], [-1, 0.25]])
X = np.random.default_rng(0).standard_normal((24, 2))
y = np.sin(2 * X[:, 0]) > X[:, 1]


def test_a_run_that_settles_above_the_optimum(tmp_path):
    start = [np.array([[0, 0], [1, -1.0]]), np.ones(2)]
    ib.compare(ib.MLP(2, width=2), PAIR, [1, 1], init=start).save(tmp_path / "result")
    result = ib.load(tmp_path / "result")
    assert result.converged
    assert (result.solution.value, result.solution.lower_bound) == pytest.approx((4, 8 / 17**0.5))
    assert "106% more than the global optimum" in str(result)
    assert "Forecast: descent ends there. That is not proved" in str(result)


def test_a_run_that_settles_on_the_optimum():
    angles = np.pi * np.arange(8) / 4
    result = ib.compare(ib.MLP(2), np.c_[np.cos(angles), np.sin(angles)], np.arange(8) % 2)
    assert result.converged
    assert result.solution.value == pytest.approx(8 + 8 * 2**0.5)
    assert "It is the global optimum" in str(result)


def test_the_run_is_near_where_it_settles():
    net = ib.MLP(2, bias=True)
    result = ib.compare(net, X, y)
    assert result.converged
    assert ib.weight_stationarity(net, result.solution.weights, X, y).residual < 1e-6
    assert 0 < result.margin_gap < 0.1
    ours, theirs = result.run.decision_function(X), net.forward(result.solution.weights, X)
    gap = ours / np.linalg.norm(ours) - theirs / np.linalg.norm(theirs)
    assert result.distance == pytest.approx(np.linalg.norm(gap))


def test_no_bound_in_many_dimensions():
    X, y = ib.datasets.make_separable(60, 100)
    result = ib.compare(ib.MLP(2, width=20), X, y, steps=2000)
    assert result.converged
    assert result.solution.lower_bound is None
    assert "No global bound is in reach" in str(result)


@pytest.mark.parametrize(
    "net",
    [
        ib.MLP(3, width=16, bias=True),
        ib.ConvNet(pool="max"),
        ib.MLP(2, width=16, outputs=2),
        ib.MLP(2, width=8, activation="square"),
    ],
    ids=str,
)
def test_any_network_is_settled(net, tmp_path):
    X, y = ib.datasets.make_separable(10, 6)
    ib.compare(net, X, y, steps=2000).save(tmp_path / "result")
    result = ib.load(tmp_path / "result")
    solution, run = result.solution, result.run
    assert result.converged
    assert ib.weight_stationarity(net, solution.weights, X, y).residual < 1e-6
    assert solution.value == pytest.approx(flat(solution.weights) @ flat(solution.weights) / 2)
    best = (2 * solution.value) ** (-net.degree / 2)
    assert result.margin_gap == pytest.approx(1 - run.history["normalized_margin"][-1] / best)
    assert (solution.predict(X) == y).all()
    starts = [line.split(":")[0].strip() for line in str(result).splitlines()]
    assert starts[1:4] == ["Shown", "Not shown", "Forecast"]
    assert starts[4].startswith("Evidence")


def test_the_evidence_is_where_an_earlier_record_settles():
    net, verdicts = ib.MLP(3, width=16, bias=True), set()
    for seed in range(6):
        run = ib.train(net, X, y, steps=4000, records=[1000], keep="weights", seed=seed)
        result = ib.compare(net, X, y, run=run)
        earlier = ib.settle(net, X, y, init=ib.train(net, X, y, steps=1000, seed=seed))
        cost = flat(earlier.weights) @ flat(earlier.weights) / 2
        if not (same := "Evidence for it: the run's weights at step 1,000" in str(result)):
            assert f"settle on another network, of cost {cost:.7g}" in str(result)
        assert not same or cost == pytest.approx(result.solution.value, rel=1e-3)
        verdicts.add(same)
    assert verdicts == {False, True}


@pytest.mark.parametrize(
    ("net", "labels", "options"),
    [
        (ib.MLP(2, width=8, activation="tanh", bias="all"), X[:, 0] ** 2, {"loss": "squared"}),
        (ib.MLP(2, width=8), X[:, 0] ** 2 > 1, {"loss": "logistic", "reduction": "mean"}),
    ],
)
def test_with_weight_decay(net, labels, options):
    options |= {"weight_decay": 0.02}
    result = ib.compare(net, X, labels, steps=2000, **options)
    assert (result.converged, result.margin_gap) == (True, None)
    assert result.solution.value > 0.1
    assert (
        ib.weight_stationarity(net, result.solution.weights, X, labels, **options).residual < 1e-6
    )
    assert "is a stationary point of the loss plus" in str(result)


def test_a_network_that_does_not_settle_is_not_shown():
    result = ib.compare(Relu(32), np.c_[X, np.ones(24)], y, steps=2000)
    assert (result.converged, result.solution.converged) == (False, False)
    assert "If Relu has kinks" in str(result)
    assert "Shown" not in str(result)
    assert "Forecast" not in str(result)


def test_a_run_that_does_not_separate_is_not_settled():
    result = ib.compare(ib.MLP(2), *ib.datasets.make_separable(10, 6), steps=0)
    assert (result.solution, result.converged, result.certificate.residual) == (None, False, np.inf)
    assert "Shown" not in str(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "squared"}, "needs classes"),
        ({"penalty": ib.Lp(1)}, "expected VariationNorm"),
        ({"sample_weight": -np.ones(24)}, "at least 0"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        ib.compare(ib.MLP(2), X, y, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "hinge", "optimizer": ib.GD(0.01)},
        {"optimizer": ib.AdamW(0.01, weight_decay=0.01)},
        {"optimizer": ib.GD(0.01), "label_noise": 0.001, "loss": "logistic"},
        {"optimizer": ib.Adam(0.01)},
        {"optimizer": ib.Steepest(np.inf, 0.001)},
        {"optimizer": ib.SAM(0.01, 0.01)},
    ],
    ids=str,
)
def test_nothing_is_forecast_outside_the_theory(options):
    net = ib.MLP(2, bias=True)
    run = ib.train(net, X, y, steps=5000, **options)
    result = ib.compare(net, X, y, run=run)
    assert run.margin > 0
    assert (result.converged, result.solution) == (False, None)
    assert result.certificate.residual == ib.weight_stationarity(net, run.weights, X, y).residual
    assert "Nothing is forecast" in str(result)
    assert "Shown" not in str(result)
    assert "Forecast" not in str(result)


def test_a_stored_success_outside_the_theory_is_withdrawn(tmp_path):
    settled = ib.compare(ib.MLP(2, bias=True), X, y, steps=2000)
    hinged = dataclasses.replace(settled.run, _loss="hinge")
    dataclasses.replace(settled, run=hinged, _predicted=False).save(tmp_path / "old")
    result = ib.load(tmp_path / "old")
    assert (settled.converged, result.converged) == (True, False)
    assert result.solution.value == settled.solution.value
    assert "Shown" not in str(result)
    assert "hinge" in str(result)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda X: X, "far from the origin, by 7"),
        (lambda X: (X - X.mean(0)) * [1e3, 1, 1e-3, 1], "columns of X range"),
        (lambda X: (X - X.mean(0)) * 1e-4, "far from 1"),
    ],
)
def test_raw_data_get_their_cause_and_advice_that_works(change, cause):
    flowers, kinds = (part[50:] for part in datasets.load_iris(return_X_y=True))
    net, raw = ib.MLP(2, bias=True), change(flowers)
    verdict = str(ib.compare(net, raw, kinds, steps=3000))
    assert cause in verdict
    assert "Forecast" not in verdict
    assert ib.compare(net, preprocessing.scale(raw), kinds, steps=3000).converged


def test_examples_of_weight_zero_are_left_out():
    net, both = ib.MLP(2, bias=True), (np.r_[X[:3], X], np.r_[~y[:3], y])
    result = ib.compare(net, *both, steps=2000, keep="weights", sample_weight=np.arange(27) >= 3)
    alone = ib.compare(net, X, y, steps=2000)
    assert result.converged
    assert result.solution.value == pytest.approx(alone.solution.value)
    assert list(result.certificate.support) == list(alone.certificate.support + 3)
    assert str(ib.compare(net, *both, run=result.run)) == str(result)

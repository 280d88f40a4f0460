"""Test curves, callbacks, chosen records, sharpness and scores."""

import numpy as np
import pytest
from helpers import Relu, assert_same_run, variant_data
from numpy.testing import assert_allclose, assert_array_equal

import ibfast as ib

X, y = ib.datasets.make_separable(40, 12)
NET, TRAIN, TEST = ib.Convolutional(2, intercept=True), (X[:10], y[:10]), (X[10:], y[10:])


@pytest.mark.parametrize("rule", [ib.GD(), ib.Adam(0.01, batch_size=3), ib.GD(lambda t: 0.01)])
def test_watching_changes_nothing(rule):
    seen, options = [], {"optimizer": rule, "steps": 1500, "records": 12}
    plain = ib.train(NET, *TRAIN, **options)
    watched = ib.train(NET, *TRAIN, test=TEST, keep="sharpness", callback=seen.append, **options)
    assert_same_run(watched, plain)
    for key, column in plain.history.items():
        assert_array_equal(watched.history[key], column)
    assert [run.steps for run in seen] == list(plain.history["step"])
    assert [run.stop_reason for run in seen] == ["running"] * 11 + ["steps"]
    assert_allclose(
        watched.history["test_error"], [1 - run.score(*TEST) for run in seen], atol=1e-15
    )
    assert_array_equal(seen[5].history["log_loss"], plain.history["log_loss"][:6])
    assert_same_run(
        ib.train(NET, *TRAIN, optimizer=rule, init=seen[7], steps=1500 - seen[7].steps), plain
    )


def test_a_callback_stops_with_true_alone():
    run = ib.train(NET, *TRAIN, records=[3, 7, 9], callback=lambda run: np.int8(run.steps) > 5)
    assert (run.stop_reason, run.converged, list(run.history["step"])) == (
        "callback",
        True,
        [0, 3, 7],
    )
    assert ib.train(NET, *TRAIN, steps=9, callback=lambda run: [run]).steps == 9
    with pytest.warns(ib.ConvergenceWarning, match="the callback stopped it"):
        assert not ib.train(NET, *TRAIN, log_loss=-9, callback=lambda run: True).converged


def test_an_early_end_is_measured_and_shown():
    seen = []
    run = ib.train(NET, *TRAIN, log_loss=-9, records=2, test=TRAIN, callback=seen.append)
    assert seen[-1] is run
    assert_allclose(np.log(run.history["test_loss"]), run.history["log_loss"])


def test_step_numbers_count_from_the_start_of_all_training():
    options = {"records": np.array([25, 5, 15, 5, 99]), "test": TEST}
    run = ib.train(
        NET, *TRAIN, steps=20, init=ib.train(NET, *TRAIN, steps=10, **options), **options
    )
    assert list(run.history["step"]) == [0, 5, 10, 15, 25, 30]
    assert len(run.history["test_error"]) == 6


@pytest.mark.parametrize("function", [ib.train])
@pytest.mark.parametrize("gain", [1, 1000])
def test_kept_figures_are_those_of_the_kept_weights(function, gain):
    net = ib.FullyConnected(2, width=3, outputs=3, intercept=True)
    data, labels = variant_data(net, (9,), count=20)
    data, labels = gain * data, np.array(list("abc"))[labels]
    train, test = (data[:8], labels[:8]), (data[9::3], labels[9::3])  # of one class
    options = {"keep": ["weights", "predictor", "sharpness"], "records": 5, "loss": "logistic"}
    history = function(net, *train, log_loss=-3, init=0.01, test=test, **options).history
    for i, point in enumerate(history["weights"]):
        first, last = weights = [point[:30].reshape(10, 3), point[30:].reshape(3, 3)]
        assert_allclose(np.c_[history["predictor"][i], history["intercept"][i]], (first @ last).T)
        assert history["sharpness"][i] == pytest.approx(
            ib.sharpness(net, weights, *train, loss="logistic"), 1e-8
        )
        outputs = net.forward(weights, test[0])
        assert history["test_error"][i] == np.mean(outputs.argmax(axis=1) != 0)
        losses = np.logaddexp.reduce(outputs, axis=1) - outputs[:, 0]
        assert history["test_loss"][i] == pytest.approx(losses.sum())


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_sharpness_at_balanced_factors(depth):
    net, target = ib.FullyConnected(depth, outputs=5), np.random.default_rng(0).normal(size=(5, 5))
    found = ib.sharpness(net, net.factor(target), np.eye(5), target.T, loss="squared")
    assert found == pytest.approx(depth * np.linalg.norm(target, 2) ** (2 - 2 / depth), 1e-9)


@pytest.mark.parametrize("margin", [-300, 0, 300, 700, 1e9])
def test_sharpness_in_the_tails(margin):
    found = ib.sharpness(ib.Diagonal(1), [np.full(25, margin / 25)], np.ones((1, 25)), [1])
    assert found == pytest.approx(25 * np.exp(-margin), rel=1e-9, abs=0)


def test_sharpness_beside_a_kink_and_on_it():
    def at(first):
        return ib.sharpness(Relu(width=1), [[[first]], [2]], [[1]], [1], loss="squared")

    assert at(-1e-6) == 0
    assert at(1e-6) == pytest.approx(2 + 5**0.5, 1e-5)
    with pytest.warns(ib.ConvergenceWarning, match="lie on a kink"):
        assert np.isnan(at(0))


def test_score_of_real_targets():
    net = ib.FullyConnected(1, outputs=2)
    data, targets = variant_data(net, (3,), "squared", count=30)
    run = ib.train(net, data, targets, loss="squared", test=(data, targets))
    errors = np.square(run.predict(data) - targets).mean(axis=0)
    assert run.score(data, targets) == pytest.approx(np.mean(1 - errors / targets.var(axis=0)))
    assert "test_error" not in run.history


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": X}, r"expected a pair \(X, y\)"),
        ({"test": (X[:, 1:], y)}, r"in test, X has shape \(40, 11\)"),
        ({"test": (X[:0], y[:0])}, "in test, X .* not empty"),
        ({"test": (X, y + 1)}, "in test, y holds .* in row 0; expected one of the classes -1, 1"),
        ({"test": (X, y.astype(str))}, "expected labels such as -1, 1"),
        ({"callback": 3}, "callback is 3"),
        ({"records": [1, -2]}, "a step in records is -2"),
        ({"records": "all"}, "records is 'all'"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ib.train(NET, *TRAIN, **options)

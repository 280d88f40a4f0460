"""A comparison's figures, and what it says in words."""

import dataclasses

import convex
import numpy as np
import pytest
from helpers import Squares

import ibfast as ib

X, y = ib.datasets.make_separable(12, 16)


def test_a_short_run_is_measured_and_not_passed():
    net, penalty = ib.Convolutional(2), ib.FourierLp(1)
    run = ib.train(net, X, y, steps=100)
    result = ib.compare(net, X, y, run=run)
    gap = 1 - run.margin / penalty(run.predictor) * convex.least_penalty(X, y, penalty)
    assert result.margin_gap == pytest.approx(gap, abs=1e-6)
    assert result.certificate.residual == pytest.approx(gap, abs=1e-6)
    best = result.solution.predictor / np.linalg.norm(result.solution.predictor)
    assert result.distance == pytest.approx(np.linalg.norm(run.direction - best))
    assert result.history["distance"][-1] == pytest.approx(result.distance)
    assert not result.converged
    assert "Shown:" not in str(result)
    assert "stopped short" in str(result)


@pytest.mark.parametrize("depth", [2, 3])
def test_an_untrained_run(depth):
    run = ib.train(ib.Diagonal(depth), X, y, steps=0)
    result = ib.compare(run.net, X, y, run=run)
    assert result.certificate.residual == np.inf
    assert result.margin_gap > 1
    assert "does not separate" in str(result)


@pytest.mark.parametrize(
    ("net", "words"),
    [
        (ib.FullyConnected(2), "Shown: the predictor has the least Lp(2)"),
        (ib.Diagonal(4), "Not shown: that it is the least"),
        (Squares(), "the theory names none"),
    ],
)
def test_verdict_survives_saving(tmp_path, net, words):
    result = ib.compare(net, X, y, seed=3)
    assert result.converged
    assert result.certificate.residual < 1e-6
    assert (result.solution is None) == isinstance(net, Squares)
    result.save(tmp_path / "result.npz")
    loaded = ib.load(tmp_path / "result.npz", net=net)
    assert words in str(loaded)
    assert str(loaded) == str(result)
    np.testing.assert_equal(loaded.history, result.history)


def test_a_run_must_fit():
    run = ib.train(ib.Diagonal(2), X, y, steps=1)
    with pytest.raises(ValueError, match="expected one of Diagonal"):
        ib.compare(ib.Diagonal(3), X, y, run=run)
    with pytest.raises(TypeError, match="seed would not apply"):
        ib.compare(run.net, X, y, run=run, seed=1)
    with pytest.raises(ValueError, match="X has shape"):
        ib.compare(run.net, X[:, :5], y, run=run)


def falling(step):
    return 0.05 / np.sqrt(1 + step)


@pytest.mark.parametrize(
    ("optimizer", "p"),
    [
        (ib.Steepest(np.inf, falling), np.inf),
        (ib.Steepest(1, falling), 1),
        (ib.Adam(falling, eps=0), np.inf),
        (ib.GD(falling, normalized=True, momentum=0.5), 2),
    ],
)
def test_a_run_is_judged_in_its_own_geometry(tmp_path, optimizer, p):
    net = ib.FullyConnected(1)
    ib.train(net, X, y, optimizer=optimizer, steps=20_000).save(tmp_path / "run.npz")
    run = ib.load(tmp_path / "run.npz")
    result = ib.compare(net, X, y, run=run)
    assert result.solution.value == pytest.approx(convex.least_penalty(X, y, ib.Lp(p)), rel=1e-6)
    assert ("full batches" in str(result)) == (p != 2)
    other = ib.compare(net, X, y, run=run, penalty=ib.Lp(1 if p != 1 else 2))
    assert other.margin_gap > 1.5 * result.margin_gap
    assert f"The theory names Lp({p:g})" in str(other)
    assert "stopped short" not in str(other)
    other.save(tmp_path / "other.npz")
    assert str(ib.load(tmp_path / "other.npz")) == str(other)


def test_sign_descent_with_several_classes():
    net, examples = ib.FullyConnected(1, outputs=3), np.diag([1.0, 2, 4])
    run = ib.train(net, examples, [0, 1, 2], optimizer=ib.Steepest(np.inf, falling), init=1e-3)
    result = ib.compare(net, examples, [0, 1, 2], run=run, tol=0.01)
    assert result.solution.value == pytest.approx(1 / 2)
    assert "Shown: the predictor has the least Lp(inf)" in str(result)


@pytest.mark.parametrize(
    ("optimizer", "words"),
    [(ib.Steepest(np.inf, 0.01), "no theorem"), (ib.AdamW(0.01, weight_decay=0.1), "Weight decay")],
)
def test_no_limit_is_promised_without_a_theorem(optimizer, words):
    run = ib.train(ib.Convolutional(2), X, y, optimizer=optimizer, steps=3000)
    verdict = str(ib.compare(run.net, X, y, run=run))
    assert words in verdict
    assert "stopped short" not in verdict


def test_a_finished_fit_by_minibatches_is_a_best_fit_and_no_more():
    net, targets = ib.Diagonal(2, tied=True), X[:, 0] - X[:, 5] + 0.3 * y
    rule = ib.GD(0.001, batch_size=1)
    run = ib.train(net, X, targets, loss="squared", optimizer=rule, steps=400_000)
    np.testing.assert_allclose(run.predict(X), targets, atol=1e-7)
    result = ib.compare(net, X, targets, run=run)
    assert "Shown: the weights give a best fit" in str(result)
    assert result.distance > 1e-4
    assert not ib.compare(net, X, targets, run=run, penalty=ib.Hyperbolic(0.1)).converged


def test_a_fit_of_the_large_column_alone_is_not_shown():
    net, examples = ib.FullyConnected(1), np.diag([1e8, 1e-8])
    for beta, shown in (([1e-8, 0], False), ([0, 1e8], False), ([1e-8, 1e8], True)):
        run = ib.train(net, examples, [1, 1], loss="squared", init=[np.array(beta)], steps=0)
        assert ib.compare(net, examples, [1, 1], run=run).converged == shown


@pytest.mark.parametrize(
    ("net", "unique"),
    [
        (ib.FullyConnected(2), True),
        (ib.GroupConvolutional(ib.groups.dihedral(8), 1), True),
        (ib.GroupConvolutional(ib.groups.dihedral(8), 2), False),
        (ib.Diagonal(2), False),
    ],
)
def test_a_strictly_convex_penalty_has_one_minimiser(net, unique):
    verdict = str(ib.compare(net, X, y))
    assert ("Only one predictor" in verdict) == unique == ("Not shown" not in verdict)


@pytest.mark.parametrize(
    ("options", "forecast"),
    [
        ({}, True),
        ({"optimizer": ib.Steepest(np.inf, falling)}, True),
        ({"optimizer": ib.Steepest(np.inf, falling, batch_size=2)}, False),
        ({"optimizer": ib.Adam(0.01, eps=0)}, False),
        ({"optimizer": ib.GD(0.01), "loss": "hinge"}, False),
        ({"rates": [2], "reduction": "mean"}, True),
        ({"optimizer": ib.GD(0.01), "label_noise": 0.01, "loss": "logistic"}, False),
    ],
)
def test_a_forecast_needs_the_conditions_of_a_theorem(options, forecast):
    run = ib.train(ib.FullyConnected(1), X, y, steps=300, **options)
    verdict = str(ib.compare(run.net, X, y, run=run))
    assert ("Forecast:" in verdict) == forecast == ("Nothing is forecast" not in verdict)


def test_layers_with_rates_of_their_own_are_outside_the_theory():
    run = ib.train(ib.Diagonal(2), X, y, rates=[1, 0.1])
    assert "layers that learn at different rates" in str(ib.compare(run.net, X, y, run=run))


def test_a_run_in_single_precision_is_checked_in_double():
    single = ib.train(ib.Convolutional(2), X, y, dtype="float32")
    beta, penalty = np.float64(single.predictor), ib.FourierLp(1)
    gap = 1 - (convex.signed(X, y) @ beta).min() / penalty(beta) * convex.least_penalty(
        X, y, penalty
    )
    result = ib.compare(single.net, X, y, run=single)
    assert result.certificate.residual == pytest.approx(gap, abs=2e-8)
    assert "stopped short" in str(result)


def test_a_run_outside_the_theory_passes_only_for_a_named_penalty():
    net = ib.FullyConnected(1)
    run = ib.train(net, [[1]], [1], loss="hinge", optimizer=ib.GD(0.1))
    assert not ib.compare(net, [[1]], [1], run=run).converged
    assert ib.compare(net, [[1]], [1], run=run, penalty=ib.Lp(2)).converged


@pytest.mark.parametrize("outputs", [1, 2])
def test_a_weighted_fit_is_judged_with_its_weights(tmp_path, outputs):
    net, weights = ib.FullyConnected(1, outputs=outputs, intercept=True), np.arange(12.0) % 4
    examples, targets = X[:, :3], X[:, 3 : 3 + outputs].squeeze()
    ib.train(net, examples, targets, loss="squared", sample_weight=weights).save(tmp_path / "run")
    run, rows = ib.load(tmp_path / "run"), np.c_[examples, np.ones(12)]
    best = np.linalg.solve(rows.T * weights @ rows, rows.T * weights @ targets)
    np.testing.assert_allclose(run.predict(examples), rows @ best, atol=1e-6)
    assert ib.compare(net, examples, targets, run=run).converged
    assert ib.compare(net, examples[weights > 0], targets[weights > 0], run=run).converged
    plain = ib.train(net, examples, targets, loss="squared")
    wrong = dataclasses.replace(run, predictor=plain.predictor, intercept=plain.intercept)
    assert not ib.compare(net, examples, targets, run=wrong).converged
    with pytest.raises(ValueError, match="sample weights for 12"):
        ib.compare(net, examples[:5], targets[:5], run=run)

    old = dataclasses.replace(run, _sample_weight=None)  # as format 2 stored it
    assert "give them as sample_weight" in str(ib.compare(net, examples, targets, run=old))
    assert ib.compare(net, examples, targets, run=old, sample_weight=weights).converged


def test_weighted_entries():
    entries, values = ib.entries([[1, 2], [3, np.nan]])
    net, data = ib.MatrixFactorization(2), (entries[[0, 0, 1, 2]], np.r_[5, values])
    run = ib.train(net, *data, loss="squared", sample_weight=[1, 3, 1, 0])
    assert run.predictor[0, 0] == pytest.approx(2)
    assert ib.compare(net, *data, run=run).converged


@pytest.mark.parametrize("outputs", [1, 3])
def test_an_example_of_weight_zero_may_be_misclassified(outputs):
    net, labels = ib.FullyConnected(1, outputs=outputs), np.arange(12) % max(outputs, 2)
    data, weights = (np.r_[X[:1], X], np.r_[1, labels]), np.arange(13.0)
    result = ib.compare(net, *data, run=ib.train(net, *data, sample_weight=weights), tol=0.01)
    alone = ib.compare(net, X, labels)
    assert result.converged
    assert result.solution.value == pytest.approx(alone.solution.value)
    assert list(result.solution.support) == list(alone.solution.support + 1)

"""The flow on tied margins and unscaled tables, and what it says where it falls short."""

import dataclasses
import re

import numpy as np
import pytest
from flow_claims import faults
from flow_problems import tied
from helpers import KINDS
from numpy.testing import assert_allclose
from sklearn import datasets

import ibfast as ib
from ibfast._flow._observer import Observer

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((20, 5))
y = np.sign(X[:, 1:] @ RANDOM.standard_normal(4))


def assert_reaches(net, X, y, **options):
    run = ib.flow(net, X, y, **options)
    assert run.converged
    assert not faults(run, X, y, options.get("tol", 1e-6))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("margin", [1e-3, 1e-6])
def test_more_ties_than_features(kind, margin):
    X, values = tied(np.random.default_rng(0), 26, 7, margin)
    assert (np.abs(values) == margin).sum() == 16
    assert_reaches(kind(2), X, np.sign(values))


@pytest.mark.parametrize("kind", KINDS)
def test_one_huge_column(kind):
    assert_reaches(kind(2), X * [1e8, 1, 1, 1, 1], y)
    assert_reaches(kind(2), X + np.array([1e8, 0, 0, 0, 0]), y, loss="logistic")


@pytest.mark.parametrize("kind", KINDS)
def test_breast_cancer(kind):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    assert ib.compare(kind(2), X, y).converged


@pytest.mark.parametrize("loss", ["exponential", "logistic"])
def test_three_kinds_of_wine(loss):
    X, y = datasets.load_wine(return_X_y=True)
    assert ib.compare(ib.FullyConnected(2, outputs=3), X, y, loss=loss).converged


def test_a_long_time_waits_for_the_small_column():
    run = ib.flow(ib.FullyConnected(1), np.diag([1e8, 1e-8]), [1, 1], loss="squared", time=1e30)
    assert_allclose(run.predictor, [1e-8, 1e8], rtol=1e-6)


@pytest.mark.parametrize("loss", ["exponential", "squared"])
def test_a_miss_names_the_scales_and_its_advice_works(loss):
    net, raw = ib.Convolutional(2), X * np.logspace(6.5, -6.5, 5)
    with pytest.warns(ib.ConvergenceWarning, match=r"columns of X .*e-07 \(column 4\)") as caught:
        run = ib.flow(net, raw, y, loss=loss)
    assert (run.converged, run.stop_reason) == (False, "precision")
    assert run.steps < 3000
    message = str(caught[0].message)
    assert "X / abs(X).max(axis=0)" in message
    assert_reaches(net, raw / abs(raw).max(axis=0), y, loss=loss)
    for tol in re.findall(r"tol=(\S+) accepts", message):
        assert ib.flow(net, raw, y, loss=loss, tol=float(tol)).converged


@pytest.mark.parametrize("loss", ["exponential", "squared"])
def test_the_verdict_is_on_the_weights_returned(monkeypatch, loss):
    honest = Observer.run

    def spoiled(self, end, *rest):
        weights = end.weights * (1 + 1e-4 * np.cos(np.arange(len(end.weights))))
        return honest(self, dataclasses.replace(end, weights=weights), *rest)

    monkeypatch.setattr(Observer, "run", spoiled)
    with pytest.warns(ib.ConvergenceWarning):
        assert not ib.flow(ib.Diagonal(2), X, y, loss=loss).converged


def test_progress_shows_from_the_start(capsys):
    ib.flow(ib.Diagonal(2), X, y, progress=True)
    shown = capsys.readouterr().err
    assert "flow: 0step" in shown
    assert "residual=" in shown

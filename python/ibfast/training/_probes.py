"""Figures that take extra passes over data, and so are measured only at records."""

import dataclasses
from typing import Any

import numpy as np

from ibfast._problem.criterion import Criterion
from ibfast._problem.entries import Entries, examples_or_entries
from ibfast._problem.labels import matching_targets
from ibfast._util import frames
from ibfast._util.checks import Floats
from ibfast.networks import MatrixFactorization
from ibfast.training._problem import Problem
from ibfast.training._sharpness import sharpness_at


class Probes:
    """The test curves and the sharpness. It is false if none of them is wanted."""

    def __init__(self, problem: Problem, test: object, kept: set[str], threads: int) -> None:
        self._test = None if test is None else _Test(_posed(problem, test), threads)
        self._objective = problem.objective(threads) if "sharpness" in kept else None

    def __bool__(self) -> bool:
        return bool(self._test or self._objective)

    def measure(self, weights: Floats) -> dict[str, float]:
        figures = self._test.measure(weights) if self._test else {}
        if self._objective:
            figures["sharpness"] = sharpness_at(self._objective, weights)
        return figures


class _Test:
    def __init__(self, problem: Problem, threads: int) -> None:
        self._objective, self._targets = problem.objective(threads), problem.targets
        self._model, self._signs = problem.form.native(problem.inputs), problem.criterion.signs

    def measure(self, weights: Floats) -> dict[str, float]:
        log_loss, targets = self._objective.measure(weights, with_gradient=False)[0], self._targets
        with np.errstate(over="ignore"):
            figures = {"test_loss": float(np.exp(log_loss))}
        if targets.classes is None:
            return figures
        outputs = self._model.apply(weights, np.arange(len(targets.signs)))
        if targets.labels is not None:
            wrong = outputs.argmax(axis=1) != targets.labels
        else:
            unsigned = outputs[:, 0] * (1 if self._signs is None else self._signs)
            wrong = (unsigned > 0) != (targets.signs > 0)
        return figures | {"test_error": float(wrong.mean())}


def _posed(problem: Problem, test: Any) -> Problem:
    """The same model and loss on the test examples."""
    if not isinstance(test, tuple | list) or len(test) != 2:
        raise TypeError(f"test is {test!r:.40}; expected a pair (X, y)")
    try:
        frames.require_same_rows(test[0], y=test[1])
        X = frames.by_name("X", test[0], problem.feature_names)
        y = frames.by_name("y", test[1], problem.target_names)
        examples = examples_or_entries(examples_or_entries(X, shape=problem.shape))
        if isinstance(examples, Entries) and not isinstance(problem.net, MatrixFactorization):
            np.asarray(examples)  # which refuses them
        targets = matching_targets(y, len(examples), problem.targets)
    except (ValueError, TypeError) as error:
        raise type(error)(f"in test, {error}") from None
    criterion = Criterion(
        problem.criterion.loss, targets, problem.form.linear and not isinstance(examples, Entries)
    )
    inputs = problem.form.inputs(examples, criterion.signs)
    return dataclasses.replace(problem, inputs=inputs, criterion=criterion)

"""Figures that take extra passes over data, and so are measured only at records."""

import dataclasses
from collections.abc import Set
from typing import Any

import numpy as np

from ibfast._problem.criterion import Criterion
from ibfast._problem.entries import examples_or_entries
from ibfast._problem.labels import matching_targets
from ibfast._util import frames
from ibfast._util.checks import Floats
from ibfast.networks import require_readable
from ibfast.training._problem import Problem
from ibfast.training._sharpness import Sharpness


class Probes:
    """The test curves and the sharpness at any weights. It is false if none of them is wanted."""

    def __init__(self, problem: Problem, test: object, kept: Set[str], threads: int) -> None:
        self._test = None if test is None else tested(problem, test).objective(threads)
        self._sharpness = Sharpness(problem, threads) if "sharpness" in kept else None
        self._classifies = problem.targets.classes is not None

    def __bool__(self) -> bool:
        return bool(self._test or self._sharpness)

    def measure(self, weights: Floats) -> dict[str, float]:
        figures = {}
        if self._test:
            with np.errstate(over="ignore"):
                figures["test_loss"] = float(np.exp(self._test.measure(weights, False)[0]))
        if self._test and self._classifies:
            figures["test_error"] = self._test.errors(weights)
        if self._sharpness:
            figures["sharpness"] = self._sharpness(weights)
        return figures


def tested(problem: Problem, test: Any) -> Problem:
    """The same model and loss on the test examples."""
    if not isinstance(test, tuple | list) or len(test) != 2:
        raise TypeError(f"test is {test!r:.40}; expected a pair (X, y)")
    try:
        frames.require_same_rows(test[0], y=test[1])
        X = frames.by_name("X", test[0], problem.feature_names)
        y = frames.by_name("y", test[1], problem.target_names)
        examples = examples_or_entries(examples_or_entries(X, shape=problem.shape))
        require_readable(problem.net, examples)
        targets = matching_targets(y, len(examples), problem.targets)
    except (ValueError, TypeError) as error:
        raise type(error)(f"in test, {error}") from None
    folded = problem.form.folds_signs(examples)
    criterion = Criterion(problem.criterion.loss, targets, folded, mean=problem.criterion.mean)
    single = problem.inputs.dtype == np.float32
    inputs = problem.form.inputs(examples, criterion.signs, np.float32 if single else np.float64)
    return dataclasses.replace(problem, inputs=inputs, criterion=criterion)

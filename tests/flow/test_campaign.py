"""Seeded problems for the flow and for verdicts, with every claim checked independently.

IBFAST_CAMPAIGN=500 runs a tenth as many of each family.
"""

import collections
import dataclasses
import os
import warnings

import numpy as np
import pytest
from flow_claims import decay_faults, faults, long_faults, verdict_faults
from flow_problems import case, long_case, relu_case

import ibfast as ib

COUNT = int(os.environ.get("IBFAST_CAMPAIGN") or 0) // 10


def representable(problem):
    """A convolution mixes the columns, so its float64 weights cannot resolve every scale."""
    values = np.linalg.svd(problem.X, compute_uv=False)
    mixed = isinstance(problem.net, ib.Convolutional)
    scaled = problem.kind in ("columns", "outlier", "correlated", "rows")
    return not (mixed and scaled and values[0] > 1e8 * values[-1])


def flowed(*arguments, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        run = ib.flow(*arguments, **options)
    assert run.converged == (not caught)
    return run, "" if run.converged else str(caught[0].message)


# Each family returns what became of a problem, and any false claims.


def limits(seed):
    problem = case(seed)
    run, cause = flowed(problem.net, problem.X, problem.y, loss=problem.loss)
    assert run.converged == (run.stop_reason == "limit")
    if run.converged:
        return "converged", faults(run, problem.X, problem.y)
    assert " of X " in cause
    assert not representable(problem)
    return "honest shortfalls", None


def long_times(seed):
    problem = long_case(seed)
    X, start = problem.X * problem.scales, problem.net.init(problem.X.shape[1], scale=0.5)
    run, _ = flowed(problem.net, X, problem.y, loss=problem.loss, time=problem.time, init=start)
    if run.converged:
        return "converged", long_faults(run, problem, start)
    return "honest shortfalls", None


def two_layers(seed):
    net, X, y, options, covered = relu_case(seed)
    result = ib.compare(net, X, y, **options)
    kept = (counts := options.get("sample_weight", np.ones(len(X)))) > 0
    outcome = "converged" if result.converged else "honest shortfalls"
    if decay := getattr(options.get("optimizer"), "weight_decay", 0):
        return outcome, decay_faults(result, X, y, counts, options["loss"], decay)
    return outcome if covered else "outside the theory", verdict_faults(
        result, X[kept], y[kept], covered
    )


@pytest.mark.parametrize(
    ("family", "fewest", "share"), [(limits, 14, 0.8), (long_times, 4, 0.8), (two_layers, 5, 0.4)]
)
def test_no_false_claim(family, fewest, share):
    counts, false, problems = collections.Counter(), {}, max(COUNT, fewest)
    for seed in range(problems):
        try:
            outcome, found = family(seed)
        except Exception as error:
            error.add_note(f"{family.__name__}({seed})")
            raise
        counts["false claims" if found else outcome] += 1
        false |= {seed: found} if found else {}
    names = dict.fromkeys(["converged", "honest shortfalls", *counts, "false claims"])
    print(
        f"\n{family.__name__}: {problems} problems", *(f"{counts[n]} {n}" for n in names), sep=", "
    )
    assert not false
    assert counts["converged"] >= share * problems


def test_a_frozen_flow_would_be_caught():
    problem = dataclasses.replace(long_case(0), loss="exponential", time=1e30)
    problem.net, problem.X, problem.y = ib.Diagonal(2), np.eye(2)[[0, 0, 1]], np.array([1, -1, 1])
    start = problem.net.init(2)
    assert long_faults(ib.flow(problem.net, problem.X, problem.y, time=1e13), problem, start)


def test_a_network_that_is_not_stationary_would_be_caught():
    X, y = np.array([[1, 0.25], [-1, 0.25]]), np.ones(2)
    result = ib.compare(ib.MLP(2), X, y, steps=1000)
    tilted = [np.array([[0.1], [1.0]]), np.array([1 / 0.15])]
    solution = dataclasses.replace(result.solution, weights=tilted, value=1.01**0.5 / 0.15)
    assert "stationary" in verdict_faults(
        dataclasses.replace(result, solution=solution), X, y, True
    )


@pytest.mark.parametrize("loss", ["exponential", "squared"])
def test_an_early_stop_would_be_caught(loss):
    X, y = ib.datasets.make_separable(12, 5)
    assert faults(ib.flow(ib.Diagonal(2), X, y, loss=loss, time=1), X, y)


def test_the_campaign_sees_a_wrong_network_with_decay():
    net, X, y, options, _ = relu_case(9)
    result, terms = ib.compare(net, X, y, **options), (X, y, np.ones(len(X)), options["loss"])
    assert result.converged
    assert not decay_faults(result, *terms, 0.01)
    assert decay_faults(result, *terms, 0.011) == ["stationary"]

"""Seeded problems over shapes, scales and ties. IBFAST_CAMPAIGN=500 runs a tenth as many."""

import os
import warnings

import numpy as np
import pytest
from flow_claims import faults
from flow_problems import KINDS, case

import ibfast as ib

COUNT = max(int(os.environ.get("IBFAST_CAMPAIGN", 0)) // 10, 2 * len(KINDS))


def representable(problem):
    """A convolution mixes the columns, so its float64 weights cannot resolve every scale."""
    values = np.linalg.svd(problem.X, compute_uv=False)
    mixed = isinstance(problem.net, ib.Convolutional)
    scaled = problem.kind in ("columns", "outlier", "correlated", "rows")
    return not (mixed and scaled and values[0] > 1e8 * values[-1])


@pytest.mark.parametrize("seed", range(COUNT))
def test_claims_hold(seed):
    problem = case(seed)
    with warnings.catch_warnings(record=True, action="always") as caught:
        run = ib.flow(problem.net, problem.X, problem.y, loss=problem.loss)
    assert run.converged == (run.stop_reason == "limit") == (not caught)
    if run.converged:
        assert not faults(run, problem.X, problem.y)
    else:
        assert " of X " in str(caught[0].message)
        assert not representable(problem)


@pytest.mark.parametrize("loss", ["exponential", "squared"])
def test_an_early_stop_would_be_caught(loss):
    X, y = ib.datasets.make_separable(12, 5)
    assert faults(ib.flow(ib.Diagonal(2), X, y, loss=loss, time=1), X, y)

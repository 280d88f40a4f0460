"""ibfast alone on the workloads of `ibfast bench`, for pytest-benchmark to compare commits by."""

import numpy as np
import pytest

import ibfast as ib
from ibfast._bench import GROUPS, chosen


def name_of(build):
    values = ("x".join(map(str, np.ravel(one))) for one in build.keywords.values())
    return "-".join([build.func.__name__, *values])


@pytest.mark.benchmark(min_rounds=3, max_time=0.5, warmup=True, warmup_iterations=1)
@pytest.mark.parametrize("build", chosen(GROUPS), ids=name_of)
def test_own_timing(benchmark, build):
    workload = build()
    benchmark.group = workload.table
    benchmark(workload.ours)


@pytest.mark.benchmark(group="Flow", min_rounds=3, max_time=0.5)
def test_own_timing_of_the_flow(benchmark):
    assert benchmark(ib.flow, ib.Convolutional(2), *ib.datasets.demo()).converged

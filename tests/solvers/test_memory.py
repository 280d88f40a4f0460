"""A problem is refused if its solver cannot fit in memory."""

import tracemalloc

import numpy as np
import pytest

import ibfast as ib
from ibfast._util import limits

random = np.random.default_rng(0)
WIDE, TALL = random.normal(size=(30, 3000)), random.normal(size=(1000, 2))
SPARSE = np.where(np.eye(150) > 0, 1, np.nan)
CALLS = {
    "margins": lambda: ib.max_margin(WIDE, WIDE[:, 0] > 0, ib.Lp(1)),
    "fit": lambda: ib.interpolate(WIDE, WIDE[:, 0], ib.FourierLp(1)),
    "path": lambda: ib.regularization_path(WIDE, WIDE[:, 0] > 0, ib.Lp(2), [1]),
    "network": lambda: ib.interpolate(TALL, TALL[:, 0], ib.VariationNorm()),
    "completion": lambda: ib.interpolate(*ib.entries(SPARSE), ib.Schatten(1, of="example")),
}


@pytest.mark.parametrize("name", CALLS)
def test_refused_before_the_memory_is_used(monkeypatch, name):
    room = 7 * WIDE.nbytes
    ib.max_margin([[1]], [1], ib.Lp(1))  # loads the modules
    monkeypatch.setattr(limits, "SMALL_JOB", 0)
    monkeypatch.setattr(limits, "_memory_bounds", lambda: [(room, "this test leaves")])
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="GB of memory, and this test leaves"):
            CALLS[name]()
        assert tracemalloc.get_traced_memory()[1] < room
    finally:
        tracemalloc.stop()


def test_many_tied_columns_need_no_dense_system():
    found = ib.interpolate(np.ones((1, 60_000)), [1], ib.Lp(1))
    assert found.converged
    assert found.value == pytest.approx(1)

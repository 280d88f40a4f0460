"""A history takes the memory of what it keeps."""

import textwrap

import numpy as np
import pytest
from helpers import assert_same_run, python
from numpy.testing import assert_array_equal

import ibfast as ib
from ibfast.training import _history, _records

X, y = ib.datasets.make_separable(12, 16)
NET = ib.Convolutional(2)


@pytest.mark.parametrize("table", [1, 400])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"log_loss": -5, "keep": ["weights", "gradient", "predictor"]},
        {"optimizer": ib.Adam(0.01, batch_size=5), "label_noise": 0.1},
        {"optimizer": ib.GD(0.01, momentum=0.9), "test": (X, y)},
        {"callback": lambda run: run.steps > 30, "loss": "hinge"},
    ],
)
def test_records_in_parts_have_the_same_bits(options, table, monkeypatch):
    def runs():
        settings = options | {"steps": 300, "records": 20}
        first = ib.train(NET, X, y, **settings)
        return [first, *ib.train_many(NET, X, y, {"init": [0.2, first]}, **settings)]

    whole = runs()
    monkeypatch.setattr(_records, "_CHUNK", table)
    for run, other in zip(runs(), whole, strict=True):
        assert_same_run(run, other)
        assert run.history.keys() == other.history.keys()
        for key, column in run.history.items():
            assert_array_equal(column, other.history[key], key)


def test_large_directions_are_recorded_only_on_request(monkeypatch):
    monkeypatch.setattr(_history, "_MOST_UNASKED", 20 * 16)
    short = ib.train(NET, X, y, steps=9)
    longer = ib.train(NET, X, y, steps=30, init=short)
    last = ib.train(NET, X, y, steps=1, init=longer)
    many = ib.train_many(NET, X, y, {"seed": range(3)}, steps=9)
    assert ["direction" in run.history for run in (short, longer, last, *many)] == [1] + 5 * [0]
    assert_array_equal(last.history["step"], np.arange(41))
    asked = ib.train(NET, X, y, steps=30, keep="direction")
    np.testing.assert_allclose(asked.history["direction"][-1], asked.direction)


def under_a_limit(megabytes, body):
    script = f"""
        import resource, numpy as np, psutil, ibfast as ib
        random, train = np.random.default_rng(0), ib.train
        limit = psutil.Process().memory_info().vms + {megabytes} * 10**6
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    """
    result = python("-c", textwrap.dedent(script) + textwrap.dedent(body))
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_large_completion():
    said = under_a_limit(
        400,
        """
        M = np.where(random.random((943, 1682)) < 0.01, 1.0, np.nan)
        net, (X, y) = ib.MatrixFactorization(width=2), ib.entries(M)
        print(len(train(net, X, y, loss="squared", steps=100, threads=1).history["log_loss"]))
        try:
            train(net, X, y, loss="squared", keep="predictor")
        except ValueError as error:
            print(error)
        """,
    )
    assert said.startswith("101\nthe history needs")
    assert said.endswith("lower records, or take 'predictor' out of keep\n")


def test_many_wide_runs():
    said = under_a_limit(
        600,
        """
        X, y, net = random.normal(size=(8, 20_000)), np.arange(8) % 2, ib.Diagonal(2)
        options = {"optimizer": ib.GD(1e-3), "steps": 2, "records": 0, "threads": 4}
        print(len(ib.train_many(net, X, y, {"seed": range(192)}, **options)))
        try:
            ib.train_many(net, X, y, {"seed": range(1920)}, **options)
        except ValueError as error:
            print(error)
        """,
    )
    assert said.startswith("192\na call with 1920 runs needs")
    assert said.endswith("train fewer at a time\n")

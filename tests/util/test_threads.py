"""Thread counts, and the pool under forks and concurrent callers."""

import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import python

import ibfast as ib


def test_environment(monkeypatch):
    monkeypatch.delenv("IBFAST_NUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "5,2")
    assert ib.info()["threads"] == 5
    monkeypatch.setenv("IBFAST_NUM_THREADS", "3")
    assert ib.info()["threads"] == 3
    monkeypatch.setenv("IBFAST_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="IBFAST_NUM_THREADS is 'many'"):
        ib.info()


def test_eight_python_threads_at_once():
    X, y = ib.datasets.demo()

    def work(seed):
        run = ib.train(ib.Convolutional(3), X, y, steps=300, seed=seed, threads=2)
        return ib.circular_conv(X, run.direction, ndim=2, threads=2)

    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_array_equal(list(pool.map(work, range(16))), list(map(work, range(16))))


def test_after_a_fork():
    script = """
        import os, numpy as np, ibfast as ib
        x = np.random.default_rng(0).standard_normal((512, 512))
        expected = ib.circular_conv(x, x[0], threads=4)
        if os.fork() == 0:
            os._exit(7 if (ib.circular_conv(x, x[0], threads=4) == expected).all() else 1)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert python("-c", textwrap.dedent(script)).stdout == "7\n"

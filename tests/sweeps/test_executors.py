"""Executors that the caller brings: pools and Dask clusters that grow, break and close."""

import contextlib
import os
import signal
import threading
import time
import warnings
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import threadpoolctl

import ibfast as ib
from ibfast.cli import main

with_dask = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::DeprecationWarning:distributed"
)


@contextlib.contextmanager
def cluster_and_client(workers, processes=False):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=processes,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=None,
        ) as cluster,
        distributed.Client(cluster.scheduler_address, set_as_default=False) as client,
    ):
        yield cluster, client


@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_a_callers_workers_use_one_thread(monkeypatch, kind):
    def threads():
        pools = {one["num_threads"] for one in threadpoolctl.threadpool_info()}
        return {"own": ib.info()["threads"], "others": max(pools)}

    def point(i):
        import sklearn  # noqa: F401  (it loads OpenMP)

        return threads()

    monkeypatch.setenv("IBFAST_NUM_THREADS", "3")
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    spawned = ProcessPoolExecutor(1, get_context("spawn"))
    with spawned if kind == "processes" else ThreadPoolExecutor(2) as executor:
        if kind == "threads":
            point(0)
        table = ib.sweep(point, {"i": range(4)}, executor=executor)
        assert executor.submit(ib.info).result()["threads"] == 3
    assert set(table["own"]) == set(table["others"]) == {1}


def test_a_broken_pool_is_one_error(tmp_path):
    def point(i):
        return os._exit(1) if i == 20 and not (tmp_path / "mended").exists() else {"twice": 2 * i}

    grid, out = {"i": range(100)}, tmp_path / "out"
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        with pytest.raises(BrokenExecutor, match="the executor is broken") as caught:
            ib.sweep(point, grid, executor=executor, out=out)
        with pytest.raises(BrokenExecutor, match="0 of 100 points"):
            ib.sweep(point, grid, executor=executor)
    kept = caught.value.partial
    assert 0 < len(kept) <= 20
    assert kept["_error"].isna().all()
    pd.testing.assert_frame_equal(pd.read_parquet(out / "results.parquet"), kept)

    resumed = ib.sweep(point, grid, out=out, workers=1)
    assert resumed["_error"].dropna().index.tolist() == [20]
    assert resumed["_seconds"][: len(kept)].tolist() == kept["_seconds"].tolist()


def test_a_pool_that_cancels_its_queue():
    release = threading.Event()
    with ThreadPoolExecutor(1) as executor:
        executor.submit(release.wait, 60)
        threading.Timer(0.3, executor.shutdown, (False,), {"cancel_futures": True}).start()
        with pytest.raises(BrokenExecutor, match="0 of 3 points"):
            ib.sweep(lambda i: {}, {"i": range(3)}, executor=executor)
        release.set()


def test_other_threads_keep_their_warnings():
    def elsewhere():
        with pytest.raises(UserWarning):  # the tests turn warnings into errors
            warnings.warn("not a point's", stacklevel=1)

    before = warnings.showwarning, list(warnings.filters)
    with ThreadPoolExecutor(2) as executor:
        table = ib.sweep(
            lambda i: executor.submit(elsewhere).result() or {}, {"i": [0]}, executor=executor
        )
    assert list(table.dropna(axis=1)) == ["i", "_seconds"]
    assert (warnings.showwarning, warnings.filters) == before


@with_dask
def test_an_adaptive_cluster_grows(tmp_path):
    def point(i):
        from distributed import get_worker

        (tmp_path / str(get_worker().name)).touch()
        time.sleep(0.1 * (len(os.listdir(tmp_path)) < 4))
        return {}

    with cluster_and_client(0) as (cluster, client):
        cluster.adapt(minimum=0, maximum=4, interval="100ms", wait_count=30)
        table = ib.sweep(point, {"i": range(400)}, executor=client)
        deadline = time.monotonic() + 30
        while cluster.scheduler.tasks and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not cluster.scheduler.tasks
    assert table["_error"].isna().all()
    assert len(os.listdir(tmp_path)) >= 4


@with_dask
@pytest.mark.parametrize("closed", [0, 1], ids=["cluster", "client"])
def test_dask_closes_midway(tmp_path, closed):
    def point(i):
        (tmp_path / str(i)).touch()
        time.sleep(0.05)
        return {"twice": 2 * i}

    def close():
        while not (tmp_path / "10").exists():
            time.sleep(0.01)
        parts[closed].close()

    with cluster_and_client(1) as parts, ThreadPoolExecutor(1) as closer:
        closer.submit(close)
        with pytest.raises(BrokenExecutor, match="closed") as caught:
            ib.sweep(point, {"i": range(2000)}, executor=parts[1])
    assert len(kept := caught.value.partial) > 0
    assert kept["twice"].tolist() == (2 * kept["i"]).tolist()


@with_dask
def test_dask_loses_a_worker(tmp_path, monkeypatch):
    def point(i, data):
        time.sleep(0.01)
        if i > 100 and os.getpid() == victim:
            os.kill(victim, signal.SIGKILL)
        return {"value": data[i], "pid": os.getpid()}

    monkeypatch.chdir(tmp_path)
    with cluster_and_client(2, processes=True) as (cluster, client):
        victim, data = min(client.run(os.getpid).values()), np.arange(300) ** 2
        table = ib.sweep(point, {"i": range(300)}, fixed={"data": data}, executor=client, out="o")
        assert victim not in client.run(os.getpid).values()
        assert table["value"].tolist() == data.tolist()

        np.savez("two.npz", x=np.eye(2), y=[0, 1])
        Path("s.toml").write_text('task="train"\ndata="two.npz"\ngrid={seed=[0,1]}')
        assert (
            main(["sweep", "s.toml", "--out", "s", "--scheduler", cluster.scheduler_address]) == 0
        )
    assert pd.read_parquet("s/results.parquet")["accuracy"].tolist() == [1, 1]

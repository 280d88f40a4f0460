"""Real kills, a full disk, shards at once, and a Dask cluster that loses a worker."""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import ibfast as ib
from ibfast.cli import main

COUNT = 600
SCRIPT = f"""
import resource, signal, sys, time
import ibfast as ib

def point(i):
    with open("calls", "a") as log:
        print(i, file=log)
    time.sleep(0.01)
    return {{"square": i * i}}

signal.signal(signal.SIGINT, signal.default_int_handler)
shard, room = eval(sys.argv[1]), int(sys.argv[2])
resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
ib.sweep(point, {{"i": range({COUNT})}}, out="out", workers=2, shard=shard)
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Start a Python process that, with its children, ends with the test."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "calls").touch()
    started = []

    def start(*arguments):
        with open("errors", "a") as errors:
            command = [sys.executable, *map(str, arguments)]
            started.append(subprocess.Popen(command, stderr=errors, start_new_session=True))
        return started[-1]

    yield start
    for process in started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def calls():
    with open("calls") as log:
        return [int(line) for line in log]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def assert_whole():
    table = pd.read_parquet("out/results.parquet")
    assert table["square"].tolist() == [i * i for i in range(COUNT)]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_resumes_after_kills(start, number):
    moments = sorted(random.Random(number).sample(range(150, COUNT - 100), 3))
    for moment in moments:
        process, before = start("script.py", None, -1), len(calls())
        wait_until(lambda: len(calls()) > max(moment, before))  # noqa: B023
        os.kill(process.pid, number)
        assert process.wait() != 0
    assert start("script.py", None, -1).wait() == 0
    assert_whole()
    # A second of two workers is 200 points, and a restart from nothing would redo all before.
    assert len(calls()) - COUNT < min(3 * 200, sum(moments) * 0.7)


def test_resumes_after_a_write_fails_midway(start, tmp_path):
    assert start("script.py", None, 20_011).wait() == 1
    assert "OSError" in (tmp_path / "errors").read_text()
    first = len(calls())
    assert start("script.py", None, -1).wait() == 0
    assert_whole()
    assert first > 200
    assert len(calls()) < COUNT + 200


def test_shards_share_a_folder(start):
    processes = [start("script.py", (i, 3), -1) for i in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert_whole()
    assert sorted(calls()) == list(range(COUNT))


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning:distributed")
def test_dask_cluster_loses_a_worker(start, tmp_path, capsys):
    distributed = pytest.importorskip("distributed")
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    start("-m", "dask", "scheduler", "--port", 0, "--scheduler-file", "cluster.json", *local)
    wait_until(lambda: os.path.exists("cluster.json") and os.path.getsize("cluster.json"))
    address = json.loads((tmp_path / "cluster.json").read_text())["address"]
    command = ["-m", "dask", "worker", address, "--nthreads", 1, "--no-nanny", *local]
    victim, _ = (start(*command, "--local-directory", tmp_path).pid for _ in range(2))

    def point(i, data):
        time.sleep(0.01)
        if i > 100 and os.getpid() == victim:
            os.kill(victim, signal.SIGKILL)
        return {"value": data[i], "pid": os.getpid()}

    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, 120)
        data = np.arange(300) ** 2
        table = ib.sweep(point, {"i": range(300)}, fixed={"data": data}, executor=client, out="o")
        assert len(client.nthreads()) == 1
    assert table["value"].tolist() == data.tolist()
    assert table["pid"].nunique() == 2

    np.savez("two.npz", x=np.eye(2), y=[0, 1])
    (tmp_path / "s.toml").write_text('task="train"\ndata="two.npz"\ngrid={seed=[0,1]}')
    assert main(["sweep", "s.toml", "--out", "cli", "--scheduler", address, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["finished"] == 2

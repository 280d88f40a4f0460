"""Real kills, a full disk, and shards at once."""

import contextlib
import os
import random
import re
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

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
    errors = (tmp_path / "errors").read_text()
    assert errors.count("Traceback") == 1
    assert re.fullmatch(r"OSError: .* 'out/journal/\S+\.jsonl'", errors.splitlines()[-1])
    first = len(calls())
    assert start("script.py", None, -1).wait() == 0
    assert_whole()
    assert first > 200
    assert len(calls()) < COUNT + 200


@pytest.mark.parametrize(("room", "file"), [(700, r"journal/\S+"), (3000, r"results\.parquet")])
def test_a_full_disk_is_one_line_from_the_command(tmp_path, room, file):
    np.savez(tmp_path / "two.npz", x=np.eye(2), y=[0, 1])
    (tmp_path / "s.toml").write_text('task="train"\ndata="two.npz"\ngrid={seed=[0,1,2,3]}')
    result = subprocess.run(
        [sys.executable, "-B", "-m", "ibfast", "sweep", "s.toml", "--out", "o", "--workers", "1"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert re.fullmatch(rf"ibfast: error: o/{file}: File too large\n", result.stderr)
    assert result.returncode != 0


def test_shards_share_a_folder(start):
    processes = [start("script.py", (i, 3), -1) for i in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert_whole()
    assert sorted(calls()) == list(range(COUNT))

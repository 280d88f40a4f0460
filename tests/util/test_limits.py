"""Memory and cores, under made-up control groups and under real rlimits."""

import os
import sys
import textwrap

import pytest
from helpers import python

import ibfast as ib
from ibfast._util import limits

MB = 10**6
V2 = "30 20 0:26 / {root}/unified rw shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = """\
31 20 0:27 {top} {root}/cpuset rw - cgroup cgroup rw,cpuset
32 20 0:28 {top} {root}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
33 20 0:29 {top} {root}/memory rw - cgroup cgroup rw,memory"""


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Makes up the kernel's files, for a machine of 64 cores."""
    root = tmp_path / "with space"

    def forget():
        limits._quota.cache_clear()
        limits._limited_groups.cache_clear()

    def make(mounts, groups, files, top="/"):
        mounts = mounts.format(root=str(root).replace(" ", r"\040"), top=top)
        for name, text in (files | {"self/mountinfo": mounts, "self/cgroup": groups}).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(f"{text}\n" if text else "")
        forget()

    monkeypatch.setattr(limits, "_PROCESS", str(root / "self"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in ("IBFAST_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    yield make
    forget()


def assert_room(megabytes):
    limits.require_memory("it", megabytes * MB / 8)
    with pytest.raises(ValueError, match=rf"\(cgroup\) leaves {megabytes / 1000:g} GB"):
        limits.require_memory("it", megabytes * MB / 8 + 1)


def test_version_2_takes_the_tightest_of_nested_groups(system):
    files = {
        "unified/job/memory.max": 500 * MB,
        "unified/job/memory.stat": f"anon {280 * MB}\nfile {200 * MB}\nshmem {20 * MB}",
        "unified/job/cpu.max": "250000 100000",
        "unified/job/step/memory.max": 300 * MB,
        "unified/job/step/cpu.max": "800000 100000",
        "unified/job/step/task/memory.max": "max",
        "unified/job/step/task/cpu.max": "max 100000",
        "unified/other/memory.max": MB,
    }
    system(V2, "0::/job/step/task", files)
    assert_room(200)
    assert ib.info()["threads"] == 3


def test_version_1_beside_an_empty_version_2(system):
    files = {
        "memory/memory.limit_in_bytes": 2**63 - 4096,
        "memory/a/memory.limit_in_bytes": 400 * MB,
        "memory/a/memory.stat": f"rss 0\ntotal_cache {250 * MB}\ntotal_rss {100 * MB}",
        "memory/a/b/memory.limit_in_bytes": 2**63 - 4096,
        "cpu,cpuacct/c/cpu.cfs_quota_us": 20_000,
        "cpu,cpuacct/c/cpu.cfs_period_us": 100_000,
        "cpu,cpuacct/c/d/cpu.cfs_quota_us": -1,
        "cpu,cpuacct/c/d/cpu.cfs_period_us": 100_000,
    }
    system(f"{V1}\n{V2}", "4:memory:/a/b\n3:cpu,cpuacct:/c/d\n2:cpuset:/e\n0::/", files)
    assert_room(300)
    assert limits.usable_cores() == 1


def test_a_container_that_sees_only_its_own_group(system):
    files = {
        "memory/memory.limit_in_bytes": 900 * MB,
        "memory/memory.stat": f"hierarchical_memory_limit {600 * MB}",
        "cpu,cpuacct/cpu.cfs_quota_us": 10**7,
        "cpu,cpuacct/cpu.cfs_period_us": 10**5,
    }
    system(V1, "4:memory:/pod/box\n3:cpu,cpuacct:/pod/box", files, top="/pod/box")
    assert_room(600)
    assert limits.usable_cores() == 64


@pytest.mark.parametrize(("mounts", "groups"), [("", ""), (V2, "0::/../elsewhere")])
def test_groups_that_are_absent_or_not_ours(system, mounts, groups):
    system(mounts, groups, {"unified/memory.max": MB, "unified/cpu.max": "1000 100000"})
    limits.require_memory("it", 100 * MB / 8)
    assert limits.usable_cores() == 64


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce these limits")
@pytest.mark.parametrize(("kind", "used", "flag"), [("AS", "vms", "-v"), ("DATA", "data", "-d")])
def test_an_rlimit_counts_what_is_in_use(kind, used, flag):
    script = f"""
        import resource, numpy as np, psutil, scipy.sparse, ibfast as ib, ibfast.langevin as lv
        train, held = ib.train, np.empty(10**9, np.uint8)
        limit = psutil.Process().memory_info().{used} + 300 * 10**6
        resource.setrlimit(resource.RLIMIT_{kind}, (limit, limit))
        x, X, y = np.ones((1000, 1, 100)), np.ones((2, 3 * 10**7), np.uint8), [0, 1]
        print(ib.circular_conv(x, np.ones((100, 3)), threads=1).nbytes)
        for job in [  # each needs 400 MB or more
            lambda: ib.circular_conv(x, np.ones((500, 3))),
            lambda: ib.circular_conv(X, [1.0]),
            lambda: ib.conv_layer(x, np.ones((500, 1, 3))),
            lambda: train(ib.Diagonal(), X, y, steps=1),
            lambda: train(ib.Diagonal(), scipy.sparse.eye_array(2, 3 * 10**7), y, steps=1),
            lambda: lv.sample(lv.Quadratic(1), [0], lv.SGLD(0.1), steps=5 * 10**7),
        ]:
            try:
                job()
            except ValueError as error:
                print("(ulimit {flag}) leaves" in str(error))
    """
    result = python("-c", textwrap.dedent(script))
    assert result.stdout.split() == ["80000000", *["True"] * 6], result.stderr

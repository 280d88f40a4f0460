"""The memory and cores that this process may use, under its rlimits and control groups."""

import functools
import math
import os
import re
import resource
from collections.abc import Iterator

# A job of at most this many float64 values (32 MB) is not checked. Reading the limits can take
# 0.1 ms, which is little only beside the time that it takes to fill this much memory.
SMALL_JOB = 2**22

_PROCESS = "/proc/self"
_UNLIMITED = 2**62  # version 1 of control groups writes no limit as nearly 2**63


def require_memory(job: str, floats: float, advice: str = "") -> None:
    """Refuse a job that needs room for more new float64 values than this process can have."""
    if floats <= SMALL_JOB:
        return
    room, reason = min(_memory_bounds())
    if 8 * floats > room:
        needed = f"about {8 * floats / 1e9:.3g}" if floats < 1e300 else "over 1e290"
        left = max(room, 0) / 1e9
        refusal = f"{job} needs {needed} GB of memory, and {reason} {left:.3g} GB"
        raise ValueError(f"{refusal}; {advice}" if advice else refusal)


def available_memory() -> int:
    """The most bytes that `require_memory` would allow."""
    return max(min(_memory_bounds())[0], 0)


def usable_cores() -> int:
    """The cores that this process may run on, or fewer if a CPU quota would throttle them."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _quota() or cores or 1)


def _memory_bounds() -> Iterator[tuple[int, str]]:
    """Each bound on a new allocation, in bytes, with the words that lead up to it in a message."""
    page = os.sysconf("SC_PAGE_SIZE")
    yield os.sysconf("SC_PHYS_PAGES") * page, "this machine has"

    # The middle entry is the column of statm that counts towards the limit.
    for kind, column, flag in (resource.RLIMIT_AS, 0, "-v"), (resource.RLIMIT_DATA, 5, "-d"):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            pages = _read(_PROCESS, "statm").split()
            used = int(pages[column]) * page if pages else 0
            yield limit - used, f"this process's limit (ulimit {flag}) leaves"

    for group in _limited_groups():
        limit, used = _group_memory(*group)
        yield limit - used, "the limit of this container or job (cgroup) leaves"


@functools.cache  # so that a process without such limits reads no file for each job
def _limited_groups() -> list[tuple[int, str]]:
    return [group for group in _control_groups("memory") if _group_memory(*group)[0] < _UNLIMITED]


def _group_memory(version: int, folder: str) -> tuple[int, int]:
    """A group's limit, and the bytes it holds. Cached files are not held: the kernel drops them."""
    words = _read(folder, "memory.stat").split()
    stat = dict(zip(words[::2], words[1::2], strict=False))
    if version == 2:
        limits, held = [_read(folder, "memory.max")], ("anon", "shmem")
    else:
        # The second covers the groups above a container's own, which it cannot see.
        limits = [_read(folder, "memory.limit_in_bytes"), stat.get("hierarchical_memory_limit", "")]
        held = "total_rss", "total_shmem"
    limit = min((int(text) for text in limits if text.isdecimal()), default=_UNLIMITED)
    return limit, sum(int(stat.get(key, 0)) for key in held)


@functools.cache  # every kernel call of some size asks
def _quota() -> int | None:
    """The tightest CPU quota, rounded up to whole cores."""
    cores = []
    for version, folder in _control_groups("cpu"):
        if version == 2:
            quota, _, period = _read(folder, "cpu.max").partition(" ")
        else:
            quota, period = _read(folder, "cpu.cfs_quota_us"), _read(folder, "cpu.cfs_period_us")
        if quota.isdecimal() and period.isdecimal():  # no quota is "max" or -1
            cores.append(math.ceil(int(quota) / int(period)))
    return min(cores, default=None)


def _control_groups(controller: str) -> list[tuple[int, str]]:
    """The version and folder of this process's group, and of each visible group above it."""
    paths = {}
    for line in _read(_PROCESS, "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = _parts(path)
    groups = []
    for line in _read(_PROCESS, "mountinfo").splitlines():
        mount, _, source = line.partition(" - ")
        kind, options = source.partition(" ")[0], source.rpartition(" ")[2].split(",")
        if kind not in paths or (kind == "cgroup" and controller not in options):
            continue
        # A container's mount shows only the groups below `root`.
        root, folder = map(_unescaped, mount.split(" ")[3:5])
        own, depth = paths[kind], len(_parts(root))
        if own[:depth] == _parts(root) and ".." not in own[depth:]:
            groups += [
                (2 if kind == "cgroup2" else 1, os.path.join(folder, *own[depth:end]))
                for end in range(depth, len(own) + 1)
            ]
    return groups


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part]


def _unescaped(field: str) -> str:
    """The table of mounts writes spaces and backslashes in octal."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _read(folder: str, name: str) -> str:
    """A file of the kernel's, or nothing where the system has no such file."""
    try:
        with open(os.path.join(folder, name), "rb", buffering=0) as file:
            return os.fsdecode(file.read()).strip()
    except OSError:
        return ""

"""Times ibfast and its peers in turns, and writes down the ratios."""

import contextlib
import dataclasses
import os
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ibfast._util.errors import warn
from ibfast._util.storage import replacing

Work = Callable[[], Any]
_TURN_SECONDS = 0.005  # for which short work is repeated
_LEAST_ROUNDS = 3


class Race(NamedTuple):
    table: str
    work: str
    seconds: float
    peer: str  # the fastest
    peer_seconds: float
    of_limit: dict[str, float]  # ibfast's time over that of each yardstick

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds

    def figures(self) -> dict[str, Any]:
        named = self._asdict() | {"ratio": self.ratio}
        del named["of_limit"]
        return named | {f"of_{name}": value for name, value in self.of_limit.items()}

    def __str__(self) -> str:
        peer = f"{self.peer:14}{_duration(self.peer_seconds):>9}{self.ratio:8.2f}x"
        return f"{self.work:52}{_duration(self.seconds):>9}  {peer}"


@dataclasses.dataclass(frozen=True)
class Workload:
    table: str
    work: str
    ours: Work
    peers: Mapping[str, Callable[[], Work]]  # each imports its library, and prepares its work
    agree: Callable[[Any, Any], Any]  # whether a peer's answer is ours
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # of `timed`

    def race(self, missing: set[str], seconds: float = 1) -> Race | None:
        """None if no peer can run. The modules that are not installed are added to `missing`."""
        peers = {}
        for name, prepare in self.peers.items():
            try:
                peers[name] = prepare()
            except ModuleNotFoundError as error:
                missing.add(str(error.name))
        answer = self.ours() if peers else None
        for name in [name for name, peer in peers.items() if not self.agree(peer(), answer)]:
            warn(f"{name} is left out of {self.work!r}, since its answer is not ibfast's")
            del peers[name]
        if not peers:
            return None
        return timed(self.table, self.work, self.ours, peers, seconds=seconds, **self.options)


def timed(
    table: str,
    work: str,
    ours: Work,
    peers: Mapping[str, Work],
    *,
    seconds: float = 1,
    rounds: int = 15,
    per: float | Mapping[str, float] = 1,
    moved: float = 0,
    flops: float = 0,
    dtype: DTypeLike = float,
    warm: bool = False,
) -> Race:
    """Time each in turn, for `rounds` or until `seconds` have passed, and take the medians.

    Times are divided by `per`, the number of steps in one call, or by a number for each name where
    they differ. The bytes `moved` and the `flops` of one step give the distance to the hardware's
    limit. Work that is slow and has run before, or that keeps nothing between calls, is `warm`.
    """
    turns = {}  # each with its calls in one turn, and the steps that a call stands for
    for name, one in {**peers, "ibfast": ours}.items():
        turns[name] = (
            one,
            1 if warm else _calls(one),
            per[name] if isinstance(per, Mapping) else per,
        )
    limits = _yardsticks(moved, flops, dtype)
    turns |= {name: (one, _calls(one), steps) for name, (one, steps) in limits.items()}
    times, deadline = defaultdict(list), time.perf_counter() + seconds
    for done in range(1, rounds + 1):
        for name, (one, calls, steps) in turns.items():
            times[name].append(_seconds(one, calls) / steps)
        if done >= _LEAST_ROUNDS and time.perf_counter() > deadline:
            break
    medians = {name: statistics.median(values) for name, values in times.items()}
    own, best = medians["ibfast"], min(peers, key=medians.__getitem__)
    return Race(table, work, own, best, medians[best], {one: own / medians[one] for one in limits})


def _seconds(work: Work, calls: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


def _calls(work: Work) -> int:
    """How many fill a turn. Finding out warms the work up."""
    slow = _seconds(work) > 10 * _TURN_SECONDS
    return 1 if slow else max(1, int(_TURN_SECONDS / _seconds(work)))


def _yardsticks(moved: float, flops: float, dtype: DTypeLike) -> dict[str, tuple[Work, float]]:
    """A copy and a matrix product, which run at the hardware's limit, and their worth in steps."""
    found: dict[str, tuple[Work, float]] = {}
    if moved > 1e5:  # a smaller copy would time only the call
        # Half a page apart, since some CPUs copy far slower between nearly equal page offsets.
        size = min(int(moved) // 2, 2**29)
        source, target = np.ones((2, (size | 4095) + 2049), np.uint8)[:, :size]
        found["copy"] = lambda: np.copyto(target, source), 2 * size / moved
    if flops:
        a, b, product = np.ones((3, 576, 576), dtype)
        found["arithmetic"] = lambda: np.matmul(a, b, out=product), 2 * 576**3 / flops
    return found


def _duration(seconds: float) -> str:
    unit, scale = (
        ("s", 1) if seconds >= 0.999 else ("ms", 1e3) if seconds >= 999e-6 else ("us", 1e6)
    )
    return f"{seconds * scale:.3g} {unit}"


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    """Libraries that load later read the variables. Pinning covers JAX, which has no setting."""
    from ibfast.sweeps import one_thread

    with contextlib.ExitStack() as stack:
        if hasattr(os, "sched_setaffinity"):
            stack.callback(os.sched_setaffinity, 0, cores := os.sched_getaffinity(0))
            os.sched_setaffinity(0, {max(cores)})
        yield stack.enter_context(one_thread(at_home=False))


def write_races(races: Sequence[Race], folder: Path) -> None:
    """As bench.csv and bench.png."""
    import pandas as pd

    from ibfast.plot import write_ratios

    table = pd.DataFrame(race.figures() for race in races)
    with replacing(folder / "bench.csv") as file:
        table.to_csv(file, index=False, float_format="%.4g")
    write_ratios(folder / "bench.png", table)


def close(tolerance: float) -> Callable[[Any, Any], bool]:
    """Whether lists of arrays agree, to this share of each one's largest entry."""

    def agree(theirs: Any, ours: Any) -> bool:
        pairs = zip(map(np.asarray, theirs), map(np.asarray, ours), strict=True)
        return all(abs(one - own).max() <= tolerance * abs(own).max() for one, own in pairs)

    return agree


def sizes(shape: Sequence[int]) -> str:
    return " x ".join(f"{size:,}" for size in shape)


def require_axes(shape: Sequence[int], *counts: int) -> None:
    if len(shape) not in counts:
        expected = "a count and then a signal's length" + ", or an image's sizes" * (3 in counts)
        raise ValueError(f"the shape is {sizes(shape)}; expected {expected}")


def load_jax() -> Any:
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def load_torch() -> Any:
    import torch

    torch.set_num_threads(1)
    return torch

"""The state of a set of chains, and the driver of the native loop."""

import time
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ibfast._native import core
from ibfast._problem.groups import Indices
from ibfast._problem.labels import listing
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast._util.errors import DivergenceError, warn_unconverged
from ibfast._util.progress import Progress
from ibfast._util.schedules import scheduled
from ibfast._util.threads import resolve_threads
from ibfast.langevin._points import points
from ibfast.langevin._potentials import Potential, checked_potential
from ibfast.langevin._results import Chains
from ibfast.langevin._samplers import Sampler
from ibfast.langevin._sets import Mask, Set, checked_set
from ibfast.langevin._unraisable import reraising

_Result = TypeVar("_Result")
_SLICE = 0.04  # seconds between returns to Python
# Runs of rejections that are no mere bad luck: at MALA's ideal acceptance rate of 0.57, 10 in a row
# have a chance of 0.0002. One chain among thousands needs a longer run to stand out.
_STUCK_TOGETHER, _STUCK_ALONE = 10, 100
_WORK_ARRAYS = 12  # like x, that a thread needs for the chains in hand
_COUNTERS = 8  # numbers kept for each chain
_MATRIX_COPIES = 4  # that each thread makes of a preconditioner


class Ensemble:
    """The native loop reads and writes these attributes by name; see cpp/langevin/chains.hpp."""

    def __init__(
        self,
        potential: Potential,
        x0: ArrayLike | Chains,
        sampler: Sampler,
        chains: int,
        seed: int,
        threads: int | None,
        domain: Set | None = None,
        target: Set | None = None,
    ) -> None:
        self.potential = potential = checked_potential(potential)
        self.sampler = checks.instance("sampler", sampler, Sampler, "one such as lv.SGLD(0.01)")
        self.seed, self.step = checks.counter("seed", seed, bits=64), 0
        self.x = _starts(x0.last if isinstance(x0, Chains) else x0, potential.dim, chains)
        count, dim = self.x.shape
        if domain is not None:
            inside = checked_set("domain", domain)._mask(self.x, potential)
            if not inside.all():
                raise ValueError(f"x0 of chain {inside.argmin()} is outside the domain {domain!r}")
        threads = min(resolve_threads(threads), count)
        matrices = threads * _MATRIX_COPIES * (0 if sampler._root is None else sampler._root.size)
        checks.require_memory(f"the preconditioner, on {threads} threads,", matrices)
        self._walkers = [sampler._walker(potential, dim, domain, target) for _ in range(threads)]
        rows, in_hand = self._walkers[0].memory, count if self._walkers[0].all_at_once else threads
        self._footprint = count * (dim * (rows + 2) + _COUNTERS)
        self._footprint += in_hand * dim * (rows + _WORK_ARRAYS)
        self.require_room(f"running {count} chains of {dim} coordinates", 0)
        self.memory = np.zeros((count, rows, dim))
        self.accepted, self.divergences = np.zeros((2, count), np.int64)
        self.diverged_at, self.hit_at = np.full((2, count), -1, np.int64)
        earlier = None
        if isinstance(x0, Chains):
            self.step, self.seed = x0.steps, self.seed or x0._resume["seed"]
            self.diverged_at[:] = x0.diverged_at
            if tuple(x0._resume["rule"]) == sampler._rule:
                earlier = x0._resume["memory"]
        sampler._remember(self.memory, earlier)
        self.start = self.step
        self.draws: Floats = np.zeros((count, 0, dim))
        self.diverging: Mask | None = None
        self.first_draw, self.thin = 2**62, 1
        self.best_x: Floats | None = None
        self.best_value: Floats | None = None
        self.warned, self._stride = False, 1
        self._marks = [(self.step, self.accepted.copy())]

    def mark(self) -> None:
        """End a burn-in: forget its divergences, and watch for chains that now accept nothing."""
        self._marks.append((self.step, self.accepted.copy()))
        self.divergences[:] = 0

    def require_room(self, job: str, floats: float) -> None:
        """Refuse a job that needs so many values beside the chains' own."""
        checks.require_memory(job, self._footprint + floats)

    def draw(self, steps: int, thin: int, bar: Progress, diverging: Mask | None = None) -> Floats:
        """Take this many steps, and return the positions after every `thin` of them.

        `diverging`, of shape (chain, draw), is set where a trajectory diverged on the way there.
        """
        draws = np.full((len(self.x), steps // thin, self.x.shape[1]), np.nan)
        end = self.step + steps
        self.fill(draws, thin, bar, diverging)
        self.advance(end - self.step, bar)
        return draws

    def fill(self, draws: Floats, thin: int, bar: Progress, diverging: Mask | None = None) -> None:
        """The same in place, so that an interrupt leaves the draws so far."""
        self.draws, self.diverging = draws, diverging
        if draws.shape[1]:
            self.first_draw, self.thin = self.step + thin, thin
        self.advance(thin * draws.shape[1], bar)
        self.draws, self.diverging = draws[:, :0].copy(), None

    def advance(self, steps: int, bar: Progress) -> None:
        """Take this many steps, or fewer if no chain is left."""
        end, sampler = self.step + steps, self.sampler
        while self.step < end:
            live = np.flatnonzero((self.diverged_at < 0) & (self.hit_at < 0)).astype(np.uint64)
            if not len(live):
                return
            count, began = min(self._stride, end - self.step), time.perf_counter()
            sizes = scheduled("step_size", sampler._step_sizes, self.step, self.step + count)
            heats = scheduled("temperature", sampler.temperature, self.step, self.step + count)
            with reraising:
                core.advance_chains(self._walkers, self, live, count, sizes, heats)
            self.step += count
            # How the steps are sliced changes no result.
            factor = min(_SLICE / (time.perf_counter() - began + 1e-9), 16)
            if count == self._stride or factor < 1:
                self._stride = max(int(count * factor), 1)
            if self.step == self.start + 1 and sampler._exact:
                self._require_density()
            bar.update(self.step - self.start)

    def _require_density(self) -> None:
        """MALA and HMC stop a chain at once if its density is zero or undefined."""
        for chain in np.flatnonzero(self.diverged_at == self.start + 1):
            value = self.potential._evaluate(self.x[[chain]], gradient=False)[0]
            if not value < np.inf:
                raise ValueError(
                    f"the potential is {value} at x0 of chain {chain}, so the density there is "
                    f"{'zero' if value > 0 else 'undefined'}; start {self.sampler._rule[0]} where "
                    "it is finite"
                )

    def checked(self, result: _Result) -> _Result:
        """Return `result`, and warn if some chains diverged or stuck. Raise if all diverged."""
        lost = np.flatnonzero(self.diverged_at > self.start)
        advice = self._advice(lost)
        if self.diverged_at.min() >= 0:
            chain = int(self.diverged_at.argmin())
            step = int(self.diverged_at[chain])
            message = f"every chain diverged, first chain {chain} at step {step}; {advice}"
            raise DivergenceError(message, step, result)
        if len(lost):
            where = (
                f"chains {listing(lost)} at steps" if len(lost) > 1 else f"chain {lost[0]} at step"
            )
            self._warn(
                f"{len(lost)} of {len(self.x)} chains diverged: {where} "
                f"{listing(self.diverged_at[lost])}; {advice}"
            )
        self._warn_if_stuck()
        return result

    def _warn(self, message: str) -> None:
        self.warned = True
        warn_unconverged(message)

    def _advice(self, lost: Indices) -> str:
        """What to do about these chains, which stand where they took their last finite step."""
        if not len(lost):
            return "they had done so before this call, so start new ones"
        chain = lost[self.diverged_at[lost].argmin()]
        gradient = self.potential._evaluate(self.x[[chain]], gradient=True)
        found = f"the gradient is {'NaN' if np.isnan(gradient).any() else 'infinite'}"
        if self.diverged_at[chain] == self.start + 1 and not np.isfinite(gradient).all():
            return f"{found} at x0 of chain {chain}; check the potential there, or start elsewhere"
        advice = "lower step_size, or precondition"
        if np.isnan(gradient).any():
            point = np.array2string(self.x[chain], precision=4, threshold=6)
            return f"{found} at {point}; keep chains from such points with a domain, or {advice}"
        return advice

    def _warn_if_stuck(self) -> None:
        if self.sampler.temperature == 0:  # descent may rightly come to rest at a domain's edge
            return
        for since, accepted in self._marks:
            idle, steps = self.accepted == accepted, self.step - since
            if not np.count_nonzero(idle):
                continue
            stuck = np.flatnonzero(idle & (self.diverged_at < 0) & (self.hit_at < 0))
            together = idle.all() and steps * len(stuck) >= _STUCK_TOGETHER
            if together or (len(stuck) and steps >= _STUCK_ALONE):
                advice = "lower step_size, or start elsewhere"
                if self.sampler._exact:
                    advice += ", and check that the gradient is that of the value"
                self._warn(
                    f"{len(stuck)} of {len(self.x)} chains ({listing(stuck)}) accepted no proposal "
                    f"in steps {since + 1} to {self.step}, and so stood still; {advice}"
                )
                return


def _starts(x0: ArrayLike, dim: int | None, chains: int) -> Floats:
    chains = checks.integer("chains", chains, least=1)
    rows, shape = points("x0", x0, dim)
    if (np.ndim(x0) == 1 and len(shape) == 1) or len(shape) > 1 or not len(rows):
        size = dim or "dim"
        raise ValueError(f"x0 has shape {np.shape(x0)}; expected ({size},) or (chains, {size})")
    if len(rows) > 1 and chains not in (1, len(rows)):
        raise ValueError(f"chains is {chains}, but x0 holds {len(rows)}")
    if np.abs(rows).max() > 1e30:
        raise ValueError("x0 holds a value beyond 1e30, where a chain counts as diverged")
    chains = max(chains, len(rows))
    checks.require_memory(f"{chains} chains", chains * (2 * rows.shape[1] + _COUNTERS))
    return np.broadcast_to(rows, (chains, rows.shape[1])).copy()

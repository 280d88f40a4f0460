"""Hamiltonian Monte Carlo, and the settings that each of its chains keeps."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast._util.schedules import Schedule
from ibfast.langevin._metric import metric_arrays
from ibfast.langevin._points import fitted
from ibfast.langevin._samplers import Sampler

# The arrays of a chain's memory, as cpp/langevin/hmc.cpp describes them.
STEP_FACTOR, DURATION, LEAPFROG_STEPS, SHORTENING, AGE, ROOT = range(6)
QUARTER_TURN = math.pi / 2  # after which a standard normal has forgotten where it started
_USUAL_LEAPFROG_STEPS = 10
MOST_LEAPFROG_STEPS = 1024  # of a tuned trajectory


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class HMC(Sampler):
    """Hamiltonian Monte Carlo. A step is a leapfrog trajectory and a Metropolis test.

    Parameters
    ----------
    step_size : float or callable, optional
        Of a leapfrog step. By default each chain tunes its own during `burn_in`, along with its
        metric and the length of its trajectories, and then retries unstable trajectories with finer
        steps. Chains that are continued keep their settings, unless they burn in again.
    leaps : int, optional
        The mean number of leapfrog steps in a trajectory. By default it is tuned, up to 1,024, or
        is 10 beside a `step_size`.
    preconditioner : array_like of shape (dim,) or (dim, dim), optional
        The metric, or the one that tuning starts from. The target's covariance is ideal.
    temperature, max_move
        As for `MALA`.

    Examples
    --------
    >>> uneven = lv.Quadratic([1e6, 1e-6])
    >>> chains = lv.sample(uneven, [0, 0], lv.HMC(), steps=3000, burn_in=500, chains=4)
    >>> np.log10(chains.draws.std(axis=(0, 1))).round(1)
    array([-3.,  3.])
    """

    step_size: Schedule | None = None  # type: ignore[assignment]
    _: dataclasses.KW_ONLY
    leaps: int | None = None

    _exact = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.leaps is not None:
            checks.integer("leaps", self.leaps, least=1)

    @property
    def _step_sizes(self) -> Schedule:
        return 1.0 if self.step_size is None else self.step_size

    @property
    def _tunes(self) -> bool:
        return self.step_size is None

    @property
    def _rule(self) -> tuple[str, bool]:
        return "HMC", self._tunes

    def _metric_arrays(self, dim: int) -> int:
        return dim if np.ndim(self._root) == 2 else metric_arrays(dim) if self._tunes else 1  # type: ignore[arg-type]

    def _remember(self, memory: Floats, earlier: Any) -> None:
        tunes, (_, arrays, dim) = self._tunes, memory.shape
        dense, kept = arrays == ROOT + dim, 0 if earlier is None else earlier.shape[1]
        # A diagonal metric is one of low rank too.
        if tunes and (kept == arrays or (kept == ROOT + 1 and not dense)):
            memory[:, :kept] = earlier
        else:
            given = self._root
            root = np.ones(dim) if given is None else fitted("preconditioner", given, dim)
            root = np.diag(root) if dense and root.ndim == 1 else np.atleast_2d(root.T)
            memory[:, ROOT : ROOT + len(root)] = root
            memory[:, [STEP_FACTOR, SHORTENING], 0] = 1
            memory[:, DURATION, 0], memory[:, AGE, 0] = QUARTER_TURN, tunes
        memory[:, LEAPFROG_STEPS, 0] = self.leaps or (0 if tunes else _USUAL_LEAPFROG_STEPS)

    def _require_tuned(self, memory: Floats) -> None:
        if memory[:, AGE, 0].any():
            raise ValueError(
                "HMC() tunes itself during a burn-in; expected lv.sample(..., burn_in=500), an x0 "
                "that such a call returned, or HMC(step_size)"
            )


def leapfrog_steps(memory: Floats, curvature: float = 0) -> int:
    """How many the first tuned chain wants in a trajectory, before any limit.

    Where the potential has at least this `curvature`, a quarter of that period is enough.
    """
    own, root = memory[0, :, 0], memory[0, ROOT:]
    variances = np.square(root if len(root) == root.shape[1] else root[:1]).sum(axis=0)
    frequency = max(math.sqrt(curvature * np.median(variances)), QUARTER_TURN / own[DURATION])
    return int(own[LEAPFROG_STEPS] or QUARTER_TURN / frequency / own[STEP_FACTOR])


def refine(memory: Floats) -> None:
    """Give tuned chains finer and longer trajectories, for places that the burn-in never saw."""
    memory[:, STEP_FACTOR, 0] /= 2
    memory[:, DURATION, 0] *= 2

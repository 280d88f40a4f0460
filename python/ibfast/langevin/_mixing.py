"""How long chains take to forget their start."""

from __future__ import annotations

import math

from numpy.typing import ArrayLike

from ibfast._util import checks
from ibfast._util.errors import warn_unconverged
from ibfast._util.progress import Progress
from ibfast.langevin._ensemble import Ensemble
from ibfast.langevin._gibbs import on_grid
from ibfast.langevin._landscape import Landscape
from ibfast.langevin._potentials import Potential
from ibfast.langevin._samplers import Sampler
from ibfast.langevin._sets import Set, checked_set

_SPACING = 1.02  # of the steps at which the distance is measured


def mixing_time(
    potential: Potential,
    x0: ArrayLike,
    sampler: Sampler,
    domain: Set,
    *,
    tol: float = 0.25,
    max_steps: int = 1_000_000,
    chains: int = 4096,
    bins: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> float:
    """Estimate the steps until a chain's position is within `tol` of the Gibbs distribution.

    The distance is `Gibbs.distance` of many chains, in one or two dimensions. It is no bound:
    binning shrinks the distance, and so the time, while sampling noise adds to both.

    Parameters
    ----------
    domain : a bounded set
    tol : float
        It has to be well above the sampling noise, which is 0.025 for 4,096 chains on a line.
    max_steps : int
        If that is not enough, the result is infinite, with a warning.
    bins : int, optional
        As for `Gibbs.distance`.
    potential, x0, sampler, chains, seed, threads, progress
        As for `sample`. The sampler's temperature is a positive number.

    Examples
    --------
    >>> 100 < lv.mixing_time(lv.Quadratic(1), [3], lv.SGLD(0.01), lv.Box(-6, 6)) < 200
    True
    """
    tol, max_steps = checks.tolerance(tol), checks.counter("max_steps", max_steps, bits=56)
    bar, domain = Progress(progress, "mixing time", max_steps), checked_set("domain", domain)
    run = Ensemble(potential, x0, sampler, chains, seed, threads, domain)
    temperature = checks.positive("the sampler's temperature", sampler.temperature)
    goal = on_grid(Landscape(potential, domain, temperature, run.x.shape[1]), None)
    with bar:
        while (distance := goal.distance(run.x, bins=bins)) > tol:
            if run.step == max_steps or run.diverged_at.min() >= 0:
                run.checked(math.inf)
                warn_unconverged(
                    f"the distance is {distance:.3g} after {run.step} steps, above tol={tol:g}; "
                    "raise max_steps, unless the step size's bias or too few chains keep it there"
                )
                return math.inf
            run.advance(min(int(run.step * _SPACING) + 1, max_steps) - run.step, bar)
    return run.checked(float(run.step))

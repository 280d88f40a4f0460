"""Three uses of chains: to sample, to minimise, and to time an escape."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ibfast._util import checks
from ibfast._util.errors import warn_unconverged
from ibfast._util.progress import Progress
from ibfast.langevin._diagnostics import COPIES, FEWEST_DRAWS
from ibfast.langevin._ensemble import Ensemble
from ibfast.langevin._hmc import HMC
from ibfast.langevin._potentials import Potential
from ibfast.langevin._results import Chains, HittingTimes, Minimum
from ibfast.langevin._samplers import Sampler
from ibfast.langevin._sets import Set, checked_set
from ibfast.langevin._tuning import burn


def sample(
    potential: Potential,
    x0: ArrayLike | Chains,
    sampler: Sampler,
    *,
    steps: int,
    chains: int = 1,
    burn_in: int = 0,
    thin: int = 1,
    domain: Set | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Chains:
    """Draw from the density that is proportional to ``exp(-potential / temperature)``.

    Draws follow it only once the chains have mixed: see the result's `converged`. Those of
    `SGLD` and `SGHMC` also have a bias, which shrinks with the step size.

    Parameters
    ----------
    potential : a potential, such as `LogisticRegression` or `Custom`
    x0 : array_like of shape (dim,) or (chains, dim), or Chains
        Earlier chains continue exactly, on their own seed unless `seed` is another than 0.
    sampler : HMC, MALA, SGLD or SGHMC
    steps : int
        For this call, `burn_in` included.
    chains : int
        How many start from a single point.
    burn_in, thin : int
        Keep the positions after steps ``burn_in + thin``, ``burn_in + 2 * thin`` and so on.
    domain : a set, optional
        A proposal outside it is rejected, and the chain stays put.
    seed : int
        A chain's draws depend on the seed and its own number, not on how many others there are,
        unless a `Custom` potential draws random numbers of its own.
    threads : int, optional
        The most threads to spread the chains over. The result does not depend on it.
    progress : bool, optional
        By default a bar appears on a terminal or in a notebook, after a second.

    Returns
    -------
    Chains

    Raises
    ------
    DivergenceError
        If every chain diverges. If only some do, they stop with a warning.
    ValueError
        If MALA or HMC starts where the density is zero.

    Warns
    -----
    ConvergenceWarning
        If the draws of `HMC` have not `converged`. With any sampler, if chains accept no proposal,
        or none after `burn_in`.

    Examples
    --------
    >>> result = lv.sample(lv.Quadratic(4), [0], lv.MALA(0.2), steps=20_000, chains=8, burn_in=100)
    >>> print(result.draws.shape, result.draws.std().round(1))
    (8, 19900, 1) 0.5
    """
    steps, thin = checks.counter("steps", steps, bits=56), checks.integer("thin", thin, least=1)
    if (burn_in := checks.integer("burn_in", burn_in, least=0)) > steps:
        raise ValueError(f"burn_in is {burn_in}; expected at most steps, which is {steps}")
    bar = Progress(progress, "sample", steps)
    run = Ensemble(potential, x0, sampler, chains, seed, threads, domain)
    kept = (steps - burn_in) // thin
    hamiltonian = isinstance(sampler, HMC)
    room = kept * (run.x.size + hamiltonian * COPIES * len(run.x))  # HMC's draws are judged
    run.require_room(f"keeping {kept} draws (see thin)", room)
    diverging = np.zeros((len(run.x), kept), bool) if hamiltonian else None
    with bar:
        burn(run, burn_in, bar)
        draws = run.draw(steps - burn_in, thin, bar, diverging)
    ends = np.where(run.diverged_at < 0, run.step, run.diverged_at)
    rate = run.accepted.sum() / max(np.maximum(ends - run.start, 0).sum(), 1)
    resume = {"seed": run.seed, "rule": sampler._rule, "memory": run.memory, "diverging": diverging}
    result = Chains(draws, run.x, run.diverged_at, rate, run.start + steps, resume, run.divergences)
    run.checked(result)
    # A call that only tunes the chains, or moves them on, keeps too little to judge.
    judged = hamiltonian and (kept >= FEWEST_DRAWS or run.divergences.any())
    if judged and not run.warned and not result.converged:
        warn_unconverged(f"the draws cannot be trusted: {result._fault}")
    return result


def minimize(
    potential: Potential,
    x0: ArrayLike | Chains,
    sampler: Sampler,
    *,
    steps: int,
    chains: int = 1,
    domain: Set | None = None,
    seed: int = 0,
    check_every: int = 1,
    threads: int | None = None,
    progress: bool | None = None,
) -> Minimum:
    """Return the best point that each chain visits, its start included.

    Parameters
    ----------
    check_every : int
        Look at the value only this often. Values use all the data, even with minibatches.
    potential, x0, sampler, steps, chains, domain, seed, threads, progress
        As for `sample`.

    Returns
    -------
    Minimum

    Examples
    --------
    >>> tilted = lv.Polynomial([1, 0.3, -2, 0, 1])  # the deeper well is on the left
    >>> lv.minimize(tilted, [1], lv.SGLD(0.01, temperature=0.5), steps=20_000).best.round(2)
    array([-1.04])
    """
    steps = checks.counter("steps", steps, bits=56)
    every = checks.integer("check_every", check_every, least=1)
    bar = Progress(progress, "minimize", steps)
    run = Ensemble(potential, x0, sampler, chains, seed, threads, domain)
    sampler._require_tuned(run.memory)
    values = potential._evaluate(run.x, gradient=False)
    run.best_x, run.best_value = run.x.copy(), np.where(np.isnan(values), np.inf, values)
    run.thin = min(every, max(steps, 1))
    run.first_draw = run.step + (steps - 1) % run.thin + 1  # so that the last step is seen
    with bar:
        run.advance(steps, bar)
    return run.checked(Minimum(run.best_x, run.best_value, run.diverged_at))


def hitting_times(
    potential: Potential,
    x0: ArrayLike | Chains,
    sampler: Sampler,
    target: Set,
    *,
    max_steps: int,
    chains: int = 1,
    domain: Set | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> HittingTimes:
    """Count the steps until each chain first stands in `target`.

    Parameters
    ----------
    target : a set, such as `Ball` or `Sublevel`
    max_steps : int
        A chain that has not arrived by then gets an infinite time.
    potential, x0, sampler, chains, domain, seed, threads, progress
        As for `sample`.

    Returns
    -------
    HittingTimes

    Examples
    --------
    >>> descent = lv.SGLD(0.5, temperature=0)  # halves x
    >>> lv.hitting_times(lv.Quadratic(1), [8], descent, lv.Ball(0, 1), max_steps=10).steps
    array([3.])
    """
    max_steps = checks.counter("max_steps", max_steps, bits=56)
    target = checked_set("target", target)
    bar = Progress(progress, "hitting times", max_steps)
    run = Ensemble(potential, x0, sampler, chains, seed, threads, domain, target)
    sampler._require_tuned(run.memory)
    run.hit_at[target._mask(run.x, potential) & (run.diverged_at < 0)] = run.start
    with bar:
        run.advance(max_steps, bar)
    steps = np.where(run.hit_at < 0, np.inf, run.hit_at - run.start)
    return run.checked(HittingTimes(steps, run.x, run.diverged_at))

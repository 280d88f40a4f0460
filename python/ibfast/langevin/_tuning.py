"""The burn-in, in which each chain of HMC learns its metric from windows of its own draws.

The step size is tuned in the native loop.
"""

import numpy as np

from ibfast._util.blas import serial_blas
from ibfast._util.checks import Floats
from ibfast._util.progress import Progress
from ibfast._util.schedules import value_at
from ibfast.langevin._ensemble import Ensemble
from ibfast.langevin._hmc import AGE, DURATION, QUARTER_TURN, ROOT, STEP_FACTOR
from ibfast.langevin._metric import FEWEST_DRAWS, fit_metric

_METRIC_SHARE = 0.75  # of the burn-in. The rest settles the step size for the last metric
_SHORTEST_WINDOW, _MOST_DRAWS = 8, 512  # more draws would improve the metric by little
_FEWEST_DRAWS, _MOST_VALUES = 32, 2**22  # long chains keep fewer draws of a window, to save memory
_COPIES = 8  # of its draws, that learning a metric takes
_MATURE = 20  # an age of the tuning, at which a rejection shortens the step by a sixth
_FRESH_STEP = 0.5  # about right under a good metric


def burn(run: Ensemble, steps: int, bar: Progress, *, pooled: bool = False) -> None:
    """Take steps whose positions are not kept.

    If `pooled`, the chains share one metric and the least of their step sizes. That suits targets
    whose shape changes from place to place, but makes each chain's draws depend on the others.
    """
    if steps:
        _tune(run, steps, bar, pooled) if run.sampler._tunes else run.advance(steps, bar)
        run.mark()
    run.sampler._require_tuned(run.memory)


def _tune(run: Ensemble, steps: int, bar: Progress, pooled: bool) -> None:
    """Take these steps, in windows that double in length, and leave the chains' settings fixed."""
    ends, begun = [int(_METRIC_SHARE * steps)], run.step
    while ends[0] >= 2 * _SHORTEST_WINDOW:
        ends.insert(0, ends[0] // 2)
    chains, dim = run.x.shape
    most = min(max(_MOST_VALUES // dim, _FEWEST_DRAWS), _MOST_DRAWS)
    held = min(most, steps // 2) * dim * (chains + _COPIES * (chains if pooled else 1))
    run.require_room(f"tuning {chains} chains of {dim} coordinates", held)
    run.memory[:, AGE, 0] = 1
    for end in ends if ends[0] >= _SHORTEST_WINDOW else ():
        length = begun + end - run.step
        _adapt(run, run.draw(length, -(-length // most), bar), pooled)
    _settle(run, begun + steps - run.step, bar, pooled)


def retune(run: Ensemble, steps: int, bar: Progress) -> None:
    """Adjust the step size of pooled chains to a new length of trajectory."""
    run.memory[:, AGE, 0] = _MATURE
    _settle(run, steps, bar, pooled=True)
    run.mark()


def _settle(run: Ensemble, steps: int, bar: Progress, pooled: bool) -> None:
    run.advance(steps, bar)
    run.memory[:, AGE, 0] = 0
    if pooled:
        run.memory[:, STEP_FACTOR, 0] = run.memory[:, STEP_FACTOR, 0].min()


def _adapt(run: Ensemble, draws: Floats, pooled: bool) -> None:
    """Improve the metrics of all live chains, from one window's draws."""
    temperature = value_at("temperature", run.sampler.temperature, run.step)
    live = np.flatnonzero(run.diverged_at < 0)
    for group in [live] if pooled and len(live) else live[:, None]:
        points = np.concatenate(draws[group])
        gradients = run.potential._gradients_at(points)
        with serial_blas(), np.errstate(all="ignore"):
            _learn(run.memory[group[0]], points, gradients, temperature)
        run.memory[group] = run.memory[group[0]]


def _learn(memory: Floats, draws: Floats, gradients: Floats, temperature: float) -> None:
    """Improve one chain's metric, and start tuning its step afresh."""
    distinct = 1 + int(np.diff(draws, axis=0).any(axis=1).sum())
    x, g = ((v - v.mean(axis=0)) / np.sqrt(len(v) * temperature) for v in (draws, gradients))
    if (
        distinct >= FEWEST_DRAWS
        and (widest := fit_metric(memory[ROOT:], x, g, distinct)) is not None
    ):
        memory[[DURATION, STEP_FACTOR, AGE], 0] = QUARTER_TURN * max(widest, 1), _FRESH_STEP, 1

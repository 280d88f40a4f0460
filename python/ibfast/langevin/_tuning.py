"""The burn-in, in which each chain of HMC learns its metric from windows of its own draws.

The metric M solves M cov(gradients) M = cov(draws). For a Gaussian that is the inverse Hessian,
exactly, however poorly the draws have mixed: so a few short windows undo any scaling of the data.
The step size is tuned in the native loop.
"""

import numpy as np

from ibfast._util.blas import serial_blas
from ibfast._util.checks import Floats
from ibfast._util.progress import Progress
from ibfast._util.schedules import value_at
from ibfast.langevin._ensemble import Ensemble
from ibfast.langevin._hmc import AGE, DURATION, QUARTER_TURN, ROOT, STEP_FACTOR

_METRIC_SHARE = 0.75  # of the burn-in. The rest settles the step size for the last metric
_SHORTEST_WINDOW, _MOST_DRAWS = 8, 512  # more draws would improve the metric by little
_FEWEST_DRAWS, _MOST_VALUES = 32, 2**22  # long chains keep fewer draws of a window, to save memory
_COPIES = 8  # of its draws, that learning a metric takes
# Added to the gradients' variance, where the draws' is 1. Along a flat direction it lets the metric
# reach 1,000 times as far as the draws did, and no further.
_RIDGE = 1e-12
_CREEPING, _UNSEEN = 0.7, 3  # a correlation of successive draws, and a factor for what they missed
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
    run.advance(begun + steps - run.step, bar)
    run.memory[:, AGE, 0] = 0
    if pooled:
        run.memory[:, STEP_FACTOR, 0] = run.memory[:, STEP_FACTOR, 0].min()


def _adapt(run: Ensemble, draws: Floats, pooled: bool) -> None:
    """Improve the metrics of all live chains, from one window's draws."""
    temperature = value_at("temperature", run.sampler.temperature, run.step)
    live = np.flatnonzero(run.diverged_at < 0)
    for group in [live] if pooled and len(live) else live[:, None]:
        points = np.concatenate(draws[group])
        gradients = run.potential._evaluate(points, gradient=True).reshape(points.shape)
        with serial_blas(), np.errstate(all="ignore"):
            _learn(run.memory[group[0]], points, gradients, temperature)
        run.memory[group] = run.memory[group[0]]


def _learn(memory: Floats, draws: Floats, gradients: Floats, temperature: float) -> None:
    """Improve one chain's metric. The work is done under the old one, where rounding is mild."""
    distinct = 1 + np.count_nonzero(np.diff(draws, axis=0).any(axis=1))
    if distinct < _SHORTEST_WINDOW // 2:
        return
    columns, (count, dim) = memory[ROOT:], draws.shape
    x, g = ((v - v.mean(axis=0)) / np.sqrt(count * temperature) for v in (draws, gradients))
    dense = len(columns) > 1
    x, g = (
        (np.linalg.solve(columns.T, x.T).T, g @ columns.T) if dense else (x / columns, g * columns)
    )
    spreads = np.linalg.norm(x, axis=0)
    scales = spreads * ((spreads * np.linalg.norm(g, axis=0)) ** 2 + _RIDGE) ** -0.25
    if not np.all((scales > 0) & (scales < np.inf)):
        return
    if dense and distinct > 2 * dim:
        triangle = np.asarray(np.linalg.qr(x, "r"))
        _, stiffness, directions = np.linalg.svd(g @ triangle.T, full_matrices=False)
        widths = (stiffness**2 + _RIDGE) ** 0.25
        columns[:], widest = directions / widths[:, None] @ triangle @ columns, widths[0]
    else:
        columns *= scales[:, None] if dense else scales
        courses, lengths, _ = np.linalg.svd(x / scales, full_matrices=False)
        # Noise alone stretches the widest direction of so few draws by this much. And if the chain
        # only crept along that direction, then it has not seen the ends.
        widest = lengths[0] - np.sqrt(dim / count)
        widest *= _UNSEEN if courses[1:, 0] @ courses[:-1, 0] > _CREEPING else 1
    memory[[DURATION, STEP_FACTOR, AGE], 0] = QUARTER_TURN * max(widest, 1), _FRESH_STEP, 1

"""Where a predictor's mass lies: in which singular values, or in which blocks of a group."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ibfast._comparison import Comparison
from ibfast._problem.vectors import unit
from ibfast._util.checks import integer
from ibfast.networks import GroupConvolutional
from ibfast.plot._axes import axes, spans_decades
from ibfast.plot._convergence import run_of
from ibfast.plot._text import legend

_LABELLED = 24  # blocks, beyond which their sizes would overlap
_STILL = 1e-3  # of the whole change; the time axis starts a decade before that is reached


def singular_values(result: Any, *, count: int = 10, ax: Axes | None = None) -> Axes:
    """Draw the largest singular values of a run's predictor against time.

    They are the predictor's own if the run kept it, as with ``keep="predictor"``, and else those of
    its direction. Rings at the end mark those of a comparison's solution. Of a history that was too
    large to keep its directions, only the end is drawn.

    Parameters
    ----------
    result : Run or Comparison
        Of a `MatrixFactorization`, or of any network whose predictor is a matrix.
    count : int
    ax : matplotlib axes, optional
    """
    run, count = run_of(result), integer("count", count, least=1)
    if np.ndim(run.predictor) < 2:
        raise ValueError(f"result is a run of {run.net!r}, whose predictor is not a matrix")
    kept, log_times = "predictor" in run.history, run.history["log_time"]
    matrices = run.history.get("predictor" if kept else "direction", run.direction[None])
    values = np.linalg.svdvals(matrices.reshape(*matrices.shape[:2], -1))[:, :count]
    # A classifier's clock runs as the inverse of its loss, so its steps say more.
    timed = run.classes is None
    places, ax = np.exp(log_times) if timed else run.history["step"], axes(ax)
    places = places[-len(values) :]
    moved = np.abs(values - values[0]).max(axis=1) >= _STILL * np.ptp(values, axis=0).max()
    shown = (places > 0) & (places >= places[moved.argmax()] / 10)
    ax.plot(places[shown], values[shown], marker="." if len(values) == 1 else "")
    if isinstance(result, Comparison) and result.solution is not None:
        goal = result.solution._limit.reshape(len(run.predictor), -1)
        wanted = np.linalg.svdvals(goal)
        wanted = (wanted if kept and timed else unit(wanted) * np.linalg.norm(matrices[-1]))[:count]
        ax.scatter(
            np.full(len(wanted), places[-1]),
            wanted,
            facecolors="none",
            edgecolors="k",
            label="solver",
            zorder=3,
        )
    name = "singular values" if kept else "singular values of the direction"
    ax.set(xlabel="time" if timed else "step", ylabel=name)
    ax.set_xscale("log" if spans_decades(places[shown]) else "linear")
    legend(ax)
    return ax


def blocks(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the share of a predictor's squared norm in each representation of its group.

    The trivial one comes first, and each is labelled with its size over the real numbers. Rings
    mark the shares of a comparison's solution.

    Parameters
    ----------
    result : Run or Comparison
        Of a `GroupConvolutional`.
    ax : matplotlib axes, optional
    """
    run = run_of(result)
    if not isinstance(run.net, GroupConvolutional):
        raise ValueError(f"result is a run of {run.net!r}; expected one of a GroupConvolutional")
    found, ax = run.net._blocks(run.predictor.shape), axes(ax)
    places = np.arange(len(found.sizes))
    ax.bar(places, np.square(found.stack(run.direction)).sum(axis=(1, 2)), label="trained")
    if isinstance(result, Comparison) and result.solution is not None:
        shares = np.square(found.stack(unit(result.solution._limit))).sum(axis=(1, 2))
        ax.scatter(places, shares, facecolors="none", edgecolors="tab:red", label="predicted")
        legend(ax)
    if labelled := len(places) <= _LABELLED:
        ax.set_xticks(places, map(str, found.sizes))
    ax.set(xlabel="block, by its size" if labelled else "block", ylabel="share of the squared norm")
    return ax

"""How training approaches its limit."""

from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes

from ibfast._comparison import Comparison, distances
from ibfast._util.checks import Floats, instance
from ibfast.plot._axes import axes
from ibfast.training import Run


def convergence(result: Comparison, *, runs: Iterable[Run] = (), ax: Axes | None = None) -> Axes:
    """Draw the distance to the predicted direction, against the growth of the weights.

    That growth is the one measure of progress that steps of any kind and the flow share. A model
    that is not linear has no such direction, so its normalised margin is drawn.

    Parameters
    ----------
    result : Comparison
        Where it has no solution, the distance is to the end of its own run.
    runs : iterable of Run
        More runs on the same data, such as plain and normalised descent. A dot marks each end.
    ax : matplotlib axes, optional

    Examples
    --------
    >>> X, y = ib.datasets.make_separable(16, 32)
    >>> net, rules = ib.Convolutional(2), (ib.GD(0.01), ib.GD(0.01, normalized=True))
    >>> runs = [ib.train(net, X, y, optimizer=rule) for rule in rules]
    >>> ib.plot.convergence(ib.compare(net, X, y), runs=runs).get_legend_handles_labels()[1]
    ['flow', 'plain descent', 'normalised descent']
    """
    result = instance("result", result, Comparison, "what ib.compare returns")
    others = [instance("an item of runs", run, Run, "a Run") for run in runs]
    if result.run.predictor is None:
        return _margins(result, others, axes(ax))
    goal, ax = (result.solution or result.run).predictor, axes(ax)
    for run in (result.run, *others):
        if run.predictor is None:
            raise ValueError(f"a run is of {run.net!r}, which has no linear predictor")
        if run.predictor.shape != goal.shape:
            raise ValueError(f"a run has shape {run.predictor.shape}; expected {goal.shape}")
        _draw(ax, run, distances(run.history["direction"], goal))
    ax.set(ylabel="distance to the limit", yscale="log")
    return _finished(ax, "lower left")


def _margins(result: Comparison, others: list[Run], ax: Axes) -> Axes:
    for run in (result.run, *others):
        if "normalized_margin" not in run.history:
            raise ValueError(f"a run is of {run.net!r}, which has no degree")
        _draw(ax, run, run.history["normalized_margin"])
    if solution := result.solution:
        ax.axhline(0.5 / solution.value, color="k", linestyle="--", linewidth=1, label="settled")
        if solution.lower_bound:
            ax.axhline(0.5 / solution.lower_bound, color="k", linestyle=":", label="global bound")
    ax.set(ylabel="normalised margin", ylim=(0, None))
    return _finished(ax, "lower right")


def _draw(ax: Axes, run: Run, values: Floats) -> None:
    label = "flow" if run._resume is None else run._resume["rule"]
    growth = run.history["log_norm"] - run.history["log_norm"][0]
    ax.plot(growth, values, "o-", markevery=[-1], label=label)


def _finished(ax: Axes, corner: Any) -> Axes:
    ax.set_xscale("symlog", linthresh=1, linscale=0.5)
    ax.set_xlabel("log of the weights' growth")
    ax.legend(fontsize="x-small", loc=corner)
    return ax

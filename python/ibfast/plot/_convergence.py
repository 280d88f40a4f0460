"""The course of training, and how it approaches its limit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ibfast._comparison import Comparison, distances
from ibfast._util.checks import Floats, instance, one_of
from ibfast.plot._axes import axes, progress_axis, spans_decades
from ibfast.plot._text import legend, name_artist
from ibfast.training import Run

_MOST_NAMED = 10  # curves, beyond which their colours repeat


def history(runs: Any, key: str = "log_loss", *, ax: Axes | None = None) -> Axes:
    """Draw one entry of each run's history against the step.

    Parameters
    ----------
    runs : Run or Comparison, or a list or dict of them
        A dict's keys name the curves. Otherwise up to ten are named by their optimisers. A column
        of a sweep's table will do, and its failed points are passed over.
    key : str
        Such as "error", "test_loss" or "normalized_margin"; see `Run`.
    ax : matplotlib axes, optional
        With the same axes, a second call adds another key.

    Examples
    --------
    >>> X, y = ib.datasets.make_separable(16, 32)
    >>> runs = {f"depth {L}": ib.train(ib.Diagonal(L), X, y, steps=50) for L in (2, 3)}
    >>> ib.plot.history(runs, "error").get_legend_handles_labels()[1]
    ['depth 2', 'depth 3']
    """
    given = (
        runs
        if isinstance(runs, Mapping)
        else dict(enumerate(runs if np.iterable(runs) else [runs]))
    )
    found = {name: run_of(one) for name, one in given.items() if one is not None}
    if not found:
        raise ValueError("runs is empty; expected at least one run")
    for run in found.values():
        curves = [name for name, values in run.history.items() if values.ndim == 1]
        one_of("key", key, curves)
    ax, title = axes(ax), key.replace("_", " ")
    earlier = [line for line in ax.lines if line.get_gid()]
    names = list(found) if given is runs else [name for _, name in _named(list(found.values()))]
    for run, name in zip(found.values(), names, strict=True):
        steps, values = run.history["step"], run.history[key]
        line = ax.plot(steps, values, marker="." * (len(steps) == 1), gid=title)[0]
        if given is runs or 1 < len(found) <= _MOST_NAMED:
            name_artist(line, name)
    titles = dict.fromkeys(str(line.get_gid()) for line in ax.lines if line.get_gid())
    for line in ax.lines if earlier and len(titles) > 1 else ():
        if (own := line.get_gid()) and not (label := str(line.get_label())).endswith(own):
            name_artist(line, own if label.startswith("_child") else f"{label}, {own}")
    values = np.concatenate([line.get_ydata() for line in ax.lines])
    logged = spans_decades(values) and not any(title.startswith("log ") for title in titles)
    ax.set(ylabel=", ".join(titles), yscale="log" if logged else "linear")
    progress_axis(ax, "step")
    legend(ax)
    return ax


def run_of(result: Any) -> Run:
    run = result.run if isinstance(result, Comparison) else result
    return instance("result", run, Run, "a Run or a Comparison")


def convergence(result: Comparison, *, runs: Iterable[Run] = (), ax: Axes | None = None) -> Axes:
    """Draw the distance to the predicted direction, against the growth of the weights.

    That growth is the one measure of progress that steps of any kind and the flow share. A model
    that is not linear has no such direction, so its normalised margin is drawn. Of a history
    that was too large to keep its directions, only the end is drawn.

    Parameters
    ----------
    result : Comparison
        Where it has no solution, the distance is to the end of its own run.
    runs : iterable of Run
        More runs on the same data, such as plain and normalised descent. A dot marks each end,
        and the legend gives the settings in which runs of one optimiser differ.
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
    goal, ax = result.solution._limit if result.solution else result.run.predictor, axes(ax)
    for run, name in _named([result.run, *others]):
        if run.predictor is None:
            raise ValueError(f"a run is of {run.net!r}, which has no linear predictor")
        if run.predictor.shape != goal.shape:
            raise ValueError(f"a run has shape {run.predictor.shape}; expected {goal.shape}")
        _draw(ax, run, name, distances(run.history.get("direction", run.direction[None]), goal))
    ax.set(ylabel="distance to the limit", yscale="log")
    return _finished(ax)


def _margins(result: Comparison, others: list[Run], ax: Axes) -> Axes:
    for run, name in _named([result.run, *others]):
        if "normalized_margin" not in run.history:
            raise ValueError(f"a run is of {run.net!r}, which has no degree")
        _draw(ax, run, name, run.history["normalized_margin"])
    if (solution := result.solution) and not result._decay:
        lines = ("settled", "--", solution.value), ("global bound", ":", solution.lower_bound)
        for label, style, cost in lines:
            if cost:
                margin = (2 * cost) ** (-result.run.net.degree / 2)
                ax.axhline(margin, color="k", linestyle=style, linewidth=1, label=label)
    ax.set(ylabel="normalised margin", ylim=(0, None))
    return _finished(ax)


def _named(runs: list[Run]) -> Iterator[tuple[Run, str]]:
    """Each run's optimiser, with the settings that tell it from others of that name."""
    kinds = ["flow" if run._resume is None else run._resume["rule"] for run in runs]
    settings = [run._optimizer.settings if run._optimizer else {} for run in runs]
    names = []
    for kind, own in zip(kinds, settings, strict=True):
        alike = [other for name, other in zip(kinds, settings, strict=True) if name == kind]
        keys = [key for key in own if any(other.get(key) != own[key] for other in alike)]
        names.append(", ".join([kind, *(f"{key}={own[key]}" for key in keys)]))
    for i, (run, name) in enumerate(zip(runs, names, strict=True)):
        yield run, f"{name} ({names[: i + 1].count(name)})" if names.count(name) > 1 else name


def _draw(ax: Axes, run: Run, label: str, values: Floats) -> None:
    norms = run.history["log_norm"]
    growth = norms - np.nan_to_num(norms[np.isfinite(norms).argmax()])  # a start may be zero
    name_artist(ax.plot(growth[-len(values) :], values, "o-", markevery=[-1])[0], label)


def _finished(ax: Axes) -> Axes:
    progress_axis(ax, "log of the weights' growth")
    legend(ax)
    return ax

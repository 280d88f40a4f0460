"""What a model does on one or two features."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from ibfast._comparison import Comparison
from ibfast._problem.labels import Targets, class_targets, label_array, matching_targets
from ibfast._problem.leads import Leads
from ibfast._util import checks, frames
from ibfast._util.checks import Floats
from ibfast.networks import ACTIVATIONS, MLP, Weights
from ibfast.plot._axes import axes
from ibfast.plot._text import LITERAL, legend, name_artist
from ibfast.solvers import Solution
from ibfast.training import Run, matched

_GRID, _ROOM = 300, 0.15  # points along an axis, and the share of the data's range around them
_NEAR = 1.05  # times a run's least margin, up to which its examples are ringed
_FAINT = 1e-2  # of the strongest neuron, below which one is not drawn
_DRAWN = "boundary"  # marks each result, so that a later call can count it
_STYLES = ("solid", "dashed", "dotted", "dashdot")
_COLOURS = colormaps["tab10"]


def boundary(
    result: Any, X: ArrayLike, y: ArrayLike, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the examples with each class's region or, for one feature, with the fitted curve.

    Rings mark the support or, for a run, the examples within 5% of its least margin. For two layers
    with a kink, a line marks where each neuron turns on. It has the colour of the class that the
    neuron speaks for, and is thicker for a stronger one. Of a comparison, the solution is drawn.

    Parameters
    ----------
    result : Run, Solution or Comparison
    X : array_like, shape (N, 2) or (N, 1)
        A DataFrame's columns are matched to a run's by name, and label the axes.
    y : array_like, shape (N,)
    label : str, optional
        For the legend, which then has a line for the boundary. It is drawn as it is.
    ax : matplotlib axes, optional
        A further result on the same axes adds only its boundary or its curve, in another style.

    Examples
    --------
    >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, -1, -1, 1]
    >>> ib.plot.boundary(ib.max_margin(X, y, ib.VariationNorm()), X, y).get_xlabel()
    'feature 0'
    """
    run = fitted if isinstance(fitted := getattr(result, "run", result), Run) else None
    X, y = matched(X, y, run)
    names = (run and run.feature_names) or frames.column_names(X)
    if not names or frames.are_positions(names):
        names = ["feature 0", "feature 1"]
    points = checks.examples(X).astype(np.float64)
    if points.shape[1:] not in ((1,), (2,)):
        raise ValueError(f"X has shape {points.shape}; expected one or two features")
    shown = (result.solution or result.run) if isinstance(result, Comparison) else result
    function, neurons = _model(shown, points.shape[1])
    outputs, labels = function(points), label_array(y, len(points))
    targets = _classes(run, labels, outputs)
    ax, reach = axes(ax), _ROOM * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    ticks = np.linspace(points.min(axis=0) - reach, points.max(axis=0) + reach, _GRID).T
    earlier = sum(artist.get_gid() == _DRAWN for artist in ax.artists)
    style: dict[str, Any] = {"linestyle": _STYLES[earlier % len(_STYLES)], "linewidth": 1}
    if len(ticks) == 1:
        heights = labels if targets is None else targets.signs * (targets.labels is None)
        points = np.column_stack([points, heights])
        ax.plot(ticks[0], function(ticks.T), "k", **style)
        ax.set_ylabel("output")
    else:
        _regions(ax, ticks, function, targets, not earlier, style if label or earlier else None)
        ax.set_ylabel(names[1], **LITERAL)
    ax.add_artist(Artist()).set(gid=_DRAWN, visible=False)
    if label or earlier:
        name_artist(ax.plot([], [], "k", **style)[0], label or f"result {earlier + 1}")
    if earlier:
        legend(ax)
        return ax
    ax.set_xlabel(names[0], **LITERAL)
    ax.set_xlim(*ticks[0, [0, -1]])
    if neurons:
        _kinks(ax, neurons, len(ticks))
    _examples(ax, points, labels, targets)
    if targets is not None:
        ringed = points[_support(shown, outputs, targets)]
        ax.scatter(
            ringed[:, 0],
            ringed[:, 1],
            s=90,
            facecolors="none",
            edgecolors="k",
            label="support",
            zorder=4,
        )
    legend(ax)
    return ax


def _model(shown: Any, size: int) -> tuple[Callable[[Floats], Floats], Weights | None]:
    """Its outputs, and its weights if they are neurons with one kink each."""
    if isinstance(shown := getattr(shown, "_run", None) or shown, Run):
        net = shown.net
        simple = isinstance(net, MLP) and (net.depth, net.outputs) == (2, 1) and net.bias != "all"
        kinked = simple and ACTIVATIONS[net.activation].kinked
        return shown.decision_function, shown.weights if kinked else None
    solution = checks.instance("result", shown, Solution, "a Run, a Solution or a Comparison")
    if (weights := solution.weights) is not None and solution._tangent is None:
        two = MLP(2, bias=len(weights[0]) > size)
        return lambda points: two.forward(weights, points), weights
    if weights is None and solution.predictor.shape[-1] != size:
        raise ValueError(
            f"result has a predictor of shape {solution.predictor.shape}; X has {size}"
        )
    return solution.decision_function, None


def _classes(run: Run | None, labels: NDArray[Any], outputs: Floats) -> Targets | None:
    """None for real targets."""
    count = math.prod(outputs.shape[1:])
    if run is not None:
        if run.classes is None:
            return None
        return matching_targets(labels, len(labels), Targets(count, np.ones(0), run.classes))
    # A solution does not say which it is, but a fit returns its targets.
    fits = count == 1 and labels.dtype.kind in "iuf" and np.allclose(outputs, labels, 1e-4, 1e-6)
    if fits and not np.isin(labels, (-1, 1)).all():
        return None
    return class_targets(labels, len(labels), count)


def _regions(
    ax: Axes,
    ticks: Floats,
    function: Callable[[Floats], Floats],
    targets: Targets | None,
    filled: bool,
    style: dict[str, Any] | None,
) -> None:
    grid = np.stack(np.meshgrid(*ticks), axis=-1).reshape(-1, 2)
    outputs = function(grid).reshape(_GRID, _GRID, -1)
    ax.set_ylim(*ticks[1, [0, -1]])
    layers: list[tuple[Floats, Any, dict[str, Any]]] = [(outputs[..., 0], 12, {"alpha": 0.4})]
    if targets is not None:
        scores = np.dstack([-outputs, outputs]) if outputs.shape[2] == 1 else outputs
        leads = (scores[..., k] - np.delete(scores, k, 2).max(2) for k in range(scores.shape[2]))
        layers = [
            (lead, [0, lead.max()], {"colors": [_COLOURS(k % 10)], "alpha": 0.2})
            for k, lead in enumerate(leads)
            if lead.max() > 0
        ]
    for values, levels, paint in layers if filled else ():
        ax.contourf(*ticks, values, levels, **paint)
    # The other classes' edges also give the first one's.
    for values, levels, _ in layers[targets is not None :] if style else ():
        lines = {f"{key}s": value for key, value in (style or {}).items()}
        ax.contour(*ticks, values, levels if targets is None else [0], colors="k", **lines)


def _kinks(ax: Axes, weights: Weights, size: int) -> None:
    first, second = weights
    strengths = np.linalg.norm(first, axis=0) * np.abs(second)
    ax.autoscale_view()
    ax.set_autoscale_on(False)  # a kink may lie far from the data
    for j in np.flatnonzero((strengths > _FAINT * strengths.max()) & first[:size].any(axis=0)):
        normal = np.append(first[:size, j], 0)[:2]
        foot = -first[size:, j].sum() * normal / (normal @ normal)
        width, colour = 0.3 + 1.2 * strengths[j] / strengths.max(), _COLOURS(int(second[j] > 0))
        along = foot + np.array([-normal[1], normal[0]]) / np.linalg.norm(normal)
        ax.axline(tuple(foot), tuple(along), color=colour, linewidth=width, alpha=0.6)


def _examples(ax: Axes, points: Floats, labels: NDArray[Any], targets: Targets | None) -> None:
    if targets is None or targets.classes is None:
        ax.scatter(
            points[:, 0], points[:, 1], s=20, c=labels.reshape(len(points), -1)[:, 0], zorder=3
        )
        return
    places = targets.signs > 0 if targets.labels is None else targets.labels
    for k, name in enumerate(targets.classes):
        first, second = points[places == k].T
        name_artist(ax.scatter(first, second, s=20, color=_COLOURS(k % 10), zorder=3), name)


def _support(shown: Any, outputs: Floats, targets: Targets) -> NDArray[Any]:
    if isinstance(shown, Solution) and len(shown.dual) == len(outputs):
        return shown.support
    margins = Leads(targets).of(outputs.reshape(len(outputs), -1)).min(axis=1)
    return np.flatnonzero(margins <= max(_NEAR * margins.min(), 0))

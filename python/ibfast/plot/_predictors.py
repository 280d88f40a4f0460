"""A predictor and its spectrum."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from ibfast._comparison import Comparison
from ibfast._problem.vectors import unit
from ibfast._util.checks import Floats, finite_array, one_example
from ibfast.networks import NonLinear, Weights, checked_network, planes_of
from ibfast.plot._axes import axes
from ibfast.training import Run


def predictor(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a predictor's direction, as a curve or as an image: one for each output and channel.

    Of a `ConvNet` it draws the filters, and of an `MLP` the strongest neurons of the first layer.

    Parameters
    ----------
    result : Run, Solution, Comparison or array_like
    ax : matplotlib axes, optional
    """
    planes, ax, run = _planes(result), axes(ax), getattr(result, "run", result)
    name = "first layer" if isinstance(run, Run) and run.predictor is None else "predictor"
    if planes.ndim == 2:
        ax.plot(planes.T)
        ax.set(xlabel="position", ylabel=name)
    else:
        reach = np.abs(planes).max() or 1
        ax.imshow(_sheet(planes), cmap="RdBu_r", vmin=-reach, vmax=reach)
        ax.set(xticks=[], yticks=[], ylabel=name)
    return ax


def spectrum(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the moduli of a predictor's DFT: as stems, or as an image with zero in the middle.

    A comparison's run is laid over its solution, which shows as rings. Outputs and channels add
    up in squares, and so do the filters of a `ConvNet`, which stand in for its predictor.

    Parameters
    ----------
    result : Run, Solution, Comparison or array_like
    ax : matplotlib axes, optional
    """
    moduli, ax = _moduli(result), axes(ax)
    if moduli.ndim == 1:
        ax.vlines(np.arange(len(moduli)), 0, moduli, label="trained")
        ax.set(xlabel="frequency", ylabel="modulus", ylim=(0, None))
    else:
        rows, columns = (np.arange(size) - size // 2 for size in moduli.shape)
        ax.pcolormesh(columns, rows, moduli, cmap="Blues", norm=PowerNorm(0.5, vmin=0))
        ax.set(xlabel="frequency", ylabel="frequency", aspect="equal")
        ax.yaxis.set_inverted(True)
    if isinstance(result, Comparison) and getattr(result.solution, "predictor", None) is not None:
        assert result.solution is not None
        _ring(ax, _moduli(result, result.solution.predictor))
    return ax


def _sheet(planes: Floats) -> Floats:
    """Images side by side, in about as many rows as columns, with a blank line between them."""
    across = len(planes) if len(planes) < 3 else math.ceil(math.sqrt(len(planes)))
    padded = np.pad(planes, [(0, -len(planes) % across), (0, 1), (0, 1)], constant_values=np.nan)
    rows = padded.reshape(-1, across, *padded.shape[1:]).swapaxes(1, 2)
    return rows.reshape(-1, across * padded.shape[2])[:-1, :-1]


def _ring(ax: Axes, moduli: Floats) -> None:
    style: dict[str, Any] = {"facecolors": "none", "edgecolors": "tab:red", "label": "predicted"}
    if moduli.ndim == 1:
        ax.scatter(np.arange(len(moduli)), moduli, s=30, **style)
        ax.set_ylim(0, 1.1 * max(moduli.max(), ax.dataLim.ymax))
    else:
        # Of a dense spectrum only the peaks, or the rings would hide the run.
        least = max(0.01 * moduli.max(), np.sort(moduli, axis=None)[-60:][0])
        rows, columns = np.nonzero(moduli >= least)
        centre, sizes = np.array(moduli.shape) // 2, 25 + 90 * moduli[rows, columns] / moduli.max()
        ax.scatter(columns - centre[1], rows - centre[0], s=sizes, linewidths=0.7, **style)
    ax.legend(fontsize="x-small", loc="upper right")


def _planes(result: Any, beta: Floats | None = None) -> Floats:
    """The direction of the result's predictor, or of another like it, as a stack."""
    run = result.run if isinstance(result, Comparison) else result
    if isinstance(run, Run) and run.predictor is None:
        settled = getattr(getattr(result, "solution", None), "weights", None)
        return _first_layer(run, settled or run.weights)
    if getattr(result := run, "predictor", True) is None:
        raise ValueError("result has weights and no linear predictor; see ib.plot.boundary")
    beta = finite_array("result", getattr(result, "predictor", result)) if beta is None else beta
    beta = unit(one_example("result", beta, stacked=beta.ndim == 4).ravel()).reshape(beta.shape)
    if isinstance(result, Run):
        return checked_network(result.net)._planes(beta)
    return planes_of(beta if beta.ndim == 4 else beta[None])


def _first_layer(run: Run, weights: Weights) -> Floats:
    if not isinstance(run.net, NonLinear) or run._shape is None:
        raise ValueError(f"result is a run of {run.net!r}, which has no linear predictor")
    planes = run.net._first_layer(weights, run._shape)
    return unit(planes.ravel()).reshape(planes.shape)


def _moduli(result: Any, beta: Floats | None = None) -> Floats:
    planes = _planes(result, beta)
    if planes.ndim == 2:
        return np.asarray(np.linalg.norm(np.fft.rfft(planes, norm="ortho"), axis=0))
    return np.fft.fftshift(
        np.asarray(np.linalg.norm(np.fft.fft2(planes, norm="ortho"), axis=0), np.float64)
    )

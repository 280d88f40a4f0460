"""A predictor and its spectrum."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from ibfast._base.checks import Floats, one_example
from ibfast._base.vectors import unit
from ibfast._comparison import Comparison
from ibfast.plot._axes import axes


def predictor(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a predictor's direction, as a curve or as an image.

    Parameters
    ----------
    result : Run, Solution, Comparison or array_like
    ax : matplotlib axes, optional
    """
    beta, ax = _direction(result), axes(ax)
    if beta.ndim == 1:
        ax.plot(beta)
        ax.set(xlabel="position", ylabel="predictor")
    else:
        reach = np.abs(beta).max() or 1
        ax.imshow(beta, cmap="RdBu_r", vmin=-reach, vmax=reach)
        ax.set(xticks=[], yticks=[], ylabel="predictor")
    return ax


def spectrum(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the moduli of a predictor's DFT: as stems, or as an image with zero in the middle.

    A comparison's run is laid over its solution, which shows as rings.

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
    if isinstance(result, Comparison) and result.solution is not None:
        _ring(ax, _moduli(result.solution))
    return ax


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


def _direction(result: Any) -> Floats:
    result = result.run if isinstance(result, Comparison) else result
    beta = one_example("result", getattr(result, "predictor", result))
    return unit(beta.ravel()).reshape(beta.shape)


def _moduli(result: Any) -> Floats:
    beta = _direction(result)
    if beta.ndim == 1:
        return np.abs(np.fft.rfft(beta, norm="ortho"))
    return np.fft.fftshift(np.abs(np.fft.fft2(beta, norm="ortho")))

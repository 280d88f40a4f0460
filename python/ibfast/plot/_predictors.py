"""A predictor and its spectrum."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from ibfast._base.checks import Floats, one_example
from ibfast._base.vectors import unit
from ibfast.plot._axes import axes


def predictor(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a predictor's direction, as a curve or as an image.

    Parameters
    ----------
    result : Run or array_like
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

    Parameters
    ----------
    result : Run or array_like
    ax : matplotlib axes, optional
    """
    moduli, ax = _moduli(result), axes(ax)
    if moduli.ndim == 1:
        ax.vlines(np.arange(len(moduli)), 0, moduli, label="trained")
        ax.set(xlabel="frequency", ylabel="modulus", ylim=(0, None))
    else:
        rows, columns = (np.arange(size) - size // 2 for size in moduli.shape)
        ax.pcolormesh(columns, rows, moduli, cmap="magma_r", norm=PowerNorm(0.5, vmin=0))
        ax.set(xlabel="frequency", ylabel="frequency", aspect="equal")
        ax.yaxis.set_inverted(True)
    return ax


def _direction(result: Any) -> Floats:
    beta = one_example("result", getattr(result, "predictor", result))
    return unit(beta.ravel()).reshape(beta.shape)


def _moduli(result: Any) -> Floats:
    beta = _direction(result)
    if beta.ndim == 1:
        return np.abs(np.fft.rfft(beta, norm="ortho"))
    return np.fft.fftshift(np.abs(np.fft.fft2(beta, norm="ortho")))

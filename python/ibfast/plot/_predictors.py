"""A predictor and its spectrum."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from ibfast._comparison import Comparison
from ibfast._problem.vectors import unit
from ibfast._util.checks import Floats, finite_array, instance, one_example
from ibfast.networks import ConvNet, NonLinear, Tangent, Weights, checked_network, planes_of
from ibfast.plot._axes import axes
from ibfast.plot._text import LITERAL, legend, name_artist
from ibfast.training import Run

_SPECTRUM = "spectrum"  # marks what is drawn, so that a later call can count it
_FAINT = 1e-2  # of the largest neuron, below which one is not drawn
_NUDGE = 0.15  # of a frequency, between the stems of successive spectra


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
    if isinstance(run, Run) and isinstance(run.net, ConvNet) and (taps := run.net.kernel_size):
        # Without the zeros that pad the filters to an example's size.
        sizes = len(planes), *np.broadcast_to(taps, planes.ndim - 1)
        planes = planes[tuple(map(slice, sizes))]
    if planes.ndim == 2:
        ax.plot(planes.T)
        ax.set(xlabel="position", ylabel=name)
    else:
        reach = np.abs(planes).max() or 1
        ax.imshow(_sheet(planes), cmap="RdBu_r", vmin=-reach, vmax=reach)
        ax.set(xticks=[], yticks=[], ylabel=name)
    return ax


def spectrum(result: Any, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the moduli of a predictor's DFT: as stems, or as an image with zero in the middle.

    A comparison's run is laid over its solution, which shows as rings. Outputs and channels add
    up in squares, and so do the filters of a `ConvNet`, which stand in for its predictor.

    Parameters
    ----------
    result : Run, Solution, Comparison or array_like
    label : str, optional
        For the legend. It is drawn as it is, and not typeset.
    ax : matplotlib axes, optional
        Further spectra on the same axes get colours of their own: as stems beside the first, or
        as crosses on the image's peaks.
    """
    moduli, ax = _moduli(result), axes(ax)
    earlier = sum(artist.get_gid() == _SPECTRUM for artist in ax.collections)
    style: dict[str, Any] = {"gid": _SPECTRUM, "color": f"C{earlier}"}
    name = label or (f"trained, {earlier + 1}" if earlier else "trained")
    solved = result.solution._limit if isinstance(result, Comparison) and result.solution else None
    if moduli.ndim == 1:
        places = np.arange(len(moduli)) + _NUDGE * earlier % 1
        name_artist(ax.vlines(places, 0, moduli, **style), name)
    elif earlier:
        marker = "x+12"[(earlier - 1) % 4]
        name_artist(ax.scatter(*_peaks(moduli), marker=marker, linewidths=0.9, **style), name)
    else:
        _shade(ax, moduli, label)
    if solved is not None:
        _ring(ax, _moduli(result, solved), style["color"] if earlier else "tab:red")
    if moduli.ndim == 1:
        ax.set(xlabel="frequency", ylabel="modulus", ylim=(0, 1.1 * ax.dataLim.ymax or 1))
        ax.locator_params("x", integer=True)
    if earlier or label or solved is not None:
        legend(ax)
    return ax


def _sheet(planes: Floats) -> Floats:
    """Images side by side, in about as many rows as columns, with a blank line between them."""
    across = len(planes) if len(planes) < 3 else math.ceil(math.sqrt(len(planes)))
    padded = np.pad(planes, [(0, -len(planes) % across), (0, 1), (0, 1)], constant_values=np.nan)
    rows = padded.reshape(-1, across, *padded.shape[1:]).swapaxes(1, 2)
    return rows.reshape(-1, across * padded.shape[2])[:-1, :-1]


def neuron_spectra(result: Run | Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw a row for each first-layer neuron, with the share of its energy at each frequency.

    The rows are sorted by their strongest frequency, so neurons that each hold one make a
    staircase. Those below 1% of the largest are left out. Of an `Embedding`, it is the spectrum of
    the first token's table, and of a convolution that of each filter.

    Parameters
    ----------
    result : Run or Comparison
        Of a built-in network that is not linear, on signals or tokens. Of a comparison, the
        solution is drawn.
    ax : matplotlib axes, optional

    Examples
    --------
    >>> from ibfast.layers import Activation, Dense, Embedding
    >>> net = ib.Sequential(Embedding(5, 40), Activation("square"), Dense(5))
    >>> ib.plot.neuron_spectra(ib.settle(net, *ib.datasets.make_modular(5))).get_ylabel()
    'neuron'
    """
    run = instance("result", getattr(result, "run", result), Run, "a Run or a Comparison")
    if not isinstance(run.net, NonLinear) or run._shape is None:
        raise ValueError(f"result is a run of {run.net!r}; expected an MLP, ConvNet or Sequential")
    settled = getattr(getattr(result, "solution", None), "weights", None)
    neurons = run.net._first_layer(settled or run.weights, run._shape, None)
    if neurons.ndim > 2:
        raise ValueError("result is a run on images; expected signals, or use ib.plot.spectrum")
    energy = np.abs(np.fft.rfft(unit(neurons.ravel()).reshape(neurons.shape))) ** 2
    energy[:, 1 : (neurons.shape[1] + 1) // 2] *= 2  # these also stand for their mirror images
    totals = energy.sum(axis=1)
    if not (alive := totals > _FAINT**2 * totals.max()).any():
        raise ValueError("the first layer is all zero, so it has no spectrum")
    shares, ax = energy[alive] / totals[alive, None], axes(ax)
    shares = shares[np.lexsort((-shares.max(axis=1), shares.argmax(axis=1)))]
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="share of the neuron's energy")
    ax.locator_params(integer=True)
    ax.set(xlabel="frequency", ylabel="neuron")
    return ax


def _shade(ax: Axes, moduli: Floats, title: str | None) -> None:
    rows, columns = (np.arange(size) - size // 2 for size in moduli.shape)
    ax.pcolormesh(columns, rows, moduli, cmap="Blues", norm=PowerNorm(0.5, 0), gid=_SPECTRUM)
    ax.set(xlabel="frequency", ylabel="frequency", aspect="equal")
    if title:
        ax.set_title(title, **LITERAL)
    ax.yaxis.set_inverted(True)


def _ring(ax: Axes, moduli: Floats, colour: str) -> None:
    places = (np.arange(len(moduli)), moduli, 30) if moduli.ndim == 1 else _peaks(moduli)
    ax.scatter(*places, facecolors="none", edgecolors=colour, linewidths=0.8, label="predicted")


def _peaks(moduli: Floats) -> tuple[Any, Any, Any]:
    """Places and sizes of markers. Of a dense spectrum only the peaks, or they would hide it."""
    least = max(0.01 * moduli.max(), np.sort(moduli, axis=None)[-60:][0])
    rows, columns = np.nonzero((moduli >= least) & (moduli > 0))
    centre, sizes = np.array(moduli.shape) // 2, 25 + 90 * moduli[rows, columns] / moduli.max()
    return columns - centre[1], rows - centre[0], sizes


def _planes(result: Any, beta: Floats | None = None) -> Floats:
    """The direction of the result's predictor, or of another like it, as a stack."""
    run = result.run if isinstance(result, Comparison) else result
    if isinstance(run, Run) and run.predictor is None:
        settled = getattr(getattr(result, "solution", None), "weights", None)
        return _first_layer(run, settled or run.weights)
    if getattr(result := run, "predictor", True) is None:
        raise ValueError("result has weights and no linear predictor; see ib.plot.boundary")
    beta = (
        finite_array("result", getattr(result, "_limit", getattr(result, "predictor", result)))
        if beta is None
        else beta
    )
    beta = unit(one_example("result", beta, stacked=beta.ndim == 4).ravel()).reshape(beta.shape)
    if isinstance(result, Run):
        return checked_network(result.net)._planes(beta)
    return planes_of(beta if beta.ndim == 4 else beta[None])


def _first_layer(run: Run, weights: Weights) -> Floats:
    net = run.net.net if isinstance(run.net, Tangent) else run.net
    if not isinstance(net, NonLinear) or run._shape is None:
        raise ValueError(f"result is a run of {run.net!r}, which has no linear predictor")
    planes = net._first_layer(weights, run._shape)
    return unit(planes.ravel()).reshape(planes.shape)


def _moduli(result: Any, beta: Floats | None = None) -> Floats:
    planes = _planes(result, beta)
    if planes.ndim == 2:
        return np.asarray(np.linalg.norm(np.fft.rfft(planes, norm="ortho"), axis=0))
    return np.fft.fftshift(
        np.asarray(np.linalg.norm(np.fft.fft2(planes, norm="ortho"), axis=0), np.float64)
    )

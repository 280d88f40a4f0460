"""The paths of Langevin chains."""

import dataclasses

import numpy as np
from matplotlib.axes import Axes

from ibfast._util.checks import instance, integer
from ibfast.langevin import Chains
from ibfast.plot._axes import axes

_MOST = 8


def chains(result: Chains, *, coordinate: int = 0, ax: Axes | None = None) -> Axes:
    """Draw one coordinate of the first eight chains against the draw's number.

    The title gives its `r_hat` and `ess`, over all chains.

    Parameters
    ----------
    result : Chains
    coordinate : int
    ax : matplotlib axes, optional
    """
    draws = instance("result", result, Chains, "what lv.sample returns").draws
    if (coordinate := integer("coordinate", coordinate, least=0)) >= draws.shape[2]:
        raise ValueError(f"coordinate is {coordinate}; expected one below {draws.shape[2]}")
    ax = axes(ax)
    ax.plot(np.arange(draws.shape[1]), draws[:_MOST, :, coordinate].T, linewidth=0.6, alpha=0.8)
    one = dataclasses.replace(result, draws=draws[:, :, [coordinate]])  # spares judging the others
    title = f"r_hat = {one.r_hat[0]:.3f}, ess = {one.ess[0]:.0f}"
    ax.set(xlabel="draw", ylabel=f"x[{coordinate}]", title=title)
    return ax

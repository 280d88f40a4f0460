"""Where figures are drawn, and on what scale."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from ibfast._util.checks import instance

_WIDE = 100  # a log scale over a smaller ratio would have hardly a tick


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return instance("ax", ax, Axes, "matplotlib axes")
    # pyplot picks a backend and keeps figures alive, so it loads only when it is needed.
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def spans_decades(values: ArrayLike) -> bool:
    """Whether they call for a log scale."""
    finite = np.extract(np.isfinite(values), values)
    return bool(finite.size and finite.min() > 0 and finite.max() / _WIDE >= finite.min())


def progress_axis(ax: Axes, name: str) -> None:
    """Scale an x-axis that starts at 0: linearly for a short run, and by decades for a long one."""
    if spans_decades([max(ax.dataLim.xmin, 1), ax.dataLim.xmax]):
        ax.set_xscale("symlog", linthresh=1, linscale=0.5)
    else:
        ax.set_xscale("linear")
        ax.locator_params("x", nbins=5, integer=True)  # unless too few whole numbers are in view
    ax.autoscale(axis="x")  # whose margins depend on the scale
    ax.set_xlabel(name)

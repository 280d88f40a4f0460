"""Where figures are drawn."""

from matplotlib.axes import Axes

from ibfast._util.checks import instance


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return instance("ax", ax, Axes, "matplotlib axes")
    # pyplot picks a backend and keeps figures alive, so it loads only when it is needed.
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]

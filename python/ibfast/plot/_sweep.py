"""A sweep's table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from ibfast._util.checks import instance, one_of
from ibfast.plot._axes import axes, spans_decades
from ibfast.plot._text import LITERAL

if TYPE_CHECKING:
    from pandas import DataFrame, Series

_MOST_TICKS = 12  # of an axis whose places are a setting's values


def sweep(
    table: DataFrame, x: str, y: str, *, color: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the median of a result against a setting, or as a heat map over two.

    The median is over all other settings, such as seeds, and the spread is between the quartiles.
    Failed points and missing values are left out. Of true and false, the share that is true is
    drawn. Positive values that span two decades get a log scale.

    Parameters
    ----------
    table : pandas.DataFrame
        From `ibfast.sweep` or `ibfast.load`, or some of its rows.
    x : str
        A setting.
    y : str
        The result or, with `color`, a second setting.
    color : str, optional
        The result that a heat map shows.
    ax : matplotlib axes, optional

    Examples
    --------
    >>> grid = {"n": [1, 2, 3], "seed": range(4)}
    >>> table = ib.sweep(lambda n, seed: {"value": n * seed}, grid)
    >>> ib.plot.sweep(table, "n", "value").lines[0].get_ydata().tolist()
    [1.5, 3.0, 4.5]
    """
    import pandas as pd  # which the other figures need not load

    instance("table", table, pd.DataFrame, "a sweep's table; for a folder's, call ib.load")
    for argument, name in {"x": x, "y": y, **({} if color is None else {"color": color})}.items():
        one_of(argument, name, list(table))
    shown = y if color is None else color
    values, kind = table[shown], pd.api.types.infer_dtype(table[shown].dropna())
    if kind not in ("floating", "integer", "mixed-integer-float", "boolean", "empty"):
        raise ValueError(f"{shown} holds {values.dropna().iloc[0]!r:.40}; expected single numbers")
    if values.isna().all():
        raise ValueError(f"no point has a value of {shown}; see the column _error")
    settings = [_setting(table[name]) for name in ([x] if color is None else [y, x])]
    groups, ax = values.astype(float).groupby(settings, observed=True), axes(ax)
    middle = groups.mean() if kind == "boolean" else groups.median()
    if color is not None:
        cells = middle.unstack().sort_index(axis=1)
        norm = "log" if spans_decades(cells.to_numpy()) else "linear"
        image = ax.imshow(cells, origin="lower", aspect="auto", norm=norm, interpolation="nearest")
        ax.figure.colorbar(image, ax=ax).set_label(color, **LITERAL)
        _name_places(ax.xaxis, cells.columns)
        _name_places(ax.yaxis, cells.index)
    else:
        low, high = (middle if kind == "boolean" else groups.quantile(q) for q in (0.25, 0.75))
        if isinstance(middle.index, pd.CategoricalIndex):
            line = ax.plot(places := np.arange(len(middle)), middle.to_numpy(), "o")[0]
            ax.vlines(places, low, high, color=line.get_color())
            _name_places(ax.xaxis, middle.index)
        else:
            line = ax.plot(places := middle.index.to_numpy(), middle.to_numpy(), ".-")[0]
            ax.fill_between(places, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=not (places % 1).any()))
            ax.set(**{"xscale": "log"} if _is_geometric(places[middle.notna()]) else {})
        ax.set_yscale("log" if spans_decades(ax.dataLim.intervaly) else "linear")
    ax.set_xlabel(x, **LITERAL)
    ax.set_ylabel(y, **LITERAL)
    return ax


def _setting(column: Series[Any]) -> Series[Any]:
    """Finite numbers as they are. Anything else is a category, in the grid's order."""
    import pandas as pd

    if column.dtype.kind in "iuf" and np.isfinite(column).all():
        return column
    names = column.astype(object).where(column.notna(), None).map(_text)
    return names.astype(pd.CategoricalDtype(names.unique()))


def _is_geometric(places: Any) -> bool:
    """Evenly spaced settings from 1 to 100 span two decades too."""
    return spans_decades(places) and np.median(places) < (places[0] + places[-1]) / 4


def _text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(getattr(value, "__name__", value))


def _name_places(axis: Axis, values: Any) -> None:
    places = range(0, len(values), -(-len(values) // _MOST_TICKS))
    names = [_text(values[place]) for place in places]
    crowded = axis.axis_name == "x" and len("".join(names)) > 40  # type: ignore[attr-defined]
    slant: dict[str, Any] = {"rotation": 30, "horizontalalignment": "right"} if crowded else {}
    axis.set_ticks(places, names, **LITERAL, **slant)

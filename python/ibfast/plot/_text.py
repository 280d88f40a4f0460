"""Users' text in figures.

Matplotlib would typeset what lies between dollar signs, and would leave out of a legend any label
that starts with an underscore.
"""

import math
import weakref
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # properties of any such text

_COMPACT: dict[str, Any] = {"loc": "upper center", "fontsize": "x-small", "columnspacing": 1}
_MOST_COLUMNS = 5
_GAP = 0.05  # of the axes, around a legend. It allows for markers, and for a later layout
_NAMED: weakref.WeakSet[Artist] = weakref.WeakSet()


def name_artist(artist: Artist, name: object) -> None:
    """Give it a label that `legend` shows as it is."""
    artist.set_label(str(name))
    _NAMED.add(artist)


def legend(ax: Axes) -> None:
    """Draw one in a strip of its own, above the data, if anything has a label.

    What the caller has drawn keeps Matplotlib's rules.
    """
    usual = ax.get_legend_handles_labels()[0]
    children = ax.get_children()
    handles = [artist for artist in children if artist in _NAMED or artist in usual]
    handles += [handle for handle in usual if handle not in children]  # such as a set of bars
    if not handles:
        return
    ax.apply_aspect()
    for columns in range(min(len(handles), _MOST_COLUMNS), 0, -1):
        # The texts are set afterwards, since a legend may drop or parse those that it is made with.
        drawn = ax.legend(handles, ["label"] * len(handles), ncols=columns, **_COMPACT)
        for handle, text in zip(handles, drawn.get_texts(), strict=True):
            text.set(text=handle.get_label(), **(LITERAL if handle in _NAMED else {}))
        box = drawn.get_window_extent().transformed(ax.transAxes.inverted())
        if box.width < 1 - _GAP:
            break
    scale, sign = ax.yaxis.get_transform(), -1 if ax.yaxis_inverted() else 1
    highest = ax.dataLim.ymin if sign < 0 else ax.dataLim.ymax
    bottom, top, data = scale.transform([*ax.get_ylim(), highest])
    needed = bottom + (data - bottom) / max(box.y0 - _GAP, 0.5)
    if math.isfinite(needed) and sign * needed > sign * top:
        ax.set_ylim(top=scale.inverted().transform([needed])[0], auto=None)

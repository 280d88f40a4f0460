"""Users' text in figures.

Matplotlib would typeset what lies between dollar signs, and would leave out of a legend any label
that starts with an underscore.
"""

import weakref
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # properties of any such text

_NAMED: weakref.WeakSet[Artist] = weakref.WeakSet()


def name_artist(artist: Artist, name: object) -> None:
    """Give it a label that `legend` shows as it is."""
    artist.set_label(str(name))
    _NAMED.add(artist)


def legend(ax: Axes, place: Any = "best") -> None:
    """Draw one if anything has a label. What the caller has drawn keeps Matplotlib's rules."""
    usual = ax.get_legend_handles_labels()[0]
    children = ax.get_children()
    handles = [artist for artist in children if artist in _NAMED or artist in usual]
    handles += [handle for handle in usual if handle not in children]  # such as a set of bars
    if not handles:
        return
    # The texts are set afterwards, since a legend may drop or parse those that it is made with.
    drawn = ax.legend(handles, ["label"] * len(handles), fontsize="x-small", loc=place)
    for handle, text in zip(handles, drawn.get_texts(), strict=True):
        text.set(text=handle.get_label(), **(LITERAL if handle in _NAMED else {}))

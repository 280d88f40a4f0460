"""What a convexified CNN has learnt."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ibfast.plot._axes import axes


def filters(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the first layer's filters, strongest first.

    A filter of the "rbf" kernel acts on features and not on pixels, so it is drawn as the mean of
    the training patches that excite it most.

    Parameters
    ----------
    result : CCNNClassifier
    ax : matplotlib axes, optional
    """
    if not hasattr(result, "layers_"):
        raise TypeError(f"result is {result!r:.60}; expected a fitted CCNNClassifier")
    patterns, ax = result.layers_[0]._patterns, axes(ax)
    count, height, width, channels = patterns.shape
    patterns = patterns if channels == 3 and height > 1 else patterns.mean(axis=3, keepdims=True)
    reach = np.abs(patterns).max(axis=(1, 2, 3), keepdims=True)
    patterns = patterns / np.where(reach > 0, reach, 1)
    if height == 1:
        ax.plot(0.4 * patterns[:, 0, :, 0].T - np.arange(count))
        ax.set(xlabel="position", ylabel="filter")
        ax.set_yticks(-np.arange(count), map(str, range(1, count + 1)))
        return ax
    across = math.ceil(math.sqrt(count))
    sheet = np.ones((math.ceil(count / across) * (height + 1) - 1, across * (width + 1) - 1, 3))
    for i, pattern in enumerate(patterns):
        top, left = i // across * (height + 1), i % across * (width + 1)
        sheet[top : top + height, left : left + width] = 0.5 + 0.48 * pattern
    ax.imshow(sheet, interpolation="nearest")
    ax.set_axis_off()
    return ax

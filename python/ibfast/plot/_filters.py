"""What a convexified CNN has learnt."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ibfast.plot._axes import axes

_NOISE = 0.01  # of the largest singular value: about what a solution to the default gap leaves


def filters(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the first layer's filters, strongest first, each with its singular value.

    Those below a hundredth of the strongest are noise, and are left out. Unless the kernel is
    linear, a filter acts on features and not on pixels, so it is drawn as the mean of the training
    patches that excite it most.

    Parameters
    ----------
    result : CCNNClassifier
    ax : matplotlib axes, optional
    """
    if not hasattr(result, "layers_"):
        raise TypeError(f"result is {result!r:.60}; expected a fitted CCNNClassifier")
    layer, ax = result.layers_[0], axes(ax)
    values = layer.singular_values[: len(layer._patterns)]
    values = values[values >= _NOISE * values[0]]
    patterns = layer._patterns[: len(values)]
    count, height, width, channels = patterns.shape
    patterns = patterns if channels == 3 and height > 1 else patterns.mean(axis=3, keepdims=True)
    if height == 1 and layer._map.plan.kernel != "linear":  # a signal's level would hide its shape
        patterns = patterns - patterns.mean(axis=2, keepdims=True)
    reach = np.abs(patterns).max(axis=(1, 2, 3), keepdims=True)
    patterns = patterns / np.where(reach > 0, reach, 1)
    if height == 1:
        ax.plot(0.4 * patterns[:, 0, :, 0].T - np.arange(count))
        ax.set(xlabel="position", ylabel="filter, by its singular value")
        ax.set_yticks(-np.arange(count), [f"{value:.3g}" for value in values])
        return ax
    across = math.ceil(math.sqrt(count))
    sheet = np.ones((math.ceil(count / across) * (height + 2), across * (width + 1) - 1, 3))
    for i, pattern in enumerate(patterns):
        top, left = i // across * (height + 2) + 2, i % across * (width + 1)
        sheet[top : top + height, left : left + width] = 0.5 + 0.48 * pattern
        ax.text(
            left + (width - 1) / 2, top - 0.6, f"{values[i]:.3g}", ha="center", va="bottom", size=8
        )
    ax.imshow(sheet, interpolation="nearest")
    ax.set_axis_off()
    return ax

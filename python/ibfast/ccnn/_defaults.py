"""Each layer's default settings, by the kind of data. They were chosen on validation splits."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from ibfast._problem.groups import Indices
from ibfast._util.checks import Shape

# Examples, from which templates learn more than random features do, and are still quick to certify.
_FEW = 2000
_UNEVEN = 1.5  # the largest class over the smallest, from which an intercept is worth a feature
_MOST_VALUES = 128  # in a signal's patch by default, which keeps its whitening quick


@dataclasses.dataclass(frozen=True)
class Defaults:
    kernel: str
    n_features: int
    radius: float  # over the root of the number of examples
    patch_size: int = 5
    patch_length: int = 9  # in a signal
    padded: bool = False  # by half a patch, so that the edges count as much as the middle
    regions: int | None = None
    n_filters: int = 16
    skip: bool = False


def defaults_for(
    examples: int, image: Shape, channels: int, count: int, given: Mapping[str, Any]
) -> list[Defaults]:
    """For `count` layers. `given` has the first one's settings, with None for those left open."""
    signal, kernel = image[0] == 1, given["kernel"]
    if not signal and channels > 1 and kernel != "linear":
        if count == 1:
            return [Defaults("relu", 1024, 3.5, padded=True, regions=4)]
        # A small radius keeps the filters from fitting noise that later layers would trust.
        first = Defaults("relu", 1024, 1.1, padded=True, regions=3, n_filters=32)
        later = dataclasses.replace(first, kernel="rbf", radius=3.5, patch_size=3)
        return [first, *[later] * (count - 2), dataclasses.replace(later, n_filters=16, skip=True)]
    if not signal and count == 1 and kernel == "relu":  # more accurate, but slower to certify
        return [Defaults("relu", 1024, 1.8, padded=True, regions=7)]
    if not signal and count == 1 and kernel is None and examples <= _FEW:
        return [Defaults("relu", 256, 1.8, padded=True, regions=7)]
    free = signal and count == 1 and kernel != "linear" and given["patch_size"] is None
    if free and examples <= _FEW and image[1] > Defaults.patch_length:
        # A few signals cannot fit a weight for each position, and a finely sampled one hardly
        # changes within a short patch.
        length = max(min(image[1] // 6, _MOST_VALUES // channels), Defaults.patch_length)
        return [Defaults("rbf", 256, 0.6, patch_length=length, padded=True, regions=16)]
    # A first layer that only supplies filters gains nothing from more features.
    first = Defaults("rbf", 128 if count > 1 else 256, 0.6)
    return [first, *[Defaults("rbf", 1024, 3.0)] * (count - 1)]


def least_reach(examples: int) -> float:
    """How far the last layer's radius must let the loss fall, to first order.

    A fixed radius underfits where the features are few or say little each, as in small images.
    """
    return float(4 * examples**0.25)


def needs_intercept(labels: Indices, features: int) -> bool:
    """Whether the classes differ enough in size to spend a feature on that."""
    sizes = np.bincount(labels)
    return bool(features > 1 and sizes.max() > _UNEVEN * sizes.min())

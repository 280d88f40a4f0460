"""Each layer's default settings, by the kind of data. They were chosen on validation splits."""

import dataclasses

from ibfast._util.checks import Shape

# Examples, from which templates learn more than random features do, and are still quick to certify.
_FEW = 2000


@dataclasses.dataclass(frozen=True)
class Defaults:
    kernel: str
    n_features: int
    radius: float  # over the root of the number of examples
    patch_size: int = 5
    padded: bool = False  # by half a patch, so that the edges count as much as the middle
    regions: int | None = None
    n_filters: int = 16
    skip: bool = False


def defaults_for(
    examples: int, image: Shape, channels: int, count: int, kernel: str | None
) -> list[Defaults]:
    """For `count` layers. `kernel` is the first one's, if the caller has decided it."""
    signal = image[0] == 1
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
    # A first layer that only supplies filters gains nothing from more features.
    first = Defaults("rbf", 128 if count > 1 else 256, 0.6)
    return [first, *[Defaults("rbf", 1024, 3.0)] * (count - 1)]


def least_reach(examples: int) -> float:
    """How far the last layer's radius must let the loss fall, to first order.

    A fixed radius underfits where the features are few or say little each, as in small images.
    """
    return float(4 * examples**0.25)

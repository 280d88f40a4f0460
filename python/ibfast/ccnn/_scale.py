"""Notices examples on another scale than the training data, such as 0 to 1 after 0 to 255.

An example's scale is its span: its largest value less its smallest. Blank ones have none.
"""

import dataclasses
from typing import Self

import numpy as np

from ibfast._util.checks import Floats
from ibfast._util.errors import warn
from ibfast.ccnn._features import FeatureMap, Images

_FACTOR = 10  # well beyond what lighting does to a batch, and well short of 255
_BATCH = 8  # fewer examples than this may all be dark by chance
_PART = 2**16  # values rounded at a time
_FAINT = 0.05  # the share of training examples that may be fainter than `low`


@dataclasses.dataclass(frozen=True)
class Scale:
    """The spans of the training examples."""

    low: float
    typical: float
    high: float
    whole: bool  # whether all values were whole numbers

    @classmethod
    def of(cls, images: Images) -> Self:
        spans = _spans(images)
        found = np.quantile(spans, [_FAINT, 0.5, 1]) if len(spans) else np.zeros(3)
        return cls(float(found[0]), float(found[1]), float(found[2]), _is_whole(images))

    @classmethod
    def guessed(cls, features: FeatureMap) -> Self:
        """For a model saved without one. A photograph spans about three standard deviations."""
        return cls(features.spread, 3 * features.spread, 10 * features.spread, whole=False)

    def check(self, images: Images) -> None:
        spans = _spans(images)
        if not len(spans) or not self.high:
            return
        typical, largest = float(np.median(spans)), float(spans.max())
        faint = len(spans) >= _BATCH and largest < self.low / _FACTOR
        # However dark, an image in whole numbers holds no fractions.
        divided = self.whole and largest <= 1 < self.typical / _FACTOR and not _is_whole(images)
        if faint or divided or typical > self.high * _FACTOR:
            warn(
                f"X is on another scale than the training data: the values of a typical example "
                f"span {typical:.3g}, and in fit they spanned {self.typical:.3g}. Predictions may "
                "be no better than chance; scale X as it was for fit"
            )


def _spans(images: Images) -> Floats:
    axes = 1, 2, 3
    with np.errstate(over="ignore"):
        spans: Floats = images.max(axes).astype(np.float64) - images.min(axes)
    return np.minimum(spans[spans > 0], 1e300)


def _is_whole(images: Images) -> bool:
    if images.dtype.kind != "f":
        return True
    parts = np.array_split(images, min(images.size // _PART + 1, len(images)))
    return all((np.rint(part) == part).all() for part in parts)

"""Refuses examples on another scale than the training data, such as 0 to 1 after 0 to 255.

An example's scale is its span: its largest value less its smallest. Blank ones have none.
"""

import dataclasses
import math
from typing import Self

import numpy as np

from ibfast._util.checks import Floats
from ibfast._util.errors import warn
from ibfast.ccnn._features import Images

_FACTOR = 10  # well beyond what lighting usually does to a batch, and well short of 255
_DIVIDED = 200  # a little short of 255: data this much smaller have been divided by about that
_BATCH = 8  # fewer examples than this may all be dark, or all loud, by chance
_LEVELS = 16  # a dark image has at most this many values; one that was divided keeps them all
_PART = 2**16  # values looked at at a time
_FAINT = 0.05  # the share of training examples that may be fainter than `low`


@dataclasses.dataclass(frozen=True)
class Scale:
    """The spans of the training examples."""

    low: float
    typical: float
    high: float
    whole: bool  # whether all values were whole numbers
    least: float = math.inf  # if it is known

    @classmethod
    def of(cls, images: Images) -> Self:
        spans = _spans(images)
        quantiles = np.quantile(spans, [0, _FAINT, 0.5, 1]) if len(spans) else np.zeros(4)
        least, low, typical, high = map(float, quantiles)
        return cls(low, typical, high, _is_whole(images), least)

    def check(self, images: Images) -> None:
        """Refuse what was plainly rescaled, and warn of what may only be very dark or loud."""
        spans = _spans(images)
        if not len(spans) or not self.high:
            return
        typical, largest, batch = float(np.median(spans)), float(spans.max()), len(spans) >= _BATCH
        found = (
            f"another scale than the training data: the values of a typical example span "
            f"{typical:.3g}, and in fit they spanned {self.typical:.3g}"
        )
        if self._shrunk(images, largest, batch) or self._grown(images, typical, batch):
            raise ValueError(
                f"X is on {found}. Scale X as it was for fit, as by multiplying or dividing by "
                "255, or fit on examples like these"
            )
        if (batch and largest < self.low / _FACTOR) or typical > self.high * _FACTOR:
            warn(f"X may be on {found}. If so, scale X as it was for fit")

    def _shrunk(self, images: Images, largest: float, batch: bool) -> bool:
        unseen = largest < min(self.least, self.low / _FACTOR)
        # Bytes over 255, from -1 to 1, or standardised. However dark, an image in bytes holds no
        # fractions, and nothing negative.
        low, high = images.min(), images.max()
        small = (low >= -1 and high <= 1) or (unseen and low < 0 < high)
        like_bytes = self.whole or (unseen and (batch or not _are_signals(images)))
        if like_bytes and self.typical > _FACTOR and small:
            return images.dtype.kind == "b" or not _is_whole(images)
        if not (unseen and batch and largest < self.high / _DIVIDED):
            return False
        return len(np.unique(images[: _PART // images[0].size + _BATCH])) > _LEVELS

    def _grown(self, images: Images, typical: float, batch: bool) -> bool:
        if typical > self.high * (_FACTOR if batch or not _are_signals(images) else _FACTOR**2):
            return True
        # Even a dark image in bytes is beyond any in fractions of 1.
        return self.high <= 1 < typical and not self.whole and _is_whole(images)


def _spans(images: Images) -> Floats:
    axes = 1, 2, 3
    with np.errstate(over="ignore"):
        spans: Floats = images.max(axes).astype(np.float64) - images.min(axes)
    return np.minimum(spans[spans > 0], 1e300)


def _are_signals(images: Images) -> bool:
    """Their loudness varies far more than the contrast of images."""
    return bool(images.shape[1] == 1)


def _is_whole(images: Images) -> bool:
    if images.dtype.kind != "f":
        return True
    parts = np.array_split(images, min(images.size // _PART + 1, len(images)))
    return all((np.rint(part) == part).all() for part in parts)

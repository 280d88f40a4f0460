"""The size of a convolution's filters, which networks and their penalties share."""

from collections.abc import Sequence

import numpy as np

from ibfast._util import checks
from ibfast._util.checks import Shape

KernelSize = int | Sequence[int]


def checked_kernel_size(value: KernelSize) -> int | Shape:
    sizes = checks.example_shape("kernel_size", value, most=2)
    return sizes if np.ndim(value) else sizes[0]


def taps_of(kernel_size: KernelSize, signal: Shape) -> Shape:
    taps = (kernel_size,) * len(signal) if isinstance(kernel_size, int) else tuple(kernel_size)
    if len(taps) != len(signal) or any(map(int.__gt__, taps, signal)):
        raise ValueError(f"kernel_size is {kernel_size}; expected one that fits in {signal}")
    return taps

"""Arrays as the convolution kernels take them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._util.arrays import dense, real_array
from ibfast._util.limits import require_memory

_SINGLE = (np.float32, np.complex64)


def plain(**values: ArrayLike) -> list[NDArray[Any]]:
    """Convert to contiguous arrays of the one dtype that the kernel will compute in."""
    arrays = [_numbers(name, value) for name, value in values.items()]
    single = all(array.dtype.type in _SINGLE for array in arrays)
    codes = ("c16", "c8") if any(array.dtype.kind == "c" for array in arrays) else ("f8", "f4")
    dtype = np.dtype(codes[single])
    for index, (name, array) in enumerate(zip(values, arrays, strict=True)):
        if not (array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned):
            require_memory(f"a contiguous copy of {name}", array.size * dtype.itemsize / 8)
            arrays[index] = array.astype(dtype, order="C")
    return arrays


def require_room(job: str, like: NDArray[Any], values: int) -> None:
    size = (2 if like.dtype.kind == "c" else 1) * (0.5 if like.dtype.type in _SINGLE else 1)
    require_memory(job, values * size)


def _numbers(name: str, value: ArrayLike) -> NDArray[Any]:
    array = dense(name, value)
    return array if array.dtype.kind == "c" else real_array(name, array)

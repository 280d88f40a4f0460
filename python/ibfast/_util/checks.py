"""Checks of arguments, with messages that say what was given and what is expected."""

import math
import numbers
import operator
from collections.abc import Collection
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._util.arrays import in_row, overflows
from ibfast._util.arrays import real_array as real_array
from ibfast._util.limits import require_memory as require_memory

Floats = NDArray[np.float64]
Shape = tuple[int, ...]
_T = TypeVar("_T")


def integer(name: str, value: object, *, least: int) -> int:
    """Return `value` as an int. A whole float such as 1e6 is accepted."""
    if type(value) is int and least <= value < 2**63:
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} is {value!r}; expected an integer")
    if not (name in ("seed", "random_state") and isinstance(value, int)):  # NumPy takes any seed
        _require_range(name, value)
    if not (isinstance(value, numbers.Integral) or float(value).is_integer()) or value < least:
        raise ValueError(f"{name} is {value}; expected an integer of at least {least}")
    return operator.index(value if isinstance(value, numbers.Integral) else math.floor(value))


def finite(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} is {value!r}; expected a number")
    _require_range(name, value)
    if not math.isfinite(value):
        raise ValueError(f"{name} is {value}; expected a finite number")
    return float(value)


def _require_range(name: str, value: numbers.Real) -> None:
    if overflows(value):
        raise ValueError(f"{name} is too large for float64; expected at most 1.8e308 in size")


def positive(name: str, value: object) -> float:
    number = finite(name, value)
    if number <= 0:
        raise ValueError(f"{name} is {value}; expected a positive number")
    return number


def nonnegative(name: str, value: object) -> float:
    if type(value) is float and 0 <= value < math.inf:
        return value
    if (number := finite(name, value)) < 0:
        raise ValueError(f"{name} is {value}; expected at least 0")
    return number


def counter(name: str, value: object, *, bits: int, least: int = 0) -> int:
    """An integer that the native code can hold."""
    if (number := integer(name, value, least=least)) >> bits:
        raise ValueError(f"{name} is {value}; expected an integer below 2**{bits}")
    return number


def tolerance(tol: object) -> float:
    if not 0 < (number := finite("tol", tol)) < 1:
        raise ValueError(f"tol is {tol}; expected a number between 0 and 1")
    return number


def fraction(name: str, value: object) -> float:
    if (number := nonnegative(name, value)) >= 1:
        raise ValueError(f"{name} is {value}; expected at least 0 and less than 1")
    return number


def one_of(name: str, value: _T, choices: Collection[_T]) -> _T:
    if not isinstance(value, str | numbers.Integral | np.bool_ | None) or value not in choices:
        raise ValueError(f"{name} is {value!r}; expected {' or '.join(map(repr, choices))}")
    return value


def flag(name: str, value: object) -> bool:
    return bool(one_of(name, value, (False, True)))


def assign(frozen: object, **checked: object) -> None:
    """Give a frozen dataclass the checked forms of its arguments."""
    for name, value in checked.items():
        object.__setattr__(frozen, name, value)


def instance(name: str, value: object, kind: type[_T], example: str) -> _T:
    if not isinstance(value, kind):
        raise TypeError(f"{name} is {value!r:.60}; expected {example}")
    return value


def example_shape(name: str, value: object, *, most: int = 3) -> Shape:
    """Return the shape of one example, given as an int or as at most `most` of them."""
    sizes = tuple(value) if isinstance(value, tuple | list | np.ndarray) else (value,)
    if not 1 <= len(sizes) <= most:
        raise ValueError(f"{name} is {value!r}; expected (D,) for signals or (H, W) for images")
    return tuple(integer(name, size, least=1) for size in sizes)


def finite_array(name: str, value: ArrayLike) -> Floats:
    array = real_array(name, value)
    if array.dtype != np.float64 or not array.flags.forc:
        require_memory(f"{name} in float64", array.size)
    array = array.astype(np.float64, copy=False)
    if not (usable := np.isfinite(array)).all():
        where = in_row(array, usable.argmin())
        raise ValueError(f"{name} holds NaN or infinity{where}; expected finite numbers")
    return array


def one_example(name: str, value: ArrayLike, *, stacked: bool = False) -> Floats:
    """Check a predictor: of the shape of one example, after an axis of outputs if `stacked`."""
    array = finite_array(name, value)
    if stacked and (array.ndim < 2 or len(array) == 0):
        raise ValueError(f"{name} has shape {array.shape}; expected one row for each output")
    example_shape(f"the shape of {name}", array.shape[stacked:])
    return array


def examples(X: ArrayLike, *, shape: Shape | None = None, flatten: bool = False) -> NDArray[Any]:
    """Check a batch of finite examples: of one `shape` if given, else any signals or images.

    The latter are data to fit, so there must be room for a copy of them in float64.
    """
    array = real_array("X", X)
    if flatten and array.ndim > 2 and (math.prod(array.shape[1:]),) == shape:
        array = array.reshape(len(array), *shape)
    if shape is None and (array.ndim not in (2, 3, 4) or array.size == 0):
        raise ValueError(
            f"X has shape {array.shape}; expected (N, D) signals or (N, H, W) images, not empty"
        )
    if array.shape == shape:
        raise ValueError(f"X has shape {shape}, that of one example; add an axis, as in X[None]")
    if shape is not None and array.shape[1:] != shape:
        raise ValueError(f"X has shape {array.shape}; expected examples of shape {shape}")
    if shape is None:
        require_memory(f"X of shape {array.shape} in float64", array.size)
    # One sum shows any NaN or infinity, without a mask as large as the data. It may also overflow.
    with np.errstate(all="ignore"):
        suspect = array.dtype.kind == "f" and not np.isfinite(array.sum())
    for row, example in enumerate(array if suspect else ()):
        if not np.isfinite(example).all():
            raise ValueError(f"X holds NaN or infinity in row {row}; expected finite numbers")
    return array

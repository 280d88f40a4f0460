"""One Langevin step on an array."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._native import core
from ibfast._util import checks
from ibfast._util.schedules import Schedule, value_at
from ibfast._util.threads import resolve_threads

_SMALL = 65536  # below this size one thread does it all


def sgld_step(
    x: NDArray[Any],
    grad: ArrayLike,
    *,
    step_size: Schedule,
    temperature: Schedule = 1.0,
    seed: int,
    step: int,
    chain: int = 0,
    threads: int | None = None,
) -> None:
    """Set ``x += sqrt(2 * step_size * temperature) * noise - step_size * grad``, in one pass.

    The noise is standard normal. It depends only on `seed`, `chain`, `step` and each element's
    index in C order, and in float64 it is the noise that `ibfast.langevin.sample` uses.

    Parameters
    ----------
    x : ndarray of float32 or float64
        Updated in place.
    grad : array_like
        Of the shape of `x`. It is converted to the dtype of `x`.
    step_size, temperature : float or callable
        At least 0. A function is called with `step`.
    seed, step, chain : int
        Give each call a new `step`, or it repeats its noise.
    threads : int, optional
        The most threads to use. The result does not depend on it.

    Examples
    --------
    >>> x = np.zeros(100_000)
    >>> ib.sgld_step(x, np.ones_like(x), step_size=2, seed=0, step=0)
    >>> print(x.mean().round(1), x.std().round(1))
    -2.0 2.0
    """
    if not isinstance(x, np.ndarray) or x.dtype not in (np.float32, np.float64):
        found = x.dtype if isinstance(x, np.ndarray) else type(x).__name__
        raise TypeError(f"x is {found}; expected a NumPy array of float32 or float64")
    if not x.flags.writeable:
        raise ValueError("x is read-only; expected a writable array")
    if type(x) is not np.ndarray:
        x = checks.real_array("x", x)  # a view of the same values, unless some are masked
    slopes = checks.real_array("grad", grad)
    if slopes.shape != x.shape:
        raise ValueError(f"grad has shape {slopes.shape}; expected that of x, {x.shape}")
    seed, step = checks.counter("seed", seed, bits=64), checks.counter("step", step, bits=56)
    chain, rate = checks.counter("chain", chain, bits=32), value_at("step_size", step_size, step)
    spread = math.sqrt(2 * rate * value_at("temperature", temperature, step))
    threads = 1 if threads is None and x.size < _SMALL else resolve_threads(threads)

    plain = x if x.flags.c_contiguous and x.flags.aligned else _copy("x", x, x)
    usable = slopes.dtype == x.dtype and slopes.flags.c_contiguous and slopes.flags.aligned
    if not usable or np.may_share_memory(plain, slopes):
        slopes = _copy("grad", slopes, x)
    core.sgld_step(plain, slopes, rate, spread, seed, chain, step, threads)
    if plain is not x:
        x[...] = plain


def _copy(name: str, array: NDArray[Any], like: NDArray[Any]) -> NDArray[Any]:
    checks.require_memory(f"a contiguous copy of {name}", like.nbytes / 8)
    return array.astype(like.dtype, order="C")

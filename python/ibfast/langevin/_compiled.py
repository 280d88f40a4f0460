"""A user's own potential, in machine code."""

import re
from typing import Any

from ibfast._native import core
from ibfast._util import checks
from ibfast.langevin._potentials import Potential

_DECLARATION = "double f(const double* x, double* gradient, intptr_t dim)"
# As SciPy spells it for ctypes and cffi, less spaces and "const".
_SIGNATURE = re.compile(r"double\(((double|void)\*,){2}(long|longlong|intptr_t|s?size_t|int64_t)\)")


class Compiled(Potential):
    """Your own compiled function, which the native loop calls on all threads.

    Parameters
    ----------
    function : Numba cfunc, ctypes or cffi function pointer, or scipy.LowLevelCallable
        ``double f(const double* x, double* gradient, intptr_t dim)`` returns the value at one point
        and writes the gradient, which starts as zeros. It must leave x alone, and be safe to call
        from several threads at once. What it raises reaches the caller.
    dim : int

    Examples
    --------
    Numba's ``cfunc("float64(CPointer(float64), CPointer(float64), intp)")`` compiles a function
    like this one. ctypes only wraps it, which gains no speed.

    >>> def well(x, gradient, dim):
    ...     gradient[0] = 4 * x[0] * (x[0] ** 2 - 1)
    ...     return (x[0] ** 2 - 1) ** 2
    >>> from ctypes import CFUNCTYPE, POINTER, c_double, c_ssize_t
    >>> wrap = CFUNCTYPE(c_double, POINTER(c_double), POINTER(c_double), c_ssize_t)
    >>> lv.Compiled(wrap(well), 1).value([0, 1])
    array([1., 0.])
    """

    def __init__(self, function: Any, dim: int) -> None:
        from scipy import LowLevelCallable

        self.dim = checks.integer("dim", dim, least=1)
        self._function = function  # which owns the code
        try:
            self._callable = LowLevelCallable(getattr(function, "ctypes", function))
        except (ValueError, TypeError) as error:
            raise TypeError(
                f"function is {function!r:.60}; expected a Numba cfunc, a scipy.LowLevelCallable, "
                f"or a ctypes or cffi pointer whose types are declared, for {_DECLARATION}. "
                "lv.Custom takes Python functions"
            ) from error
        signature = self._callable.signature
        if not _SIGNATURE.fullmatch(re.sub(r"const|\s", "", signature)):
            raise TypeError(f"function has the signature {signature}; expected {_DECLARATION}")

    def _native(self, dim: int) -> "core.Potential":
        # SciPy's own C code finds the capsule there too.
        return core.compiled(tuple.__getitem__(self._callable, 0), dim)

"""Data files, generated data, and the demo's images.

The names outside `__all__` are for the command line, and are not public.
"""

from ibfast.datasets._align import aligned as aligned
from ibfast.datasets._demo import demo
from ibfast.datasets._generators import (
    make_fourier_sparse,
    make_massart,
    make_modular,
    make_separable,
)
from ibfast.datasets._load import Arrays as Arrays
from ibfast.datasets._load import load
from ibfast.datasets._load import load_examples as load_examples
from ibfast.datasets._load import members as members
from ibfast.datasets._load import only as only
from ibfast.datasets._names import may_have_split as may_have_split
from ibfast.datasets._request import Examples as Examples
from ibfast.datasets._request import NoSuchSplit as NoSuchSplit
from ibfast.datasets._request import Request as Request

__all__ = ["demo", "load", "make_fourier_sparse", "make_massart", "make_modular", "make_separable"]

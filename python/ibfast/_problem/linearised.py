"""The interface between a linearised network and the solver of its widest margin."""

from __future__ import annotations

import abc
from typing import Any

from numpy.typing import ArrayLike


class Linearised(abc.ABC):
    """What the solvers know of `ibfast.Tangent`."""

    @abc.abstractmethod
    def _jacobian(self, X: ArrayLike, *, checked: bool = False) -> Any: ...

    @abc.abstractmethod
    def _stored(self) -> dict[str, Any]: ...

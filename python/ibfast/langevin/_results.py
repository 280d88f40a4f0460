"""What runs of chains return."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._util import storage
from ibfast._util.checks import Floats
from ibfast._util.formats import fields_of

Integers = NDArray[np.int64]


class _Saved:
    def save(self, path: storage.PathLike) -> None:
        """Write the result to an .npz file, from which `ibfast.load` returns it."""
        kind = type(self).__name__
        storage.save(path, kind, fields_of(kind, self))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Chains(_Saved):
    """Draws from several chains. Pass it as `x0` to continue them.

    Attributes
    ----------
    draws : ndarray, shape (chain, draw, dim)
        NaN from where a chain diverged.
    last : ndarray, shape (chain, dim)
        Where each chain stands, or stood before it diverged.
    diverged_at : ndarray of int, shape (chain,)
        The step, counted from 1, that was not finite or went beyond 1e30; else -1.
    acceptance_rate : float
        The share of this call's proposals that were taken.
    steps : int
        Steps taken, those of any chains that these continue included.
    """

    draws: Floats
    last: Floats
    diverged_at: Integers
    acceptance_rate: float
    steps: int
    # What exact continuation needs beyond the fields above.
    _resume: dict[str, Any]

    def to_arviz(self, names: Sequence[str] | None = None) -> Any:
        """Return the draws as the posterior of an ArviZ data set. It needs ArviZ installed.

        Parameters
        ----------
        names : sequence of str, optional
            One variable for each coordinate. By default there is a single vector, "x". ArviZ
            keeps "chain" and "draw" for its axes.
        """
        posterior = {"x": self.draws}
        if names is not None:
            dim = self.last.shape[1]
            if isinstance(names, str) or not len(set(names)) == len(names) == dim:
                raise ValueError(f"names is {names!r}; expected {dim} different names")
            if taken := sorted({"chain", "draw"}.intersection(names)):
                raise ValueError(
                    f"names holds {taken[0]!r}, which ArviZ keeps for an axis; expected another"
                )
            posterior = dict(zip(names, np.moveaxis(self.draws, -1, 0), strict=True))
        import arviz

        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=posterior)
        return arviz.from_dict({"posterior": posterior})

    def __repr__(self) -> str:
        chains, draws, dim = self.draws.shape
        return (
            f"Chains({chains} chains, {draws} draws, dim={dim}, acceptance_rate="
            f"{self.acceptance_rate:.3g}, {(self.diverged_at >= 0).sum()} diverged)"
        )


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Minimum(_Saved):
    """The best points that chains visited.

    Attributes
    ----------
    x : ndarray, shape (chain, dim)
    value : ndarray, shape (chain,)
    best : ndarray, shape (dim,)
        The best of all.
    diverged_at : ndarray of int, shape (chain,)
        As in `Chains`.
    """

    x: Floats
    value: Floats
    diverged_at: Integers

    @property
    def best(self) -> Floats:
        point: Floats = self.x[self.value.argmin()]
        return point

    def __repr__(self) -> str:
        return f"Minimum({len(self.x)} chains, least value {self.value.min():.6g})"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class HittingTimes(_Saved):
    """When chains first entered a target.

    Attributes
    ----------
    steps : ndarray of float, shape (chain,)
        0 for a chain that started there, and infinite for one that did not arrive.
    position : ndarray, shape (chain, dim)
        Where it entered, or else where it ended.
    diverged_at : ndarray of int, shape (chain,)
        As in `Chains`.
    """

    steps: Floats
    position: Floats
    diverged_at: Integers

    def __repr__(self) -> str:
        return (
            f"HittingTimes({np.isfinite(self.steps).sum()} of {len(self.steps)} chains arrived, "
            f"median {np.median(self.steps):.6g} steps)"
        )

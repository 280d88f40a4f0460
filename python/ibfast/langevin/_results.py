"""What runs of chains return."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._util import storage
from ibfast._util.checks import Floats
from ibfast._util.formats import fields_of
from ibfast.langevin import _diagnostics

Integers = NDArray[np.int64]
_MOST_JUDGED = 10**7  # numbers that a summary ranks unasked, which takes a few seconds


class Saved:
    def save(self, path: storage.PathLike) -> None:
        """Write the result to an .npz file, from which `ibfast.load` returns it."""
        kind = type(self).__name__
        storage.save(path, kind, fields_of(kind, self))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Chains(Saved):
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
    r_hat : ndarray, shape (dim,)
        Near 1 if the chains, and the halves of each, agree. Trust none above 1.05, and aim for
        1.01.
    ess : ndarray, shape (dim,)
        How many independent draws these are worth. Both are rank-normalised, as in ArviZ. They are
        NaN if a chain diverged, if the draws are all the same, or if each chain has fewer than 4.
    """

    draws: Floats
    last: Floats
    diverged_at: Integers
    acceptance_rate: float
    steps: int
    # What exact continuation needs beyond the fields above.
    _resume: dict[str, Any]
    divergences: Integers | None = None

    @functools.cached_property
    def r_hat(self) -> Floats:
        return np.array([_diagnostics.r_hat(draws) for draws in np.moveaxis(self.draws, 2, 0)])

    @functools.cached_property
    def ess(self) -> Floats:
        return np.array([_diagnostics.bulk_ess(draws) for draws in np.moveaxis(self.draws, 2, 0)])

    def _verdict(self) -> str:
        if self.draws.size > _MOST_JUDGED and "r_hat" not in vars(self):
            return "mixing not judged: see r_hat"
        worst = self.r_hat.max()
        if np.isnan(worst):
            return "mixing cannot be judged"
        figures = f"worst r_hat={worst:.3f}, least ess={self.ess.min():.0f}"
        return figures if worst <= _diagnostics.MIXED else f"{figures}: NOT MIXED"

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
            f"{self.acceptance_rate:.3g}, {(self.diverged_at >= 0).sum()} diverged, "
            f"{self._verdict()})"
        )


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Minimum(Saved):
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
class HittingTimes(Saved):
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

"""What runs of chains return."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ibfast._util import storage
from ibfast._util.checks import Floats
from ibfast._util.formats import fields_of
from ibfast.langevin import _diagnostics

if TYPE_CHECKING:
    import pandas as pd

Integers = NDArray[np.int64]
_MOST_JUDGED = 10**6  # numbers that printing ranks unasked, which takes a fifth of a second
_MOST_SHOWN = 10  # coordinates
_QUANTILES = {"5%": 0.05, "50%": 0.5, "95%": 0.95}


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
    divergences : ndarray of int, shape (chain,)
        HMC's trajectories after this call's burn-in whose energy error was above 1,000 or not
        finite. It is 0 for other samplers, and None from a file that did not record it.
    r_hat : ndarray, shape (dim,)
        Near 1 if the chains, and the halves of each, agree. Trust none above 1.05, and aim for
        1.01.
    ess : ndarray, shape (dim,)
        How many independent draws these are worth. Both are rank-normalised, as in ArviZ. They are
        NaN if a chain diverged, if the draws are all the same, or if each chain has fewer than 4.
    converged : bool
        True if no trajectory diverged, and every coordinate has an `r_hat` of at most 1.05 and 400
        effective draws, both in its bulk and in its tails. Printing the chains says why not. It
        cannot see a mode that no chain has visited, or the bias of `SGLD` and `SGHMC`.
    """

    draws: Floats
    last: Floats
    diverged_at: Integers
    acceptance_rate: float
    steps: int
    # What exact continuation needs beyond the other fields, and which draws follow a divergence.
    _resume: dict[str, Any]
    divergences: Integers | None = None

    @property
    def r_hat(self) -> Floats:
        return np.asarray(self._mixing[0])

    @property
    def ess(self) -> Floats:
        return np.asarray(self._mixing[1])

    @property
    def converged(self) -> bool:
        return not self._fault

    @functools.cached_property
    def _mixing(self) -> Floats:
        return _diagnostics.mixing(self.draws)

    @property
    def _fault(self) -> str:
        """Why the draws cannot be trusted, or nothing."""
        return self._sampler_fault() or self._mixing_fault()

    def _sampler_fault(self) -> str:
        if lost := np.count_nonzero(self.diverged_at >= 0):
            return f"{lost} of the chains diverged and stopped; start new ones, with a smaller step"
        name, tunes = self._resume["rule"]
        if self.divergences is None and name == "HMC":
            return "their file does not say whether trajectories diverged; continue them to see"
        if self.divergences is not None and (count := self.divergences.sum()):
            return (
                f"{count} of the trajectories diverged, so the chains may miss where the potential "
                f"is sharpest; {'' if tunes else 'lower step_size, use HMC(), or '}reparametrise, "
                "as with the non-centred form of a hierarchical model. If the potential is not "
                "finite everywhere, give its support as the domain"
            )
        return ""

    def _mixing_fault(self) -> str:
        r_hat, ess = self.r_hat, self._mixing[1:].min(axis=0)
        if np.isnan(r_hat).any():
            return "mixing cannot be judged from draws that are too few or all the same"
        if r_hat.max() > _diagnostics.MIXED:
            return (
                f"NOT MIXED, since x[{r_hat.argmax()}] has an r_hat of {r_hat.max():.3f}; take "
                "more steps, with a longer burn_in"
            )
        if not ess.min() >= _diagnostics.ENOUGH:
            return (
                f"x[{ess.argmin()}] has {np.floor(ess.min()):.0f} effective draws in its bulk or "
                f"tails, and needs {_diagnostics.ENOUGH}; take more steps"
            )
        return ""

    def summary(self) -> pd.DataFrame:
        """Return a table with a row for each coordinate, over the draws of all chains.

        Its columns are `mean`, `sd`, the quantiles `5%`, `50%` and `95%`, the mean's standard error
        `mcse_mean`, the effective sample sizes `ess_bulk` and `ess_tail`, and `r_hat`.
        """
        import pandas as pd

        dim, shares = self.draws.shape[2], list(_QUANTILES.values())
        quantiles = _diagnostics.quantiles(self.draws, shares)
        columns = dict(zip(("mean", "sd"), _diagnostics.moments(self.draws), strict=True))
        columns |= dict(zip(_QUANTILES, quantiles, strict=True))
        columns["mcse_mean"] = _diagnostics.error_of_mean(self.draws)
        columns |= {"ess_bulk": self.ess, "ess_tail": self._mixing[2], "r_hat": self.r_hat}
        return pd.DataFrame(columns, index=[f"x[{i}]" for i in range(dim)])

    def to_arviz(self, names: Sequence[str] | None = None) -> Any:
        """Return the draws as the posterior of an ArviZ data set. It needs ArviZ installed.

        For `HMC`, ``sample_stats["diverging"]`` marks each draw that follows a divergent
        trajectory, be it one that `thin` skipped.

        Parameters
        ----------
        names : sequence of str, optional
            One variable for each coordinate. By default there is a single vector, "x". ArviZ
            keeps "chain" and "draw" for its axes.
        """
        groups = {"posterior": {"x": self.draws}}
        if names is not None:
            dim = self.last.shape[1]
            if isinstance(names, str) or not len(set(names)) == len(names) == dim:
                raise ValueError(f"names is {names!r}; expected {dim} different names")
            if taken := sorted({"chain", "draw"}.intersection(names)):
                raise ValueError(
                    f"names holds {taken[0]!r}, which ArviZ keeps for an axis; expected another"
                )
            groups["posterior"] = dict(zip(names, np.moveaxis(self.draws, -1, 0), strict=True))
        if (diverging := self._resume.get("diverging")) is not None:
            groups["sample_stats"] = {"diverging": diverging}
        import arviz

        if arviz.__version__.startswith("0."):  # 1.0 needs Python 3.12
            return arviz.from_dict(**groups)
        return arviz.from_dict(groups)

    def __repr__(self) -> str:
        chains, draws, dim = self.draws.shape
        judged = self.draws.size <= _MOST_JUDGED or "_mixing" in vars(self)
        if fault := self._fault if judged else self._sampler_fault():
            verdict = f"converged=False: {fault}"
        elif judged:
            verdict = f"converged=True, worst r_hat={self.r_hat.max():.3f}"
            verdict += f", least ess={self.ess.min():.0f}"
            if self._resume["rule"][0] in ("SGLD", "SGHMC"):
                verdict += "; the step size's bias is not judged"
        else:
            verdict = "too many to judge unasked: see converged"
        lines = [
            f"Chains({chains} chains, {draws} draws, dim={dim}, "
            f"acceptance_rate={self.acceptance_rate:.3g}, {verdict})",
            f"{'mean':>16}{'sd':>12}",
        ]
        moments = _diagnostics.moments(self.draws[..., :_MOST_SHOWN]).T
        lines += [f"x[{i}]{mean:12.4g}{sd:12.4g}" for i, (mean, sd) in enumerate(moments)]
        if dim > _MOST_SHOWN:
            lines.append(f"and {dim - _MOST_SHOWN} more: see summary()")
        return "\n".join(lines)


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

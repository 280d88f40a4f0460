"""Descriptions of the update rules."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from ibfast._native import core
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast._util.schedules import Schedule, checked_schedule
from ibfast.langevin._points import fitted, symmetric, vector
from ibfast.langevin._potentials import Minibatch, Potential
from ibfast.langevin._sets import Set


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Sampler:
    step_size: Schedule
    _: dataclasses.KW_ONLY
    temperature: Schedule = 1.0
    preconditioner: ArrayLike | Literal["rmsprop"] | None = None
    max_move: float | None = None

    _exact: ClassVar[bool] = False  # whether a Metropolis test removes the bias of the step size

    def __post_init__(self) -> None:
        checked_schedule("step_size", self._step_sizes)
        if not callable(self.temperature):
            checks.nonnegative("temperature", self.temperature)
        if self.max_move is not None:
            checks.positive("max_move", self.max_move)
        if isinstance(self.preconditioner, str):
            checks.one_of("preconditioner", self.preconditioner, ("rmsprop",))
        _ = self._root  # which checks the preconditioner
        if self._exact:
            checked_schedule("temperature", self.temperature)
        if self._exact and isinstance(self.preconditioner, str):
            raise ValueError(
                f"preconditioner is 'rmsprop'; expected a vector or a matrix for {self._rule[0]}"
            )

    def __repr__(self) -> str:
        shown = [
            f"{field.name}={getattr(self, field.name)!r:.30}"
            for field in dataclasses.fields(self)
            if repr(getattr(self, field.name)) != repr(field.default)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    @property
    def _step_sizes(self) -> Schedule:
        return self.step_size

    @property
    def _tunes(self) -> bool:
        """Whether it finds its own step size, during a burn-in."""
        return False

    def _require_tuned(self, memory: Floats) -> None:
        """Refuse to go on with chains that have yet to tune themselves."""

    def _remember(self, memory: Floats, earlier: Any) -> None:
        """Fill the chains' memory of zeros, given that of chains under the same rule, or None."""
        if earlier is not None:
            memory[:] = earlier

    def _metric_arrays(self, dim: int) -> int:
        """How many arrays like x hold a chain's own metric, if it has one."""
        return 1

    @property
    def _rule(self) -> tuple[str, bool]:
        """What decides the meaning of a chain's memory."""
        name = next(kind.__name__ for kind in (SGLD, SGHMC, MALA) if isinstance(self, kind))
        return name, isinstance(self.preconditioner, str)

    @functools.cached_property
    def _root(self) -> Floats | None:
        if self.preconditioner is None or isinstance(self.preconditioner, str):
            return None
        matrix = symmetric("preconditioner", self.preconditioner)
        try:
            if matrix.ndim == 2:
                return np.asarray(np.linalg.cholesky(matrix))
            if matrix.min() > 0:
                return np.asarray(np.sqrt(matrix))
        except np.linalg.LinAlgError:
            pass
        raise ValueError("preconditioner is not positive definite; expected one like a covariance")

    def _potential(self, potential: Potential, dim: int) -> core.Potential:
        return potential._native(dim)

    def _walker(
        self, potential: Potential, dim: int, domain: Set | None, target: Set | None
    ) -> core.Walker:
        root, (name, adaptive) = self._root, self._rule
        return core.Walker(
            name,
            self._potential(potential, dim),
            None if root is None else fitted("preconditioner", root, dim),
            adaptive,
            self.friction if isinstance(self, SGHMC) else 0.0,
            self._metric_arrays(dim),
            domain._native(dim, potential) if domain else None,
            target._native(dim, potential) if target else None,
            self.max_move or math.inf,
        )


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Stochastic(Sampler):
    batch_size: int | None = None
    control_variate: ArrayLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._minibatch()

    def _minibatch(self) -> Minibatch | None:
        centre = self.control_variate
        centre = None if centre is None else vector("control_variate", centre)
        if self.batch_size is not None:
            return Minibatch(checks.integer("batch_size", self.batch_size, least=1), centre)
        if centre is not None:
            raise ValueError("control_variate is for minibatches; give batch_size too")
        return None

    def _potential(self, potential: Potential, dim: int) -> core.Potential:
        minibatch = self._minibatch()
        return potential._estimated(dim, minibatch) if minibatch else potential._native(dim)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SGLD(_Stochastic):
    """``x += sqrt(2 * step_size * temperature) * noise - step_size * gradient``.

    Parameters
    ----------
    step_size, temperature : float or callable
        A number, or a function of the step number. Temperature 0 is gradient descent.
    batch_size : int, optional
        Estimate the gradient from this many examples, drawn with replacement. By default it is
        exact, which is Langevin Monte Carlo.
    preconditioner : array_like of shape (dim,) or (dim, dim), or "rmsprop", optional
        It multiplies the gradient and the noise's covariance, so the target's covariance is ideal.
        "rmsprop" learns one over the root mean square of the gradient. It changes ever more
        rarely, so that the bias from changing it fades.
    control_variate : array_like of shape (dim,), optional
        Estimate only the difference from the exact gradient at this point, ideally a mode.
    max_move : float, optional
        Reject longer moves.

    Examples
    --------
    >>> lv.SGLD(0.01, batch_size=32)
    SGLD(step_size=0.01, batch_size=32)
    """


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SGHMC(_Stochastic):
    """Langevin dynamics with momentum: dx = p dt, dp = -(gradient + friction p) dt + noise.

    The momentum starts at zero, and reverses when a move is rejected.

    Parameters
    ----------
    step_size : float or callable
        The time step. Its square plays the part of the step size of `SGLD`.
    friction : float
        Per unit of time. About the root of the least curvature mixes fastest, and more absorbs
        the noise of minibatches.
    temperature, batch_size, preconditioner, control_variate, max_move
        As for `SGLD`.
    """

    friction: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.positive("friction", self.friction)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class MALA(Sampler):
    """Langevin proposals with a Metropolis test, which removes the bias of a fixed step size.

    Parameters
    ----------
    step_size, temperature, preconditioner, max_move
        As for `SGLD`, but the temperature is positive and the preconditioner is fixed.
    """

    _exact = True

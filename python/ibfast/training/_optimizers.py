"""Descriptions of the update rules."""

import abc
import dataclasses
import math
from typing import Any

import numpy as np

from ibfast._util import checks
from ibfast._util.schedules import Schedule, checked_schedule


class Optimizer(abc.ABC):
    step_size: Schedule | None
    batch_size: int | None

    _in_any_basis = False  # whether an orthogonal change of the weights leaves its steps the same

    @property
    @abc.abstractmethod
    def _rule(self) -> dict[str, Any]:
        """The arguments of the native `Rule`."""

    @property
    @abc.abstractmethod
    def _title(self) -> str:
        """For figures. A run keeps its memory for an optimiser of the same title."""

    def _check(self, **checked: Any) -> None:
        if self.step_size is not None or not self._in_any_basis:
            checked["step_size"] = checked_schedule("step_size", self.step_size)  # type: ignore[arg-type]
        if self.batch_size is not None:
            checked["batch_size"] = checks.integer("batch_size", self.batch_size, least=1)
        for name, value in checked.items():
            object.__setattr__(self, name, value)


@dataclasses.dataclass(frozen=True)
class GD(Optimizer):
    """Gradient descent on the loss summed over examples.

    Parameters
    ----------
    step_size : float or callable, optional
        A number, or a function of the step number counted from 0. By default each step is chosen
        by backtracking on the log loss, and stays below the inverse of the local curvature. The
        last three options need a `step_size`.
    normalized : bool
        Divide the gradient by the loss. Plain steps slow down as the loss falls; these do not.
    momentum, weight_decay : float
        As in `torch.optim.SGD`. The loss that a run reports leaves the decay out.
    batch_size : int, optional
        Each epoch takes the examples in a new order. A batch's loss is scaled by N / batch_size,
        to estimate the whole sum.

    Examples
    --------
    >>> X, y = ib.datasets.make_separable(32, 64)
    >>> rule = ib.GD(0.001, momentum=0.9, batch_size=8)
    >>> ib.train(ib.Diagonal(2), X, y, optimizer=rule).margin > 0
    True
    """

    step_size: Schedule | None = None
    _: dataclasses.KW_ONLY
    normalized: bool = False
    momentum: float = 0.0
    weight_decay: float = 0.0
    batch_size: int | None = None

    _in_any_basis = True

    def __post_init__(self) -> None:
        self._check(
            normalized=bool(checks.one_of("normalized", self.normalized, (False, True))),
            momentum=checks.fraction("momentum", self.momentum),
            weight_decay=checks.nonnegative("weight_decay", self.weight_decay),
        )
        for name in ("momentum", "weight_decay", "batch_size"):
            if self.step_size is None and getattr(self, name):
                raise ValueError(f"{name} is {getattr(self, name)}, which needs a step_size")

    @property
    def _rule(self) -> dict[str, Any]:
        return {
            "name": "automatic" if self.step_size is None else "fixed",
            "normalized": self.normalized,
            "momentum": self.momentum,
            "weight_decay": self.weight_decay,
        }

    @property
    def _title(self) -> str:
        if self.step_size is None:
            return "descent"
        extras = " with momentum" if self.momentum else " with decay" if self.weight_decay else ""
        return f"{'normalised' if self.normalized else 'plain'} descent{extras}"


@dataclasses.dataclass(frozen=True)
class Steepest(Optimizer):
    """Steepest descent in a p-norm of the weights. A linear model tends to that norm's margin.

    Parameters
    ----------
    norm : float
        At least 1. It is coordinate descent for 1, and sign descent for infinity.
    step_size : float or callable
        The length of each step, in that norm.
    normalized : bool
        If False, steps are also multiplied by the dual norm of the gradient.
    batch_size : int, optional
        As for `GD`.

    Examples
    --------
    >>> ib.train(ib.Diagonal(1), [[1, -3]], [1], optimizer=ib.Steepest(np.inf, 0.5), steps=4,
    ...          init=[np.zeros(2)]).predictor
    array([ 2., -2.])
    """

    norm: float
    step_size: Schedule
    _: dataclasses.KW_ONLY
    normalized: bool = True
    batch_size: int | None = None

    def __post_init__(self) -> None:
        if self.norm != math.inf and checks.finite("norm", self.norm) < 1:
            raise ValueError(f"norm is {self.norm}; expected at least 1, or infinity")
        normalized = bool(checks.one_of("normalized", self.normalized, (False, True)))
        self._check(norm=float(self.norm), normalized=normalized)

    @property
    def _rule(self) -> dict[str, Any]:
        return {"name": "steepest", "normalized": self.normalized, "norm": self.norm}

    @property
    def _title(self) -> str:
        return {1: "coordinate descent", math.inf: "sign descent"}.get(
            self.norm, "steepest descent"
        )


@dataclasses.dataclass(frozen=True)
class Adam(Optimizer):
    """Adam, as in `torch.optim.Adam`, but without underflow.

    Once the gradient falls below `eps`, Adam acts like gradient descent with momentum. With
    ``eps=0`` it never does, and a linear model tends to the widest margin in the infinity norm.

    Parameters
    ----------
    step_size : float or callable
    betas : (float, float)
    eps : float
        In the units of the gradient of the summed loss. It may be 0.
    weight_decay, batch_size
        As for `GD`.

    Examples
    --------
    >>> X, y = ib.datasets.make_separable(32, 64)
    >>> rule = ib.Adam(0.01, betas=(0.5, 0.5), eps=0)
    >>> ib.train(ib.Diagonal(1), X, y, optimizer=rule).log_loss < -100
    True
    """

    step_size: Schedule
    _: dataclasses.KW_ONLY
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0
    batch_size: int | None = None

    def __post_init__(self) -> None:
        if np.shape(self.betas) != (2,):
            raise ValueError(f"betas is {self.betas!r}; expected two numbers")
        self._check(
            betas=tuple(checks.fraction("betas", value) for value in self.betas),
            eps=checks.nonnegative("eps", self.eps),
            weight_decay=checks.nonnegative("weight_decay", self.weight_decay),
        )

    @property
    def _rule(self) -> dict[str, Any]:
        return {
            "name": "adam",
            "momentum": self.betas[0],
            "square_momentum": self.betas[1],
            "eps": self.eps,
            "weight_decay": self.weight_decay,
        }

    @property
    def _title(self) -> str:
        return "Adam"

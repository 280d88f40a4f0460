"""Descriptions of the update rules."""

import dataclasses

from ibfast._base.checks import one_of
from ibfast._base.schedules import Schedule, checked_schedule


@dataclasses.dataclass(frozen=True)
class GD:
    """Gradient descent on the loss summed over examples.

    Parameters
    ----------
    step_size : float or callable, optional
        A number, or a function of the step number counted from 0. By default each step is chosen
        by backtracking on the log loss, and stays below the inverse of the local curvature.
    normalized : bool
        Divide `step_size` by the loss. Plain steps slow down as the loss falls; these do not.

    Examples
    --------
    >>> ib.GD(0.1, normalized=True)
    GD(step_size=0.1, normalized=True)
    """

    step_size: Schedule | None = None
    _: dataclasses.KW_ONLY
    normalized: bool = False

    def __post_init__(self) -> None:
        one_of("normalized", self.normalized, (False, True))
        if self.step_size is not None:
            object.__setattr__(self, "step_size", checked_schedule("step_size", self.step_size))

    @property
    def _rule(self) -> str:
        if self.step_size is None:
            return "automatic"
        return "normalized" if self.normalized else "textbook"

"""Training by steps, and what it shares with the flow: problems, histories and runs."""

from ibfast.training._diagnosis import Outcome
from ibfast.training._history import (
    History,
    checked_keep,
    history_of,
    keeps_directions,
    require_predictor,
)
from ibfast.training._many import fits_lanes, outcomes_of, train_many
from ibfast.training._problem import Init, Problem, pose
from ibfast.training._run import Run, matched, restore_run, stored_run
from ibfast.training._sharpness import Sharpness, sharpness
from ibfast.training._train import train

__all__ = [
    "History",
    "Init",
    "Outcome",
    "Problem",
    "Run",
    "Sharpness",
    "checked_keep",
    "fits_lanes",
    "history_of",
    "keeps_directions",
    "matched",
    "outcomes_of",
    "pose",
    "require_predictor",
    "restore_run",
    "sharpness",
    "stored_run",
    "train",
    "train_many",
]

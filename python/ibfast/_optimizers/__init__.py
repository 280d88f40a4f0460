"""Update rules, one to a file."""

from ibfast._optimizers._adam import Adam, AdamW
from ibfast._optimizers._gd import GD
from ibfast._optimizers._mirror import Mirror
from ibfast._optimizers._muon import Muon
from ibfast._optimizers._optimizer import Optimizer
from ibfast._optimizers._recipe import Recipe
from ibfast._optimizers._sam import SAM
from ibfast._optimizers._steepest import Steepest
from ibfast._optimizers._steppers import Stepper, stepper_of

__all__ = [
    "GD",
    "SAM",
    "Adam",
    "AdamW",
    "Mirror",
    "Muon",
    "Optimizer",
    "Recipe",
    "Steepest",
    "Stepper",
    "stepper_of",
]

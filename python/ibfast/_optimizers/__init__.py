"""Update rules, one to a file."""

from ibfast._optimizers._adam import Adam
from ibfast._optimizers._gd import GD
from ibfast._optimizers._optimizer import Optimizer
from ibfast._optimizers._recipe import Recipe
from ibfast._optimizers._steepest import Steepest
from ibfast._optimizers._steppers import Stepper, stepper_of

__all__ = ["GD", "Adam", "Optimizer", "Recipe", "Steepest", "Stepper", "stepper_of"]

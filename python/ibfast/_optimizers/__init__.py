"""Update rules, one to a file."""

from ibfast._optimizers._adam import Adam
from ibfast._optimizers._built_in import BuiltIn as Optimizer
from ibfast._optimizers._gd import GD
from ibfast._optimizers._recipe import Recipe
from ibfast._optimizers._steepest import Steepest

__all__ = ["GD", "Adam", "Optimizer", "Recipe", "Steepest"]

"""Training linear networks."""

from ibfast.training._optimizers import GD, Adam, Steepest
from ibfast.training._run import Run
from ibfast.training._train import train

__all__ = ["GD", "Adam", "Run", "Steepest", "train"]

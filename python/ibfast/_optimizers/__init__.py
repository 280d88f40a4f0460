"""Update rules, one to a file."""

from ibfast._optimizers._adam import Adam, AdamW
from ibfast._optimizers._bias import Bias
from ibfast._optimizers._built_in import bias_of, rule_of
from ibfast._optimizers._gd import GD
from ibfast._optimizers._mirror import Mirror
from ibfast._optimizers._muon import Muon
from ibfast._optimizers._optimizer import Optimizer
from ibfast._optimizers._own import OwnSteps
from ibfast._optimizers._rule import Recipe, Rule
from ibfast._optimizers._sam import SAM
from ibfast._optimizers._steepest import Steepest

__all__ = [
    "GD",
    "SAM",
    "Adam",
    "AdamW",
    "Bias",
    "Mirror",
    "Muon",
    "Optimizer",
    "OwnSteps",
    "Recipe",
    "Rule",
    "Steepest",
    "bias_of",
    "rule_of",
]

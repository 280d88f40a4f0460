"""Stationary points in the weights of any model: finding one, and judging one."""

from ibfast._settling._certificate import certificate_of, weight_stationarity
from ibfast._settling._decay import convex_decay
from ibfast._settling._goal import Arguments
from ibfast._settling._neuron_norm import NeuronNorm
from ibfast._settling._settle import STEPS, settle, settled

__all__ = [
    "STEPS",
    "Arguments",
    "NeuronNorm",
    "certificate_of",
    "convex_decay",
    "settle",
    "settled",
    "weight_stationarity",
]

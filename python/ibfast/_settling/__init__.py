"""Stationary points in the weights of any model: finding one, and judging one."""

from ibfast._settling._certificate import certificate_of, weight_stationarity
from ibfast._settling._goal import Terms
from ibfast._settling._neuron_norm import NeuronNorm
from ibfast._settling._settle import STEPS, Settled, settle, settled

__all__ = [
    "STEPS",
    "NeuronNorm",
    "Settled",
    "Terms",
    "certificate_of",
    "settle",
    "settled",
    "weight_stationarity",
]

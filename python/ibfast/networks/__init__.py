"""Linear networks: immutable descriptions that map weights to a predictor."""

from ibfast.networks._binding import bind, checked_network
from ibfast.networks._convolutional import Convolutional
from ibfast.networks._diagonal import Diagonal
from ibfast.networks._form import Form, LinearForm, layer_arrays
from ibfast.networks._fully_connected import FullyConnected
from ibfast.networks._layered import Layered
from ibfast.networks._network import Network, Weights, planes_of, scores
from ibfast.networks._stationarity import weight_residual, weight_stationarity

__all__ = [
    "Convolutional",
    "Diagonal",
    "Form",
    "FullyConnected",
    "Layered",
    "LinearForm",
    "Network",
    "Weights",
    "bind",
    "checked_network",
    "layer_arrays",
    "planes_of",
    "scores",
    "weight_residual",
    "weight_stationarity",
]

BUILT_IN = {kind.__name__: kind for kind in (Convolutional, Diagonal, FullyConnected)}

"""Models: immutable descriptions that hold no weights, and their native forms."""

from typing import Any

from ibfast.networks._binding import bind, checked_model, checked_network
from ibfast.networks._callbacks import outputs_of
from ibfast.networks._convnet import ConvNet
from ibfast.networks._convolutional import Convolutional
from ibfast.networks._curvature import Curvature
from ibfast.networks._diagonal import Diagonal
from ibfast.networks._form import Form, Layers, LinearForm, layer_arrays
from ibfast.networks._fully_connected import FullyConnected
from ibfast.networks._group import GroupConvolutional
from ibfast.networks._interface import Model, Weights
from ibfast.networks._layered import Layered
from ibfast.networks._matrix import MatrixFactorization
from ibfast.networks._mlp import MLP
from ibfast.networks._network import Network, planes_of, scores
from ibfast.networks._nonlinear import LEAKS, NonLinear, NonLinearForm
from ibfast.networks._stationarity import weight_stationarity

__all__ = [
    "LEAKS",
    "MLP",
    "ConvNet",
    "Convolutional",
    "Curvature",
    "Diagonal",
    "Form",
    "FullyConnected",
    "GroupConvolutional",
    "Layered",
    "Layers",
    "LinearForm",
    "MatrixFactorization",
    "Model",
    "Network",
    "NonLinear",
    "NonLinearForm",
    "Weights",
    "bind",
    "checked_model",
    "checked_network",
    "layer_arrays",
    "outputs_of",
    "planes_of",
    "scores",
    "weight_stationarity",
]

BUILT_IN: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        Convolutional,
        Diagonal,
        FullyConnected,
        MLP,
        ConvNet,
        MatrixFactorization,
        GroupConvolutional,
    )
}

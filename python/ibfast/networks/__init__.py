"""Models: immutable descriptions that hold no weights, and their native forms."""

from ibfast.networks._binding import bind, checked_model, checked_network, require_readable
from ibfast.networks._callbacks import outputs_of
from ibfast.networks._convnet import ConvNet
from ibfast.networks._convolutional import Convolutional
from ibfast.networks._curvature import Curvature, DenseCurvature, GaussNewton
from ibfast.networks._derivatives import Derivatives
from ibfast.networks._diagonal import Diagonal
from ibfast.networks._form import Form, Layers, LinearForm, layer_arrays
from ibfast.networks._fully_connected import FullyConnected
from ibfast.networks._group import GroupConvolutional
from ibfast.networks._interface import Model, Weights
from ibfast.networks._kinks import Kinks
from ibfast.networks._layered import Layered, deviations
from ibfast.networks._layers import ACTIVATIONS, Activation, Conv, Dense, Embedding, Pool
from ibfast.networks._matrix import MatrixFactorization
from ibfast.networks._mlp import MLP
from ibfast.networks._network import Network, planes_of
from ibfast.networks._nonlinear import NonLinear
from ibfast.networks._saved import BUILT_IN, loaded_model, stored_model
from ibfast.networks._sequential import Sequential
from ibfast.networks._stack import StackForm
from ibfast.networks._tangent import Tangent

__all__ = [
    "ACTIVATIONS",
    "BUILT_IN",
    "MLP",
    "Activation",
    "Conv",
    "ConvNet",
    "Convolutional",
    "Curvature",
    "Dense",
    "DenseCurvature",
    "Derivatives",
    "Diagonal",
    "Embedding",
    "Form",
    "FullyConnected",
    "GaussNewton",
    "GroupConvolutional",
    "Kinks",
    "Layered",
    "Layers",
    "LinearForm",
    "MatrixFactorization",
    "Model",
    "Network",
    "NonLinear",
    "Pool",
    "Sequential",
    "StackForm",
    "Tangent",
    "Weights",
    "bind",
    "checked_model",
    "checked_network",
    "deviations",
    "layer_arrays",
    "loaded_model",
    "outputs_of",
    "planes_of",
    "require_readable",
    "stored_model",
]

"""Linear networks: immutable descriptions that map weights to a predictor."""

from ibfast.networks._convolutional import Convolutional
from ibfast.networks._diagonal import Diagonal
from ibfast.networks._fully_connected import FullyConnected
from ibfast.networks._network import Network

__all__ = ["Convolutional", "Diagonal", "FullyConnected", "Network"]

BUILT_IN = {kind.__name__: kind for kind in (Convolutional, Diagonal, FullyConnected)}

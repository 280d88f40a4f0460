"""Linear networks: immutable descriptions that map weights to a predictor."""

from ibfast.networks._convolutional import Convolutional
from ibfast.networks._diagonal import Diagonal
from ibfast.networks._fully_connected import FullyConnected
from ibfast.networks._network import Network
from ibfast.networks._stationarity import weight_stationarity

__all__ = ["Convolutional", "Diagonal", "FullyConnected", "Network", "weight_stationarity"]

BUILT_IN = {kind.__name__: kind for kind in (Convolutional, Diagonal, FullyConnected)}

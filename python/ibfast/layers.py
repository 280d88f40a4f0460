"""The layers of `ibfast.Sequential`."""

from ibfast.networks import Activation, Conv, Dense, Embedding, Pool

__all__ = ["Activation", "Conv", "Dense", "Embedding", "Pool"]

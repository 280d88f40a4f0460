"""Runs a function over a grid, on local cores or a cluster, and keeps what has finished."""

import lazy_loader

# Every worker imports this package, and needs neither pandas nor what hands out the work.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""The races of `ibfast bench`, which bench/ runs too. A peer is imported only when it races."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

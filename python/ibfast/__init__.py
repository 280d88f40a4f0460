"""Which solution does the optimiser pick? Train networks, and check their limit."""

import lazy_loader

from ibfast import kernels as kernels  # with the extension, so that a broken build shows at once

# The names are in __init__.pyi. Each loads on first use, which keeps `import ibfast` quick.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("torch")  # it is an extra, which `import *` and `help` must not need


def __dir__() -> list[str]:
    return __all__

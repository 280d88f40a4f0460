"""The flow's name for a network's native form."""

from ibfast.networks._form import LinearForm as Model

__all__ = ["Model"]

"""A built-in network as plain data, which can be saved."""

import dataclasses
from typing import Any

from ibfast.networks._binding import checked_model
from ibfast.networks._convnet import ConvNet
from ibfast.networks._convolutional import Convolutional
from ibfast.networks._diagonal import Diagonal
from ibfast.networks._fully_connected import FullyConnected
from ibfast.networks._group import GroupConvolutional
from ibfast.networks._interface import Model
from ibfast.networks._layers import Activation, Conv, Dense, Embedding, Pool
from ibfast.networks._matrix import MatrixFactorization
from ibfast.networks._mlp import MLP
from ibfast.networks._sequential import Sequential
from ibfast.networks._tangent import Tangent

_LINEAR = Convolutional, Diagonal, FullyConnected, MatrixFactorization, GroupConvolutional
BUILT_IN: dict[str, Any] = {kind.__name__: kind for kind in (*_LINEAR, MLP, ConvNet, Sequential)}
_LAYERS: dict[str, Any] = {k.__name__: k for k in (Activation, Conv, Dense, Embedding, Pool)}


def stored_model(net: Any) -> dict[str, Any]:
    """The name of a model or a layer, and its arguments. A user's own has None for those."""
    name = type(net).__name__
    if type(net) is Tangent:
        inner = stored_model(net.net)
        return {
            "name": name,
            "settings": inner["settings"] and {"net": inner, "weights": net.weights},
        }
    if (BUILT_IN | _LAYERS).get(name) is not type(net):
        return {"name": name, "settings": None}
    settings = {one.name: getattr(net, one.name) for one in dataclasses.fields(net) if one.init}
    if isinstance(net, Sequential):
        layers = [stored_model(layer) for layer in net.layers]
        own = any(layer["settings"] is None for layer in layers)
        return {"name": name, "settings": None if own else {"layers": layers}}
    return {"name": name, "settings": settings}


def loaded_model(stored: dict[str, Any], net: Model | None) -> Model:
    """`net` is what the user passed to `load`, as their own model needs."""
    if stored["settings"] is None:
        if net is None:
            raise ValueError(f"its network is a custom {stored['name']}; pass one as net=")
        return checked_model(net)
    saved = _restored(**stored)
    if net is not None and net != saved:
        raise ValueError(f"net is {net!r}, but the run's network is {saved!r}")
    return saved


def _restored(name: str, settings: dict[str, Any]) -> Model:
    if name == "Tangent":
        return Tangent(_restored(**settings["net"]), settings["weights"])
    if name == "Sequential":
        return Sequential(*(_LAYERS[one["name"]](**one["settings"]) for one in settings["layers"]))
    net: Model = BUILT_IN[name](**settings)
    return net

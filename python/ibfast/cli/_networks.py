"""The options that choose a network."""

import argparse
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ibfast import groups, layers
from ibfast._problem.criterion import CLASSIFIES
from ibfast._problem.labels import listing, looks_measured
from ibfast._util.checks import Shape, example_shape
from ibfast.cli._data import Data
from ibfast.cli._options import bias, count, given, scale
from ibfast.networks import (
    ACTIVATIONS,
    MLP,
    ConvNet,
    Convolutional,
    Diagonal,
    FullyConnected,
    GroupConvolutional,
    MatrixFactorization,
    Model,
    NonLinear,
    Sequential,
    Tangent,
)

_NETWORKS: dict[str, Any] = {
    "conv": Convolutional,
    "fc": FullyConnected,
    "diag": Diagonal,
    "matrix": MatrixFactorization,
    "group": GroupConvolutional,
    "mlp": MLP,
    "convnet": ConvNet,
    "sequential": Sequential,
}
_LAYERS = {name.lower(): getattr(layers, name) for name in layers.__all__}
_WORDS = {"true": True, "false": False, "none": None}  # among a layer's arguments
_ORDERS: dict[str, Callable[[int], int]] = {
    "cyclic": lambda n: n,
    "dihedral": lambda n: 2 * n,
    "symmetric": lambda n: math.factorial(min(n, 20)),  # which is already over 1e18
}


def add_options(parser: argparse.ArgumentParser, losses: Iterable[str] = CLASSIFIES) -> None:
    add = parser.add_argument
    add(
        "--net",
        choices=_NETWORKS,
        help="the architecture (default conv, or sequential with --layers); the last three are "
        "not linear",
    )
    add("--depth", type=count, default=2, metavar="L", help="the number of layers (default 2)")
    add("--loss", choices=tuple(losses), default="exponential")
    add("--init", type=scale, default=0.1, metavar="SCALE", help="of weights (default 0.1), or he")
    add = parser.add_argument_group("architecture").add_argument
    add(
        "--layers",
        nargs="+",
        metavar="LAYER",
        help="sequential: as in conv:8:5:padding=same gelu pool:max dense:10:bias. The others are "
        "embedding:COUNT:WIDTH and the names of activations",
    )
    add("--tangent", action="store_true", help="linearise the network at its start")
    add("--intercept", action="store_true", default=None, help="add one, penalised like the rest")
    add("--kernel-size", type=count, metavar="K", help="conv: (default: the whole example)")
    add(
        "--channels",
        type=count,
        metavar="C",
        help="conv: of each hidden layer (default 1; convnet 8)",
    )
    add("--channel-axis", type=int, metavar="AXIS", help="conv: of the input channels, 1 or -1")
    add("--padding", choices=("circular", "zeros"), help="conv: (default circular)")
    add("--width", type=count, metavar="H", help="fc, matrix and mlp: of each hidden layer")
    add(
        "--outputs",
        type=count,
        metavar="K",
        help="conv, fc, mlp, convnet: one for each of K classes",
    )
    add("--tied", action="store_true", default=None, help="diag: u**depth - v**depth")
    add("--symmetric", action="store_true", default=None, help="matrix: U times its transpose")
    add(
        "--group",
        metavar="NAME",
        help="group: such as dihedral:8, or cyclic:2,symmetric:3 for a product",
    )
    add("--activation", choices=ACTIVATIONS, help="mlp and convnet: (default relu)")
    add("--bias", nargs="?", type=bias, metavar="all", help="mlp: in the first layer, or in all")
    add("--pool", choices=("max", "average"), help="convnet, which also takes the options of conv")
    add("--pool-size", type=count, metavar="P", help="convnet: (default 2)")


def _group(text: str, shape: Shape) -> Any:
    """The table is slow to make and check, so the group's order is compared with `shape` first."""
    factors = []
    for factor in text.split(","):
        name, _, size = factor.strip().partition(":")
        if name not in _ORDERS or not size.isdecimal() or not int(size):
            raise ValueError(f"--group is {factor!r}; expected cyclic:N, dihedral:N or symmetric:N")
        factors.append((name, int(size)))
    if shape != (order := math.prod(_ORDERS[name](size) for name, size in factors),):
        raise ValueError(
            f"--group {text} has {order if order < 10**18 else 'over 1e18'} elements, but the "
            f"examples have shape {shape}; expected one feature for each element"
        )
    return functools.reduce(groups.product, (getattr(groups, name)(n) for name, n in factors))


def _layer(text: str) -> Any:
    """From its kind and its arguments, between colons. A bare `bias` is ``bias=true``."""

    def value(word: str) -> Any:
        sizes = word.removeprefix("-").split("x")
        if all(size.isdecimal() for size in sizes):
            return tuple(map(int, sizes)) if sizes[1:] else int(word)
        return _WORDS.get(word.lower(), word)

    kind, *words = f"activation:{text}".split(":") if text in ACTIVATIONS else text.split(":")
    if kind.lower() not in _LAYERS:
        kinds = ", ".join([*(name for name in _LAYERS if name != "activation"), *ACTIVATIONS])
        raise ValueError(f"--layers has {text!r}; expected one of {kinds}")
    parts = [("bias=true" if word == "bias" else word).rpartition("=") for word in words]
    named = {name.replace("-", "_"): value(word) for name, _, word in parts if name}
    try:
        return _LAYERS[kind.lower()](*(value(word) for name, _, word in parts if not name), **named)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"--layers has {text!r}: {str(error).replace('.__init__()', '')}"
        ) from None


def _name(options: argparse.Namespace) -> str:
    return str(options.net or ("sequential" if options.layers else "conv"))


def title(options: argparse.Namespace) -> str:
    name = "sequential" if options.layers else f"{_name(options)}, depth {options.depth}"
    return f"tangent of {name}" if options.tangent else name


def network(options: argparse.Namespace, data: Data) -> Model:
    names = {field.name for kind in _NETWORKS.values() for field in dataclasses.fields(kind)}
    kind = _NETWORKS[_name(options)]
    if kind in (ConvNet, Sequential) and options.depth == 2:
        names.remove("depth")
    settings = given(options, names, kind, f"--net {_name(options)}")
    shape = example_shape("the examples' shape", data.X.shape[1:])
    if kind is GroupConvolutional:
        settings["group"] = _group(options.group or "", shape)
    if kind is not Sequential:
        net, outputs = kind(**settings), settings.get("outputs", 1)
    elif options.layers:
        net = Sequential(*map(_layer, " ".join(options.layers).replace(",", " ").split()))
        outputs = net._stack(shape).outputs
    else:
        raise ValueError("--net sequential needs --layers, as in dense:16 relu dense:1")
    if CLASSIFIES[options.loss] and outputs == 1 and len(classes := np.unique(data.y)) > 2:
        more = "give --outputs" if hasattr(net, "outputs") else "give --net fc --outputs"
        more = f"end with dense:{len(classes)}" if options.layers else f"{more} {len(classes)}"
        if looks_measured(classes, len(data.y)):
            more = "if they are real targets, give --loss squared"
        raise ValueError(
            f"the data has {len(classes)} classes ({listing(classes)}); {more}, or else pick two "
            "with --classes A B"
        )
    net._layer_shapes(shape)
    if not options.tangent:
        return net  # type: ignore[no-any-return]
    if not isinstance(net, NonLinear):
        raise ValueError("--tangent applies to --net mlp, --net convnet and --layers")
    return Tangent(net, net.init(shape, scale=options.init, seed=options.seed))

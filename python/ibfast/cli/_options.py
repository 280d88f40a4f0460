"""Options that several commands share."""

import argparse
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from ibfast import groups
from ibfast._problem.criterion import CLASSIFIES
from ibfast._util.checks import Shape, example_shape, integer
from ibfast.cli._data import Data, require_two_classes
from ibfast.networks import (
    ACTIVATIONS,
    MLP,
    ConvNet,
    Convolutional,
    Diagonal,
    FullyConnected,
    GroupConvolutional,
    Layered,
    MatrixFactorization,
    NonLinear,
)

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[Any]
else:
    Commands = Any

_NETWORKS: dict[str, Any] = {
    "conv": Convolutional,
    "fc": FullyConnected,
    "diag": Diagonal,
    "matrix": MatrixFactorization,
    "group": GroupConvolutional,
    "mlp": MLP,
    "convnet": ConvNet,
}
_MISSING = ("error", "drop", "keep")
_ORDERS: dict[str, Callable[[int], int]] = {
    "cyclic": lambda n: n,
    "dihedral": lambda n: 2 * n,
    "symmetric": lambda n: math.factorial(min(n, 20)),  # which is already over 1e18
}


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation would stop working as soon as a new option shared it.
        super().__init__(allow_abbrev=False, **settings)

    def _parse_optional(self, arg_string: str) -> Any:
        # Only -h has a single dash, so -ve and -1e3 are values. argparse allows only -1 and -.5.
        is_flag = arg_string.startswith("--") or arg_string == "-h"
        return super()._parse_optional(arg_string) if is_flag else None

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}; see {self.prog} --help")


def count(text: str) -> int:
    """A whole number, which may be written as 1e6."""
    return int(text) if text.isdecimal() else integer("count", float(text), least=0)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_data(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="a file of examples, or a data set's folder")
    add("--label", metavar="NAME", help="the labels' name, or their column's position from 0")
    add("--labels", type=Path, metavar="FILE", help="a second file, with the labels")
    add("--classes", nargs="+", metavar="CLASS", help="keep only these classes")
    add("--image-shape", nargs="+", metavar="SIZE", help="reshape each example, as in 28 28")
    add(
        "--entries",
        nargs="+",
        type=count,
        metavar="SIZE",
        help="of a matrix, as in 100 80: an example is a row and a column, from 0",
    )
    add("--missing", choices=_MISSING, default="error", help="keep takes a label NA for a class")
    add("--limit", type=count, metavar="N", help="keep only the first N examples")
    add("--test", type=Path, metavar="FILE", help="test examples, if DATA holds none")
    add("--test-labels", type=Path, metavar="FILE", help="their labels, if in a second file")
    add("--seed", type=count, default=0, help="for whatever is random (default 0)")
    add("--out", type=Path, metavar="DIR", help="save the result here")
    add_json(parser)
    add = parser.add_argument_group(
        "tables", "Needed only where a table is ambiguous."
    ).add_argument
    add("--header", action=argparse.BooleanOptionalAction, help="a row names the columns")
    add("--index", action=argparse.BooleanOptionalAction, help="the first column identifies rows")
    add("--ignore", nargs="+", default=(), metavar="COLUMN", help="leave these out")
    add("--decimal", metavar="MARK", help="a point or a comma")
    add("--encoding", metavar="NAME", help="if neither Unicode nor Windows-1252")
    add("--sheet", metavar="NAME", help="of a workbook")
    add("--example-axis", type=int, choices=(0, -1), help="along which an array's examples run")


def add_network(parser: argparse.ArgumentParser, losses: Iterable[str] = CLASSIFIES) -> None:
    add = parser.add_argument
    add(
        "--net",
        choices=_NETWORKS,
        default="conv",
        help="the architecture (default conv); mlp and convnet are not linear",
    )
    add("--depth", type=count, default=2, metavar="L", help="the number of layers (default 2)")
    add("--loss", choices=tuple(losses), default="exponential")
    add("--init", type=float, default=0.1, metavar="SCALE", help="of the weights (default 0.1)")
    add = parser.add_argument_group("architecture").add_argument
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
    add("--bias", action="store_true", default=None, help="mlp: in the first layer")
    add("--pool", choices=("max", "average"), help="convnet, which also takes the options of conv")
    add("--pool-size", type=count, metavar="P", help="convnet: (default 2)")


def given(
    options: argparse.Namespace, names: Iterable[str], kind: Any, choice: str
) -> dict[str, Any]:
    """Those of the options that were set, which must all be fields of the chosen class."""
    found = {name: value for name in names if (value := getattr(options, name)) is not None}
    if stray := found.keys() - {field.name for field in dataclasses.fields(kind) if field.init}:
        raise ValueError(f"--{min(stray).replace('_', '-')} does not apply to {choice}")
    return found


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


def network(options: argparse.Namespace, data: Data) -> Layered | NonLinear:
    names = {field.name for kind in _NETWORKS.values() for field in dataclasses.fields(kind)}
    kind = _NETWORKS[options.net]
    if kind is ConvNet and options.depth == 2:
        names.remove("depth")
    settings = given(options, names, kind, f"--net {options.net}")
    shape = example_shape("the examples' shape", data.X.shape[1:])
    if CLASSIFIES[options.loss] and settings.get("outputs", 1) == 1:
        require_two_classes(data)
    if kind is GroupConvolutional:
        settings["group"] = _group(options.group or "", shape)
    net: Layered | NonLinear = kind(**settings)
    net._layer_shapes(shape)
    return net

"""Options that several commands share."""

import argparse
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ibfast import datasets
from ibfast._base.checks import integer
from ibfast._base.labels import listing
from ibfast.datasets._load import Arrays, NoSuchSplit
from ibfast.networks import Convolutional, Diagonal, FullyConnected, Network

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[Any]
else:
    Commands = Any

_NETWORKS: dict[str, Callable[[int], Network]] = {
    "conv": Convolutional,
    "fc": FullyConnected,
    "diag": Diagonal,
}


def count(text: str) -> int:
    """A whole number, which may be written as 1e6."""
    return int(text) if text.isdecimal() else integer("count", float(text), least=0)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_data(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="an .npz file of examples and labels")
    add("--label", metavar="NAME", help="the name of the labels in the file")
    add("--classes", nargs="+", metavar="CLASS", help="keep only these classes")
    add("--image-shape", nargs="+", metavar="SIZE", help="reshape each example, as in 28 28")
    add("--limit", type=count, metavar="N", help="keep only the first N training examples")
    add("--test", type=Path, metavar="FILE", help="test examples, if DATA holds none")
    add("--seed", type=count, default=0, help="for the starting weights (default 0)")
    add("--out", type=Path, metavar="DIR", help="save the result and a figure here")
    add_json(parser)


def add_network(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--net", choices=_NETWORKS, default="conv", help="the architecture (default conv)")
    add("--depth", type=count, default=2, metavar="L", help="the number of layers (default 2)")
    add("--loss", choices=("exponential", "logistic"), default="exponential")
    add("--init", type=float, default=0.1, metavar="SCALE", help="of the weights (default 0.1)")


def network(options: argparse.Namespace) -> Network:
    return _NETWORKS[options.net](options.depth)


@dataclasses.dataclass(frozen=True)
class Data:
    X: NDArray[Any]
    y: NDArray[Any]
    test: Arrays | None


def two_class_data(options: argparse.Namespace) -> Data:
    sizes = " ".join(options.image_shape or ()).replace("x", " ").replace(",", " ").split()
    if not all(size.isdecimal() for size in sizes):
        raise ValueError(f"--image-shape is {' '.join(sizes)}; expected sizes, as in 28 28")
    shared: dict[str, Any] = {"label": options.label, "image_shape": tuple(map(int, sizes)) or None}
    X, y = datasets.load(options.data, classes=options.classes, **shared)
    if options.limit is not None:
        limit = integer("--limit", options.limit, least=1)
        X, y = X[:limit], y[:limit]
    classes = np.unique(y)
    if len(classes) > 2:
        raise ValueError(
            f"{options.data} has {len(classes)} classes ({listing(classes)}); "
            "pick two with --classes A B"
        )
    test: Arrays | None
    try:
        test = datasets.load(options.test or options.data, split="test", **shared)
    except NoSuchSplit:
        test = datasets.load(options.test, **shared) if options.test else None
    return Data(X, y, test and _comparable(test, X, classes, options))


def _comparable(
    test: Arrays, X: NDArray[Any], classes: NDArray[Any], options: argparse.Namespace
) -> Arrays:
    """The test examples of the training classes. Only --classes may drop any."""
    source, known = options.test or options.data, np.isin(test[1], classes)
    if test[0].shape[1:] != X.shape[1:]:
        raise ValueError(
            f"the test examples in {source} have shape {test[0].shape[1:]}; expected {X.shape[1:]}"
        )
    if not known.any() or not (options.classes or known.all() or len(classes) == 1):
        raise ValueError(
            f"the test examples in {source} have classes {listing(np.unique(test[1]))}; "
            f"expected {listing(classes)}"
        )
    return (test[0][known], test[1][known]) if options.classes else test

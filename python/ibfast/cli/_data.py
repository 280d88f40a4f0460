"""The data that a command works on."""

import argparse
import dataclasses
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.entries import Entries
from ibfast._problem.labels import listing
from ibfast._util.checks import Shape, integer
from ibfast.datasets import (
    Arrays,
    Examples,
    NoSuchSplit,
    Request,
    aligned,
    load_examples,
    make_modular,
    may_have_split,
    members,
    only,
)

_READING = (
    *("label", "header", "index", "ignore", "decimal", "encoding", "missing", "sheet"),
    "example_axis",
)


@dataclasses.dataclass(frozen=True)
class Data:
    X: NDArray[Any]
    y: NDArray[Any]
    test: Arrays | None
    columns: list[str] | None = None


def read(options: argparse.Namespace) -> Data:
    """All of DATA and its test examples, before --classes and --limit."""
    train = read_file(options, options.data, options.labels)
    assert train.y is not None
    X, y = train.X, train.y
    test = read_test(options, train.X.shape[1:], train.columns, train.classes)
    if (share := options.hold_out) is not None:
        if test is not None:
            raise ValueError("--hold-out is for data that have no test examples, and these do")
        if not (0 < share < 1 and 0 < round(share * len(X)) < len(X)):
            raise ValueError(
                f"--hold-out is {share}; expected a share that splits {len(X)} examples"
            )
        # Whatever the seed, so that the points of a sweep share their test examples.
        held = np.random.default_rng(0).permutation(len(X)) < round(share * len(X))
        X, y, test = X[~held], y[~held], (X[held], y[held])
    test = test and (as_asked(options, test[0]), test[1])
    return Data(as_asked(options, X), y, test, train.columns)


def as_asked(options: argparse.Namespace, X: NDArray[Any]) -> Any:
    """With --entries, the examples are places in a matrix."""
    if (shape := options.entries) is None:
        return X
    if len(shape) != 2 or X.shape[1:] != (2,):
        raise ValueError("--entries needs two sizes, and two features: a row and a column")
    if (wrong := ((X % 1 != 0) | (X < 0) | (np.array(shape) <= X)).any(axis=1)).any():
        raise ValueError(
            f"example {wrong.argmax()} is {X[wrong.argmax()].tolist()}; expected a row and a "
            f"column, counted from 0, of a {shape[0]} x {shape[1]} matrix"
        )
    return Entries(X[:, 0].astype(np.intp), X[:, 1].astype(np.intp), tuple(shape))


def read_file(
    options: argparse.Namespace, path: Path, labels: Path | None, **changes: Any
) -> Examples:
    if (made := re.fullmatch(r"modular:(\d+)", path.name)) and not path.exists():
        return Examples(*make_modular(int(made[1])))
    sizes = " ".join(options.image_shape or ()).replace("x", " ").replace(",", " ").split()
    if not all(size.isdecimal() for size in sizes):
        raise ValueError(f"--image-shape is {' '.join(sizes)}; expected sizes, as in 28 28")
    asked: dict[str, Any] = {name: getattr(options, name, None) for name in _READING} | changes
    request = Request(**asked, places=options.entries is not None)
    return load_examples(path, labels, request, tuple(map(int, sizes)) or None)


def read_test(
    options: argparse.Namespace,
    shape: Shape,
    columns: list[str] | None,
    classes: list[str] | None = None,
) -> Arrays | None:
    if options.test_labels and not options.test:
        raise ValueError("--test-labels needs --test")
    source = options.test or options.data
    if not options.test and (options.labels or not may_have_split(source)):
        return None
    try:
        try:
            test = read_file(options, source, options.test_labels, split="test")
        except NoSuchSplit:
            if not options.test:
                return None
            test = read_file(options, source, options.test_labels)
    except ValueError as error:  # here, a file of labels has another flag
        raise ValueError(str(error).replace("(--labels)", "(--test-labels)")) from error
    assert test.y is not None
    if classes and test.classes and classes != test.classes:
        raise ValueError(
            f"the test labels have the one-hot columns {listing(np.array(test.classes))}; "
            f"expected {listing(np.array(classes))}, in that order"
        )
    return aligned(test, shape, columns, source), test.y


def select(data: Data, options: argparse.Namespace) -> Data:
    """Apply --classes and --limit. Only --classes may drop test examples."""
    X, y, test = data.X, data.y, data.test
    if options.classes:
        X, y = only(options.classes, X, y)
    classes = np.unique(y)
    if test is not None and (options.classes or getattr(options, "loss", None) != "squared"):
        known = np.any([members(name, test[1]) for name in classes.tolist()], axis=0)
        if not known.any() or not (options.classes or known.all() or len(classes) == 1):
            raise ValueError(
                f"the test examples have classes {listing(np.unique(test[1]))}; "
                f"expected {listing(classes)}. Give other test examples with --test"
            )
        test = (test[0][known], test[1][known]) if options.classes else test
    limit = None if options.limit is None else integer("--limit", options.limit, least=1)
    return Data(X[:limit], y[:limit], test, data.columns)

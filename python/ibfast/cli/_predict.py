"""ibfast predict"""

import argparse
import contextlib
import csv
import io
import math
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._comparison import Comparison
from ibfast._load import load
from ibfast._util import storage
from ibfast._util.checks import Shape, integer
from ibfast.cli import _data, _options
from ibfast.cli._report import print_figures, quality, test_quality
from ibfast.datasets import aligned, only
from ibfast.training import Run

# Where a spreadsheet would begin a formula: at the start of a label or, if it splits at semicolons
# or tabs and so does not see the label's quotes, after one of those or a line break.
_SIGN = r"[-=+@\uff0d\uff1d\uff0b\uff20]"  # and their full-width forms
_FORMULA = re.compile(rf'^(?=\s*{_SIGN}|[ \n]*[\t\r])|(?<=[;\t\r\n])(?=[\s"]*{_SIGN})')


def register(commands: _options.Commands) -> None:
    parser = commands.add_parser("predict", help="label examples with a saved model, as CSV")
    parser.add_argument("model", type=Path, metavar="MODEL", help="as another command saved it")
    _options.add_data(parser)
    parser.add_argument(
        "--split", choices=("train", "test"), default="train", help="of DATA (default train)"
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    if options.hold_out is not None:
        raise ValueError("--hold-out applies only to the commands that fit a model")
    model, shape = _model(options.model)
    shape = (2,) if options.entries else shape
    with storage.opened(options.model) as (_, fields):
        trained_on = fields.get("data", {})
    options.label = trained_on.get("label") if options.label is None else options.label
    columns = trained_on.get("columns") or getattr(model, "feature_names", None)
    found = _data.read_file(
        options,
        options.data,
        options.labels,
        split=options.split,
        labelled=False,
        width=math.prod(shape),
    )
    X, y = _data.as_asked(options, aligned(found, shape, columns, options.data)), found.y
    rows = np.arange(len(X))
    tested = options.test or (y is not None and options.split == "train")
    test = _data.read_test(options, shape, columns) if tested else None
    test = test and (_data.as_asked(options, test[0]), test[1])
    if options.classes:
        if y is None:
            raise ValueError(f"--classes is given, but {options.data} has no labels")
        rows, test = only(options.classes, rows, y)[0], test and only(options.classes, *test)
    rows = rows[: None if options.limit is None else integer("--limit", options.limit, least=1)]
    predicted = model.predict(X[rows])
    if predicted.ndim > 1:
        raise ValueError(f"{options.model} fits several targets; call ib.load(...).predict")
    figures: dict[str, Any] = {
        "examples": len(rows),
        **quality(model, predicted, None if y is None else y[rows]),
        **test_quality(model, test),
    }
    table = _csv(rows if found.kept is None else found.kept[rows], predicted)
    if options.out:
        figures["predictions"] = str(options.out / "predictions.csv")
        with storage.replacing(figures["predictions"]) as file:
            file.write(table.encode("utf-8-sig"))  # without the mark, Excel assumes a code page
    shown = not (options.out or options.json)
    if shown:
        print(table, end="")
    with contextlib.redirect_stdout(sys.stderr if shown else sys.stdout):
        print_figures(figures, options.json)


def _model(path: Path) -> tuple[Any, Shape]:
    """Something with `predict`, and the shape of its examples."""
    saved = load(path)
    model = saved.run if isinstance(saved, Comparison) else saved
    if not hasattr(model, "predict"):
        raise ValueError(f"{path} holds a {type(model).__name__}; expected a run or a classifier")
    if not isinstance(model, Run):
        return model, model._example
    return model, model._shape or model.predictor.shape[model.net._outputs > 1 :]


def _csv(rows: NDArray[np.intp], labels: NDArray[Any]) -> str:
    text = io.StringIO()
    text.write("example,prediction\n")
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(zip(rows.tolist(), map(_inert, labels.tolist()), strict=True))
    return text.getvalue()


def _inert(label: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    return _FORMULA.sub("'", label) if isinstance(label, str) else label

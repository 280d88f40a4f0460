"""ibfast ccnn"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ibfast.cli._data import Data
from ibfast.cli._options import count
from ibfast.cli._report import Figures, accuracies
from ibfast.cli._task import Task

if TYPE_CHECKING:
    from ibfast.ccnn import CCNNClassifier

_PER_LAYER: dict[str, tuple[Any, str]] = {
    "patch_size": (count, "the width of a patch"),
    "stride": (count, "between patches"),
    "padding": (count, "zeros on each side"),
    "pool_size": (count, "the width of the average pooling"),
    "pool_stride": (count, "between pooling windows"),
    "regions": (count, "the most regions a side over which the scores average features"),
    "kernel": (str, "relu, rbf or linear"),
    "gamma": (float, "the rbf kernel's sharpness"),
    "n_features": (count, "features of each patch"),
    "radius": (float, "the bound on the nuclear norm"),
    "n_filters": (count, "channels passed to the next layer"),
    "tol": (float, "the duality gap at which to stop, as a share of the loss"),
    "max_iter": (count, "the most passes over the features"),
}


def _add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--layers", type=count, default=1, metavar="L", help="(default 1)")
    parser.add_argument(
        "--max-memory", default="4GB", metavar="SIZE", help="for features (default 4GB)"
    )
    parser.add_argument(
        "--channel-axis", type=int, metavar="AXIS", help="of images with channels: -1 or 1"
    )
    parser.add_argument("--quick", action="store_true", help="stop once the loss is level")
    parser.add_argument("--mirror", action="store_true", help="also see each image's mirror image")
    parser.add_argument(
        "--skip",
        action=argparse.BooleanOptionalAction,
        help="let the last layer see all layers' features",
    )
    group = parser.add_argument_group("layer settings", "One value, or one for each layer.")
    for name, (kind, meaning) in _PER_LAYER.items():
        group.add_argument(
            f"--{name.replace('_', '-')}", type=kind, nargs="+", metavar="V", help=meaning
        )


def _model(options: argparse.Namespace, data: Data) -> "CCNNClassifier":
    from ibfast.ccnn import CCNNClassifier  # scikit-learn loads slowly

    given = {name: values for name in _PER_LAYER if (values := getattr(options, name))}
    settings = {name: values if len(values) > 1 else values[0] for name, values in given.items()}
    settings |= {name: getattr(options, name) for name in ("quick", "mirror", "skip")}
    settings["channel_axis"] = options.channel_axis
    model = CCNNClassifier(
        options.layers, max_memory=options.max_memory, random_state=options.seed, **settings
    )
    model._plans(data.X.shape)
    return model


def _fit(options: argparse.Namespace, data: Data) -> tuple["CCNNClassifier", Figures]:
    model = _model(options, data).fit(data.X, data.y)
    return model, {
        "examples": len(data.X),
        "classes": len(model.classes_),
        "layers": len(model.layers_),
        **accuracies(model, data),
        "objective": model.layers_[-1].objective,
        "duality_gap": model.layers_[-1].duality_gap,
        "passes": model.n_iter_,
        "converged": all(layer.converged for layer in model.layers_),
    }


def _draw(options: argparse.Namespace, data: Data, model: "CCNNClassifier", path: Path) -> None:
    from ibfast.plot import write_filters

    write_filters(path, model)


TASK = Task("ccnn", "train a convexified CNN", "model", _add_options, _model, _fit, _draw)

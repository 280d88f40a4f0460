"""What a saved result holds, and how older files are brought up to date.

A change here needs a new FORMAT, a migration, and files of that format in tests/stored.
"""

import math
from collections.abc import Callable
from typing import Any

Fields = dict[str, Any]

FORMAT = 3

# The attributes that are saved, for each kind of result and for the parts of some. A
# CCNNClassifier lists its own, and a built-in network is saved as its public arguments.
SCHEMAS = {
    "Run": (
        *("net", "weights", "predictor", "margin", "log_loss", "steps", "stop_reason"),
        *("converged", "classes", "history", "_loss", "_scale", "_resume", "_optimizer"),
        *("intercept", "_shape", "_weighted", "_label_noise"),
        *("feature_names", "_target_names", "_sample_weight", "_weight_decay"),
    ),
    "Solution": (
        *("predictor", "value", "lower_bound", "dual", "converged", "dual_tail", "intercept"),
        *("weights", "loss", "offset", "offset_intercept", "separable", "overlap", "_reach"),
        *("_classes", "_feature_names", "_relu", "_tangent"),
    ),
    "Certificate": ("residual", "dual"),
    "Comparison": (
        *("run", "solution", "certificate", "distance", "margin_gap", "converged"),
        *("_penalty", "_predicted", "_remark", "_finding", "_decay"),
    ),
    "Chains": (
        *("draws", "last", "diverged_at", "acceptance_rate", "steps", "_resume"),
        "divergences",
    ),
    "Minimum": ("x", "value", "diverged_at"),
    "HittingTimes": ("steps", "position", "diverged_at"),
    "LearningCoefficient": ("value", "error", "r_hat", "converged", "message", "trace", "beta"),
    "Layer": (
        *("objective", "duality_gap", "coef", "singular_values", "filters", "radius", "n_iter"),
        *("converged", "_map", "_mean", "_scale", "_patterns"),
    ),
    "FeatureMap": ("plan", "gain", "weights", "gamma"),
    "Plan": (
        *("image", "channels", "patch_size", "stride", "padding", "pool_size", "pool_stride"),
        *("kernel", "gamma", "n_features", "radius", "n_filters", "normalize", "tol", "max_iter"),
        *("regions", "views", "skip", "quick", "reach"),
    ),
    "Recipe": ("kind", "settings", "memory"),
}


def fields_of(kind: str, result: object) -> Fields:
    return {name: getattr(result, name) for name in SCHEMAS[kind]}


def upgraded(version: int, kind: str, fields: Fields) -> Fields:
    """The fields of a file in that format, as the current one has them."""
    for earlier in range(version, FORMAT):
        fields = _MIGRATIONS[earlier](kind, fields)
    return fields


def _from_first(kind: str, fields: Fields) -> Fields:
    """Format 1 knew a run's optimiser only by its caption in figures."""
    if kind == "Comparison":
        return fields | {"run": _from_first("Run", fields["run"])}
    if kind != "Run" or fields["_resume"] is None:
        return fields
    recipe = _recipe_of_caption(fields["_resume"]["rule"])
    return fields | {"_optimizer": dict(zip(("kind", "settings", "memory"), recipe, strict=True))}


def _recipe_of_caption(caption: str) -> tuple[str, Fields, str | None]:
    plain = {"momentum": 0.0, "weight_decay": 0.0}
    known: dict[str, tuple[str, Fields, str | None]] = {
        "descent": ("GD", plain | {"step_size": None, "batch_size": None}, "step size"),
        "coordinate descent": ("Steepest", {"norm": 1.0}, None),
        "sign descent": ("Steepest", {"norm": math.inf}, None),
        "steepest descent": ("Steepest", {}, None),
        "Adam": ("Adam", {}, "moments"),
    }
    for word, velocity in (("plain", "velocity"), ("normalised", "normalised velocity")):
        settings = {"normalized": word == "normalised"}
        known[f"{word} descent"] = "GD", settings | plain, None
        known[f"{word} descent with decay"] = "GD", settings | {"momentum": 0.0}, None
        known[f"{word} descent with momentum"] = "GD", settings, velocity
    return known[caption]


def _from_second(kind: str, fields: Fields) -> Fields:
    """Format 2 lacked the names of columns, sample weights, and the divergences of chains."""
    if kind == "CCNNClassifier":
        return _classifier_from_second(fields)
    if kind == "Comparison":
        return fields | {"run": _from_second("Run", fields["run"])}
    unknown = {
        "Run": ("feature_names", "_target_names", "_sample_weight"),
        "Chains": ("divergences",),
    }
    return fields | dict.fromkeys(unknown.get(kind, ()))


def _classifier_from_second(fields: Fields) -> Fields:
    """The earliest also lack the scale of their data, and the options that came later."""
    unused = {"regions": None, "views": 1, "skip": False, "quick": False}
    for layer in fields["layers"]:
        layer["_map"]["plan"] = unused | layer["_map"]["plan"]
    scale = fields.get("scale") or guessed_scale(fields["layers"][0]["_map"]["gain"])
    return fields | {"scale": scale, "column_names": fields["names"]}


def guessed_scale(gain: float) -> Fields:
    """The spans of a classifier's training examples. A photograph spans about three deviations."""
    deviation = 0.3 / gain  # the gain brought that of the pixels to 0.3
    return {"low": deviation, "typical": 3 * deviation, "high": 10 * deviation, "whole": False}


_MIGRATIONS: dict[int, Callable[[str, Fields], Fields]] = {1: _from_first, 2: _from_second}

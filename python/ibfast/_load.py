"""Reads back any saved result."""

from __future__ import annotations

import os
from pathlib import Path
from typing import IO, Any

from ibfast import sweeps
from ibfast._comparison import restore_comparison
from ibfast._util import storage
from ibfast.langevin import Chains, HittingTimes, LearningCoefficient, Minimum
from ibfast.networks import Model, loaded_model
from ibfast.solvers import Solution
from ibfast.training import restore_run

_PLAIN = {
    kind.__name__: kind for kind in (Solution, Chains, Minimum, HittingTimes, LearningCoefficient)
}


def load(path: storage.PathLike | IO[bytes], *, net: Model | None = None) -> Any:
    """Return the result that ``.save(path)`` wrote, or the table of a sweep's folder.

    Parameters
    ----------
    path : str, path or binary file
        It holds no code, and none is run. A folder gives the points that have finished so far, also
        while its sweep runs.
    net : Model, optional
        The model of a run, needed only if it is your own. Your own loss and optimiser go to `train`
        again, to continue it.
    """
    if isinstance(path, str | os.PathLike) and os.path.isdir(path):
        return sweeps.read_folder(Path(path), net)[0]
    with storage.opened(path) as (kind, fields):
        if columns := fields.pop("data", {}).get("columns"):  # as the command line notes them
            model = fields["run"] if kind == "Comparison" else fields
            model["column_names" if kind == "CCNNClassifier" else "feature_names"] = columns
        if kind == "Run":
            return restore_run(fields, net)
        if fields.get("_tangent"):
            fields["_tangent"] = loaded_model(fields["_tangent"], net)
        if kind in _PLAIN:
            return _PLAIN[kind](**fields)
        if kind == "Comparison":
            return restore_comparison(fields, net)
        if kind == "CCNNClassifier":
            from ibfast.ccnn import restore_classifier  # scikit-learn loads slowly

            return restore_classifier(fields)
        raise ValueError(f"it holds a {kind}, which this version of ibfast does not know")

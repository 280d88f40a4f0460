"""The tables that the native loop records into, and the histories that they become."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.vectors import unit
from ibfast._util.checks import Floats
from ibfast.networks import LinearForm
from ibfast.training._history import History, history_of, joined, keeps_directions, record_steps
from ibfast.training._job import Job
from ibfast.training._options import Options
from ibfast.training._run import Run

_FIGURES = 8  # in a `Record` of cpp/descent/descent.hpp
_PER_RECORD = 2 * _FIGURES + 2  # values: those in the table and in the history, and the step
_CHUNK = 2**18  # values that are turned into the user's coordinates at a time


class HistorySize(NamedTuple):
    """In float64 values, with the history of any run that is continued."""

    others: int
    directions: int

    @classmethod
    def of(cls, weights: int, predictor: int, options: Options) -> "HistorySize":
        """For a model with so many weights, and so many values in its predictor."""
        records, keep, init = options.records, options.keep, options.init
        count = min(
            max(records, 2) if isinstance(records, int) else len(records) + 2, options.steps + 1
        )
        count += len(init.history["step"]) if isinstance(init, Run) else 0
        vectors = ("weights" in keep) * weights + len(keep & {"predictor", "gradient"}) * predictor
        return cls(count * (_PER_RECORD + vectors), count * predictor)


def has_directions(options: Options, of_all_runs: int) -> bool:
    if isinstance(options.init, Run) and "direction" not in options.init.history:
        return "direction" in options.keep  # else the two histories could not be joined
    return keeps_directions(options.keep, of_all_runs)


def history_advice(options: Options) -> str:
    large = sorted(options.keep - {"sharpness"})
    return "lower records" + f", or take {' and '.join(map(repr, large))} out of keep" * bool(large)


class Records:
    """For the runs of a batch, from their `first` steps to their `last`."""

    def __init__(
        self, job: Job, options: list[Options], first: list[int], directions: bool
    ) -> None:
        self._job, form, keep = job, job.problem.form, job.options.keep
        # Directions can be made from the weights later, unless the predictors are needed anyway.
        needed = job.options.callback is not None or keep & {"predictor", "gradient"}
        self.defers_directions = directions and job.problem.defers_predictor and not needed
        self._directions = directions = directions and form.linear and not self.defers_directions
        planned = functools.cache(lambda *plan: np.array(record_steps(*plan), np.uint64))
        plans = [
            planned(at, at + one.steps, one.records) for at, one in zip(first, options, strict=True)
        ]
        self.steps = np.empty((len(plans), max(map(len, plans))), np.uint64)
        for row, plan in zip(self.steps, plans, strict=True):
            row[: len(plan)], row[len(plan) :] = plan, plan[-1]

        shape = len(plans), self.steps.shape[1] + 1  # a run that stops early records its last step
        self.arrays: dict[str, NDArray[Any]] = {
            "record_steps": self.steps,
            "records": np.zeros((*shape, _FIGURES)),
        }
        if "weights" in keep or self.defers_directions:
            self.arrays["recorded_weights"] = np.zeros((*shape, form.size))
        if isinstance(form, LinearForm) and (directions or keep & {"predictor", "gradient"}):
            self.arrays["recorded_predictors"] = np.zeros((*shape, form.basis.size))
        self.sharpness = np.zeros(shape)
        self._columns: History = {}  # each has the axes (run, record, ...)

    def convert(self, runs: range, rows: range) -> None:
        """Turn those rows of those runs into history. Each row is converted once."""
        width = sum(array[0, 0].size for array in self.arrays.values())
        tall = max(min(_CHUNK // width, len(rows)), 1)
        many = max(_CHUNK // (width * tall), 1)
        for run in runs[::many]:
            for row in rows[::tall]:
                part = (
                    slice(run, min(run + many, runs.stop)),
                    slice(row, min(row + tall, rows.stop)),
                )
                for key, values in self._converted(part).items():
                    if key not in self._columns:
                        self._columns[key] = self._column_for(key, values)
                    target = self._columns[key][part]
                    target[...] = values.reshape(target.shape)

    def history(self, run: int, count: int) -> History:
        return {key: column[run, :count] for key, column in self._columns.items()}

    def with_directions(self, run: int, count: int, earlier: Run | None) -> Callable[[], History]:
        """What makes the whole history, if it `defers_directions`."""
        history, weights = self.history(run, count), self.arrays["recorded_weights"][run, :count]
        make_form, before = self._job.problem.another_form, earlier and earlier.history

        @np.errstate(all="ignore")  # a run may have diverged
        def whole() -> History:
            form = make_form()
            assert isinstance(form, LinearForm)
            directions = np.empty((count, *form.basis.shape))
            for direction, flat in zip(directions, weights, strict=True):
                direction[...] = form.basis.decode(unit(form.map.predict(flat)))
            own = history | {"direction": directions}
            return joined(before, own) if before else own

        return whole

    def last(self, counts: NDArray[np.int64]) -> list[list[float]]:
        """The log losses and the margins, at each run's last record."""
        return list(self.arrays["records"][np.arange(len(counts)), counts - 1, 2:4].T.tolist())

    def _column_for(self, key: str, values: NDArray[Any]) -> NDArray[Any]:
        """The large ones take the place of the table that they come from, if they fit it."""
        shape = self.sharpness.shape + values.shape[1:]
        from_predictors = "direction" if self._directions else "predictor"
        name = {"weights": "recorded_weights", from_predictors: "recorded_predictors"}.get(key, "")
        table = self.arrays.get(name)
        fits = table is not None and table[0, 0].size == values[0].size
        return table.reshape(shape) if table is not None and fits else np.zeros(shape, values.dtype)

    def _converted(self, part: tuple[slice, slice]) -> History:
        problem, keep = self._job.problem, self._job.options.keep
        figures, weights, predictors = (
            None
            if (table := self.arrays.get(name)) is None
            else table[part].reshape(-1, table.shape[2])
            for name in ("records", "recorded_weights", "recorded_predictors")
        )
        assert figures is not None
        step, log_time, log_loss, margin, norm, error, test_log_loss, test_error = figures.T
        with np.errstate(all="ignore"):
            history = {
                "step": step.astype(np.int64),
                "log_time": log_time,
                "log_loss": log_loss,
                "log_norm": np.log(norm),
            }
            if (degree := problem.form.degree) is None:
                history["margin"] = margin
            else:
                log_scale = degree * np.where(norm > 0, history["log_norm"], 0)
                history["normalized_margin"] = np.sign(margin) * np.exp(
                    np.log(np.abs(margin)) - log_scale
                )
            if classifies := problem.targets.classes is not None:
                history["error"] = error
            if self._job.test:
                history["test_loss"] = np.exp(test_log_loss)
            if self._job.test and classifies:
                history["test_error"] = test_error
            if "sharpness" in keep:
                history["sharpness"] = self.sharpness[part].ravel()
            gradients = self._gradients(predictors) if "gradient" in keep else None
            vectors = predictors, gradients, weights
            return history_of(problem.form, history, keep, *vectors, self._directions)

    def _gradients(self, predictors: Any) -> Floats:
        """Of the log loss in the predictor."""
        objective = self._job.problem.objective(1, of_predictor=True)
        return np.array([objective.measure(one, with_gradient=True)[1] for one in predictors])

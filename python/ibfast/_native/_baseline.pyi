# Every target's module has this interface.
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]

_Steps = Sequence[tuple[int, int, int, int]]

def conv(
    x: object, w: object, ndim: int, mode: int, ortho: bool, out: object, threads: int, /
) -> NDArray[Any] | None: ...
def conv_backward(
    x: object, w: object, grad: object, ndim: int, mode: int, ortho: bool, threads: int, /
) -> tuple[NDArray[Any], NDArray[Any]] | None: ...
def layer(
    x: object, w: object, steps: _Steps, groups: int, circular: bool, ortho: bool, threads: int, /
) -> NDArray[Any]: ...
def layer_backward(
    x: object,
    w: object,
    grad: object,
    steps: _Steps,
    groups: int,
    circular: bool,
    ortho: bool,
    threads: int,
    /,
) -> tuple[NDArray[Any], NDArray[Any]]: ...
def layer_speedup(
    x: Sequence[int], w: Sequence[int], steps: _Steps, groups: int, single: bool, /
) -> float: ...

class Map:
    @property
    def has_lanes(self) -> bool: ...
    def predict(self, weights: _Floats, /) -> _Floats: ...
    def pull_back(self, weights: _Floats, upstream: _Floats, /) -> _Floats: ...
    def push_forward(self, weights: _Floats, move: _Floats, /) -> _Floats: ...

class ProductCurvature:
    def __init__(self, pairs: int, weights: _Floats, upstream: _Floats, /) -> None: ...
    @property
    def negatives(self) -> int: ...
    def solve(self, values: _Floats, /) -> _Floats: ...

def margins(data: _Floats, vector: _Floats, threads: int, /) -> _Floats: ...
def combine(data: _Floats, weights: _Floats, /) -> _Floats: ...
def zonotope_shares(points: _Floats, generators: _Floats, /) -> _Floats: ...
def fully_connected_map(widths: Sequence[int], outputs: int, /) -> Map: ...
def tied_map(depth: int, size: int, /) -> Map: ...
def product_map(depth: int, pairs: int, reals: int, /) -> Map: ...
def convolutional_map(
    signal: Sequence[int], taps: Sequence[int], channels: Sequence[int], circular: bool, /
) -> Map: ...
def callback_map(
    weight_count: int,
    predictor_size: int,
    predict: Callable[[_Floats], _Floats],
    pull_back: Callable[[_Floats, _Floats], _Floats],
    push_forward: Callable[[_Floats, _Floats], _Floats],
    /,
) -> Map: ...
def side_by_side(left: Map, right: Map, outputs: int, /) -> Map: ...
def branches(maps: tuple[Map, ...], last: int, /) -> Map: ...

class Model:
    def apply(
        self,
        weights: _Floats,
        examples: NDArray[np.intp],
        slopes: _Floats | None = ...,
        threads: int = ...,
    ) -> _Floats: ...
    def footprint(self, threads: int, /) -> float: ...
    @property
    def runs(self) -> int: ...

def callback_model(
    weights: int,
    examples: int,
    outputs: int,
    forward: Callable[[_Floats, Any], _Floats],
    gradient: Callable[[_Floats, Any, _Floats], _Floats],
    /,
) -> Model: ...
def linear_model(map: Map, data: _Floats, outputs: int) -> Model: ...
def linear_model_in_lanes(map: Map, data: _Floats, runs: int) -> Model: ...
def held_model(inner: Model, weights: _Floats, free: NDArray[np.intp], /) -> Model: ...
def entry_model(map: Map, places: NDArray[np.int64]) -> Model: ...
def factored_entry_model(
    places: NDArray[np.int64], widths: Sequence[int], columns: int, /
) -> Model: ...
def gram_map(size: int, width: int, /) -> Map: ...
def block_product_map(depth: int, sizes: Sequence[int], gains: Sequence[float], /) -> Map: ...
def transformed_map(inner: Map, matrix: _Floats) -> Map: ...

_Stack: TypeAlias = Sequence[tuple[str, Sequence[float]]]

def sequential_model(stack: _Stack, data: NDArray[Any], in_lanes: bool, /) -> Model: ...
def tangent_model(stack: _Stack, data: _Floats, /) -> Model: ...
def subgradients(
    stack: _Stack,
    data: _Floats,
    weights: _Floats,
    move: _Floats,
    slopes: _Floats,
    near: float,
    price: float,
    /,
) -> tuple[_Floats, _Floats]: ...

class Targets:
    def __init__(
        self,
        examples: int,
        outputs: int,
        classifies: bool,
        values: _Floats,
        folded: bool,
        weights: _Floats | None,
        noise: float,
        log_scale: float,
    ) -> None: ...

class Loss:
    def __init__(self, name: str, targets: Targets, /) -> None: ...

def callback_loss(
    targets: Targets,
    value: Callable[[_Floats, _Floats], _Floats],
    gradient: Callable[[_Floats, _Floats], _Floats],
    /,
) -> Loss: ...

class Objective:
    def __init__(
        self,
        model: Model,
        loss: Loss,
        threads: int = ...,
        batch_size: int = ...,
        entrywise: bool = ...,
        rounded: bool = ...,
        data_sets: int = ...,
    ) -> None: ...
    @property
    def runs(self) -> int: ...
    def measure(self, weights: _Floats, with_gradient: bool) -> tuple[float, _Floats]: ...
    def errors(self, weights: _Floats, /) -> float: ...

class Optimizer:
    @property
    def memory_size(self) -> int: ...
    def update(
        self, weights: _Floats, gradient: _Floats, memory: _Floats, step_size: float, /
    ) -> tuple[_Floats, _Floats]: ...

def optimizer(
    name: str, settings: Mapping[str, float], shapes: Sequence[Sequence[int]], runs: int, /
) -> Optimizer | None: ...
def callback_optimizer(
    shapes: Sequence[Sequence[int]],
    normalized: bool,
    update: Callable[[list[_Floats], list[_Floats], int], object],
    convert: Callable[[object], _Floats],
    /,
) -> Optimizer: ...

# Each of `arrays` has a row for each run, as `Run` in cpp/descent/descent.hpp describes them:
# states, weights, memories, settings, levels, sources (the seed, the data set and the test set),
# record_steps and records; and if wanted rates, predictors, recorded_weights and
# recorded_predictors.
class Descent:
    def __init__(
        self,
        objective: Objective,
        test: Objective | None,
        optimizer: Optimizer,
        arrays: dict[str, NDArray[Any]],
        /,
    ) -> None: ...
    def plan(
        self, ends: NDArray[np.uint64], step_sizes: _Floats, places: NDArray[np.uint64], /
    ) -> None: ...
    def advance(self) -> bool: ...
    @property
    def step(self) -> int: ...
    @property
    def log_loss(self) -> float: ...
    @property
    def stops(self) -> NDArray[np.int64]: ...
    @property
    def recorded(self) -> NDArray[np.int64]: ...

def sgld_step(
    x: NDArray[Any],
    grad: NDArray[Any],
    rate: float,
    spread: float,
    seed: int,
    chain: int,
    step: int,
    threads: int,
) -> None: ...
def philox_words(counter: Sequence[int], key: int, /) -> list[int]: ...
def normals_of(words: Sequence[int], /) -> tuple[list[float], list[float]]: ...

class Terms: ...

class Potential:
    def evaluate(self, x: _Floats, gradient: bool, /) -> _Floats: ...

class Set:
    def contains(self, x: _Floats, /) -> NDArray[np.int64]: ...

def model_terms(model: Model, loss: Loss, /) -> Terms: ...
def mixture_terms(points: _Floats, components: int, scale: float) -> Terms: ...
def unmixing_terms(data: _Floats, sources: int) -> Terms: ...
def data_potential(
    terms: Terms, weight: float, prior: _Floats, batch: int, centre: _Floats, /
) -> Potential: ...
def quadratic(precision: _Floats, mean: _Floats, /) -> Potential: ...
def polynomial(coefficients: _Floats, /) -> Potential: ...
def callback_potential(
    dim: int, value: Callable[[_Floats], _Floats], gradient: Callable[[_Floats], _Floats], /
) -> Potential: ...
def compiled(function: object, dim: int, /) -> Potential: ...
def fail_compiled(error: BaseException, /) -> bool: ...
def weighted_sum(
    parts: Sequence[Potential], factors: Sequence[float], constant: float, /
) -> Potential: ...
def box(low: _Floats, high: _Floats, /) -> Set: ...
def shell(centre: _Floats, inner: float, outer: float, /) -> Set: ...
def sublevel(potential: Potential, level: float) -> Set: ...
def complement(set: Set) -> Set: ...
def intersection(first: Set, second: Set, /) -> Set: ...
def callback_set(dim: int, predicate: Callable[[_Floats], NDArray[np.int64]], /) -> Set: ...

class Walker:
    def __init__(
        self,
        name: str,
        potential: Potential,
        root: _Floats | None,
        adaptive: bool,
        friction: float,
        metric_arrays: int,
        domain: Set | None,
        target: Set | None,
        max_move: float,
        /,
    ) -> None: ...
    @property
    def memory(self) -> int: ...
    @property
    def all_at_once(self) -> bool: ...

def advance_chains(
    walkers: Sequence[Walker],
    state: object,
    live: NDArray[np.uint64],
    count: int,
    step_sizes: _Floats,
    temperatures: _Floats,
    /,
) -> None: ...
def interruptible(potential: Potential) -> Potential: ...
def min_cut(offsets: Sequence[int], weights: _Floats, gains: _Floats, /) -> NDArray[np.bool_]: ...

class Patches:
    def __init__(
        self,
        image: Sequence[int],
        channels: int,
        size: Sequence[int],
        stride: Sequence[int],
        padding: Sequence[int],
        normalize: bool,
        /,
    ) -> None: ...
    def extract(
        self, images: NDArray[np.float32], chosen: NDArray[np.uint64], /
    ) -> NDArray[np.float32]: ...

class Features:
    def __init__(
        self,
        patches: Patches,
        window: Sequence[Sequence[int]],
        regions: Sequence[Sequence[int]],
        views: int,
        weights: NDArray[np.float32],
        kernel: str,
        /,
    ) -> None: ...
    def compute(
        self, images: NDArray[np.float32], out: NDArray[Any], threads: int
    ) -> tuple[_Floats, _Floats]: ...

def score_rows(rows: NDArray[Any], weights: NDArray[Any], threads: int) -> _Floats: ...
def add_rows(
    rows: NDArray[Any], factors: NDArray[Any], sums: NDArray[Any], threads: int
) -> None: ...

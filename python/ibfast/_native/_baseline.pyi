# Every target's module has this interface.
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]

def conv(
    x: object, w: object, ndim: int, ortho: bool, centered: bool, out: object, threads: int, /
) -> NDArray[Any] | None: ...
def conv_backward(
    x: object, w: object, grad: object, ndim: int, ortho: bool, centered: bool, threads: int, /
) -> tuple[NDArray[Any], NDArray[Any]] | None: ...
def layer(x: object, w: object, ortho: bool, centered: bool, threads: int, /) -> NDArray[Any]: ...
def layer_backward(
    x: object, w: object, grad: object, ortho: bool, centered: bool, threads: int, /
) -> tuple[NDArray[Any], NDArray[Any]]: ...

class Map:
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
    /,
) -> Map: ...
def side_by_side(left: Map, right: Map, outputs: int, /) -> Map: ...
def branches(maps: tuple[Map, ...], last: int, /) -> Map: ...

class Model:
    def apply(
        self, weights: _Floats, examples: NDArray[np.intp], slopes: _Floats | None = ...
    ) -> _Floats: ...

def callback_model(
    weights: int,
    examples: int,
    outputs: int,
    forward: Callable[[_Floats, Any], _Floats],
    gradient: Callable[[_Floats, Any, _Floats], _Floats],
    /,
) -> Model: ...
def linear_model(map: Map, data: _Floats, outputs: int) -> Model: ...
def mlp_model(data: _Floats, widths: Sequence[int], square: bool, leak: float) -> Model: ...
def convnet_model(
    data: _Floats,
    extents: Sequence[Sequence[int]],
    counts: Sequence[int],
    maximum: bool,
    square: bool,
    leak: float,
) -> Model: ...

class Targets:
    def __init__(
        self,
        examples: int,
        outputs: int,
        classifies: bool,
        values: _Floats | None,
        weights: _Floats | None,
        noise: float,
        seed: int,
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
        batch_size: int = ...,
        seed: int = ...,
        threads: int = ...,
        entrywise: bool = ...,
    ) -> None: ...
    def measure(self, weights: _Floats, with_gradient: bool) -> tuple[float, _Floats]: ...

class Optimizer:
    def __init__(
        self,
        name: str,
        settings: Mapping[str, float],
        shapes: Sequence[Sequence[int]],
        memory: _Floats,
        /,
    ) -> None: ...
    @property
    def memory(self) -> _Floats: ...
    def update(self, weights: _Floats, gradient: _Floats, step_size: float, /) -> _Floats: ...

def callback_optimizer(
    shapes: Sequence[Sequence[int]],
    normalized: bool,
    update: Callable[[list[_Floats], list[_Floats], int], object],
    convert: Callable[[object], _Floats],
    /,
) -> Optimizer: ...
def advance_in_lanes(legs: Sequence[tuple[Descent, int, _Floats, float]], /) -> list[str]: ...

class Descent:
    def __init__(
        self,
        objective: Objective,
        optimizer: Optimizer,
        record_rows: _Floats,
        record_steps: Sequence[int],
        weights: _Floats,
        state: tuple[int, int, float, float],
    ) -> None: ...
    def advance(self, count: int, step_sizes: _Floats, log_loss: float, /) -> str: ...
    def fits_lanes(self) -> bool: ...
    def finish_records(self) -> int: ...
    @property
    def log_loss(self) -> float: ...
    @property
    def weights(self) -> _Floats: ...
    @property
    def gradient(self) -> _Floats: ...
    @property
    def state(self) -> tuple[int, int, float, float]: ...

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
        domain: Set | None,
        target: Set | None,
        max_move: float,
        /,
    ) -> None: ...
    @property
    def memory(self) -> int: ...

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
        size: Sequence[int],
        stride: Sequence[int],
        weights: NDArray[np.float32],
        waves: bool,
        /,
    ) -> None: ...
    def compute(
        self, images: NDArray[np.float32], out: NDArray[Any], threads: int
    ) -> tuple[_Floats, _Floats]: ...

def score_rows(rows: NDArray[Any], weights: NDArray[Any], threads: int) -> _Floats: ...
def add_rows(
    rows: NDArray[Any], factors: NDArray[Any], sums: NDArray[Any], threads: int
) -> None: ...

# Every target's module has this interface.
from collections.abc import Callable, Sequence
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

class Map:
    def predict(self, weights: _Floats, /) -> _Floats: ...
    def pull_back(self, weights: _Floats, upstream: _Floats, /) -> _Floats: ...

def fully_connected_map(widths: Sequence[int], /) -> Map: ...
def product_map(depth: int, pairs: int, reals: int, /) -> Map: ...
def callback_map(
    weight_count: int,
    predictor_size: int,
    predict: Callable[[_Floats], _Floats],
    pull_back: Callable[[_Floats, _Floats], _Floats],
    /,
) -> Map: ...

class Descent:
    def __init__(
        self,
        map: Map,
        data: _Floats,
        loss: str,
        optimizer: str,
        weights: _Floats,
        state: tuple[int, int, float, float, float],
        record_steps: Sequence[int],
        record_rows: _Floats,
        threads: int,
    ) -> None: ...
    def advance(self, count: int, step_sizes: _Floats, log_loss: float, /) -> str: ...
    def finish_records(self) -> int: ...
    @property
    def log_loss(self) -> float: ...
    @property
    def weights(self) -> _Floats: ...
    @property
    def state(self) -> tuple[int, int, float, float, float]: ...

"""Any stack of layers."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from ibfast._util import checks
from ibfast.networks._layered import checked_depth
from ibfast.networks._layers import Conv, Embedding, LayerSpec, Weighted
from ibfast.networks._nonlinear import NonLinear


@dataclasses.dataclass(frozen=True, repr=False, init=False)
class Sequential(NonLinear):
    """Layers from `ibfast.layers`, one after another.

    The weights are one array for each matrix, table, filter bank and bias, in order. The outputs
    are the last layer's values, flattened: (N, outputs), or (N,) if there is only one.

    Attributes
    ----------
    layers : tuple
    degree : int or None
        None if the network is not homogeneous: with tanh or gelu, or a bias beyond the first layer.

    Examples
    --------
    >>> from ibfast.layers import Activation, Dense
    >>> net = ib.Sequential(Dense(8, bias=True), Activation("tanh"), Dense(1))
    >>> [array.shape for array in net.init(2)]
    [(2, 8), (8,), (8, 1)]
    >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, -1, -1, 1]
    >>> ib.train(net, X, y, init="he", steps=200).score(X, y)
    1.0
    """

    layers: tuple[LayerSpec, ...]

    def __init__(self, *layers: LayerSpec) -> None:
        for i, layer in enumerate(layers):
            hint = {
                list: "; unpack the list, as in Sequential(*layers)",
                str: f", such as Activation({layer!r})",
            }.get(type(layer), "")
            checks.instance(f"layer {i}", layer, LayerSpec, f"one from ib.layers{hint}")  # type: ignore[type-abstract]
        weighted = [layer for layer in layers if isinstance(layer, Weighted)]
        if not weighted:
            raise ValueError("no layer has weights; expected a Dense, a Conv or an Embedding")
        checked_depth(len(weighted))
        if any(isinstance(layer, Embedding) for layer in layers[1:]):
            raise ValueError("an Embedding follows another layer; it reads tokens, so put it first")
        if any(isinstance(one, Conv) and one.channel_axis is not None for one in weighted[1:]):
            raise ValueError("a later Conv has a channel_axis; only the first layer reads X")
        checks.assign(self, layers=layers)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.layers))})"

    def _layers(self) -> Sequence[LayerSpec]:
        return self.layers

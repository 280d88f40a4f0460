"""Seeded random stacks of layers, and the same networks in PyTorch."""

import numpy as np

from ibfast.layers import Activation, Conv, Dense, Embedding, Pool
from ibfast.networks import ACTIVATIONS, Sequential

PADDINGS = ["circular", "zeros", "same", "causal", "valid", 2]


def random_stack(seed, activations=tuple(ACTIVATIONS), pools=("max", "average")):
    """A network, and examples for it."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    count, layers = pick(1, 7, 40, 300), []
    if seed % 3 == 0:
        X = random.standard_normal((count, *pick((1,), (3,), (33,), (5, 6), (2, 3, 4))))
        layers += pick([], [], [Activation(pick(*activations))])
    elif seed % 3 == 1:
        X = random.integers(0, 5, (count, pick(1, 2, 3)))
        layers += [Embedding(pick(5, 7), pick(1, 8, 21)), Activation(pick(*activations))]
    else:
        signal, axis = pick((19,), (32,), (8, 8), (7, 10)), pick(None, 1, -1)
        X = random.standard_normal((count, 2, *signal))
        X = X[:, 0] if axis is None else np.moveaxis(X, 1, axis)
        channels = 1 if axis is None else 2
        for _ in range(pick(1, 2)):
            taps = pick(signal, *[tuple(random.integers(1, min(signal) + 1, len(signal)))] * 3)
            padding = pick(*PADDINGS)
            options = {"bias": pick(False, True), "padding": padding, "norm": pick("ortho", None)}
            groups, stride, dilation = pick(1, channels), pick(1, 1, 2), pick(1, 1, 2)
            dilation = (
                1
                if padding in ("circular", "valid", 2) and 2 * max(taps) > min(signal)
                else dilation
            )
            options |= {"groups": groups, "stride": stride, "dilation": dilation}
            channels = groups * pick(1, 3)
            layers += [Conv(channels, taps, channel_axis=axis, **options)]
            layers += [Activation(pick(*activations))]
            reach = np.subtract(taps, 1) * dilation
            spare = np.subtract(signal, 1) + {"valid": -reach, 2: 4 - reach}.get(padding, 0)
            signal, axis = spare // stride + 1, None
            if (size := pick(1, 2, 2, 3)) <= min(signal):
                layers.insert(len(layers) - pick(0, 1), Pool(pick(*pools), size))
                signal = np.floor_divide(signal, size)
            signal = tuple(signal)
    for _ in range(pick(0, 1, 2)):
        layers += [
            Dense(pick(1, 5, 24, 70), bias=pick(False, True)),
            Activation(pick(*activations)),
        ]
    return Sequential(*layers, Dense(pick(1, 1, 3, 11), bias=pick(False, True))), X


def by_torch(net, weights, X):
    """The outputs (N, outputs), from a list of tensors."""
    import torch
    from torch.nn import functional as F

    named = {"square": torch.square, "identity": torch.clone}
    weights, values, planes = iter(weights), torch.as_tensor(X), False
    for layer in net.layers:
        if isinstance(layer, Activation):
            values = (named.get(layer.name) or getattr(F, layer.name))(values)
        elif isinstance(layer, Embedding):
            values = sum(table[values[:, t]] for t, table in enumerate(next(weights)))
        elif isinstance(layer, Dense):
            values = values.flatten(1) @ next(weights) + (next(weights) if layer.bias else 0)
        elif isinstance(layer, Pool):
            name = f"{layer.kind.replace('average', 'avg')}_pool{values.ndim - 2}d"
            values = getattr(F, name)(values, layer.size)
        else:
            if not planes:
                axis, planes = layer.channel_axis, True
                values = values[:, None] if axis is None else values.movedim(axis, 1)
            filters, room = next(weights), []
            for k in filters.shape[:1:-1]:
                reach = (k - 1) * layer.dilation
                before = {"same": reach // 2, "causal": reach}.get(layer.padding, 0)
                room += {"valid": [0, 0], 2: [2, 2]}.get(layer.padding, [before, reach - before])
            padded = F.pad(values, room, "circular" if layer.padding == "circular" else "constant")
            filters = filters / (values[0, 0].numel() ** 0.5 if layer.norm else 1)
            bias = next(weights) if layer.bias else None
            steps = layer.stride, 0, layer.dilation, layer.groups
            values = getattr(F, f"conv{values.ndim - 2}d")(padded, filters, bias, *steps)
    return values.flatten(1)

"""Seeded problems for `settle`, and a check in PyTorch of what it claims.

The check takes the multipliers and the slopes at kinks only as a witness. It bounds them, and
computes the outputs, the gradient and the residual for itself.
"""

import warnings

import numpy as np
import stacks

import ibfast as ib
from ibfast._settling._goal import Arguments, Goal
from ibfast._settling._misfit import Misfit
from ibfast.layers import Activation, Conv, Dense, Pool

LEAKS = {"relu": 0.0, "leaky_relu": 0.01}


def draw(seed):
    """A network, its data, and the options of `settle`."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    decay, classes, count = pick(0, 0, 1), pick(2, 2, 3, 5), pick(10, 20, 40)
    name = pick("relu", "relu", "relu", "leaky_relu", "square", *["tanh", "gelu"] * decay)
    depth = pick(2, 3) if name == "square" else pick(2, 3, 3, 4)
    biased, pool = decay and pick(False, True), None
    if seed % 3:
        shape, layers = pick((2,), (5,), (20,)), [Dense(pick(16, 24), bias=True), Activation(name)]
    else:
        shape, pool = pick((12,), (6, 6)), pick(None, "max", "max", "average")
        conv = Conv(pick(4, 6), 3, padding=pick("circular", "valid"), bias=pick(False, True))
        layers = [conv, *([Pool(pool)] if pool else []), Activation(name)]
    for _ in range(depth - 2):
        layers += [Dense(pick(12, 16), bias=biased), Activation(name)]
    net = ib.Sequential(*layers, Dense(1 if classes == 2 else classes, bias=biased))

    X = random.standard_normal((count, *shape))
    features = X.reshape(count, -1) @ random.standard_normal((X[0].size, 2)) / X[0].size ** 0.5
    scores = np.sin(features[:, 0]) + features[:, 1] ** pick(1, 2)
    y = scores.argsort().argsort() * classes // count
    options = {"seed": seed, "init": pick(0.1, 0.3, "he")}
    if decay:
        options["loss"] = pick("exponential", "logistic", "logistic", "squared")
        options["weight_decay"] = pick(1e-3, 1e-2, 1e-1)
        y = 2 * y - 1 if classes == 2 else y
    elif depth == 2 and pick(False, False, True):
        options["penalty"] = ib.NeuronNorm(pick(1.5, 3))
    return net, X * pick(1, 1, 1, 0.1, 10, *[1e-2, 1e2] * (not decay)), y, options


def family(net, options):
    names = {getattr(layer, "name", getattr(layer, "kind", "")) for layer in net.layers}
    kind = "max pooling" if "max" in names else "ReLU" if names & set(LEAKS) else "smooth"
    return f"{kind}, {'with' if 'weight_decay' in options else 'no'} decay"


def witness(net, weights, X, y, loss="exponential", weight_decay=0.0, penalty=None):
    goal = Goal(
        Arguments(net, X, y, loss, weight_decay, penalty, "sum", None, 1), weights, "weights"
    )
    if goal.kinks is None:
        return []
    start = goal.problem.start
    misfit = Misfit(goal, start if weight_decay else goal.normalised(start))
    misfit.least()
    return goal.kinks.blocks(misfit.slopes)


def forward(net, weights, X, slopes):
    """The outputs, and each ReLU's output with how far its slope's line lies below it."""
    import torch

    slopes, weights, kinks = iter(slopes), list(weights), []

    def relu(z):
        slope = torch.as_tensor(next(slopes)).reshape(z.shape)
        assert 0 <= slope.min() <= slope.max() <= 1
        output = z.detach().relu() + slope * (z - z.detach())
        kinks.append((output, (z.relu() - slope * z).detach()))
        return output

    values = torch.as_tensor(X)
    for layer in net.layers:
        if isinstance(layer, Dense):
            values = values.flatten(1) @ weights.pop(0) + (weights.pop(0) if layer.bias else 0)
        elif isinstance(layer, Conv):
            own = [weights.pop(0) for _ in range(1 + layer.bias)]
            sides = [size - 2 * (layer.padding == "valid") for size in X.shape[1:]]
            values = stacks.by_torch(ib.Sequential(layer), own, X).reshape(len(X), -1, *sides)
        elif isinstance(layer, Pool):
            entries = [values]
            for axis in range(2, values.ndim):
                entries = [part for one in entries for part in one.unfold(axis, 2, 2).unbind(-1)]
            values = entries[0] if layer.kind == "max" else sum(entries) / len(entries)
            for entry in entries[1:] if layer.kind == "max" else ():
                values = values + relu(entry - values)
        elif layer.name in LEAKS:
            values = LEAKS[layer.name] * values + relu((1 - LEAKS[layer.name]) * values)
        else:
            values = getattr(torch.nn.functional, layer.name, torch.square)(values)
    return values, kinks


def half_penalty(net, weights, penalty):
    if penalty is None:
        return sum(array.square().sum() for array in weights) / 2
    first = weights[0].T if isinstance(net.layers[0], Dense) else weights[0]
    squares = sum(one.reshape(len(first), -1).square().sum(1) for one in (first, *weights[1:]))
    return (squares[squares > 0] ** (penalty.p / 2)).sum() / 2


def residual(net, weights, X, y, dual, slopes, loss="exponential", weight_decay=0.0, penalty=None):
    """The formula in the docstring of `weight_stationarity`."""
    import torch

    tensors = [torch.tensor(array, requires_grad=True) for array in weights]
    outputs, kinks = forward(net, tensors, X, slopes)
    labels, single = torch.as_tensor(np.unique(y, return_inverse=True)[1]), outputs.shape[1] == 1
    scores = torch.cat([0 * outputs, outputs], 1) if single else outputs
    own = torch.nn.functional.one_hot(labels).bool()
    margins = (scores[own][:, None] - scores)[~own]
    size = np.sqrt(sum(np.square(array).sum() for array in weights))
    if not weight_decay:
        dual = torch.as_tensor(dual) if single else torch.as_tensor(dual)[~own]
        assert dual.min() >= 0
        assert abs(margins.min().item() - 1) < 1e-9
        gain, slack, price = dual @ margins, dual @ (margins - 1), net.degree / size
    else:
        wanted = torch.as_tensor(y)[:, None] if single else own.double()
        total = {
            "exponential": lambda: (-margins).exp().sum(),
            "logistic": lambda: torch.nn.functional.cross_entropy(scores, labels, reduction="sum"),
            "squared": lambda: (outputs - wanted).square().sum() / 2,
        }[loss]()
        gain, slack, price = -total / weight_decay, 0 * total, 1 / (size or 1)
    found = torch.autograd.grad(gain, [*tensors, *(output for output, _ in kinks)])
    for upstream, (_, gaps) in zip(found[len(tensors) :], kinks, strict=True):
        slack = slack + (upstream.abs() * gaps).sum()
    target = torch.cat(
        [g.ravel() for g in torch.autograd.grad(half_penalty(net, tensors, penalty), tensors)]
    )
    missing = torch.cat([g.ravel() for g in found[: len(tensors)]]) - target
    return np.hypot(missing.norm().item(), price * slack.item()) / (target.norm().item() or 1)


def check(run, X, y, tol=1e-6, **terms):
    certificate = ib.weight_stationarity(run.net, run.weights, X, y, **terms)
    slopes = witness(run.net, run.weights, X, y, **terms)
    assert residual(run.net, run.weights, X, y, certificate.dual, slopes, **terms) <= tol


def outcome(seed):
    """The family, and "settled" or the reason for stopping. A false claim fails an assertion."""
    net, X, y, options = draw(seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run = ib.settle(net, X, y, threads=1, **options)
    assert [one.category for one in caught] == [ib.ConvergenceWarning] * (not run.converged)
    if not run.converged:
        return family(net, options), run.stop_reason
    check(run, X, y, **{key: options[key] for key in options.keys() - {"seed", "init"}})
    return family(net, options), "settled" if any(map(np.any, run.weights)) else "settled at zero"

"""MLP and ConvNet, against PyTorch's autograd and closed forms."""

import numpy as np
import pytest
from helpers import Relu, assert_same_run, flat
from numpy.testing import assert_allclose

import ibfast as ib

RANDOM = np.random.default_rng(0)
ACTIVATIONS = ["relu", "leaky_relu", "square", "identity"]
MLPS = [
    ({"depth": 1, "bias": True, "outputs": 3}, (5,)),
    *[({"width": 29, "bias": True}, (size,)) for size in (1, 2, 3, 4)],
    ({"width": 3}, (1,)),
    ({"width": 17, "outputs": 3}, (3, 4)),
    ({"depth": 4, "width": (9, 1, 30), "bias": True}, (140,)),
]
CONVNETS = [
    ({}, (12,)),
    ({"channels": 1, "pool": "max"}, (4, 6)),
    ({"kernel_size": 3, "pool": "average", "outputs": 3}, (7, 9)),
    ({"kernel_size": (2, 3), "pool": "max", "pool_size": 3, "channel_axis": -1}, (7, 8, 2)),
    ({"kernel_size": 4, "padding": "zeros", "pool": "max", "channel_axis": 1}, (3, 17)),
    ({"kernel_size": 2, "padding": "zeros", "channels": 3}, (5, 4)),
]
CASES = [(ib.MLP, *case) for case in MLPS] + [(ib.ConvNet, *case) for case in CONVNETS]


def by_torch(net, layers, X):
    import torch
    from torch.nn import functional as F

    act = {"relu": F.relu, "leaky_relu": F.leaky_relu, "square": torch.square}
    act = act.get(net.activation, torch.clone)
    if isinstance(net, ib.MLP):
        values = F.pad(X.flatten(1), (0, int(net.bias)), value=1)
        for layer in layers[:-1]:
            values = act(values @ layer)
        return values @ layers[-1]
    X = X[:, None] if net.channel_axis is None else X.movedim(net.channel_axis, 1)
    axes = X.ndim - 2
    filters = layers[0].reshape(net.channels, X.shape[1], *layers[0].shape[-axes:])
    room = [size for taps in filters.shape[:1:-1] for size in (0, taps - 1)]
    padded = F.pad(X, room, "circular" if net.padding == "circular" else "constant")
    values = act(getattr(F, f"conv{axes}d")(padded, filters) / X[0, 0].numel() ** 0.5)
    if net.pool:
        values = getattr(F, f"{net.pool.replace('average', 'avg')}_pool{axes}d")(
            values, net.pool_size
        )
    return values.flatten(1) @ layers[1].reshape(-1, *[net.outputs] * (net.outputs > 1))


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("kind", "settings", "shape"), CASES)
def test_outputs_gradients_and_steps_are_pytorchs(kind, settings, shape, activation):
    torch = pytest.importorskip("torch")
    net, X = kind(**settings, activation=activation), RANDOM.standard_normal((150, *shape))
    start, y = net.init(shape, scale=0.2), np.arange(150) % max(net.outputs, 2)
    layers = [torch.tensor(layer, requires_grad=True) for layer in start]
    outputs = by_torch(net, layers, torch.tensor(X))
    assert_allclose(net.forward(start, X), outputs.detach(), atol=1e-12)
    scores = outputs if net.outputs > 1 else torch.stack([0 * outputs, outputs], 1)
    loss = torch.nn.functional.cross_entropy(scores, torch.tensor(y), reduction="sum")
    slopes, *gradients = torch.autograd.grad(loss, [outputs, *layers])
    assert_allclose(flat(net.gradient(start, X, slopes.numpy())), flat(gradients), atol=1e-10)
    run = ib.train(net, X, y, loss="logistic", optimizer=ib.GD(1e-4), steps=1, init=start)
    assert_allclose(flat(run.weights), flat(start) - 1e-4 * flat(gradients), atol=1e-12)
    doubled = net.forward([2 * layer for layer in start], X)
    assert_allclose(doubled, 2**net.degree * net.forward(start, X), rtol=1e-9)


@pytest.mark.parametrize("count", [20, 150])
def test_a_rotated_first_layer_changes_nothing(count, tmp_path):
    (X, y), net = ib.datasets.make_separable(count + 9, 80), ib.MLP(2, width=60)
    options = {
        "optimizer": ib.GD(3e-4),
        "test": (X[:9], y[:9]),
        "keep": "weights",
        "records": [20],
    }
    run, plain = (ib.train(one, X[9:], y[9:], steps=40, **options) for one in (net, Relu(60)))
    for key, values in plain.history.items():
        assert_allclose(run.history[key], values, atol=1e-11, err_msg=key)
    ib.train(net, X[9:], y[9:], steps=20, **options).save(tmp_path / "run")
    half = ib.load(tmp_path / "run")
    assert_same_run(ib.train(net, X[9:], y[9:], steps=20, init=half, **options), run)
    other = (ib.train(one, X, y, steps=5, init=half.weights, **options) for one in (Relu(60),))
    assert_allclose(
        flat(ib.train(net, X, y, steps=5, init=half, **options).weights),
        flat(next(other).weights),
        atol=1e-11,
    )


@pytest.mark.parametrize("net", [ib.MLP(3, width=70), ib.ConvNet(pool="max")], ids=str)
def test_threads_batches_and_no_underflow(net):
    X, y = ib.datasets.make_separable(300, 40, margin=2)
    one, two = (ib.train(net, X, y, log_loss=-900, steps=1e5, threads=n) for n in (1, 2))
    assert_same_run(one, two)
    assert one.log_loss == pytest.approx(np.logaddexp.reduce(-y * one.decision_function(X)))
    assert ib.train(net, X, y, optimizer=ib.Adam(0.01, batch_size=33), steps=200).score(X, y) == 1
    assert one.predict(X[:0]).shape == (0,)


@pytest.mark.parametrize("seed", range(6))
def test_automatic_steps_pass_kinks(seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(16, 2)), random.random(16) > 0.5
    assert ib.train(ib.MLP(2, bias=True), X, y, steps=100_000, seed=seed).margin > 1


def test_a_kink_needs_a_slope_between():
    """Each neuron turns off exactly at the other class, where neither slope alone would do."""
    X, y = np.array([[1, 1, 0], [0, 2, 1]]), [1, -1]
    weights = [np.array([[1, 0], [0, 2 / 5**0.75], [0, 1 / 5**0.75]]), np.array([1, -(5**-0.25)])]
    best = ib.max_margin(X, y, ib.VariationNorm()).weights
    assert np.abs(X @ best[0]).min() < 1e-7
    assert ib.weight_stationarity(ib.MLP(2), best, X, y).residual < 1e-6
    assert ib.weight_stationarity(Relu(2), best, X, y).residual > 0.01
    assert ib.weight_stationarity(ib.MLP(2), weights, X, y).residual > 0.01


def test_a_tie_of_max_pooling_is_shared():
    """Both filter taps see a pixel of 1 in the one window, so only an even split is stationary."""
    net, X = ib.ConvNet(channels=1, pool="max", activation="identity"), [[1.0, 0.0]]
    weights = [np.array([1.0, 1.0]), np.array([2**0.5])]
    assert ib.weight_stationarity(net, weights, X, [1]).residual < 1e-12
    weights[0] = np.array([1.1, 0.9])
    assert ib.weight_stationarity(net, weights, X, [1]).residual > 0.3


def test_the_flow_of_a_smooth_network_is_that_of_small_steps():
    net, X, y = (
        ib.MLP(2, width=4, activation="square", outputs=3),
        RANDOM.normal(size=(9, 3)),
        np.arange(9) % 3,
    )
    run = ib.flow(net, X, y, loss="logistic", time=0.5, init=0.5, test=(X, y))
    steps = ib.train(net, X, y, loss="logistic", optimizer=ib.GD(1e-5), steps=50_000, init=0.5)
    assert_allclose(flat(run.weights), flat(steps.weights), atol=2e-4)
    assert run.history["test_loss"][-1] == pytest.approx(np.exp(run.log_loss))
    assert run.predictor is None


def test_the_limit_of_squares():
    """On orthonormal inputs, each needs a neuron of its own, with w**2 a = 1 and w**2 = 2 a**2."""
    run = ib.flow(ib.MLP(2, width=8, activation="square"), np.eye(2), [1, -1])
    assert run.converged
    assert flat(run.weights) @ flat(run.weights) == pytest.approx(2 * 3 * 2 ** (-2 / 3), rel=1e-5)


class Tanh(Relu):
    degree = None

    def forward(self, weights, X):
        return np.tanh(X @ weights[0]) @ weights[1]

    def gradient(self, weights, X, grad_outputs):
        hidden = np.tanh(X @ weights[0])
        return [X.T @ (np.outer(grad_outputs, weights[1]) * (1 - hidden**2)), grad_outputs @ hidden]


def test_the_flow_of_your_own_smooth_model():
    X, y = ib.datasets.make_separable(6, 3)
    run = ib.flow(Tanh(5), X, y, log_loss=-3)
    assert run.history["margin"][-1] == pytest.approx((y * run.decision_function(X)).min())
    assert ib.flow(Tanh(5), X, y, loss="squared").score(X, y) == pytest.approx(1)
    with pytest.raises(ValueError, match="give time, log_loss or"):
        ib.flow(Tanh(5), X, y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: ib.flow(ib.MLP(2), X, y), "ib.compare"),
        (lambda X, y: ib.flow(Relu(), X, y), "ib.compare"),
        (lambda X, y: ib.flow(ib.ConvNet(activation="square", pool="max"), X, y), "ib.compare"),
        (lambda X, y: ib.MLP(activation="elu"), "activation is 'elu'"),
        (lambda X, y: ib.MLP(3, width=[4]), "2 sizes"),
        (lambda X, y: ib.ConvNet(pool="min"), "pool is 'min'"),
        (lambda X, y: ib.train(ib.ConvNet(pool="max", pool_size=9), X, y), "pool_size is 9"),
        (lambda X, y: ib.train(ib.MLP(2), X, y, init=ib.MLP(width=3).init(4)), "layers of shapes"),
        (lambda X, y: ib.MLP(2).forward(ib.MLP(2).init(5), X), "layers of shapes"),
        (lambda X, y: ib.MLP(2).gradient(ib.MLP(2).init(4), X, y[1:]), "grad_outputs has shape"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(*ib.datasets.make_separable(6, 4))

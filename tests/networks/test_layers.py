"""Every layer's derivatives, against PyTorch. test_targets.py repeats this on each SIMD target."""

import numpy as np
import pytest
from helpers import flat
from numpy.testing import assert_allclose
from stacks import by_torch, random_stack

import ibfast as ib
from ibfast.layers import Activation, Conv, Dense, Embedding, Pool
from ibfast.networks import Sequential, bind


def assert_close(found, wanted, tol=1e-10):
    wanted = np.asarray(wanted)
    assert_allclose(found, wanted, rtol=0, atol=tol * max(np.abs(wanted).max(), 1))


@pytest.mark.parametrize("seed", range(120))
def test_four_derivatives_are_pytorchs(seed):
    torch = pytest.importorskip("torch")
    (net, X), random = random_stack(seed), np.random.default_rng(seed)
    weights, moves = (net.init(X.shape[1:], scale=0.3, seed=seed + i) for i in (0, 1))
    form = bind(net, X, weights)
    ours = form.derivatives(form.inputs(X), threads=2)
    slopes, change = random.standard_normal((2, len(X), form.outputs))

    tensors = [torch.tensor(array, requires_grad=True) for array in weights]
    upstream = torch.tensor(slopes, requires_grad=True)
    outputs = by_torch(net, tensors, X)
    vjp = torch.autograd.grad(outputs, tensors, upstream, create_graph=True)
    along = sum((one * torch.tensor(move)).sum() for one, move in zip(vjp, moves, strict=True))
    jvp, *hvp = torch.autograd.grad(
        along + (outputs * torch.tensor(change)).sum(), [upstream, *tensors]
    )

    w, v, gradient = flat(weights), flat(moves), flat([one.detach() for one in vjp])
    assert_close(ours.outputs(w), outputs.detach())
    assert_close(ours.vjp(w, slopes), gradient)
    assert_close(ours.jvp(w, v), jvp)
    assert_close(ours.hvp(w, v, slopes, change), flat(hvp))
    kinks = form.kinks(form.inputs(X))
    assert_close(kinks.exact.apply(w, np.arange(len(X))), outputs.detach())
    kinks.slopes[:] = kinks.inputs > 0
    assert_close(kinks.exact.apply(w, np.arange(len(X)), slopes), gradient)
    assert_close(kinks.tangent.apply(np.append(w, v), np.arange(len(X))), jvp)
    single, everyone = form.native(form.inputs(X, dtype=np.float32)), np.arange(len(X))
    assert_close(single.apply(w, everyone), outputs.detach(), 3e-5)
    assert_close(single.apply(w, everyone[::-1], slopes[::-1]), gradient, 1e-4)


@pytest.mark.parametrize("seed", range(40))
def test_the_degree_is_that_of_the_outputs(seed):
    net, X = random_stack(seed, activations=["relu", "square"] if seed < 30 else ["gelu"])
    weights = net.init(X.shape[1:], scale=0.5)
    once, twice = (net.forward([factor * w for w in weights], X) for factor in (1, 2))
    fits = [d for d in range(64) if np.allclose(twice, 2.0**d * once, rtol=1e-9, atol=0)]
    assert net.degree in (fits or [None]) or not once.any()


LINEAR = [
    ib.Diagonal(3, intercept=True),
    ib.Diagonal(3, tied=True),
    ib.Convolutional(1),
    ib.Convolutional(3, outputs=3, intercept=True),
    ib.Convolutional(3, kernel_size=2, channels=2, padding="zeros"),
    ib.FullyConnected(4, width=5, outputs=2),
    ib.MatrixFactorization(3),
    ib.MatrixFactorization(2, symmetric=True),
    ib.GroupConvolutional(ib.groups.dihedral(8), 3),
]


@pytest.mark.parametrize("net", LINEAR, ids=str)
def test_products_of_linear_networks_are_exact(net):
    """The outputs are polynomials of degree 4 at most, which a five-point rule differentiates."""
    random = np.random.default_rng(0)
    X = random.standard_normal((9, 16) if isinstance(net, ib.GroupConvolutional) else (9, 4, 4))
    form = bind(net, X, net.init(X.shape[1:]))
    ours, (w, v) = form.derivatives(form.inputs(X)), random.standard_normal((2, form.size))
    slopes = random.standard_normal((9, form.outputs))

    def along(f):
        return (8 * (f(w + v) - f(w - v)) - f(w + 2 * v) + f(w - 2 * v)) / 12

    assert_close(ours.jvp(w, v), along(ours.outputs), 1e-12)
    assert_close(ours.hvp(w, v, slopes), along(lambda at: ours.vjp(at, slopes)), 1e-12)


def test_mlp_and_convnet_are_stacks():
    X, tanh = np.random.default_rng(0).standard_normal((5, 6, 6)), Activation("tanh")
    pairs = {
        ib.MLP(2, width=4, activation="tanh", bias="all"): Sequential(
            Dense(4, bias=True), tanh, Dense(1, bias=True)
        ),
        ib.ConvNet(kernel_size=3, activation="tanh", pool="max", outputs=2): Sequential(
            Conv(8, 3), tanh, Pool("max"), Dense(2)
        ),
    }
    for net, stack in pairs.items():
        assert net.degree is stack.degree is None
        assert_allclose(net.forward(net.init((6, 6)), X), stack.forward(stack.init((6, 6)), X))


def test_he_scales_by_fan_in():
    net = Sequential(Conv(64, 5, bias=True, channel_axis=1), Pool("max"), Dense(100))
    filters, bias, matrix = net.init((3, 8, 8), scale="he")
    assert_allclose([filters.var(), matrix.var()], [2 / 75, 2 / 1024], rtol=0.05)
    assert not bias.any()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Sequential(), "no layer has weights"),
        (lambda: Sequential([Dense(1)]), "unpack the list"),
        (lambda: Sequential(Dense(2), "relu"), "such as Activation"),
        (lambda: Sequential(Dense(2), Embedding(3, 2)), "put it first"),
        (lambda: Sequential(Conv(2), Conv(2, channel_axis=1)), "only the first"),
        (lambda: Sequential(Conv(2, 3)).init((3, 8, 8)), "channel_axis"),
        (lambda: Sequential(Conv(2, 9)).init(8), "kernel_size is 9"),
        (lambda: Sequential(Conv(2), Pool("max", 9)).init(8), "pool size is 9"),
        (lambda: Activation("swish"), "'tanh' or 'gelu'"),
        (lambda: ib.train(Sequential(Embedding(3, 1)), [[0], [3]], [0, 1]), "3 in row 1"),
        (lambda: ib.train(Sequential(Embedding(3, 1)), [[0.5], [1]], [0, 1]), "0.5 in row 0"),
    ],
)
def test_bad_stacks_are_named(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()

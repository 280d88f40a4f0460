"""The three architectures against their layer-by-layer definitions."""

import dataclasses

import numpy as np
import pytest
import reference
from helpers import KINDS, flat
from numpy.testing import assert_allclose, assert_array_equal

import ibfast as ib

SHAPES = [(1,), (2,), (7,), (40,), (1, 5), (4, 1), (4, 6), (5, 4), (3, 7)]
every_network = pytest.mark.parametrize(
    "net", [kind(depth) for kind in KINDS for depth in (1, 2, 3, 5)], ids=repr
)


@every_network
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_forward_and_backward(net, shape):
    random = np.random.default_rng(1)
    weights = net.init(shape, scale=0.5)
    X, upstream = random.standard_normal((6, *shape)), random.standard_normal(6)
    assert_allclose(net.forward(weights, X), reference.outputs(net, weights, X), atol=1e-11)
    gradients = net.backward(weights, np.tensordot(upstream, X, 1))
    expected = reference.backpropagate(net, weights, X, upstream)
    for ours, theirs in zip(gradients, expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-11, strict=True)


@every_network
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_factor_reaches_the_cost_and_other_weights_do_not_beat_it(net, shape):
    weights = net.init(shape, scale=1)
    beta = net.predictor(weights)
    best = net.factor(beta)
    assert_allclose(net.predictor(best), beta, atol=1e-13 * np.abs(beta).max())
    assert_allclose(flat(best) @ flat(best), net.cost(beta), rtol=1e-12)
    assert net.cost(beta) <= flat(weights) @ flat(weights) * (1 + 1e-12)
    assert net.cost(0 * beta) == 0 == np.abs(flat(net.factor(0 * beta))).max()


def test_known_costs():
    assert_allclose(ib.Convolutional(2).cost([1, 2, 0, -1, 3]), 17.1085657, rtol=1e-8)
    assert_allclose(ib.FullyConnected(4).cost([3e200, 4e200]), 4 * np.sqrt(5e200))
    assert_allclose(ib.Diagonal(4).cost([4, -9]), 20)


def test_rounding_in_the_spectrum_adds_no_cost():
    wave = np.cos(2 * np.pi * 3 * np.arange(1000) / 1000)
    assert_allclose(ib.Convolutional(10).cost(wave), 10 * 2 * (np.sqrt(1000) / 2) ** 0.2)


def test_widths():
    net = ib.FullyConnected(3, width=[2, 5])
    weights, X = net.init(4), np.eye(4)
    assert [layer.shape for layer in weights] == [(4, 2), (2, 5), (5,)]
    assert_allclose(net.forward(weights, X), weights[0] @ weights[1] @ weights[2])
    assert_allclose(net.predictor(net.factor([1, 2, 3, 4])), [1, 2, 3, 4])
    assert [layer.shape for layer in ib.FullyConnected(2).init((2, 3))] == [(6, 6), (6,)]


@pytest.mark.parametrize("kind", KINDS)
def test_init_is_seeded_and_scaled(kind):
    net = kind(2)
    assert_array_equal(flat(net.init(900, seed=3)), flat(net.init((900,), seed=3)))
    assert (flat(net.init(9, seed=3)) != flat(net.init(9, seed=4))).all()
    assert flat(net.init(900, scale=5)).std() == pytest.approx(5, rel=0.1)


def test_networks_are_immutable_values():
    assert {ib.FullyConnected(2, width=[3]), ib.Diagonal(2)} == {
        ib.FullyConnected(2, width=(3,)),
        ib.Diagonal(np.int64(2)),
    }
    assert ib.Diagonal(2) != ib.Convolutional(2)
    with pytest.raises(dataclasses.FrozenInstanceError):
        ib.Diagonal(2).depth = 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ib.Diagonal(0), "depth is 0"),
        (lambda: ib.Diagonal("2"), "depth is '2'"),
        (lambda: ib.FullyConnected(3, width=[4]), "expected 2 sizes"),
        (lambda: ib.FullyConnected(2).init(10**7), "the network needs about"),
        (lambda: ib.Convolutional().init((2, 3, 4)), "channel_axis"),
        (lambda: ib.Convolutional().init(4, scale=0), "scale is 0"),
        (lambda: ib.Diagonal(2).predictor([np.ones(3)]), "weights has layers of shapes"),
        (lambda: ib.Diagonal(1).predictor([[np.nan]]), r"weights\[0\] holds NaN"),
        (lambda: ib.Diagonal(1).backward([[1, 2]], [1]), r"grad_beta has shape \(1,\)"),
        (lambda: ib.Diagonal(1).forward([[1, 2]], [[1, 2, 3]]), r"X has shape \(1, 3\)"),
        (lambda: ib.Diagonal(1).cost([1j]), "beta has dtype complex"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()

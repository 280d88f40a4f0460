"""Bounded kernels, channels, zero padding, tied layers and several outputs."""

import numpy as np
import pytest
import reference
from helpers import VARIANTS, flat, variant_data

import ibfast as ib


def squares(weights):
    return np.square(flat(weights)).sum()


@pytest.mark.parametrize(("net", "shape"), VARIANTS, ids=str)
def test_forward_and_backward(net, shape):
    X, upstream = variant_data(net, shape, "squared")
    random = np.random.default_rng(1)
    weights = [random.standard_normal(layer.shape) for layer in net.init(shape)]
    np.testing.assert_allclose(net.forward(weights, X), reference.outputs(net, weights, X), 1e-11)
    found = net.backward(weights, np.tensordot(upstream.T, X, 1))
    wanted = reference.backpropagate(net, weights, X, upstream)
    assert [layer.shape for layer in found] == [layer.shape for layer in wanted]
    np.testing.assert_allclose(flat(found), flat(wanted), atol=1e-12)


@pytest.mark.parametrize(("net", "shape"), VARIANTS, ids=str)
def test_factor_reaches_the_cost(net, shape):
    weights = [np.random.default_rng(2).standard_normal(layer.shape) for layer in net.init(shape)]
    beta, penalty = net.predictor(weights), net.penalty(shape)
    if penalty is None:
        with pytest.raises(NotImplementedError, match="not known"):
            net.cost(beta)
        return
    best = net.factor(beta)
    np.testing.assert_allclose(net.predictor(best), beta, atol=1e-9)
    assert squares(best) == pytest.approx(net.cost(beta), 1e-7)
    assert squares(best) <= squares(weights) * (1 + 1e-12)
    if not getattr(net, "tied", False):
        assert net.cost(beta) == pytest.approx(net.depth * penalty(beta) ** (2 / net.depth), 1e-7)
    assert not flat(net.factor(0 * beta)).any()


@pytest.mark.parametrize(("size", "cost"), [(1, 17.3205081), (2, 17.255045), (5, 17.1085657)])
def test_known_costs(size, cost):
    assert ib.Convolutional(kernel_size=size).cost([1, 2, 0, -1, 3]) == pytest.approx(cost, 1e-7)


@pytest.mark.parametrize("size", [2, 5, 12, 23])
def test_one_channel_is_enough_for_signals(size):
    net, time = ib.Convolutional(kernel_size=size), np.arange(24) * np.pi / 12
    noise = np.random.default_rng(0).standard_normal(24)
    for beta in (noise, np.eye(24)[3], np.ones(24), np.cos(time) + np.sin(5 * time) / 2):
        np.testing.assert_allclose(net.predictor(net.factor(beta)), beta, atol=1e-9)
        assert net.cost(beta) == pytest.approx(2 * ib.KernelNorm(size)(beta), 1e-7)


def test_a_bound_is_not_passed_off_as_the_cost():
    laplacian = np.zeros((4, 4))
    laplacian[:3, :3] = [[0, 1, 0], [1, -4, 1], [0, 1, 0]]
    assert ib.Convolutional(kernel_size=2, channels=2).cost(laplacian) == pytest.approx(32, 1e-7)
    with pytest.raises(ValueError, match=r"between 32.*, which more channels reach, and 32\.2[89]"):
        ib.Convolutional(kernel_size=2).cost(laplacian)


def test_narrow_layers():
    net = ib.FullyConnected(2, width=1, outputs=3)
    assert net.penalty(5) is None
    with pytest.raises(ValueError, match="rank 3"):
        net.cost(np.eye(3, 5))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ib.Convolutional(kernel_size=0), "kernel_size is 0"),
        (lambda: ib.Convolutional(kernel_size=9).init(8), "kernel_size is 9"),
        (lambda: ib.Convolutional(kernel_size=(2, 2)).init(8), "kernel_size is"),
        (lambda: ib.Convolutional(padding="same"), "padding is 'same'"),
        (lambda: ib.Convolutional().init((3, 8, 8)), "channel_axis"),
        (lambda: ib.Convolutional(channel_axis=1).init(8), "channel_axis is 1"),
        (lambda: ib.Convolutional(channels=2).predictor([np.ones(4)] * 2), "weights"),
        (lambda: ib.FullyConnected(outputs=0), "outputs is 0"),
        (lambda: ib.train(ib.FullyConnected(outputs=3), np.eye(4), range(4)), "expected 3"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(ValueError, match=message):
        make()

"""The second derivatives that the flow uses, against dense ones from differences."""

import itertools

import numpy as np
import pytest
from helpers import VARIANTS, Squares
from numpy.testing import assert_allclose

import ibfast as ib
from ibfast.networks import bind

NETS = [kind(depth) for kind in (ib.Diagonal, ib.Convolutional) for depth in (1, 2, 3, 5)]
NETS += [Squares(), ib.FullyConnected(3, width=3)]
NETS += [ib.Convolutional(3, intercept=True), ib.Diagonal(2, tied=True, intercept=True)]
SHAPES = [(1,), (5,), (22,), (4, 6)]


def jacobian(function, point):
    steps = 1e-5 * np.eye(len(point))
    return np.array([function(point + h) - function(point - h) for h in steps]).T / 2e-5


@pytest.mark.parametrize(("net", "shape"), [*itertools.product(NETS, SHAPES), *VARIANTS], ids=str)
def test_curvature(net, shape):
    random = np.random.default_rng(0)
    model = bind(net, np.ones((1, *shape)), net.init(shape))
    weights, move = random.normal(size=(2, model.size))
    upstream, *rows = random.normal(size=(4, model.basis.size))
    first = jacobian(model.map.predict, weights)
    assert_allclose(model.map.push_forward(weights, move), first @ move, atol=1e-7)

    second = jacobian(lambda w: model.map.pull_back(w, upstream), weights)
    matrix = np.eye(model.size) - second * model.exact_curvature
    curvature, images = model.curvature(weights, upstream), np.array(rows) @ first
    assert curvature.negatives == (np.linalg.eigvalsh(matrix) < 0).sum()
    assert_allclose(matrix @ curvature.solve(move), move, atol=1e-5)
    expected = images @ np.linalg.solve(matrix, images.T)
    assert_allclose(curvature.gram(np.array(rows)), expected, atol=1e-5 * abs(expected).max())

"""The tangent kernel beside both of `torch.func`'s methods, in float64."""

import numpy as np
import pytest
import torch
from torch import func

import ibfast as ib

torch.set_num_threads(1)


def outputs(weights, X):
    return torch.relu(torch.relu(X @ weights[0]) @ weights[1]) @ weights[2]


def by_jacobians(weights, X):
    gradients = func.vmap(func.grad(outputs), (None, 0))(weights, X)
    return sum(rows @ rows.T for rows in (one.flatten(1) for one in gradients))


def by_products(weights, X):
    def column(x):
        return func.jvp(lambda w: outputs(w, X), (weights,), (func.grad(outputs)(weights, x),))[1]

    return func.vmap(column, chunk_size=20)(X)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_kernel(race, dataset):
    X, net = dataset("mnist", limit=500)[0].reshape(500, -1), ib.MLP(3, width=256)
    lazy = ib.Tangent(net, net.init(784, scale="he"))
    operands, kernel = (tuple(map(torch.tensor, lazy.weights)), torch.tensor(X)), lazy.kernel(X)

    def checked(method):
        return lambda: np.testing.assert_allclose(method(*operands), kernel, 1e-10)

    peers = {"Jacobians": checked(by_jacobians), "jvp of vjp": checked(by_products)}
    row, options = "500 images, 784-256-256-1", {"target": 5, "rounds": 2, "warm": True}
    race("Tangent kernel", row, lambda: lazy.kernel(X), peers, **options)

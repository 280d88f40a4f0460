"""Group convolutions, against sums over the table and the whole matrix of a convolution."""

import itertools

import numpy as np
import pytest
from helpers import assert_same_run, flat
from numpy.testing import assert_allclose

import ibfast as ib
from ibfast import groups

RANDOM = np.random.default_rng(0)


def quaternions():
    i, j = np.array([[1j, 0], [0, -1j]]), np.array([[0, 1], [-1, 0]])
    units = np.array([sign * one for one in (i, j, i @ j, np.eye(2)) for sign in (1, -1)])
    return np.abs((units[:, None] @ units)[:, :, None] - units).sum(axis=(3, 4)).argmin(axis=2)


GROUPS = {
    "one": groups.cyclic(1),
    "C6": groups.cyclic(6),
    "D5": groups.dihedral(5),
    "S4": groups.symmetric(4),
    "Q8": quaternions(),  # whose identity is not first
    "C3 x S3": groups.product(groups.cyclic(3), groups.symmetric(3)),
}


def regular(group, beta):
    """R / sqrt(|G|)."""
    return (
        np.tensordot(beta, group[:, None, :] == np.arange(len(group))[:, None], 1)
        / len(group) ** 0.5
    )


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("name", GROUPS)
def test_layers_gradients_and_costs(name, depth):
    group, net = GROUPS[name], ib.GroupConvolutional(GROUPS[name], depth)
    X, weights, move = (
        RANDOM.normal(size=(5, len(group))),
        net.init(len(group), scale=1),
        net.init(len(group), seed=1),
    )

    def forward(layers):
        values = X
        for layer in layers[:-1]:
            values = values[:, group] @ layer / len(group) ** 0.5
        return values @ layers[-1]

    assert_allclose(net.forward(weights, X), forward(weights), atol=1e-12)
    slopes, beta = -forward(weights), net.predictor(weights)
    along = 1e20 * forward([w + 1e-20j * m for w, m in zip(weights, move, strict=True)]).imag
    gradient = flat(net.gradient(weights, X, slopes))
    assert gradient @ flat(move) == pytest.approx(slopes @ along)
    run = ib.train(
        net, X, np.zeros(5), loss="squared", optimizer=ib.GD(0.01), steps=1, init=weights
    )
    assert_allclose(flat(run.weights), flat(weights) + 0.01 * gradient, atol=1e-12)
    values = np.linalg.svdvals(regular(group, beta))
    assert_allclose(net.predictor(net.factor(beta)), beta, atol=1e-12)
    assert net.cost(beta) == pytest.approx(depth * (values ** (2 / depth)).sum())
    for p in (0.5, 3, np.inf):
        assert ib.GroupSchatten(group, p)(beta) == pytest.approx(np.linalg.norm(values, p))


def test_the_tables():
    permutations = [*itertools.permutations(range(4))]
    for (i, g), (j, h) in itertools.product(enumerate(permutations), repeat=2):
        assert permutations[groups.symmetric(4)[i, j]] == tuple(g[k] for k in h)
    cost = ib.GroupConvolutional(groups.symmetric(3)).cost([1, 2, 0, -1, 3, 1])
    assert cost == pytest.approx(2 * 6**0.5 + 8 * 2**0.5)
    assert ib.GroupConvolutional(groups.symmetric(5))._blocks((120,)).sizes == [1, 1, 4, 4, 5, 5, 6]


def test_the_cyclic_group_is_the_usual_convolution():
    X, y = ib.datasets.make_separable(6, 10)
    nets = ib.GroupConvolutional(groups.cyclic(10), 3), ib.Convolutional(3)
    assert_allclose(
        *(flat(ib.train(net, X, y, optimizer=ib.GD(0.01)).weights) for net in nets), atol=1e-9
    )
    penalties = ib.GroupSchatten(groups.cyclic(10), 1), ib.FourierLp(1)
    assert_allclose(*(ib.max_margin(X, y, penalty).value for penalty in penalties))


@pytest.mark.parametrize("name", ["D5", "Q8"])
def test_the_limit_is_cvxpys(name):
    cp = pytest.importorskip("cvxpy")
    group = GROUPS[name]
    (X, y), beta = ib.datasets.make_separable(5, len(group)), cp.Variable(len(group))
    matrix = sum(beta[g] * regular(group, axis) for g, axis in enumerate(np.eye(len(group))))
    problem = cp.Problem(cp.Minimize(cp.normNuc(matrix)), [cp.multiply(y, X @ beta) >= 1])
    wanted = problem.solve("SCS", eps=1e-9)
    result = ib.compare(ib.GroupConvolutional(group), X, y)
    assert result.converged
    assert result.solution.value == pytest.approx(wanted, rel=1e-6)
    assert sum(bar.get_height() for bar in ib.plot.blocks(result).patches) == pytest.approx(1)
    deeper = ib.compare(ib.GroupConvolutional(group, 3), X, y)
    assert deeper.converged
    assert (
        ib.stationarity(
            X, y, result.run.predictor + 0.01 * X.T @ y, deeper.run.net.penalty(0)
        ).residual
        > 0.01
    )


@pytest.mark.parametrize("rule", [ib.GD(), ib.GD(0.01, momentum=0.5), ib.Adam(0.01)], ids=str)
def test_saved_runs_continue_exactly(rule, tmp_path):
    net, (X, y) = ib.GroupConvolutional(GROUPS["D5"]), ib.datasets.make_separable(6, 10)
    ib.train(net, X, y, optimizer=rule, steps=5).save(tmp_path / "run")
    saved = ib.load(tmp_path / "run")
    assert saved.net == net != ib.GroupConvolutional(groups.cyclic(10))
    longer = ib.train_many(net, X, y, [{"init": saved}], optimizer=rule, steps=6)[0]
    assert_same_run(longer, ib.train(net, X, y, optimizer=rule, steps=11))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[0, 1], [1, 2]], "no multiplication table"),
        ([0, 1], "no multiplication table"),
        ([[0, 1], [0, 1]], "column 0 repeats"),
        (np.subtract.outer(range(3), range(3)) % 3, "differs from"),
        (
            [[0, 1, 2, 3, 4], [1, 0, 3, 4, 2], [2, 4, 0, 1, 3], [3, 2, 4, 0, 1], [4, 3, 1, 2, 0]],
            "differs",
        ),
    ],
)
def test_what_is_no_group(table, message):
    with pytest.raises(ValueError, match=message):
        ib.GroupConvolutional(table)


def test_examples_must_fit_the_group():
    with pytest.raises(ValueError, match=r"expected \(6,\)"):
        ib.train(ib.GroupConvolutional(GROUPS["C6"]), np.eye(2), [0, 1])

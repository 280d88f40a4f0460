"""Matrix factorisation, from dense examples and from entries."""

import dataclasses
import pickle

import numpy as np
import pytest
from helpers import assert_same_run, flat
from numpy.testing import assert_allclose

import ibfast as ib

RANDOM, NUCLEAR = np.random.default_rng(0), ib.Schatten(1, of="example")
NETS = [
    *map(ib.MatrixFactorization, (1, 2)),
    ib.MatrixFactorization(4, width=(3, 9, 2)),
    ib.MatrixFactorization(symmetric=True, width=4),
]


def hidden(shape, rank, count, seed=0):
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(shape[0], rank)) @ random.normal(size=(rank, shape[1]))
    matrix.flat[random.permutation(matrix.size)[count:]] = np.nan
    return matrix


def one_hot(matrix):
    return np.eye(matrix.size).reshape(-1, *matrix.shape)[~np.isnan(matrix).ravel()]


def shape_for(net):
    return (6, 6) if net.symmetric else (5, 7)


@pytest.mark.parametrize("net", NETS, ids=str)
def test_the_product_its_gradient_and_its_cost(net):
    weights, upstream = net.init(shape_for(net), scale=1), RANDOM.normal(size=shape_for(net))

    def product(layers):
        return np.linalg.multi_dot(
            [np.eye(len(layers[0])), *layers, *[layers[0].T] * net.symmetric]
        )

    beta, move = net.predictor(weights), net.init(shape_for(net), seed=1)
    assert_allclose(beta, product(weights), atol=1e-12)
    slope = np.vdot(
        upstream, product([w + 1e-20j * m for w, m in zip(weights, move, strict=True)]).imag
    )
    assert flat(net.backward(weights, upstream)) @ flat(move) == pytest.approx(1e20 * slope)
    assert_allclose(product(net.factor(beta)), beta, atol=1e-10)
    values = np.linalg.svdvals(beta)[: np.linalg.matrix_rank(beta)]
    assert net.cost(beta) == pytest.approx(len(weights) * (values ** (2 / net.depth)).sum())


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("net", NETS, ids=str)
def test_entries_train_as_one_hot_examples(net, loss, tmp_path):
    matrix = hidden(shape_for(net), 2, 20)
    (X, y), chosen = ib.entries(matrix if loss == "squared" else np.sign(matrix)), [0, *range(16)]
    options = {
        "loss": loss,
        "optimizer": ib.GD(0.01, batch_size=6),
        "keep": "gradient",
        "init": 0.5,
    }
    run, dense = (
        ib.train(net, each[chosen], y[chosen], steps=30, test=(each[16:], y[16:]), **options)
        for each in (X, one_hot(matrix))
    )
    for key, values in dense.history.items():
        assert_allclose(run.history[key], values, atol=1e-10, err_msg=key)
    assert_allclose(run.decision_function(X), dense.decision_function(one_hot(matrix)))
    assert_allclose(
        flat(net.gradient(run.weights, X, y)), flat(net.gradient(run.weights, one_hot(matrix), y))
    )
    run.save(tmp_path / "run")
    longer = ib.train(
        net, X[chosen], y[chosen], steps=5, **options | {"init": ib.load(tmp_path / "run")}
    )
    assert_same_run(longer, ib.train(net, X[chosen], y[chosen], steps=35, **options))


def test_entries_take_little_room():
    X, y = ib.entries(hidden((1000, 1000), 1, 100_000))
    assert len(pickle.dumps(X)) < 20 * len(y)
    assert (
        ib.train(ib.MatrixFactorization(width=2), X, y, loss="squared", steps=60, records=0).score(
            X, y
        )
        > 0.99
    )


@pytest.mark.parametrize("depth", [2, 3])
def test_the_flow_on_entries_is_that_on_one_hot_examples(depth):
    matrix, net = hidden((6, 7), 2, 25), ib.MatrixFactorization(depth)
    X, y = ib.entries(matrix)
    runs = [ib.flow(net, each, y, loss="squared", time=30) for each in (X, one_hot(matrix))]
    assert_allclose(runs[0].predictor, runs[1].predictor, atol=1e-5)


@pytest.mark.parametrize(("scale", "trace"), [(1e-2, 8.0935493), (1e-12, 9.9932127)])
def test_the_flow_need_not_find_the_least_norm(scale, trace):
    """Li, Luo and Lyu (2021)."""
    matrix = np.full((4, 4), np.nan)
    matrix[0, 2:], matrix[1, 2] = (1, 2), 2
    X, y = ib.entries(np.fmin(matrix, matrix.T))
    result = ib.compare(
        ib.MatrixFactorization(symmetric=True), X, y, loss="squared", init=[scale**0.5 * np.eye(4)]
    )
    assert result.run.predictor.trace() == pytest.approx(trace, abs=2e-6)
    assert result.solution.lower_bound == pytest.approx(8)
    assert "Shown: the weights give a best fit" in str(result)
    assert f"nuclear norm {trace:.7g} and rank" in str(result)


def test_the_free_entry_diverges():
    """Razin and Cohen (2020)."""
    X, y = ib.entries([[np.nan, 1], [1, 0]])
    run = ib.flow(
        ib.MatrixFactorization(2), X, y, loss="squared", init=[0.1 * np.eye(2)] * 2, time=1000
    )
    assert run.predictor[0, 0] == pytest.approx(17.900, abs=5e-4)
    assert np.linalg.det(run.predictor) > -1e-14  # it keeps its sign, far below rounding


@pytest.mark.parametrize(
    ("shape", "rank", "count"), [((6, 9), 2, 30), ((12, 5), 4, 25), ((1, 4), 1, 2)]
)
def test_least_nuclear_norm(shape, rank, count):
    cp = pytest.importorskip("cvxpy")
    matrix = 1e4 * hidden(shape, rank, count)
    (X, y), known, variable = ib.entries(matrix), np.nonzero(~np.isnan(matrix)), cp.Variable(shape)
    wanted = cp.Problem(cp.Minimize(cp.normNuc(variable)), [variable[known] == y / 1e4]).solve(
        "CLARABEL"
    )
    for examples in (X, one_hot(matrix)):
        found = ib.interpolate(examples, y, NUCLEAR, tol=1e-7)
        assert found.converged
        assert found.value == pytest.approx(1e4 * wanted, rel=1e-6)
        assert_allclose(found.predictor[known], y, atol=1e-3)
        spectral = np.linalg.norm(np.tensordot(found.dual, one_hot(matrix), 1), 2)
        assert found.lower_bound == pytest.approx(found.dual @ y / spectral, rel=1e-12)


@pytest.mark.parametrize("depth", [2, 3])
def test_classes_from_matrices(depth):
    result = ib.compare(
        ib.MatrixFactorization(depth), RANDOM.normal(size=(10, 4, 5)), np.arange(10) % 2
    )
    assert result.converged
    assert ib.plot.singular_values(result, count=3).lines[0].get_ydata()[-1] == pytest.approx(
        np.linalg.norm(result.run.direction, 2)
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: ib.train(ib.Diagonal(2), X, y, loss="squared"), "only MatrixFactorization"),
        (lambda X, y: ib.max_margin(X, y > 0, NUCLEAR), "only MatrixFactorization"),
        (lambda X, y: ib.interpolate(X, y, ib.Lp(1)), "expected Schatten"),
        (lambda X, y: ib.interpolate(X[[0, 0]], [1, 2], NUCLEAR), "second value"),
        (lambda X, y: ib.flow(NETS[1], X, y > 0), "squared"),
        (lambda X, y: ib.train(NETS[3], X, y, loss="squared"), "square matrices"),
        (lambda X, y: ib.train(NETS[1], np.eye(2), [0, 1]), "expected matrices"),
        (lambda X, y: NETS[3].cost(-np.eye(2)), "positive semidefinite"),
        (lambda X, y: ib.MatrixFactorization(3, symmetric=True), "expected 2"),
        (lambda X, y: ib.entries([[np.nan]]), "no known entry"),
        (lambda X, y: ib.entries([[1], [np.inf]]), "infinity in row 1"),
        (lambda X, y: ib.Schatten(1, of="rows"), "of is 'rows'"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(*ib.entries(hidden((3, 4), 1, 8)))


def large_completion():
    random, matrix = np.random.default_rng(0), np.full((700, 500), np.nan)
    matrix.flat[random.choice(matrix.size, 2000, replace=False)] = random.standard_normal(2000)
    return ib.entries(matrix), {"loss": "squared", "optimizer": ib.GD(0.01), "records": 4}


@pytest.mark.parametrize("depth", [2, 3])
@pytest.mark.parametrize("keep", [(), "weights"])
def test_a_large_matrix_is_formed_on_first_use(depth, keep):
    (data, options), net = large_completion(), ib.MatrixFactorization(depth, width=3)
    run = ib.train(net, *data, steps=9, keep=keep, **options)
    assert not {"predictor", "history"} & vars(run).keys()
    eager = ib.train(net, *data, steps=9, keep="predictor", **options)
    run.weights[0][:] = 0
    np.testing.assert_allclose(run.predictor, eager.history["predictor"][-1], atol=1e-15)
    assert type(run.history) is dict
    assert run.history is run.history
    for key in eager.history.keys() - {"predictor"}:
        np.testing.assert_allclose(run.history[key], eager.history[key], atol=1e-15)


def test_deferred_fields_are_saved_copied_and_continued(tmp_path):
    (data, options), net = large_completion(), ib.MatrixFactorization(2, width=3)

    def trained(steps, **more):
        return ib.train(net, *data, steps=steps, **options | {"records": [3, 6]} | more)

    whole = trained(9)
    trained(9).save(tmp_path / "run.npz")
    for run in (
        ib.load(tmp_path / "run.npz"),
        pickle.loads(pickle.dumps(trained(9))),
        dataclasses.replace(trained(9)),
        trained(6, init=trained(3)),
        ib.train_many(net, *data, {"seed": [1, 0]}, steps=9, **options | {"records": [3, 6]})[1],
    ):
        np.testing.assert_array_equal(run.predictor, whole.predictor)
        np.testing.assert_equal(run.history, whole.history)
    seen = []
    trained(9, callback=seen.append)
    np.testing.assert_allclose(seen[1].direction, whole.history["direction"][1], atol=1e-15)

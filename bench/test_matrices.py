"""Muon, the spectral margin and matrix completion, beside NumPy, JAX and cvxpy."""

import time

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ibfast as ib
from ibfast._bench import solving

jax.config.update("jax_enable_x64", True)

TABLE = "Muon and matrices"


def classes():
    random = np.random.default_rng(0)
    centres, y = random.normal(size=(10, 25)), np.repeat(np.arange(10), 50)
    return centres[y] + 0.1 * random.normal(size=(500, 25)), y


def completion(size=100, count=2000):
    """A matrix of rank 5, with zeros where it is not known, and the mask."""
    random = np.random.default_rng(0)
    matrix = random.normal(size=(size, 5)) @ random.normal(size=(5, size)) / 5**0.5
    known = (random.permutation(size * size) < count).reshape(size, size)
    return matrix * known, known


def stepped_by_both(step, start, steps):
    """A step that is written once, for NumPy and for a jitted JAX loop."""

    def with_numpy():
        state = start
        for _ in range(steps):
            state = step(np, state)
        return state

    loop = jax.jit(lambda state: jax.lax.fori_loop(0, steps, lambda _, s: step(jnp, s), state))
    return {"NumPy": with_numpy, "JAX": lambda: jax.block_until_ready(loop(start))}


def test_muon_step(race):
    (X, y), net, steps = classes(), ib.FullyConnected(1, outputs=10), 500
    start, own = net.init(25), np.eye(10)[:, y]

    def step(xp, state):
        weights, velocity = state
        scores = weights.T @ X.T
        shares = xp.exp(scores - scores.max(axis=0))
        gradient = ((shares / shares.sum(axis=0) - own) @ X).T
        velocity = 0.95 * velocity + gradient
        left, values, right = xp.linalg.svd(gradient + 0.95 * velocity, full_matrices=False)
        return weights - 1e-3 * (left * (values > 1e-10 * values[0])) @ right, velocity

    def ours():
        options = {"optimizer": ib.Muon(1e-3), "steps": steps, "init": start, "records": 0}
        return ib.train(net, X, y, loss="logistic", **options).weights[0]

    peers = stepped_by_both(step, (start[0], 0 * start[0]), steps)
    for peer in peers.values():
        np.testing.assert_allclose(peer()[0], ours(), atol=1e-8)
    race(TABLE, "A Muon step, 500 x 25", ours, peers, target=2, per=steps, flops=40 * X.size)


def test_wide_muon_step(race):
    """Our whole step, beside only the decompositions of its gradients."""
    (X, y), net, steps = ib.datasets.make_separable(600, 64), ib.MLP(3, width=512), 5
    options = {"loss": "logistic", "init": net.init(64, scale="he"), "records": 0}

    def moves(optimizer, steps):
        run = ib.train(net, X, y, optimizer=optimizer, steps=steps, **options)
        return [a - b for a, b in zip(options["init"], run.weights, strict=True)][:2]

    gradients = moves(ib.GD(1), 1)
    for gradient, move in zip(gradients, moves(ib.Muon(1), 1), strict=True):
        left, values, right = np.linalg.svd(gradient, full_matrices=False)
        np.testing.assert_allclose(move, left * (values > 1e-10 * values[0]) @ right, atol=1e-6)
    peers = {
        "LAPACK": lambda: [np.linalg.svd(one, full_matrices=False) for one in steps * gradients]
    }
    row = "A Muon step at width 512"
    race(TABLE, row, lambda: moves(ib.Muon(1e-3), steps), peers, target=1, per=steps, warm=True)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_spectral_margin(race):
    (X, y), beta = classes(), cp.Variable((10, 25))
    units, (examples, rivals) = np.eye(10), np.nonzero(1 - np.eye(10)[y])
    rows = ((units[y[examples]] - units[rivals])[:, :, None] * X[examples, None]).reshape(-1, 250)

    def with_cvxpy(tol):
        def on(chosen):
            leads = rows[chosen] @ cp.vec(beta, order="C")
            problem = cp.Problem(cp.Minimize(cp.sigma_max(beta)), [leads >= 1])
            value = problem.solve("CLARABEL", **solving.clarabel_options(tol))
            return value, rows @ beta.value.ravel()

        return solving.on_working_set(on, rows @ rows.sum(axis=0), active=0)

    def ours():
        return ib.max_margin(X, y, ib.Schatten(np.inf), tol=1e-7).value

    peers = {"Clarabel": solving.loosest(with_cvxpy, ours())}
    assert peers["Clarabel"]() == pytest.approx(ours(), rel=1e-6)
    race(TABLE, "Its spectral margin", ours, peers, target=10, rounds=2, warm=True)


def test_completion_step(race):
    (matrix, known), net, steps = completion(), ib.MatrixFactorization(3), 200
    start, (X, y) = net.init((100, 100)), ib.entries(np.where(known, matrix, np.nan))

    def step(xp, layers):
        a, b, c = layers
        tail = b @ c
        pull = 1e-3 * known * (a @ tail - matrix)
        head = a.T @ pull
        return a - pull @ tail.T, b - head @ c.T, c - b.T @ head

    def ours():
        options = {"optimizer": ib.GD(1e-3), "steps": steps, "init": start, "records": 0}
        return ib.train(net, X, y, loss="squared", **options).weights

    peers = stepped_by_both(step, tuple(start), steps)
    for peer in peers.values():
        np.testing.assert_allclose(peer(), ours(), atol=1e-10)
    race(TABLE, "A step of completion, depth 3", ours, peers, target=1.2, per=steps)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_least_nuclear_norm(race):
    """SCS is cvxpy's quicker solver here: Clarabel factors a dense matrix of order 20,100."""
    (matrix, known), found = completion(), {}
    X, y = ib.entries(np.where(known, matrix, np.nan))

    def with_cvxpy():
        beta = cp.Variable(matrix.shape)
        problem = cp.Problem(cp.Minimize(cp.normNuc(beta)), [beta[np.nonzero(known)] == y])
        found["theirs"] = problem.solve("SCS", eps=1e-6)

    def ours():
        found["ours"] = ib.interpolate(X, y, ib.Schatten(1, of="example"), tol=1e-6).value

    race(TABLE, "Its least nuclear norm", ours, {"SCS": with_cvxpy}, target=10, rounds=2, warm=True)
    assert found["ours"] == pytest.approx(found["theirs"], rel=1e-5)


@pytest.mark.long
@pytest.mark.parametrize(("size", "count"), [(100, 2000), (200, 6000)])
def test_flow_to_a_best_fit(report, size, count):
    (matrix, known), net = completion(size, count), ib.MatrixFactorization(3)
    X, y = ib.entries(np.where(known, matrix, np.nan))
    options, start = {"loss": "squared", "records": 0, "init": size**-0.5}, time.perf_counter()
    run = ib.flow(net, X, y, **options)
    seconds = time.perf_counter() - start
    # Nine tenths of the longest step that is stable at the end.
    rule = ib.GD(1.8 / ib.sharpness(net, run.weights, X, y, loss="squared"))
    start = time.perf_counter()
    steps = ib.train(net, X, y, optimizer=rule, log_loss=run.log_loss, steps=1e7, **options).steps
    text = f"{seconds:.0f} s; {steps:,} plain steps {time.perf_counter() - start:.0f} s"
    report("The flow to a best fit, depth 3, rank 5", f"{size} x {size}, {count} entries", text)

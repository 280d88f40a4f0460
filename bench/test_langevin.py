"""The Langevin step and chains, beside PyTorch, NumPy, JAX and BlackJAX, all with exact normals."""

import itertools
import math

import blackjax
import jax
import jax.numpy as jnp
import numba
import numpy as np
import pytest
import torch

import ibfast as ib
from ibfast import langevin as lv

jax.config.update("jax_enable_x64", True)
torch.set_num_threads(1)

TABLE, RATE = "Langevin", 1e-5


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_step(race, dtype):
    random, steps, spread = np.random.default_rng(0), itertools.count(), math.sqrt(2 * RATE)
    x, grad, spare = random.normal(size=(3, 65_536)).astype(dtype)
    tensors = [torch.tensor(array) for array in (x, grad, spare)]
    state = [jnp.asarray(x), jax.random.key(0)]
    slopes = jnp.asarray(grad)

    def with_numpy():
        random.standard_normal(out=spare, dtype=dtype)
        x[:] += spread * spare - RATE * grad

    def with_torch():
        tensors[0].add_(tensors[1], alpha=-RATE).add_(tensors[2].normal_(), alpha=spread)

    @jax.jit
    def jitted(x, key, grad):
        key, own = jax.random.split(key)
        return x - RATE * grad + spread * jax.random.normal(own, x.shape, x.dtype), key

    def with_jax():
        state[:] = jax.block_until_ready(jitted(*state, slopes))

    def ours():
        ib.sgld_step(x, grad, step_size=RATE, seed=0, step=next(steps))

    peers = {"NumPy": with_numpy, "PyTorch": with_torch, "JAX": with_jax}
    race(TABLE, f"sgld_step, 65,536, {dtype}", ours, peers, target=5, moved=3 * x.nbytes)


def scanned(step, start, steps):
    """A jitted loop that keeps every draw."""

    @jax.jit
    def loop(key):
        return jax.lax.scan(lambda x, key: (step(key, x),) * 2, start, jax.random.split(key, steps))

    return lambda: jax.block_until_ready(loop(jax.random.key(0)))[1]


def test_logistic_regression(race):
    X, y = ib.datasets.make_separable(10_000, 54)
    y[::5] *= -1
    rows, steps = jnp.asarray(X * y[:, None]), 20_000
    estimator = blackjax.sgmcmc.gradients.grad_estimator(
        lambda x: -x @ x / 2, lambda x, row: jax.nn.log_sigmoid(row @ x), len(X)
    )
    sgld = blackjax.sgld(estimator)

    def step(key, x):
        first, second = jax.random.split(key)
        return sgld.step(second, x, rows[jax.random.randint(first, (32,), 0, len(X))], RATE)

    potential, sampler = lv.LogisticRegression(X, y, prior_scale=1), lv.SGLD(RATE, batch_size=32)

    def ours():
        return lv.sample(potential, np.zeros(54), sampler, steps=steps).draws[0]

    peer = scanned(step, jnp.zeros(54), steps)
    np.testing.assert_allclose(ours()[1000:].mean(axis=0), peer()[1000:].mean(axis=0), atol=0.03)
    race(
        TABLE,
        "One chain, 10,000 x 54, batch 32",
        ours,
        {"BlackJAX": peer},
        target=5,
        per=steps,
        flops=4 * 32 * 54,
    )


@numba.cfunc("float64(CPointer(float64), CPointer(float64), intp)")
def compiled_well(x, gradient, dim):
    gradient[0] = 4 * x[0] * (x[0] ** 2 - 1)
    return (x[0] ** 2 - 1) ** 2


@pytest.mark.parametrize(
    ("name", "well", "target"),
    [
        ("double well", lv.Polynomial([1, 0, -2, 0, 1]), 5),
        ("Numba well", lv.Compiled(compiled_well, 1), 2),
    ],
)
def test_double_well(race, name, well, target):
    chains, steps, sgld = 1024, 2000, blackjax.sgld(lambda x, _: -4 * x * (x**2 - 1))

    def loop(step):
        keys = jax.random.split(jax.random.key(0), steps)
        run = jax.jit(lambda x: jax.lax.scan(lambda x, key: (step(key, x), None), x, keys)[0])
        return lambda: jax.block_until_ready(run(jnp.ones(chains)))

    def step(key, x):
        return sgld.step(key, x, None, 0.01)

    def ours():
        sampler = lv.SGLD(0.01)
        return lv.sample(well, [1], sampler, steps=steps, thin=steps, chains=chains).last

    # Independent chains are also one chain in 1,024 dimensions, which spares splitting keys.
    peers = {
        "BlackJAX vmap": loop(lambda key, x: jax.vmap(step)(jax.random.split(key, chains), x)),
        "BlackJAX flat": loop(step),
    }
    for peer in peers.values():
        assert np.mean(peer() ** 2) == pytest.approx(np.mean(ours() ** 2), abs=0.1)
    race(
        TABLE, f"1,024 chains in a {name}", ours, peers, target=target, per=steps, moved=16 * chains
    )


@pytest.mark.parametrize("name", ["wells", "kidiq"])
def test_posterior_from_minibatches(data_path, report, name):
    table = np.genfromtxt(data_path(f"{name}.csv"), delimiter=",", names=True)
    if name == "wells":
        X = np.column_stack([np.ones(len(table)), table["dist"] / 100])
        potential, curvature = lv.LogisticRegression(X, table["switched"]), X.T @ X / 4
        means, deviations = [0.6066, -0.6230], [0.0603, 0.0975]
    else:
        X = np.column_stack([np.ones(len(table)), table["mom_iq"]])
        potential = lv.LinearRegression(X, table["kid_score"], noise_scale=18.28)
        curvature, means, deviations = X.T @ X / 18.28**2, [25.79978, 0.609975], [5.92191, 0.058565]
    inverse = np.linalg.inv(curvature)
    mode = lv.minimize(
        potential, [0, 0], lv.SGLD(1, temperature=0, preconditioner=inverse), steps=20
    )
    sampler = lv.SGLD(0.02, batch_size=32, preconditioner=inverse, control_variate=mode.best)
    draws = lv.sample(potential, mode.best, sampler, steps=200_000, chains=4).draws.reshape(-1, 2)
    shift = abs((draws.mean(axis=0) - means) / deviations).max()
    spread = abs(draws.std(axis=0) / deviations - 1).max()
    report(
        "Posteriors from batches of 32",
        name,
        f"means within {shift:.3f} s.d., s.d. within {spread:.1%}",
    )
    assert max(shift, spread) < 0.1

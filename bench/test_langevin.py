"""The Langevin step and chains, beside PyTorch, NumPy, JAX and BlackJAX, all with exact normals."""

import blackjax
import jax
import jax.numpy as jnp
import numba
import numpy as np
import pytest

from ibfast import langevin as lv
from ibfast._bench import sampling

jax.config.update("jax_enable_x64", True)

TABLE = "Langevin"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_step(race_workload, dtype):
    race_workload(sampling.step((65_536,), dtype), 5)


def test_logistic_regression(race_workload):
    race_workload(sampling.chain((10_000, 54)), 5)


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

"""The Langevin step and a chain, beside NumPy, PyTorch, JAX and BlackJAX, with exact normals."""

import itertools
import math
from typing import Any

import numpy as np

from ibfast import langevin as lv
from ibfast._bench._race import Work, Workload, load_jax, load_torch, require_axes, sizes
from ibfast._util.checks import Shape, require_memory
from ibfast.datasets import make_separable
from ibfast.kernels import sgld_step

_TABLE, _RATE = "Langevin", 1e-5


def step(shape: Shape, dtype: Any = "float32") -> Workload:
    """Each side starts from zeros, so that its first step shows its drift and its spread."""
    require_memory("the race", 12 * (size := math.prod(shape)))
    random, steps, spread = np.random.default_rng(0), itertools.count(), math.sqrt(2 * _RATE)
    x, grad = np.zeros(size, dtype), np.full(size, spread / _RATE, dtype)

    def ours() -> Any:
        sgld_step(x, grad, step_size=_RATE, seed=0, step=next(steps))
        return x

    def with_numpy() -> Work:
        own, noise = np.zeros((2, size), dtype)

        def move() -> Any:
            random.standard_normal(out=noise, dtype=dtype)
            return np.add(own, spread * noise - _RATE * grad, out=own)

        return move

    def with_torch() -> Work:
        own, slopes, noise = map(load_torch().tensor, (0 * grad, grad, grad))
        return lambda: own.add_(slopes, alpha=-_RATE).add_(noise.normal_(), alpha=spread)

    def with_jax() -> Work:
        def moved(own: Any, key: Any, slopes: Any) -> Any:
            key, used = jax.random.split(key)
            return own - _RATE * slopes + spread * jax.random.normal(used, own.shape, dtype), key

        def move() -> Any:
            state[:] = jax.block_until_ready(compiled(*state, slopes))
            return state[0]

        jax = load_jax()
        compiled, slopes = jax.jit(moved), jax.device_put(grad)
        state = [0 * slopes, jax.random.key(0)]
        return move

    def agree(*both: Any) -> bool:
        noises = np.array([np.asarray(one) for one in both]) / spread + 1
        return bool(abs(np.array([noises.mean(1), noises.std(1) - 1])).max() < 5 / math.sqrt(size))

    peers = {"NumPy": with_numpy, "PyTorch": with_torch, "JAX": with_jax}
    work = f"sgld_step, {sizes(shape)}, {dtype}"
    return Workload(_TABLE, work, ours, peers, agree, {"moved": 3 * x.nbytes})


def chain(shape: Shape) -> Workload:
    """Logistic regression from batches of 32. Both sides keep every draw."""
    require_axes(shape, 2)
    (X, y), steps, start = make_separable(*shape), 20_000, np.zeros(shape[1])
    y[::5] *= -1
    rate = 0.1 / len(X)
    potential, sampler = lv.LogisticRegression(X, y, prior_scale=1), lv.SGLD(rate, batch_size=32)

    def with_blackjax() -> Work:
        import blackjax

        def advance(x: Any, key: Any) -> Any:
            first, second = jax.random.split(key)
            return (
                sgld.step(second, x, rows[jax.random.randint(first, (32,), 0, len(X))], rate),
            ) * 2

        jax = load_jax()
        rows = jax.device_put(X * y[:, None])
        densities = lambda x: -x @ x / 2, lambda x, row: jax.nn.log_sigmoid(row @ x)
        sgld = blackjax.sgld(blackjax.sgmcmc.gradients.grad_estimator(*densities, len(X)))
        loop = jax.jit(lambda key: jax.lax.scan(advance, start, jax.random.split(key, steps))[1])
        return lambda: jax.block_until_ready(loop(jax.random.key(0)))

    def agree(theirs: Any, ours: Any) -> bool:
        gaps = np.asarray(theirs)[1000:].mean(0) - ours[1000:].mean(0)
        return bool((abs(gaps) < 0.6 * ours[1000:].std(0)).all())

    return Workload(
        _TABLE,
        f"a step of one chain, {sizes(shape)}, batches of 32",
        lambda: lv.sample(potential, start, sampler, steps=steps).draws[0],
        {"BlackJAX": with_blackjax},
        agree,
        {"per": steps, "flops": 4 * 32 * shape[1]},
    )

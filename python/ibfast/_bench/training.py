"""Steps of one run and of many, beside NumPy, JAX and PyTorch in the same precision.

ibfast's set-up and results count, from the call on. The peers' compilation does not, nor does their
transform of the data.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ibfast._bench._race import Work, Workload, close, load_jax, load_torch, require_axes, sizes
from ibfast._optimizers import GD
from ibfast._util.checks import Shape
from ibfast.datasets import make_separable
from ibfast.networks import MLP, Convolutional, Weights
from ibfast.training import train, train_many

_LINEAR, _RATE = Convolutional(3), 0.003
_MEAN_LOGISTIC: dict[str, Any] = {"loss": "logistic", "reduction": "mean", "records": 0}


def _steps(most: int, work: float, each: float) -> int:
    """Fewer, if a step is larger than the default's."""
    return int(np.clip(work / each, 1, most))


class _Spectral:
    """Depth 3 by ibfast's shortcut, the half spectrum, with hand-written gradients.

    The rows are real, so that BLAS does the products.
    """

    def __init__(self, X: Any, y: Any, rate: float, steps: int) -> None:
        self._shape, self._axes = X.shape[1:], tuple(range(1 - X.ndim, 0))
        spectra = np.fft.rfftn(X, axes=self._axes, norm="ortho")
        self._half, self._rate, self._steps = spectra.shape[1:], rate, steps
        counts = np.where(2 * np.arange(self._half[-1]) % self._shape[-1] == 0, 1.0, 2.0)
        self._counts = np.broadcast_to(counts, self._half).ravel()
        signs = np.where(y == y.max(), 1.0, -1.0)
        self._rows = (signs[:, None] * spectra.reshape(len(X), -1)).view(float)

    def spectra(self, layers: Any) -> Any:
        found = np.fft.rfftn(layers, axes=self._axes, norm="ortho")
        return found.reshape(*found.shape[: -len(self._axes)], -1)

    def with_numpy(self, start: Any) -> Work:
        def run() -> Any:
            a, b, c = start
            for _ in range(self._steps):
                ab = a * b
                margins = self._rows @ (ab * c * self._counts).view(float)
                shares = np.exp(margins.min() - margins)
                pull = ((shares * (self._rate / shares.sum())) @ self._rows).view(complex)
                back = pull * c.conj()
                a, b, c = a + back * b.conj(), b + back * a.conj(), c + pull * ab.conj()
            return a, b, c

        return run

    def with_jax(self, start: Any, batch: int | None = None) -> Work:
        """Many runs go in batches, which may then fit the cache."""
        jax = load_jax()
        rows = jax.device_put(np.hstack([self._rows[:, ::2], self._rows[:, 1::2]]))

        def run(rows: Any, first: Any) -> Any:
            def step(_: int, layers: Any) -> Any:
                a, b, c = layers
                beta = a * b * c * self._counts
                shares = jax.nn.softmax(-(rows @ jax.numpy.concatenate([beta.real, beta.imag])))
                pull = jax.lax.complex(*jax.numpy.split(self._rate * shares @ rows, 2))
                return (
                    a + pull * (b * c).conj(),
                    b + pull * (a * c).conj(),
                    c + pull * (a * b).conj(),
                )

            return jax.numpy.stack(jax.lax.fori_loop(0, self._steps, step, tuple(first)))

        compiled = jax.jit(jax.vmap(run, (None, 0)) if batch else run)
        parts = np.split(start, len(start) // batch if batch else 1)
        return lambda: np.concatenate([compiled(rows, part) for part in parts])


def linear_step(shape: Shape) -> Workload:
    require_axes(shape, 2, 3)
    X, y = make_separable(shape[0], shape[1:])
    return linear_step_on(X, y, _LINEAR.init(shape[1:]), _RATE, _steps(10_000, 1.1e9, X.size))


def linear_step_on(X: Any, y: Any, start: Weights, rate: float, steps: int) -> Workload:
    problem, rule = _Spectral(X, y, rate, steps), GD(rate, normalized=True)
    ways = {"NumPy": problem.with_numpy, "JAX": problem.with_jax}
    return Workload(
        "A step of one run",
        f"linear convolutions, depth 3, {sizes(X.shape)}",
        lambda: train(_LINEAR, X, y, optimizer=rule, steps=steps, init=start),
        {name: functools.partial(way, problem.spectra(start)) for name, way in ways.items()},
        lambda theirs, run: close(1e-8)(theirs, problem.spectra(run.weights)),
        {"per": steps, "moved": X.nbytes, "flops": 4 * X.size, "warm": True},
    )


def linear_runs(shape: Shape, runs: int = 256, steps: int | None = None) -> Workload:
    require_axes(shape, 2, 3)
    X, y = make_separable(shape[0], shape[1:])
    steps = steps or _steps(10_000, 6.5e9, runs * X.size)
    problem, seeds = _Spectral(X, y, _RATE, steps), range(runs)
    options: dict[str, Any] = {
        "optimizer": GD(_RATE, normalized=True),
        "steps": steps,
        "records": 0,
    }
    starts = problem.spectra([_LINEAR.init(shape[1:], seed=seed) for seed in seeds])
    return Workload(
        "A step of one of many runs",
        f"{runs} linear runs, {sizes(shape)}",
        lambda: train_many(_LINEAR, X, y, {"seed": seeds}, **options),
        {f"vmap by {n}": functools.partial(problem.with_jax, starts, n) for n in (runs, runs // 4)},
        lambda theirs, ours: close(1e-6)(theirs, problem.spectra([run.weights for run in ours])),
        {"per": runs * steps, "flops": 4 * X.size, "warm": True},
    )


def _descending(jax: Any, loss: Callable[..., Any], steps: int, rate: float, start: Any) -> Any:
    """Plain descent in JAX on ``loss(weights, step)``."""

    def step(number: int, weights: Any) -> Any:
        gradients = jax.grad(loss)(weights, number)
        return [w - rate * g for w, g in zip(weights, gradients, strict=True)]

    return jax.lax.fori_loop(0, steps, step, start)


def one_run(
    work: str,
    net: Any,
    X: Any,
    y: Any,
    loss: Any,
    rate: float,
    steps: int,
    flops: float,
    dtype: str,
) -> Workload:
    """``loss(library, weights, X, y)`` is the mean logistic loss, in JAX or in PyTorch."""
    start = [array.astype(dtype) for array in net.init(X.shape[1:], scale="he")]
    options: dict[str, Any] = _MEAN_LOGISTIC | {
        "optimizer": GD(rate),
        "steps": steps,
        "dtype": dtype,
    }

    def with_jax() -> Work:
        def run(X: Any, y: Any, start: Any) -> Any:
            return _descending(jax, lambda weights, _: loss(jax, weights, X, y), steps, rate, start)

        jax = load_jax()
        compiled, operands = jax.jit(run), jax.device_put((X, y))
        return lambda: jax.block_until_ready(compiled(*operands, start))

    def with_torch() -> Work:
        def run() -> Any:
            weights = [torch.tensor(array, requires_grad=True) for array in start]
            for _ in range(steps):
                gradients = torch.autograd.grad(loss(torch, weights, *tensors), weights)
                with torch.no_grad():
                    torch._foreach_add_(weights, gradients, alpha=-rate)
            return [one.detach() for one in weights]

        torch = load_torch()
        tensors = torch.tensor(X), torch.tensor(y)
        return run

    return Workload(
        "A step of one run",
        f"{work}, {dtype}",
        lambda: train(net, X, y, init=start, **options).weights,
        {"JAX": with_jax, "PyTorch": with_torch},
        lambda *both: all(abs(np.asarray(a) - b).max() < 1e-4 for a, b in zip(*both, strict=True)),
        {"per": steps, "flops": flops, "dtype": dtype, "warm": True},
    )


def _relu_loss(library: Any, weights: Any, X: Any, y: Any) -> Any:
    functions = getattr(library.nn, "functional", library.nn)
    for layer in weights[:-1]:
        X = functions.relu(X @ layer)
    return functions.softplus(-y * (X @ weights[-1])).mean()


def _flops(count: int, widths: Shape) -> int:
    products = [a * b for a, b in itertools.pairwise(widths)]
    return 2 * count * (3 * sum(products) - products[0])


def deep_step(shape: Shape, dtype: str = "float32") -> Workload:
    require_axes(shape, 2)
    X, y = (array.astype(dtype) for array in make_separable(*shape))
    work, flops = (
        f"{shape[1]}-256-256-1, {shape[0]:,} examples",
        _flops(len(X), (shape[1], 256, 256, 1)),
    )
    steps = _steps(1000, 7.2e10, flops)
    return one_run(work, MLP(3, width=256), X, y, _relu_loss, 0.01, steps, flops, dtype)


def network_runs(
    shape: Shape,
    dtype: str = "float32",
    hidden: Shape = (16,),
    batch: int | None = None,
    steps: int | None = None,
    runs: int = 64,
    threads: int = 1,
) -> Workload:
    """With minibatches the peer is spared the shuffles: all its runs take the batches in order."""
    require_axes(shape, 2)
    (X, y), net = make_separable(*shape), MLP(len(hidden) + 1, width=hidden)
    flops = _flops(batch or len(X), widths := (shape[1], *hidden, 1))
    count = _steps(4000, 3e7, flops) if steps is None else steps
    options: dict[str, Any] = _MEAN_LOGISTIC | {
        "optimizer": GD(0.01, batch_size=batch),
        "steps": count,
    }
    options |= {"init": "he", "dtype": dtype, "threads": threads}

    def with_jax(mapped: bool) -> Work:
        def loss(weights: Any, step: Any) -> Any:
            return _relu_loss(jax, weights, inputs[step % len(inputs)], signs[step % len(signs)])

        jax, drawn = load_jax(), [net.init(shape[1], scale="he", seed=seed) for seed in range(runs)]
        batches = (one.reshape(-1, batch or len(X), *one.shape[1:]) for one in (X, y))
        inputs, signs = (jax.numpy.asarray(one, dtype) for one in batches)
        starts = [jax.numpy.asarray(np.array(one), dtype) for one in zip(*drawn, strict=True)]
        one = functools.partial(_descending, jax, loss, count, 0.01)
        compiled = jax.jit(functools.partial(jax.lax.map, one) if mapped else jax.vmap(one))
        return lambda: jax.block_until_ready(compiled(starts))

    data = f"batches of {batch}" if batch else f"{len(X):,} examples"
    # Other batches change the end a little, as does a unit that rounding takes past its kink.
    tolerance = 0.05 if batch else 1e-9 if dtype == "float64" else 1e-3
    return Workload(
        "A step of one of many runs",
        f"{'-'.join(map(str, widths))}, {data}, {dtype}",
        lambda: train_many(net, X, y, {"seed": range(runs)}, **options),
        {"jax.vmap": lambda: with_jax(False), "lax.map": lambda: with_jax(True)},
        lambda theirs, ours: (
            abs(theirs[-1] - np.array([run.weights[-1] for run in ours])).mean() < tolerance
        ),
        {"per": runs * count, "flops": flops, "dtype": dtype, "warm": True},
    )

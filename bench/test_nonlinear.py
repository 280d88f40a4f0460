"""Networks with a ReLU, beside JAX, PyTorch and cvxpy. Our set-up counts; compilation does not."""

import itertools
import time

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch.nn import functional

import ibfast as ib

jax.config.update("jax_enable_x64", True)
torch.set_num_threads(1)

RATE = 1e-4


def stepped(net, X, y, start, steps):
    options = {"optimizer": ib.GD(RATE, normalized=True), "steps": steps, "records": 0}
    return lambda: ib.train(net, X, y, init=start, **options).weights


def check(ours, peers):
    weights = ours()
    for name, peer in peers.items():
        for theirs, own in zip(peer(), weights, strict=True):
            np.testing.assert_allclose(theirs, own, atol=1e-9, err_msg=name)


@pytest.mark.parametrize(
    ("count", "size", "width", "steps", "target"),
    [(100, 3, 200, 2000, 3), (128, 784, 256, 100, 3), (1000, 784, 256, 100, 1.2)],
)
def test_mlp_step(race, count, size, width, steps, target):
    net, (X, y) = ib.MLP(2, width=width), ib.datasets.make_separable(count, size)
    start = net.init(size, scale=size**-0.5 / 3)

    @jax.jit
    def loop(X, y, start):
        def step(_, layers):
            first, second = layers
            hidden = jnp.maximum(X @ first, 0)
            pull = RATE * y * jax.nn.softmax(-y * (hidden @ second))
            return first + X.T @ (pull[:, None] * (hidden > 0)) * second, second + pull @ hidden

        return jax.lax.fori_loop(0, steps, step, start)

    operands, tensors = (
        (jnp.asarray(X), jnp.asarray(1.0 * y)),
        (torch.tensor(X), torch.tensor(1.0 * y)),
    )

    def with_torch():
        (X, y), (first, second) = tensors, map(torch.tensor, start)
        for _ in range(steps):
            hidden = (X @ first).relu_()
            pull = RATE * y * (-y * (hidden @ second)).softmax(0)
            move = pull @ hidden
            first.addmm_(X.T, hidden.sign_().mul_(pull[:, None]).mul_(second))
            second += move
        return first, second

    peers = {
        "JAX": lambda: jax.block_until_ready(loop(*operands, tuple(start))),
        "PyTorch": with_torch,
    }
    check(ours := stepped(net, X, y, start, steps), peers)
    row, flops = f"{count} x {size}, width {width}", 4 * X.size * width
    race(
        "A step of two ReLU layers",
        row,
        ours,
        peers,
        target=target,
        per=steps,
        flops=flops,
        warm=True,
    )


@pytest.mark.parametrize("taps", [5, 28])
def test_convnet_step(race, taps):
    net, (X, y), steps = ib.ConvNet(kernel_size=taps), ib.datasets.demo(), 10
    start, images = net.init((28, 28)), torch.tensor(X[:, None], dtype=torch.float64)
    signs, spectra = torch.tensor(np.where(y == y.max(), 1.0, -1.0)), torch.fft.rfft2(images)
    padded = functional.pad(images, (0, taps - 1) * 2, "circular")
    forms = {
        "torch.fft": lambda w: torch.fft.irfft2(spectra * torch.fft.rfft2(w[:, 0], (28, 28)).conj())
    }
    forms |= {"conv2d": lambda w: functional.conv2d(padded, w)} if taps < 10 else {}

    def peer(convolve):
        def run():
            first, last = layers = [torch.tensor(layer, requires_grad=True) for layer in start]
            for _ in range(steps):
                outputs = convolve(first / 28).relu().flatten(1) @ last.ravel()
                gradients = torch.autograd.grad((-signs * outputs).logsumexp(0), layers)
                with torch.no_grad():
                    torch._foreach_add_(layers, gradients, alpha=-RATE)
            return first.detach(), last.detach()

        return run

    peers = {name: peer(form) for name, form in forms.items()}
    check(ours := stepped(net, X, y, start, steps), peers)
    race(
        "A ConvNet step, 128 images, 8 channels",
        f"{taps} x {taps}",
        ours,
        peers,
        target=2,
        per=steps,
        warm=True,
    )


def points(count):
    """Two classes that wind round each other, with a tenth of the labels flipped."""
    random = np.random.default_rng(0)
    X = random.standard_normal((count, 2))
    return X, np.where((np.sin(2 * X[:, 0]) > X[:, 1]) == (random.random(count) > 0.1), 1, -1)


@pytest.mark.long
def test_global_optimum(race):
    (X, y), found = points(60), {}
    rows = np.c_[X, np.ones(len(X))]

    def with_cvxpy():
        every = set()
        for pair in map(list, itertools.combinations(range(len(X)), 2)):
            for side, *own in itertools.product((1, -1), (0, 1), (0, 1)):
                pattern = side * rows @ np.cross(*rows[pair]) > 0
                pattern[pair] = own
                every.add(tuple(pattern))
        on = np.array([*every], float).T
        vectors = [cp.Variable((3, on.shape[1])) for _ in range(2)]
        outputs = cp.sum(cp.multiply(on, rows @ (vectors[0] - vectors[1])), axis=1)
        cones = [cp.multiply(2 * on - 1, rows @ one) >= 0 for one in vectors]
        cost = sum(cp.sum(cp.norm(one, 2, axis=0)) for one in vectors)
        problem = cp.Problem(cp.Minimize(cost), [cp.multiply(y, outputs) >= 1, *cones])
        found["theirs"] = problem.solve("CLARABEL", tol_gap_rel=1e-6, tol_feas=1e-8)

    def ours():
        found["ours"] = ib.max_margin(X, y, ib.VariationNorm(bias=True), tol=1e-6).value

    peers = {"Clarabel": with_cvxpy}
    race(
        "The global optimum of two ReLU layers",
        "60 points in the plane",
        ours,
        peers,
        target=20,
        rounds=1,
        warm=True,
    )
    assert found["ours"] == pytest.approx(found["theirs"], rel=1e-4)


def test_compare(report):
    start = time.perf_counter()
    result = ib.compare(ib.MLP(2, width=32), *ib.datasets.demo())
    seconds, residual = time.perf_counter() - start, result.certificate.residual
    text = f"{seconds:.1f} s (aim 10 s), residual {residual:.0e}"
    report("compare with two ReLU layers", "128 images, width 32", text)
    assert result.converged

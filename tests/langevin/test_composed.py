"""Compiled potentials, sums, and the loss of every kind of model."""

import ctypes
import sys
import threading

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal

import ibfast as ib
from ibfast import langevin as lv

DOUBLES = ctypes.POINTER(ctypes.c_double)


def bowl(x, gradient, dim):
    value = 0.0
    for i in range(dim):
        gradient[i] += (i + 1) * x[i]
        value += (i + 1) * x[i] ** 2 / 2
    return value


def compile_with(tool, source=bowl):
    if tool == "numba":
        signature = "float64(CPointer(float64), CPointer(float64), intp)"
        return pytest.importorskip("numba").cfunc(signature)(source)
    if tool == "cffi":
        ffi = pytest.importorskip("cffi").FFI()
        return ffi.callback("double(const double*, double*, intptr_t)", source)
    function = ctypes.CFUNCTYPE(ctypes.c_double, DOUBLES, DOUBLES, ctypes.c_ssize_t)(source)
    return function if tool == "ctypes" else scipy.LowLevelCallable(function)


@pytest.mark.parametrize("tool", ["ctypes", "scipy", "cffi", "numba"])
def test_compiled_functions_run_like_built_in_ones(tool):
    function = compile_with(tool)
    for dim in (1, 3, 17):
        ours, theirs = (
            lv.sample(f, np.ones(dim), lv.MALA(0.01), steps=10, chains=40, threads=2).draws
            for f in (lv.Quadratic(np.arange(1, dim + 1)), lv.Compiled(function, dim))
        )
        assert_allclose(theirs, ours, atol=1e-12)


def brittle(x, gradient, dim):
    if x[0] > 0.5:
        raise ZeroDivisionError("too far")
    return 0.0


@pytest.mark.parametrize("tool", ["ctypes", "scipy", "cffi", "numba"])
@pytest.mark.parametrize(
    "call",
    [
        lambda f: f.value([0, 1]),
        lambda f: (2 * f + lv.Quadratic(1)).gradient(1),
        lambda f: lv.Sublevel(1, f).contains(1),
        lambda f: lv.gibbs(f, lv.Box(0, 1)),
        lambda f: lv.sample(f, [0], lv.HMC(1), steps=50, chains=200, threads=3),
        lambda f: lv.sample(lv.Quadratic(1), 0, lv.SGLD(1), steps=50, domain=lv.Sublevel(1, f)),
    ],
)
def test_what_a_compiled_function_raises_reaches_the_caller(tool, call):
    potential, hook = lv.Compiled(compile_with(tool, brittle), 1), sys.unraisablehook
    with pytest.raises(ZeroDivisionError, match="too far"):
        call(potential)
    assert potential.value(0) == 0
    assert sys.unraisablehook is hook


def test_it_may_raise_on_another_thread_alone():
    def away(x, gradient, dim):
        return 1 / (threading.current_thread() is threading.main_thread())

    potential, endless = lv.Compiled(compile_with("ctypes", away), 20), lv.HMC(1, leaps=10**9)
    with pytest.raises(ZeroDivisionError):
        lv.sample(potential, np.zeros(20), endless, steps=1, chains=2, threads=2)


def test_a_failing_finaliser_is_not_the_function_s_fault(monkeypatch):
    class Litter:
        def __del__(self):
            raise KeyError

    def untidy(x, gradient, dim):
        Litter()
        return 3.0

    seen = []
    monkeypatch.setattr(sys, "unraisablehook", lambda event: seen.append(event.exc_type))
    assert lv.Compiled(compile_with("ctypes", untidy), 1).value(0) == 3
    assert seen == [KeyError]


def test_other_functions_are_refused():
    with pytest.raises(TypeError, match="Custom takes Python functions"):
        lv.Compiled(bowl, 1)
    with pytest.raises(TypeError, match=r"signature double \(double\)"):
        lv.Compiled(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(abs), 1)


def test_arithmetic():
    X, y = ib.datasets.make_separable(30, 3)
    f, g = lv.LogisticRegression(X, y), lv.Quadratic(2, 1)
    h = lv.Custom(lambda x: -np.cos(x).sum(axis=1), np.sin)
    x = np.random.default_rng(0).normal(size=(5, 3))
    total = 1 - np.float64(2) * (f - g / 4 + 3) + sum([h, h]) * 0.5
    assert_allclose(total.value(x), -5 - 2 * f.value(x) + g.value(x) / 2 + h.value(x))
    assert_allclose(total.gradient(x), -2 * f.gradient(x) + g.gradient(x) / 2 + h.gradient(x))
    with pytest.raises(ValueError, match="dimensions 1 and 3"):
        f + lv.Polynomial([1])
    with pytest.raises(ValueError, match="factor"):
        f * np.nan
    with pytest.raises(TypeError):
        f * g


def test_sums_take_minibatches_from_the_part_that_has_examples():
    X, y = ib.datasets.make_separable(30, 3)
    sampler, bare = lv.SGLD(0.01, batch_size=4), lv.LogisticRegression(X, y)
    ours, theirs = (
        lv.sample(f, np.ones(3), sampler, steps=20, chains=2).draws
        for f in (lv.LogisticRegression(X, y, prior_scale=0.5), bare + lv.Quadratic(4))
    )
    assert_allclose(theirs, ours, atol=1e-12)
    assert_array_equal((bare + 0).gradient([1, 2, 3]), bare.gradient([1, 2, 3]))
    with pytest.raises(ValueError, match="has no examples"):
        lv.sample(2 * lv.Quadratic(1), [0], sampler, steps=1)


@pytest.mark.parametrize(
    "net",
    [
        ib.FullyConnected(2, outputs=3, intercept=True),
        ib.Diagonal(2),
        ib.Convolutional(2, outputs=3),
        ib.MatrixFactorization(2),
        ib.MLP(2, width=5, outputs=3),
    ],
)
@pytest.mark.parametrize("count", [5, 100])  # the linear ones compress the longer table
def test_the_squared_loss_is_the_plain_sum(net, count):
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(count, 2, 3)), net.init((2, 3), scale=1)
    outputs = net.forward(weights, X)
    y = random.normal(size=outputs.shape)
    loss = lv.NetworkLoss(net, X, y, loss="squared", reduction="mean")
    x = loss.flatten(weights)
    assert loss.value(x) == pytest.approx(np.sum((outputs - y) ** 2) / 2 / count)
    assert_allclose(loss.gradient(x), lv.Custom(loss.value).gradient(x), atol=1e-7)


def test_matrix_completion():
    matrix, net = np.array([[1, np.nan], [2, 3]]), ib.MatrixFactorization(2)
    loss, weights = lv.NetworkLoss(net, *ib.entries(matrix), loss="squared"), net.init((2, 2))
    exact = np.nansum((net.predictor(weights) - matrix) ** 2) / 2
    assert loss.value(loss.flatten(weights)) == pytest.approx(exact)

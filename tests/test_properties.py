"""Identities that must hold for any shape, layout and dtype."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, mutually_broadcastable_shapes

import ibfast as ib

seeded = settings(derandomize=True, deadline=None, database=None)
ORIGINS = st.sampled_from(["first", "center"])


@st.composite
def arrays(draw, shape, dtype):
    """Random values, in a view whose axes are permuted, reversed or spread out."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, -1, 2])) for _ in shape]
    random = np.random.default_rng(draw(st.integers(0, 99)))
    whole = 5 * random.standard_normal([shape[axis] * abs(steps[axis]) for axis in order])
    return whole.astype(dtype).transpose(np.argsort(order))[
        tuple(slice(None, None, step) for step in steps)
    ]


@st.composite
def convolutions(draw):
    """Both directions of a convolution or of a layer, with x, w and grad."""
    ndim, dtype = draw(st.integers(1, 2)), draw(st.sampled_from(["f4", "f8", ">f4", ">f8", "i2"]))
    signal, taps = (
        draw(array_shapes(min_dims=ndim, max_dims=ndim, max_side=[300, 24][ndim - 1])) for _ in "xw"
    )
    options = {"origin": draw(ORIGINS), "norm": draw(st.sampled_from(["ortho", None]))}
    if draw(st.booleans()):
        batch, inputs, outputs = draw(array_shapes(min_dims=3, max_dims=3, max_side=6))
        leads, functions = (
            ((batch, inputs), (outputs, inputs), (batch, outputs)),
            (ib.conv_layer, ib.conv_layer_backward),
        )
    else:
        shapes = draw(mutually_broadcastable_shapes(num_shapes=2, max_dims=3, max_side=4))
        leads, functions = (
            (*shapes.input_shapes, shapes.result_shape),
            (ib.circular_conv, ib.circular_conv_backward),
        )
        options["ndim"] = ndim
    operands = [
        draw(arrays(lead + tail, dtype))
        for lead, tail in zip(leads, (signal, taps, signal), strict=True)
    ]
    return *(lambda *given, f=f: f(*given, **options) for f in functions), ndim, *operands


def norm(array):
    return np.linalg.norm(array.astype(float))


def assert_close(found, wanted, x, w):
    assert norm(found - wanted) <= 100 * np.finfo(found.dtype).eps * (
        norm(wanted) + norm(x) * norm(w)
    )


@seeded
@given(convolutions())
def test_backward_is_the_adjoint(case):
    forward, backward, _, x, w, grad = case
    y, (grad_x, grad_w) = forward(x, w), backward(x, w, grad)
    pairs = [(y, grad), (grad_x, x), (grad_w, w)]
    products = [np.vdot(a.astype(float), b) for a, b in pairs]
    assert np.ptp(products) <= 50 * np.finfo(y.dtype).eps * max(norm(a) * norm(b) for a, b in pairs)


@seeded
@given(convolutions())
def test_linear_in_each_operand(case):
    forward, _, _, x, w, _ = case
    y = forward(x, w)
    assert_close(forward(2 * x - np.flip(x), w), 2 * y - forward(np.flip(x), w), x, w)
    assert_close(forward(x, 2 * w - np.flip(w)), 2 * y - forward(x, np.flip(w)), x, w)


@seeded
@given(convolutions(), st.integers(-50, 50))
def test_commutes_with_shifts(case, shift):
    forward, _, ndim, x, w, _ = case
    assert_close(forward(np.roll(x, shift, -ndim), w), np.roll(forward(x, w), shift, -ndim), x, w)


@pytest.mark.parametrize(
    "penalty",
    [ib.Lp(1), ib.Lp(2), ib.Lp(np.inf), ib.FourierLp(1), ib.KernelNorm(2), ib.Schatten(1)],
    ids=repr,
)
@settings(seeded, max_examples=20)
@given(
    array_shapes(max_dims=2, min_side=2, max_side=7),
    st.integers(2, 25),
    st.integers(0, 99),
    st.floats(-8, 8),
)
def test_the_least_penalty_is_invariant(penalty, shape, count, seed, power):
    random = np.random.default_rng(seed)
    X, y = ib.datasets.make_separable(count, shape, seed=seed)
    X[-1], y[-1] = -X[0], -y[0]  # so that both classes occur
    order = random.permutation(np.r_[:count, :2])
    # None of these matters: scale, order, repeats, shifts, mirroring, or which class is positive.
    changed = 10**power * np.roll(X[order], seed, 1)
    found = ib.max_margin(np.flip(changed, tuple(range(1, X.ndim))), -y[order], penalty)
    assert found.value * 10**power == pytest.approx(ib.max_margin(X, y, penalty).value, 3e-8)


def test_an_overshoot_leaves_the_kernel_norm_its_bound():
    X, y = ib.datasets.make_separable(2, (3,), seed=0)
    X[1], y[1] = -X[0], -y[0]
    # One over the example's dual norm: the top singular value of its two shifts, over sqrt(D).
    exact = np.sqrt(3) / np.linalg.norm([X[0], np.roll(X[0], 1)], 2)
    values = [ib.max_margin(rows, y, ib.KernelNorm(2)).value for rows in (X, -X[:, ::-1])]
    assert values == pytest.approx([exact, exact], 1e-7)

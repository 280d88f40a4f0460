"""Arrays as users hold them, through each kind of entry point."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import ibfast as ib
import ibfast.langevin as lv

X = np.array([[3.0, 0, 1, 0], [0, 2, 0, 5], [4, 1, 0, 0], [0, 0, 1, 2]])
y = np.array([1, 0, 1, 0])
NET = ib.FullyConnected(1)
WIDE = np.finfo(np.longdouble).max > np.finfo(float).max

TAKE_X = {
    "train": lambda X: ib.train(NET, X, y, steps=5).predictor,
    "init": lambda X: ib.train(ib.FullyConnected(2), np.eye(4), y, init=[X, y], steps=5).predictor,
    "predict": lambda X: ib.train(NET, np.eye(4), y, steps=5).decision_function(X),
    "max_margin": lambda X: ib.max_margin(X, y, ib.Lp(2)).predictor,
    "interpolate": lambda X: ib.interpolate(X, y, ib.Lp(2)).predictor,
    "potential": lambda X: lv.LogisticRegression(X, y).value(np.ones(4)),
    "x0": lambda X: lv.sample(lv.Quadratic(np.ones(4)), X, lv.SGLD(0.1), steps=2).last,
    "signals": lambda X: ib.circular_conv(X, np.ones(2)),
    "filters": lambda X: ib.circular_conv(np.ones(4), X),
    "grad": lambda X: ib.circular_conv_backward(np.eye(4), np.ones(2), X)[0],
}
TAKE_Y = {
    "classes": lambda y: ib.max_margin(X, y, ib.Lp(2)).predictor,
    "targets": lambda y: ib.train(NET, X, y, loss="squared", steps=5).predictor,
}
every_x = pytest.mark.parametrize("call", TAKE_X.values(), ids=TAKE_X)
every_y = pytest.mark.parametrize("call", TAKE_Y.values(), ids=TAKE_Y)


def spoilt(array):
    """Versions of the array with a fault in row 2, and the words that name each."""

    def holding(value, dtype):
        changed = array.astype(dtype)
        changed[2] = value
        return changed

    masked = np.ma.masked_array(array, holding(-1, int) == -1)
    yield from ((version, "a masked value") for version in (masked, list(masked)))
    yield holding(10**400, object).tolist(), "too large for float64"
    yield holding(Fraction(-(10**400), 3), object), "too large for float64"
    yield holding(None, object), "None"
    if WIDE:
        yield holding(np.longdouble("1e400"), np.longdouble), "too large for float64"


@every_x
def test_other_containers_give_the_same_bits(call):
    table, expected = pd.DataFrame(X), call(X)
    for same in (
        sparse.csr_matrix(X),
        sparse.coo_array(X.astype(np.int8)),
        table.astype(pd.SparseDtype(float, 0)),
        table.astype({0: "Int64", 1: "Float64", 2: "boolean"}),
        table.astype("UInt8"),
        table.convert_dtypes(dtype_backend="pyarrow"),
        np.ma.masked_array(X, False),
        X.astype(np.longdouble),
    ):
        assert_array_equal(call(same), expected)


@every_x
def test_a_fault_in_x_names_its_row(call):
    for bad, words in spoilt(X):
        with pytest.raises(ValueError, match=f"{words} in row 2"):
            call(bad)


@every_y
def test_a_fault_in_y_names_its_row(call):
    for bad, words in spoilt(y):
        with pytest.raises(ValueError, match=f"y holds.* {words} in row 2"):
            call(bad)


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "boolean", "category", "int64[pyarrow]"])
def test_nullable_columns(dtype):
    labels, table = pd.Series(y).astype(dtype), pd.DataFrame(np.sign(X)).astype(dtype)
    for call in TAKE_Y.values():
        assert_array_equal(call(labels), call(y))
    labels[2] = table.iloc[2, 1] = None
    for examples, targets in (X, labels), (X, labels.to_frame()), (table, y):
        with pytest.raises(ValueError, match="in row 2"):
            ib.train(NET, examples, targets, steps=1)


@every_x
def test_oversized_input_is_refused_before_it_is_read(call):
    side = 10**6
    for huge in (
        np.broadcast_to(1.0, (side, side)),
        np.broadcast_to(np.array(1, object), (side, side)),
        [np.ones(side)] * side,
        [range(side)] * side,
        range(10**30),
        sparse.eye_array(side),
    ):
        with pytest.raises(ValueError, match="GB"):
            call(huge)


def test_overlapping_windows_are_refused_as_data_to_fit():
    windows = np.lib.stride_tricks.sliding_window_view(np.ones(2 * 10**6), 10**6)
    for name in ("train", "max_margin", "x0", "signals"):
        with pytest.raises(ValueError, match="GB"):
            TAKE_X[name](windows)


@pytest.mark.parametrize(
    "call",
    [
        ib.GD,
        ib.Lp,
        lv.MALA,
        ib.FullyConnected,
        lambda value: ib.train(NET, X, y, steps=value),
        lambda value: ib.train(NET, X, y, steps=1, init=value),
        lambda value: ib.max_margin(X, y, ib.Lp(1), tol=value),
        lambda value: lv.sample(lv.Quadratic(1), 0, lv.SGLD(lambda _: value), steps=1),
        lambda value: lv.sample(lv.Quadratic(1), 0, lv.SGLD(1), steps=1, chains=value),
    ],
)
def test_options_beyond_float64(call):
    for value in [10**400, -(10**5000), *([np.longdouble("1e400")] if WIDE else [])]:
        with pytest.raises(ValueError, match="too large for float64"):
            call(value)


def test_a_seed_may_have_any_length():
    assert ib.train(NET, X, y, steps=1, seed=10**400).steps == 1


def test_masked_values_in_a_langevin_step():
    x, options = np.ma.masked_array([1.0, 2.0], False), {"temperature": 0, "seed": 0, "step": 0}
    ib.sgld_step(x, [1, 1], step_size=1, **options)
    assert x.tolist() == [0, 1]
    with pytest.raises(ValueError, match=r"step_size\(0\) holds a masked value"):
        ib.sgld_step(x, [1, 1], step_size=lambda _: np.ma.masked, **options)
    x[1] = np.ma.masked
    with pytest.raises(ValueError, match="x holds a masked value in row 1"):
        ib.sgld_step(x, [1, 1], step_size=1, **options)

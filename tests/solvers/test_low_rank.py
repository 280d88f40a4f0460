"""Exact fits with p < 1 on singular values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ibfast as ib


@pytest.mark.parametrize("p", [0.2, 0.5, 0.9])
def test_one_example(p):
    found = ib.interpolate([[[2, 0], [0, 1]]], [2], ib.Schatten(p, of="example"))
    assert found.converged
    assert_allclose(found.predictor, [[1, 0], [0, 0]], atol=1e-12)
    assert found.value == pytest.approx(1)


def test_it_recovers_a_matrix_that_the_nuclear_norm_misses():
    random = np.random.default_rng(0)
    planted, X = np.outer(*random.normal(size=(2, 6))), random.normal(size=(15, 6, 6))
    y = np.tensordot(X, planted)
    assert abs(ib.interpolate(X, y, ib.Schatten(1, of="example")).predictor - planted).max() > 0.01
    found = ib.interpolate(X, y, ib.Schatten(0.5, of="example"))
    assert found.converged
    assert_allclose(found.predictor, planted, atol=1e-7)


def test_a_cyclic_group_is_the_fourier_penalty():
    X = np.random.default_rng(0).normal(size=(1, 6))
    found = ib.interpolate(X, [2], ib.GroupSchatten(ib.groups.cyclic(6), 0.5))
    assert found.converged
    assert_allclose(found.predictor, ib.interpolate(X, [2], ib.FourierLp(0.5)).predictor, atol=1e-8)

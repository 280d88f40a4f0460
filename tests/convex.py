"""The convex problems as cvxpy states them, with a dense DFT matrix."""

import functools

import cvxpy as cp
import numpy as np

import ibfast as ib


def signed(X, y):
    return np.reshape(X, (len(X), -1)) * np.where(y == np.max(y), 1, -1)[:, None]


def transform(penalty, shape):
    if isinstance(penalty, ib.Lp):
        return np.eye(np.prod(shape))
    return functools.reduce(np.kron, [np.fft.fft(np.eye(size), norm="ortho") for size in shape])


def norm(penalty, shape, beta):
    matrix = transform(penalty, shape)
    moduli = cp.norm(cp.vstack([matrix.real @ beta, matrix.imag @ beta]), 2, axis=0)
    bounds = cp.Variable(len(matrix))
    return cp.pnorm(bounds, penalty.p), [moduli <= bounds]


def dual_norm(penalty, shape, gradient):
    order = np.inf if penalty.p == 1 else 1 / (1 - 1 / penalty.p)
    moduli = abs(transform(penalty, shape) @ gradient)
    return moduli.max() * np.linalg.norm(moduli / moduli.max(), order)


def least_penalty(X, y, penalty):
    beta = cp.Variable(X[0].size)
    value, constraints = norm(penalty, X.shape[1:], beta)
    return cp.Problem(cp.Minimize(value), [signed(X, y) @ beta >= 1, *constraints]).solve(
        "CLARABEL"
    )


def least_loss(X, y, penalty, radius, loss):
    beta = cp.Variable(X[0].size)
    value, constraints = norm(penalty, X.shape[1:], beta)
    total = cp.sum({"exponential": cp.exp, "logistic": cp.logistic}[loss](-signed(X, y) @ beta))
    return cp.Problem(cp.Minimize(total), [value <= radius, *constraints]).solve("CLARABEL")

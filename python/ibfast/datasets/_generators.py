"""Gaussian examples, labelled by a planted predictor."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.basis import fourier_basis
from ibfast._problem.vectors import unit
from ibfast._util import checks
from ibfast._util.checks import Floats, Shape

Labelled = tuple[Floats, NDArray[np.int64]]


def make_separable(
    n_examples: int = 32, shape: Shape | int = 64, *, margin: float = 0.1, seed: int = 0
) -> Labelled:
    """Return Gaussian examples and labels of +1 and -1 that a random direction separates.

    Parameters
    ----------
    n_examples : int
    shape : int or (int, int)
        Of one signal or image.
    margin : float
        Each example is moved this far from the separating plane.
    seed : int

    Examples
    --------
    >>> X, y = ib.datasets.make_separable(10, (4, 6))
    >>> X.shape, np.unique(y)
    ((10, 4, 6), array([-1,  1]))
    """
    shape = checks.example_shape("shape", shape, most=2)
    random = np.random.default_rng(checks.integer("seed", seed, least=0))
    checks.require_memory("one example", math.prod(shape))
    return _labelled(random, n_examples, random.standard_normal(shape), margin)


def make_fourier_sparse(
    n_examples: int = 32,
    shape: Shape | int = 64,
    *,
    frequencies: int = 3,
    margin: float = 0.1,
    seed: int = 0,
) -> Labelled:
    """As `make_separable`, with a direction that is a sum of a few waves of equal strength.

    Parameters
    ----------
    frequencies : int
        The number of waves. A frequency and its mirror image count as one.
    n_examples, shape, margin, seed
        As for `make_separable`.
    """
    shape = checks.example_shape("shape", shape, most=2)
    checks.require_memory("the spectrum", 8 * math.prod(shape))
    basis = fourier_basis(shape)
    frequencies = checks.integer("frequencies", frequencies, least=1)
    if frequencies > basis.pairs:
        raise ValueError(
            f"frequencies is {frequencies}; expected at most {basis.pairs} for {shape}"
        )
    random = np.random.default_rng(checks.integer("seed", seed, least=0))
    chosen = random.choice(basis.pairs, frequencies, replace=False)
    phases = random.uniform(0, 2 * np.pi, frequencies)
    coordinates = np.zeros(basis.size)
    coordinates[chosen], coordinates[basis.pairs + chosen] = np.cos(phases), np.sin(phases)
    return _labelled(random, n_examples, basis.decode(coordinates), margin)


def _labelled(random: np.random.Generator, count: int, beta: Floats, margin: float) -> Labelled:
    count = checks.integer("n_examples", count, least=1)
    margin = checks.nonnegative("margin", margin)
    checks.require_memory("the examples", 2 * count * beta.size)
    direction = unit(beta.ravel())
    X = random.standard_normal((count, beta.size))
    y = np.where(np.einsum("nd,d->n", X, direction) > 0, 1, -1)
    X += np.outer(margin * y, direction)
    return X.reshape(count, *beta.shape), y


def make_massart(
    n_examples: int = 1000, dim: int = 10, *, noise: float = 0.3, seed: int = 0
) -> Labelled:
    """Return points on the unit sphere, labelled by the sign of the first coordinate, with noise.

    The noise is Massart's: each label is flipped with its own chance, of at most `noise`. Here the
    chance is `noise` where the first two coordinates have the same sign and 0 elsewhere, which
    pulls the minimum of a convex loss away from the first axis.

    Parameters
    ----------
    n_examples, dim : int
    noise : float
        From 0 to below a half.
    seed : int
    """
    count = checks.integer("n_examples", n_examples, least=1)
    dim = checks.integer("dim", dim, least=2)
    if not checks.nonnegative("noise", noise) < 0.5:
        raise ValueError(f"noise is {noise}; expected less than 0.5")
    checks.require_memory("the examples", 3 * count * dim)
    random = np.random.default_rng(checks.integer("seed", seed, least=0))
    X = unit(random.standard_normal((count, dim)))
    flipped = (random.random(count) < noise) & (X[:, 0] * X[:, 1] > 0)
    return X, np.where((X[:, 0] > 0) != flipped, 1, -1)


def make_modular(p: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return all pairs (a, b) of integers from 0 to ``p - 1``, and their sums modulo `p`.

    The pairs are tokens for ``ibfast.layers.Embedding(p, width)``, and come in order.

    Parameters
    ----------
    p : int
        At least 2.

    Examples
    --------
    >>> X, y = ib.datasets.make_modular(5)
    >>> X.shape, X[14], int(y[14])
    ((25, 2), array([2, 4]), 1)
    """
    p = checks.integer("p", p, least=2)
    checks.require_memory("the examples", 5 * p**2)
    X = np.column_stack(np.divmod(np.arange(p**2, dtype=np.int64), p))
    return X, X.sum(axis=1) % p

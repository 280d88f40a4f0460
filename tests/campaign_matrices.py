"""The campaign for singular values: p < 1 on matrices and groups, and completion."""

import math

import numpy as np
from campaign import SLACK, attempt, exact, multipliers, norm, table

import ibfast as ib

GROUPS = [ib.groups.cyclic(5), ib.groups.dihedral(3), ib.groups.dihedral(4), ib.groups.cyclic(6)]


def as_matrix(penalty, values):
    if isinstance(penalty, ib.Schatten):
        return values
    matrix = np.empty(penalty.group.shape)
    matrix[penalty.group, np.arange(len(values))] = values[:, None]
    return matrix / math.sqrt(len(values))


def assert_stationary(penalty, solution, pull, slack, tol):
    """With the SVD U s V', both ``s U' pull`` and ``pull V s`` are in proportion to s**p."""
    left, sizes, right = np.linalg.svd(as_matrix(penalty, solution.predictor), full_matrices=False)
    pull, residuals = as_matrix(penalty, pull.reshape(solution.predictor.shape)), []
    for share in (4e-15, 1e-10):
        kept = np.where(sizes > share * sizes.max(), sizes, 0)
        ours = np.r_[(kept[:, None] * left.T @ pull).flat, (pull @ right.T * kept).flat, slack]
        wanted = np.r_[(kept[:, None] ** penalty.p * right).flat, (left * kept**penalty.p).flat, 0]
        factor = max(ours @ wanted, 0) / (ours @ ours)
        residuals.append(np.linalg.norm(factor * ours - wanted) / np.linalg.norm(wanted))
    # A group's residual is measured on one copy of each block, and here on all copies.
    assert min(residuals) <= 4 * tol
    assert norm(kept, penalty.p) <= solution.value * (1 + 1e-9) <= norm(sizes, penalty.p) * 1.001


def draw(seed):
    random = np.random.default_rng(seed)
    p, fits = random.choice([0.3, 0.5, 2 / 3, 0.9]), random.random() < 0.6
    if random.random() < 0.6:
        penalty, shape = ib.Schatten(p, of="example"), tuple(random.integers(1, 7, 2))
        rank = random.integers(1, min(shape) + 1)
        planted = random.standard_normal((shape[0], rank)) @ random.normal(size=(rank, shape[1]))
    else:
        penalty = ib.GroupSchatten(GROUPS[random.integers(len(GROUPS))], p)
        planted = random.standard_normal(len(penalty.group))
    X = table(random, random.integers(1, planted.size + 3), planted.size)
    X = X * 10 ** random.uniform(-6, 6) * 10 ** random.uniform(-1, 1, (len(X), 1))
    y = X @ planted.ravel()
    return X.reshape(-1, *planted.shape), y if fits else np.where(y > 0, 1, -1), penalty, fits


def check_low_rank(X, y, penalty, fits, tol=1e-8):
    solution, feasible = attempt(ib.interpolate if fits else ib.max_margin, X, y, penalty, tol=tol)
    rows = exact(X.reshape(len(X), -1)) * (1 if fits else y[:, None])
    outputs, dual = rows @ exact(solution.predictor.ravel()), multipliers(solution)
    if feasible and fits:
        assert abs(outputs - exact(y)).max() <= SLACK * tol * abs(y).max()
    elif feasible:
        assert outputs.min() >= 1
    if not solution.converged:
        return "stalled" if feasible else "infeasible"
    assert fits or dual.min() >= 0
    slack = 0 if fits else float(dual @ (outputs - 1))
    assert_stationary(penalty, solution, (dual @ rows).astype(float), slack, tol)
    return "solved"


def low_rank_outcome(seed):
    return "p < 1 for matrices", check_low_rank(*draw(seed))


def completion_outcome(seed, tol=1e-8):
    random = np.random.default_rng(seed)
    shape, rank = random.integers(1, 16, 2), random.integers(1, 5)
    M = random.standard_normal((shape[0], rank)) @ random.standard_normal((rank, shape[1]))
    kind = random.choice(["plain", "noisy", "ratings", "shifted", "uneven"])
    if kind == "noisy":
        M += 0.1 * random.standard_normal(shape)
    elif kind == "ratings":
        M = np.clip(np.rint(3 + M), 1, 5)
    elif kind == "shifted":
        M += 10 ** random.uniform(1, 3)
    elif kind == "uneven":
        M *= 10 ** random.uniform(-1.5, 1.5, shape[1])
    hidden = random.random(shape) < random.uniform(0.1, 0.8)
    hidden.flat[0] = False
    X, y = ib.entries(np.where(hidden, np.nan, M * 10 ** random.uniform(-6, 6)))
    again = np.r_[np.arange(len(y)), random.integers(len(y), size=random.integers(3))]
    X, y = X[again], y[again]
    solution, feasible = attempt(ib.interpolate, X, y, ib.Schatten(1, of="example"), tol=tol)
    assert feasible
    assert abs(solution.predictor[X.rows, X.columns] - y).max() <= tol * abs(y).max()
    pull = np.zeros(shape)
    np.add.at(pull, (X.rows, X.columns), solution.dual)
    assert solution.lower_bound * np.linalg.svdvals(pull)[0] <= solution.dual @ y * (1 + 1e-12)
    assert math.isclose(solution.value, np.linalg.svdvals(solution.predictor).sum())
    assert not solution.converged or solution.lower_bound >= solution.value * (1 - SLACK * tol)
    return "completion", "solved" if solution.converged else "stalled"

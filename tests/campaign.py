"""Random problems of every shape, scale and rank, and exact checks of what is claimed of them.

Nothing here calls the library's own checker. Sums over the data are in rational arithmetic.
"""

import decimal
import math
import warnings
from fractions import Fraction

import numpy as np
from scipy import optimize, special

import ibfast as ib

ORDERS = [1, 1, 1, 1.1, 1.5, 2, 2, 3, 8, np.inf, np.inf, 0.5]
SLACK = 1.01  # on a tolerance, for the rounding in a norm
exact = np.vectorize(Fraction, otypes=[object])


def attempt(solve, *arguments, **options):
    """The solution, and whether it claims to meet its constraints. It warns unless converged."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error")
        warnings.simplefilter("always", ib.ConvergenceWarning)
        found = solve(*arguments, **options)
    (solution,) = found if isinstance(found, list) else [found]
    assert len(caught) == (not solution.converged)
    return solution, not (caught and "does not meet the constraints" in str(caught[0].message))


def table(random, count, size):
    """Examples of even scale, in one of the ways in which real tables are awkward."""
    kind = random.choice(["plain", "correlated", "whole", "sparse", "low rank", "repeated"])
    A = random.standard_normal((count, size))
    if kind == "correlated":
        A += 3 * random.standard_normal((count, 1)) + 10 ** random.uniform(0, 2.5)
    elif kind == "whole":  # many margins tie
        A = random.integers(-2, 3, (count, size)).astype(float)
    elif kind == "sparse":
        A *= random.random((count, size)) < 0.4
    elif kind == "low rank":
        rank = random.integers(1, max(min(count, size), 2))
        A = A[:, :rank] @ random.standard_normal((rank, size))
    elif kind == "repeated":
        A = A[random.integers(count, size=count)][:, random.integers(size, size=size)]
    A[~A.any(axis=1)] = A[A.any(axis=1)][:1] if A.any() else 1
    return A


def scales(random, count):
    reach = random.choice([0, 2, 4, 6, 6])
    if random.random() < 0.25:  # one stands out
        return 10.0 ** (
            reach * random.choice([-1, 1]) * (np.arange(count) == random.integers(count))
        )
    return 10 ** random.uniform(-reach, reach, count)


def draw(seed):
    """The task, the data, the penalty, and whether the problem is known to have a solution."""
    random = np.random.default_rng(seed)
    task = random.choice(["margin", "margin", "margin", "fit", "fit", "path"])
    count, size = random.integers(2, 61), random.integers(1, 25)
    if task == "fit" and random.random() < 0.7:
        count = random.integers(1, size + 1)
    p = float(random.choice(ORDERS))
    kinds = {"margin": "LLFFKS", "fit": "LLFFKH", "path": "LF"}[task]
    penalty = {
        "L": ib.Lp(p),
        "F": ib.FourierLp(p),
        "K": ib.KernelNorm(int(random.integers(1, size + 1))),
        "S": ib.Schatten(p),
        "H": ib.Hyperbolic(10 ** random.uniform(-3, 1)),
    }[random.choice(list(kinds))]
    A, which = table(random, count, size), random.choice(["columns", "columns", "rows", "both"])
    rows = np.ones(count) if which == "columns" else scales(random, count)
    columns = np.ones(size) if which == "rows" else scales(random, size)
    classes = random.integers(2, 5) if isinstance(penalty, ib.Schatten) else 1
    planted = random.standard_normal((size, classes))
    scores = A @ (planted - planted.mean(axis=0) * (size > 1) * random.integers(2))
    scores[abs(scores) < 1e-12] = 0  # else rounding errors would be the targets
    solvable = random.random() < (0.5 if task == "path" else 0.85)
    if not solvable:
        scores += 2 * scores.std() * random.standard_normal(scores.shape)
    X, ranked = (
        rows[:, None] * A * columns,
        np.sort(np.hstack([scores, -scores])[:, : max(classes, 2)]),
    )
    if task == "fit":
        return task, X, rows * scores[:, 0], penalty, solvable
    clear = ranked[:, -1] - ranked[:, -2] > 1e-9 * np.abs(A).sum(axis=1)
    y = scores.argmax(axis=1) if classes > 1 else np.where(scores[:, 0] > 0, 1, -1)
    if len(set(y[clear])) < 2:
        return draw([seed, 1] if np.ndim(seed) == 0 else [*seed, 1])
    return task, X[clear], np.unique(y[clear], return_inverse=True)[1], penalty, solvable


def margin_rows(X, y, penalty):
    """The rows whose products with the predictor are its margins, and their multipliers' places."""
    if not isinstance(penalty, ib.Schatten):
        return X * (2 * y - 1)[:, None], slice(None)
    units = np.eye(y.max() + 1)
    places = np.nonzero(1 - units[y])
    return np.array(
        [np.kron(units[y[n]] - units[k], X[n]) for n, k in zip(*places, strict=True)]
    ), places


def moduli(penalty, values):
    if isinstance(penalty, ib.Schatten):
        return np.linalg.svdvals(values)
    return abs(np.fft.fft(values, norm="ortho") if isinstance(penalty, ib.FourierLp) else values)


def norm(values, p):
    return values.max() * np.linalg.norm(values / values.max(), p) if values.any() else 0.0


def dual_norm(penalty, pull):
    if isinstance(penalty, ib.KernelNorm):
        shifts = [np.roll(pull, -tap) for tap in range(penalty.kernel_size)]
        return np.linalg.norm(shifts, 2) / math.sqrt(len(pull))
    return norm(moduli(penalty, pull), np.inf if penalty.p == 1 else 1 / (1 - 1 / penalty.p))


def is_convex(penalty):
    return getattr(penalty, "p", 1) >= 1


def multipliers(solution, places=slice(None)):
    tail = 0 if solution.dual_tail is None else exact(solution.dual_tail[places])
    return exact(solution.dual[places]) + tail


def assert_value(penalty, solution):
    if is_convex(penalty) and hasattr(penalty, "p"):
        assert math.isclose(solution.value, norm(moduli(penalty, solution.predictor), penalty.p))


def assert_stationary(penalty, beta, pull, slack, tol):
    """For p < 1: the weighted condition, on the predictor with or without its noise."""
    if isinstance(penalty, ib.Schatten):
        left, sizes, right = np.linalg.svd(beta, full_matrices=False)
        reached, phases = left.T @ pull @ right.T, np.eye(len(sizes))
    else:
        turn = np.fft.fft if isinstance(penalty, ib.FourierLp) else np.multiply
        beta, pull = (turn(v, norm="ortho") if turn is np.fft.fft else v for v in (beta, pull))
        sizes, reached = abs(beta), np.diag(pull)
        phases = np.diag(beta / np.where(sizes > 0, sizes, 1))
    residuals = []
    for share in (0, 4e-15, 1e-10):
        kept = np.where(sizes > share * sizes.max(), sizes, 0)[:, None]
        ours, wanted = np.append(kept * reached, slack), np.append(kept**penalty.p * phases, 0)
        factor = np.vdot(ours, wanted).real / np.vdot(ours, ours).real
        residuals.append(np.linalg.norm(factor * ours - wanted) / np.linalg.norm(wanted))
    assert min(residuals) <= 2 * tol


def check_margin(X, y, penalty, solvable, tol=1e-8):
    rows, places = margin_rows(X, y, penalty)
    try:
        solution, feasible = attempt(ib.max_margin, X, y, penalty, tol=tol)
    except ib.NotSeparableError as error:
        proof = error.weights[places]
    else:
        if not feasible:
            return "infeasible"
        margins, dual = (
            exact(rows) @ exact(solution.predictor.ravel()),
            multipliers(solution, places),
        )
        pull = (dual @ exact(rows)).astype(float).reshape(solution.predictor.shape)
        assert margins.min() >= 1
        if not solution.converged:
            return "stalled"
        assert dual.min() >= 0
        assert_value(penalty, solution)
        if is_convex(penalty):
            bound = float(dual.sum()) / dual_norm(penalty, pull)
            assert math.isclose(bound, solution.lower_bound, rel_tol=tol)
            assert bound >= solution.value * (1 - SLACK * tol)
        else:
            assert_stationary(penalty, solution.predictor, pull, float(dual @ (margins - 1)), tol)
        return "solved"
    assert not solvable
    assert proof.min() >= 0
    assert math.isclose(proof.sum(), 1)
    assert (abs((exact(proof) @ exact(rows)).astype(float)) <= 2e-14 * proof @ abs(rows)).all()
    return "refused"


def check_fit(X, y, penalty, solvable, tol=1e-8):
    try:
        solution, feasible = attempt(ib.interpolate, X, y, penalty, tol=tol)
    except ValueError as error:
        message = str(error)
    else:
        if not feasible:
            return "infeasible"
        beta, dual = solution.predictor, multipliers(solution)
        errors = abs((exact(X) @ exact(beta) - exact(y)).astype(float))
        terms = np.minimum(abs(X).max(axis=1) * abs(beta).max(), abs(y).max())
        assert (errors <= SLACK * tol * np.maximum(abs(y), terms)).all()
        if not solution.converged:
            return "stalled"
        assert_value(penalty, solution)
        pull, gain = (dual @ exact(X)).astype(float), float(dual @ exact(y))
        if isinstance(penalty, ib.Hyperbolic):
            gain -= np.square(2 * penalty.alpha * np.sinh(pull / 2)).sum()
            assert gain >= solution.value * (1 - SLACK * tol)
        elif is_convex(penalty):
            assert gain >= solution.value * (1 - SLACK * tol) * dual_norm(penalty, pull)
        elif y.any():
            assert_stationary(penalty, beta, pull, 0, tol)
        return "solved"
    assert "no predictor fits" in message
    assert not solvable
    # Random targets are out of reach only if the rows depend on each other.
    even = X / abs(X).max(axis=1, keepdims=True)
    for _ in range(20):
        even /= np.linalg.norm(even, axis=0) + 1e-300
        even /= np.linalg.norm(even, axis=1, keepdims=True)
    assert np.linalg.matrix_rank(even, 1e-12) < len(X)
    return "refused"


def assert_path_bound(rows, penalty, loss, solution):
    """In 80 digits: the least gain under the shares of any predictor whose loss is as low."""
    if not solution.lower_bound:
        return
    shares = multipliers(solution) / multipliers(solution).sum()
    steepest = dual_norm(penalty, (shares @ exact(rows)).astype(float))
    with decimal.localcontext(prec=80, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX):
        margins, shares = (
            np.array([decimal.Decimal(one.numerator) / one.denominator for one in values])
            for values in (exact(rows) @ exact(solution.predictor), shares)
        )

        def entropy(values):
            return -sum(one * one.ln() for one in values if one > 0)

        if loss == "exponential" or margins.min() > 80:
            least = entropy(shares) + margins.min() - np.exp(margins.min() - margins).sum().ln()
        else:
            factor = min((1 / (1 + np.exp(margins))).sum(), 1 / shares.max())
            total = sum((1 + one).ln() for one in np.exp(-margins))
            least = (entropy(factor * shares) + entropy(1 - factor * shares) - total) / factor
    assert solution.lower_bound * steepest <= float(least) * (1 + 1e-12)


def check_path(X, y, penalty, solvable, tol=1e-6, radius=None):
    random, rows = np.random.default_rng(X.size), margin_rows(X, y, penalty)[0]
    loss = random.choice(["exponential", "logistic"])
    sizes = abs(X).max(axis=0)[X.any(axis=0)]
    radius = radius or 10 ** random.uniform(-2, 3) / random.choice(sizes)
    solution, feasible = attempt(
        ib.regularization_path, X, y, penalty, [radius], loss=loss, tol=tol
    )
    assert feasible
    assert_value(penalty, solution)
    assert solution.value <= radius
    assert_path_bound(rows, penalty, loss, solution)
    if not solution.converged:
        return "stalled"
    if not is_convex(penalty):
        return "solved"
    # Fenchel's inequality bounds the loss of any predictor in the ball from below.
    margins, shares = (exact(rows) @ exact(solution.predictor)).astype(float), solution.dual
    pull = (multipliers(solution) @ exact(rows)).astype(float)
    pull[abs(pull) <= 1e-27 * shares @ abs(rows)] = 0
    reach = radius * dual_norm(penalty, pull)
    ours, best = -special.logsumexp(-margins), reach - special.entr(shares).sum()
    if loss == "logistic" and ours < 35:
        total = np.logaddexp(0, -margins).sum()

        def bound(log_factor):
            chances = np.minimum(np.exp(log_factor) * shares, 1)
            entropy = special.entr(chances) - special.xlog1py(1 - chances, -chances)
            return entropy.sum() - np.exp(log_factor) * reach

        start = min(special.logsumexp(special.log_expit(-margins)), -np.log(shares.max()))
        found = optimize.minimize_scalar(lambda t: -bound(t), bounds=(start - 1, start))
        ours, best = (-t - np.log(-np.expm1(-t)) for t in (total, max(-found.fun, bound(start))))
    assert best - ours <= 2 * tol * max(shares @ margins, 1)
    return "solved"


def outcome(seed):
    """The problem's family, and what became of it. A false claim raises."""
    task, X, y, penalty, solvable = draw(seed)
    check = {"margin": check_margin, "fit": check_fit, "path": check_path}[task]
    return "norms" if is_convex(penalty) else "p < 1", check(X, y, penalty, solvable)


def loose_path_outcome(seed):
    """Classes that overlap, in a ball that is too large to bind on most columns."""
    random = np.random.default_rng(seed)
    size = random.integers(1, 7)
    X = table(random, random.integers(4 * size, 41), size) * 10 ** random.uniform(-3, 3)
    X *= 10.0 ** -random.choice([0, 0, 0, 3, 6, 9, 12], size)
    y = random.permutation(len(X)) % 2
    penalty = random.choice([ib.Lp, ib.Lp, ib.FourierLp])(float(random.choice(ORDERS[:-1])))
    radius = 10 ** random.uniform(1, 6) / abs(X).max()
    return "paths that do not bind", check_path(X, y, penalty, False, radius=radius)

"""KernelNorm, Schatten, channels and interpolation, against cvxpy."""

import convex
import cvxpy as cp
import numpy as np
import pytest

import ibfast as ib


def data(count, shape, classes=2, seed=0):
    return np.random.default_rng(seed).standard_normal((count, *shape)), np.arange(count) % classes


def shifts(g, taps):
    """The matrix whose largest singular value is KernelNorm's dual norm."""
    rolled = [np.roll(g, np.negative(tap), range(g.ndim)).ravel() for tap in np.ndindex(taps)]
    return np.array(rolled) / np.sqrt(g.size)


def leads(X, y):
    units, rows = np.eye(y.max() + 1), X.reshape(len(X), -1)
    pairs = [(n, k) for n in range(len(X)) for k in range(len(units)) if k != y[n]]
    return np.array([np.kron(units[y[n]] - units[k], rows[n]) for n, k in pairs])


@pytest.mark.parametrize(
    ("shape", "taps"),
    [((9,), (1,)), ((12,), (3,)), ((8,), (7,)), ((4, 5), (2, 3)), ((3, 4), (3, 2))],
)
def test_kernel_norm(shape, taps):
    X, y = data(8, shape)
    signed, penalty = convex.signed(X, y), ib.KernelNorm(taps)
    found = ib.max_margin(X, y, penalty)
    # By its definition: the least nuclear norm of the product of the two layers.
    product = cp.Variable((np.prod(taps), X[0].size))
    margins = np.array([shifts(row.reshape(shape), taps).ravel() for row in signed]) @ cp.vec(
        product, "C"
    )
    assert found.value == pytest.approx(
        cp.Problem(cp.Minimize(cp.normNuc(product)), [margins >= 1]).solve("CLARABEL"), 1e-6
    )
    assert (signed @ found.predictor.ravel()).min() >= 1
    assert np.linalg.norm(shifts((found.dual @ signed).reshape(shape), taps), 2) == pytest.approx(
        1, 1e-12
    )
    assert found.dual.sum() == pytest.approx(found.value, 1e-8)
    assert ib.stationarity(X, y, found.predictor, penalty).residual < 1e-7


def test_kernel_norm_lies_between_its_ends():
    beta = np.random.default_rng(0).standard_normal((6, 6))
    values = [ib.KernelNorm(size)(beta) for size in range(1, 7)]
    assert values[0] == pytest.approx(6 * np.linalg.norm(beta), 1e-9)
    assert values[-1] == pytest.approx(abs(np.fft.fft2(beta)).sum() / 6)
    assert (np.diff(values) < 1e-8).all()


@pytest.mark.parametrize("axis", [1, -1])
@pytest.mark.parametrize("p", [1, 1.5])
def test_fourier_across_channels(p, axis):
    X, y = data(14, (3, 8))
    beta, dft = cp.Variable((3, 8)), np.fft.fft(np.eye(8), norm="ortho")
    moduli, bounds = (
        cp.norm(cp.vstack([beta @ dft.real, beta @ dft.imag]), 2, axis=0),
        cp.Variable(8),
    )
    constraints = [convex.signed(X, y) @ cp.vec(beta, "C") >= 1, moduli <= bounds]
    wanted = cp.Problem(cp.Minimize(cp.pnorm(bounds, p)), constraints).solve("CLARABEL")
    found = ib.max_margin(np.moveaxis(X, 1, axis), y, ib.FourierLp(p, channel_axis=axis))
    assert found.value == pytest.approx(wanted, 1e-6)
    np.testing.assert_allclose(
        np.moveaxis(found.predictor[None], axis, 1)[0], beta.value, atol=1e-3
    )


@pytest.mark.parametrize("scale", [1, 1e-8])
@pytest.mark.parametrize(
    ("count", "shape", "classes"), [(6, (7,), 2), (20, (4, 6), 4), (12, (12,), 12)]
)
@pytest.mark.parametrize("p", [1, 1.5, 2, 3])
def test_schatten(p, count, shape, classes, scale):
    X, y = data(count, shape, classes)
    found = ib.max_margin(scale * X, y.astype(str), ib.Schatten(p))
    y = np.unique(y.astype(str), return_inverse=True)[1]
    assert found.predictor.shape == (classes, *shape)
    assert (leads(scale * X, y) @ found.predictor.ravel()).min() >= 1
    pull = found.dual[np.arange(classes) != y[:, None]] @ leads(scale * X, y)
    sizes = np.linalg.svdvals(pull.reshape(classes, -1))
    assert np.linalg.norm(sizes, np.inf if p == 1 else p / (p - 1)) == pytest.approx(1, 1e-12)
    assert found.dual.sum() == pytest.approx(found.value, 1e-8)
    assert found.value == pytest.approx(
        np.linalg.norm(np.linalg.svdvals(found.predictor.reshape(classes, -1)), p)
    )
    if p == 1:
        beta = cp.Variable((classes, X[0].size))
        problem = cp.Problem(cp.Minimize(cp.normNuc(beta)), [leads(X, y) @ cp.vec(beta, "C") >= 1])
        assert found.value * scale == pytest.approx(problem.solve("CLARABEL"), 1e-6)


@pytest.mark.parametrize("depth", [3, 4])
def test_schatten_below_one_is_stationary_in_a_deep_network(depth):
    X, y = data(15, (10,), 5)
    net, penalty = ib.FullyConnected(depth, outputs=5), ib.Schatten(2 / depth)
    found = ib.max_margin(X, y, penalty)
    assert ib.weight_stationarity(net, net.factor(found.predictor), X, y).residual < 1e-6
    assert (
        ib.stationarity(X, y, ib.max_margin(X, y, ib.Schatten(2)).predictor, penalty).residual
        > 0.01
    )


def test_overlapping_classes_are_proved_so():
    X, y = data(60, (3,), 3)
    with pytest.raises(ib.NotSeparableError) as caught:
        ib.max_margin(X, y, ib.Schatten(1))
    weights = caught.value.weights[np.arange(3) != y[:, None]]
    assert weights.sum() == pytest.approx(1)
    assert abs(weights @ leads(X, y)).max() < 1e-12


@pytest.mark.parametrize("count", [1, 7, 20])
@pytest.mark.parametrize("p", [1, 1.5, 2, 4, np.inf])
@pytest.mark.parametrize("kind", [ib.Lp, ib.FourierLp])
def test_interpolate(kind, p, count):
    X, y = data(count, (4, 5))[0], np.cos(np.arange(count)) * 3
    X, y, penalty = np.concatenate([X, X[:1]]), np.append(y, y[0]), kind(p)
    rows, beta = X.reshape(len(X), -1), cp.Variable(20)
    value, constraints = convex.norm(penalty, (4, 5), beta)
    found = ib.interpolate(X, y, penalty)
    assert found.value == pytest.approx(
        cp.Problem(cp.Minimize(value), [rows[:-1] @ beta == y[:-1], *constraints]).solve(
            "CLARABEL"
        ),
        1e-6,
    )
    np.testing.assert_allclose(rows @ found.predictor.ravel(), y, atol=1e-11)
    assert convex.dual_norm(penalty, (4, 5), found.dual @ rows) == pytest.approx(1, 1e-10)
    assert found.dual @ y == pytest.approx(found.value, 1e-8)


@pytest.mark.parametrize("penalty", [ib.Lp(1), ib.Lp(0.5), ib.Hyperbolic(1e-20)], ids=str)
def test_interpolate_recovers_a_sparse_predictor(penalty):
    X, beta = data(40, (100,))[0], np.pad([3, -1, 2.0], (0, 97))
    np.testing.assert_allclose(ib.interpolate(X, X @ beta, penalty).predictor, beta, atol=1e-8)
    assert not ib.interpolate(X, np.zeros(40), penalty).predictor.any()


def test_interpolate_below_one_descends():
    X, y, penalty = data(10, (24,))[0], np.arange(10.0), ib.FourierLp(0.5)
    found = ib.interpolate(X, y, penalty)
    np.testing.assert_allclose(X @ found.predictor, y, atol=1e-8)
    assert found.lower_bound is None
    assert found.value < penalty(ib.interpolate(X, y, ib.FourierLp(1)).predictor)


@pytest.mark.parametrize("alpha", [1e-8, 0.1, 1, 1e4])
def test_hyperbolic(alpha):
    X, y = data(12, (30,))[0], np.sin(np.arange(12))
    found = ib.interpolate(X, y, ib.Hyperbolic(alpha))
    np.testing.assert_allclose(X @ found.predictor, y, atol=1e-11)
    np.testing.assert_allclose(found.predictor, 2 * alpha**2 * np.sinh(found.dual @ X), atol=1e-10)
    assert ib.Hyperbolic(2)([6]) == pytest.approx(4 * (2 - 2.5 + 1.5 * np.log(2)))


def test_refusals():
    with pytest.raises(ValueError, match="no predictor fits y exactly"):
        ib.interpolate([[1], [2]], [1, 1], ib.Lp(1))
    with pytest.raises(TypeError, match=r"only ib\.interpolate"):
        ib.max_margin([[1]], [1], ib.Hyperbolic(1))
    with pytest.raises(TypeError, match=r"for a single output, such as ib\.Lp"):
        ib.interpolate([[1]], [1], ib.Schatten(1))
    with pytest.raises(ValueError, match="one row for each output"):
        ib.Schatten(1)([1, 2])

"""The solvers and the flow on real data."""

import time

import numpy as np
import pytest

import ibfast as ib
from ibfast._bench import solving


@pytest.mark.parametrize(
    ("build", "count", "target"),
    [
        (solving.fourier_l1, 1000, 20),
        (solving.fourier_l1, 12_665, 50),
        (solving.l2, 1000, 1),
        (solving.l1, 1000, 1),
    ],
)
def test_margin(race_workload, dataset, build, count, target):
    race_workload(build(*dataset("mnist", [0, 1], count)), target)


def test_l2_margin_with_many_support_vectors(race_workload, dataset):
    workload = solving.l2(*dataset("mnist", [3, 8], 1000))
    race_workload(workload, 1.5, work=f"{workload.work}, 3 and 8")


@pytest.mark.long
@pytest.mark.parametrize(
    "name", ["gaussian", "gunpoint", "ecg200", "mnist01_jagadeesan", "demo", "sonar"]
)
@pytest.mark.parametrize("kind", [ib.FullyConnected, ib.Diagonal, ib.Convolutional])
@pytest.mark.filterwarnings("ignore::ibfast.ConvergenceWarning")
def test_limits(report, dataset, name, kind):
    made = {"gaussian": ib.datasets.make_separable, "demo": ib.datasets.demo}
    X, y = made[name]() if name in made else dataset(name)
    results, slowest = [], 0
    for depth in range(1, 5) if kind is ib.FullyConnected else range(2, 6):
        for init in (1e-4, 1e-2, 1, 10) if name == "gaussian" else (0.1,):
            start = time.perf_counter()
            results.append(ib.compare(kind(depth), X, y, init=init))
            slowest = max(slowest, time.perf_counter() - start)
    assert all(one.certificate.residual < 1e-6 for one in results if one.run.converged)
    reached = [one.certificate.residual for one in results if one.converged]
    text = f"{len(reached)} of {len(results)}, residual {max(reached):.1e}, {slowest:.1f} s"
    report(
        "Limits reached, the worst residual and the longest time", f"{name}, {kind.__name__}", text
    )


@pytest.mark.parametrize(
    ("name", "penalty", "value"),
    [
        ("mnist01_jagadeesan", ib.Lp(2), 9.3166465 / 56),
        ("mnist01_jagadeesan", ib.FourierLp(1), 2.09571 / 2),
        ("mnist01_jagadeesan", ib.KernelNorm(3), 4.113654 / 2),
        ("mnist01_jagadeesan", ib.KernelNorm(8), 2.933629 / 2),
        ("gunpoint", ib.FourierLp(1), 19.03907),
        ("ecg200", ib.FourierLp(1), 41.04046),
        ("sonar", ib.FourierLp(1), 142136.8),
    ],
)
def test_known_values(dataset, name, penalty, value):
    """liblinear and Clarabel confirm those of Lp and FourierLp, and the next test the others."""
    assert ib.max_margin(*dataset(name), penalty).value == pytest.approx(value, rel=3e-6)


@pytest.mark.parametrize("size", [3, 8])
def test_kernel_norm_lies_between_direct_sums(dataset, size):
    """A network that fits the data bounds it from above, and weak duality from below."""
    X, y = dataset("mnist01_jagadeesan")
    solution, taps = ib.max_margin(X, y, ib.KernelNorm(size)), list(np.ndindex(size, size))
    combined = np.tensordot(solution.dual * y, X, 1)
    shifts = [np.roll(combined, np.negative(tap), (0, 1)).ravel() for tap in taps]
    below = solution.dual.sum() * 28 / np.linalg.norm(shifts, 2)
    kernel, last = ib.Convolutional(2, kernel_size=size).factor(solution.predictor)
    predictor = (
        sum(kernel.squeeze()[tap] * np.roll(last.squeeze(), tap, (0, 1)) for tap in taps) / 28
    )
    above = np.linalg.norm(kernel) * np.linalg.norm(last) / (y * np.tensordot(X, predictor)).min()
    assert solution.dual.min() >= 0
    assert [below, above] == pytest.approx([solution.value] * 2, rel=1e-6)

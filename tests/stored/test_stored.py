"""What users have saved must open in every later release. Never remake these files; add more."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import flat

import ibfast as ib
from ibfast import langevin as lv

FOLDER = Path(__file__).parent / "format1"
X, y = np.array([[2, 1, 0, -1], [1, 3, 1, 0], [-1, 0, 2, 1], [0, -2, 1, 3.0]]), list("aabb")
WELL, SAMPLER = lv.Polynomial([1, 0, -2, 0, 1]), lv.SGHMC(0.05)


@pytest.mark.parametrize(
    ("name", "net", "rule"),
    [
        ("run", ib.Convolutional(kernel_size=2, channels=2), ib.Adam(0.01, batch_size=2)),
        ("fourier_run", ib.Convolutional(3), ib.GD()),
        ("automatic_run", ib.FullyConnected(2), ib.GD()),
        ("momentum_run", ib.Convolutional(2), ib.GD(0.01, momentum=0.9)),
        ("adam_run", ib.FullyConnected(2, width=3, outputs=2), ib.Adam(0.01)),
        ("minibatch_run", ib.Diagonal(2, tied=True), ib.GD(0.01, batch_size=3)),
        ("sign_run", ib.Diagonal(1), ib.Steepest(np.inf, 0.01)),
        (
            "normalized_run",
            ib.Diagonal(2),
            ib.GD(0.1, normalized=True, momentum=0.5, weight_decay=0.1),
        ),
    ],
)
def test_runs_continue(name, net, rule):
    run = ib.load(FOLDER / f"{name}.npz")
    assert (run.net, list(run.predict(X)), list(run.history["step"])) == (net, y, [0, 1, 30])
    continued = ib.train(net, X, y, optimizer=rule, init=run, steps=5)
    whole = ib.train(net, X, y, optimizer=rule, steps=35)
    np.testing.assert_allclose(flat(continued.weights), flat(whole.weights), 1e-6)
    recovered, true = run._optimizer, whole._optimizer
    assert (recovered.kind, recovered.memory) == (true.kind, true.memory)
    assert recovered.settings.items() <= true.settings.items()


def test_solution_and_comparison():
    solution, comparison = (ib.load(FOLDER / f"{name}.npz") for name in ("solution", "comparison"))
    assert solution.dual.sum() == pytest.approx(ib.Schatten(1)(solution.predictor))
    assert "Shown: the predictor has the least Hyperbolic(0.1)" in str(comparison)
    np.testing.assert_allclose(comparison.run.predict(X), [1, 2, 3, 4], 1e-6)
    assert comparison.history["distance"][-1] < 1e-6


def test_langevin():
    continued = lv.sample(WELL, ib.load(FOLDER / "chains.npz"), SAMPLER, steps=5)
    np.testing.assert_allclose(
        continued.last, lv.sample(WELL, [1], SAMPLER, steps=15, chains=2).last
    )
    minimum = ib.load(FOLDER / "minimum.npz")
    np.testing.assert_allclose(minimum.value, WELL.value(minimum.x), atol=1e-14)
    assert list(ib.load(FOLDER / "hitting_times.npz").steps) == [13, 84]


def test_classifier():
    scores = ib.load(FOLDER / "classifier.npz").decision_function(X)
    np.testing.assert_allclose(scores, [-2.480755, -1.645949, 1.935993, 2.190711], 1e-4)


def test_sweep_folder(tmp_path):
    out = shutil.copytree(FOLDER / "sweep", tmp_path / "sweep")
    table = ib.sweep(
        lambda n, X: {"total": -1.0}, {"n": [0, 1, 2]}, fixed={"X": X}, version="first", out=out
    )
    assert list(table["total"]) == [0, 11, -1]
    np.testing.assert_array_equal(table["row"][1], X[1])


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.npz")), ids=lambda path: path.stem)
def test_any_damage_is_named_or_harmless(path, tmp_path):
    whole, damaged, refused = path.read_bytes(), tmp_path / "damaged.npz", 0
    for at in range(0, len(whole), len(whole) // 150):
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            damaged.write_bytes(content)
            try:
                found = ib.load(damaged)
            except ValueError as error:
                refused += "damaged.npz" in str(error)
            else:
                assert repr(found) == repr(ib.load(path))
    assert refused > 200

"""Each example draws its figure, and its numbers support its claim."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

plt.switch_backend("Agg")


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name):
        found = runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))
        plt.close("all")
        assert (tmp_path / f"{name}.png").stat().st_size > 5000
        return found

    return run


def test_noise_scaling(example):
    found = example("noise_scaling")
    assert min(found["root"]) > 0.9
    assert max(found["linear"][2:]) == 0


def test_hitting_and_mixing(example):
    found = example("hitting_and_mixing")
    ratios = np.divide(found["mixing"], found["hitting"])
    assert ratios[0] > 10
    assert ratios[-1] > 1000


def test_cheeger_and_hitting(example):
    found = example("cheeger_and_hitting")
    assert np.diff(found["constants"]).max() < 0 < np.diff(found["times"]).min()
    assert -2 < found["exponent"] < -0.8
    assert (abs(np.log(found["factors"])) <= 2 * found["heights"] / 0.3).all()


def test_rugged_risk(example):
    errors = {key: np.median(values) for key, values in example("rugged_risk")["errors"].items()}
    assert errors[2, "SGLD"] < 5 < 30 < errors[2, "SGD"]
    assert errors[10, "SGLD"] < errors[10, "logistic"] / 4


def test_mixture_posterior(example):
    found = example("mixture_posterior")
    marginal = found["exact"].density.sum(axis=0)
    assert marginal[256] < min(marginal[:256].max(), marginal[256:].max()) / 2
    assert abs(found["shares"] - found["exact"].mass(found["upper"])).max() < 0.15
    assert found["distance"] < 0.06

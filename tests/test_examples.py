"""Each example draws its figure, and its numbers support its claim."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import ibfast as ib

plt.switch_backend("Agg")


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr("sys.argv", ["example", *arguments])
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
    assert np.less(found["times"], found["bounds"]).all()
    assert (abs(np.log(found["factors"])) <= 2 * found["heights"] / 0.3).all()


def test_stagewise_learning(example):
    found = example("stagewise_learning")
    assert sorted(set(found["ranks"])) == [0, 1, 2, 3]
    assert all(estimate.converged for estimate in found["found"])
    assert abs(np.array(found["found"], float) / found["theory"] - 1).max() < 0.08


@pytest.mark.slow
def test_lazy_and_rich(example):
    errors = example("lazy_and_rich")["errors"]
    assert max(errors["rich"][0], errors["lazy"][0]) < 1
    assert errors["rich"][2] < errors["lazy"][2] / 2


@pytest.mark.slow
def test_rugged_risk(example):
    errors = {key: np.median(values) for key, values in example("rugged_risk")["errors"].items()}
    assert errors[2, "SGLD"] < 5 < 30 < errors[2, "SGD"]
    assert errors[10, "SGLD"] < errors[10, "logistic"] / 4


@pytest.mark.slow
def test_mixture_posterior(example):
    found = example("mixture_posterior")
    marginal = found["exact"].density.sum(axis=0)
    assert marginal[256] < min(marginal[:256].max(), marginal[256:].max()) / 2
    assert abs(found["shares"] - found["exact"].mass(found["upper"])).max() < 0.15
    assert found["distance"] < 0.06


def test_depth_sweep(example):
    medians = example("depth_sweep")["medians"]
    assert medians[1] > 10 * medians[2] > 15 * medians[4]


def test_kernel_sizes(example):
    table = example("kernel_sizes")["table"]
    excess = table["limit"] / table["bound"] - 1
    assert table["converged"].all()
    assert excess.min() > -1e-8
    assert excess[table["channels"] == 4].max() < 1e-6
    assert (table["at_loss_1e-6"] > 1.01 * table["limit"]).all()


def test_initial_scale(example):
    found = example("initial_scale")
    assert found["distance"] < 1e-6
    assert max(found["excess"][1][0], found["excess"][2][-1]) < 1e-3
    assert min(found["excess"][1][-1], found["excess"][2][0]) > 0.5


def test_optimiser_geometry(example):
    for (own, norm), gap in example("optimiser_geometry")["gaps"].items():
        assert 0 < gap < 0.03 if own == norm else gap > 0.1


def test_several_outputs(example):
    gaps = example("several_outputs")["gaps"]
    assert abs(gaps[2]) < 1e-6 < 0.01 < gaps[1]


@pytest.mark.slow
def test_phase_diagram(example):
    errors = example("phase_diagram")["errors"]
    assert errors[0, 50] < 0.01 < 0.5 < errors[70, 0]
    assert np.isnan(errors[-1, -1])


def test_trainability_fractal(example):
    found = example("trainability_fractal", "96")
    assert found["trains"][0, 0] > found["trains"][-1, -1]
    assert 1.15 < found["dimension"] < 2


def test_relu_spectra(example):
    counts = {name: np.median(found) for name, found in example("relu_spectra")["counts"].items()}
    assert counts["linear"] < counts["ReLU, 8 channels"] <= counts["ReLU, 8 channels, max pooling"]


def test_grokking(example):
    found = example("grokking")
    assert found["grokked"] > 5 * found["fitted"]
    assert found["purities"][0] < 0.9 < 0.99 < found["purities"][1]
    assert found["least"] == pytest.approx(found["exact"], rel=1e-6)


def test_neural_collapse(example):
    found = example("neural_collapse")
    for depth, spreads in found["settled"].items():
        assert np.diff(spreads).max() < 0
        assert 1e-3 < spreads[-1] < found["trained"][depth][-1]


def test_optimiser_margins(example):
    shares = np.array([*example("optimiser_margins")["shares"].values()])
    assert shares.argmax(axis=0).tolist() == shares.argmax(axis=1).tolist() == [0, 1, 2]
    assert 0.95 < shares.max() <= 1


def test_descent_and_path(example):
    found = example("descent_and_path")
    assert found["result"].converged
    assert not found["result"].solution.separable.any()
    assert max(found["ends"].values()) < 1e-5
    assert 0 < found["excess"][ib.Lp(2)] < 0.01 < found["excess"][ib.Lp(1)] < 0.25


def test_completion_depth(example):
    errors = example("completion_depth")["errors"]
    assert errors["depth 3"][0] < 0.01 < 0.1 < errors["least nuclear norm"][0]
    assert max(found[-1] for found in errors.values()) < 0.01


def test_dihedral_blocks(example):
    used = example("dihedral_blocks")["used"]
    assert used[1] == 11 > used[2] > used[3]


@pytest.mark.slow
def test_excess_risk(example):
    found = example("excess_risk")
    assert all(-1.1 < slope < -0.5 for slope in found["slopes"].values())
    assert 1 < found["factors"][4] < found["factors"][16] < 16
    assert (found["bound"] > found["shared"]).all()


def test_edge_of_stability(example):
    assert all(0.85 < ratio < 1.1 for ratio in example("edge_of_stability")["ratios"].values())

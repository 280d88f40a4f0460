"""A row depends on its point alone: no draw repeats, and no point sees another's changes."""

import random
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

import ibfast as ib


def on_every_executor(function, grid, **options):
    """The table, which must be the same on all."""
    with (
        ThreadPoolExecutor(3) as threads,
        ProcessPoolExecutor(2, get_context("fork")) as forked,
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),  # of forking
    ):
        ways = [{"executor": forked}, {"executor": threads}, {"workers": 1}]
        table, *others = (ib.sweep(function, grid, **options, **way) for way in ways)
    assert table["_error"].isna().all(), table["_error"][0]
    results = [name for name in table if name not in ("_seconds", *grid)]
    for other in others:
        assert_frame_equal(other[results], table[results])
    return table.drop(columns=["_seconds", "_error", *grid])


@pytest.fixture
def module(tmp_path, monkeypatch):
    """One that workers import, with generators of its own."""
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_noise.py").write_text(
        "import numpy as np\nRNG = np.random.default_rng(0)\n"
        "def draw(default=np.random.default_rng(1)): return RNG.random(), default.random()"
    )
    yield __import__("own_noise")
    del sys.modules["own_noise"]


def test_no_draw_repeats(module):
    captured, legacy, bound = np.random.default_rng(2), np.random.RandomState(0), random.random
    legacy.normal()  # which leaves a second one cached

    def point(i, common, frozen, seeded, held):
        time.sleep(0.005)  # so that threads overlap
        draws = [np.random.normal(), random.random(), bound(), *module.draw()]  # noqa: NPY002
        draws += [captured.random(), captured.spawn(1)[0].random(), legacy.normal()]
        draws += [frozen.rvs(), seeded.rvs(), held["deep"][0].random(), common.random()]
        return {f"draw{j}": draw for j, draw in enumerate(draws)}

    (seeded := stats.norm()).random_state = 5
    fixed = {"frozen": stats.norm(), "seeded": seeded, "held": {"deep": [random.Random(3)]}}
    before = random.getstate(), captured.bit_generator.state
    grid = {"i": range(12), "common": [np.random.default_rng(4)]}
    table = on_every_executor(point, grid, fixed=fixed)
    assert len(np.unique(table.to_numpy())) == table.size == 12 * 12
    assert (random.getstate(), captured.bit_generator.state) == before


def test_a_points_own_seeds_are_respected():
    def point(rng, frozen):
        np.random.seed(7)  # noqa: NPY002
        time.sleep(0.005)
        return {"own": rng.random(), "frozen": frozen.rvs()}

    grid = {"rng": [np.random.default_rng(seed) for seed in range(4)]}
    table = on_every_executor(point, grid, fixed={"frozen": stats.norm()})
    assert table["own"].tolist() == [np.random.default_rng(seed).random() for seed in range(4)]
    assert set(table["frozen"]) == {np.random.RandomState(7).normal()}


def test_draws_do_not_depend_on_the_rest_of_the_grid(tmp_path):
    def point(i):
        return {"x": random.gauss()}

    with ThreadPoolExecutor(1) as executor:
        whole = ib.sweep(point, {"i": range(1000)}, executor=executor)["x"]
        part = ib.sweep(point, {"i": [7, 3, 3]}, executor=executor, out=tmp_path)["x"]
    assert [part[0], part[1]] == [whole[7], whole[3]]
    assert part[2] != part[1]
    assert stats.kstest(whole, "norm").pvalue > 0.01


def test_a_point_changes_only_its_own_copy():
    def point(i, start, w, log):
        for array in (start, *w):
            array += i
        log.append(i)
        return {"total": start[0] + w[0][0] + w[1][0] + len(log)}

    fixed = {"w": [np.zeros(2), np.zeros(10**6)], "log": []}
    table = on_every_executor(point, {"i": range(6), "start": [np.zeros(1)]}, fixed=fixed)
    assert table["total"].tolist() == [3 * i + 1 for i in range(6)]
    assert not any(map(np.any, [fixed["log"], *fixed["w"]]))


def test_captured_variables_start_afresh_in_a_worker():
    seen = []
    table = ib.sweep(lambda i: seen.append(i) or {"n": len(seen)}, {"i": range(5)}, workers=1)
    assert set(table["n"]) == {1}


def test_pytorch_is_seeded_even_if_a_point_imports_it():
    pytest.importorskip("torch")

    def point(i, large):
        import torch

        one = torch.as_tensor(large).add_(1)[0]
        return {"x": (one + torch.rand((), dtype=torch.float64)).item()}

    fixed = {"large": np.zeros(10**6)}

    with ThreadPoolExecutor(2) as threads:
        ways = {"executor": threads}, {"workers": 1}
        here, there = (ib.sweep(point, {"i": range(5)}, fixed=fixed, **way)["x"] for way in ways)
    assert here.tolist() == there.tolist()
    assert here.nunique() == 5
    assert here.between(1, 2).all()


def test_a_pytorch_model_in_fixed(tmp_path):
    torch = pytest.importorskip("torch")
    X, y = ib.datasets.make_separable(8, 3)

    def model(frozen=False):
        torch.manual_seed(0)
        first = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(3, 2))
        module = torch.nn.Sequential(first, torch.nn.Linear(2, 1).requires_grad_(not frozen))
        return ib.torch.Model(module)

    def point(seed, net, noise):
        margin = ib.train(net, X, y, seed=seed, steps=3).margin
        return {"margin": margin, "draw": torch.rand((), generator=noise).item()}

    def sweep(net):
        fixed = {"net": net, "noise": torch.Generator()}
        return ib.sweep(point, {"seed": [0, 1]}, fixed=fixed, out=tmp_path, workers=1)

    table = sweep(used := model())
    assert table["margin"].tolist() == [point(seed, used, None)["margin"] for seed in (0, 1)]
    assert table["draw"].nunique() == 2
    for same in (used, model()):
        assert_frame_equal(sweep(same), table)
    with pytest.raises(ValueError, match="a different fixed net"):
        sweep(model(frozen=True))

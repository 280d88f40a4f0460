"""What points may return, and a folder's table as others read it."""

import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_equal
from pandas.testing import assert_frame_equal

import ibfast as ib
from ibfast.cli import main

X, y = ib.datasets.make_separable(8, 3)


def sweep(*arguments, **options):
    with ThreadPoolExecutor(1) as executor:
        return ib.sweep(*arguments, executor=executor, **options)


def status(capsys, folder):
    assert main(["status", str(folder), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_folder_can_be_read_while_its_sweep_runs(tmp_path):
    def point(i, folder):
        return {"seen": ib.load(folder)["i"].tolist() if i == 39 else [-1]}

    table = sweep(point, {"i": range(40)}, fixed={"folder": str(tmp_path)}, out=tmp_path)
    seen = table["seen"][39].tolist()
    assert 0 < len(seen) < 40
    assert seen == list(range(len(seen)))


def test_status_and_load_of_a_part(tmp_path, capsys):
    def point(kind, size):
        return {"inverse": 1 / size, "converged": size > 1}

    grid = {"kind": ["a", "b"], "size": [0, 1, 2]}
    table = sweep(point, grid, out=tmp_path, shard=(0, 2))
    (tmp_path / "results.parquet").unlink()
    assert_frame_equal(ib.load(tmp_path), table)
    shown = status(capsys, tmp_path)
    assert shown.pop("failures") == [f"kind=a size=0: {table['_error'][0]}"]
    assert shown == {"points": 6, "finished": 2, "failed": 1, "waiting": 3, "unconverged": 1}
    main(["status", str(tmp_path)])
    assert "kind=a size=0: ZeroDivisionError" in capsys.readouterr().out


def test_a_folder_without_a_record_of_its_grid(tmp_path, capsys):
    shutil.copytree(Path(__file__).parents[1] / "stored/format1/sweep", old := tmp_path / "old")
    assert_frame_equal(table := ib.load(old), pd.read_parquet(old / "results.parquet"))
    assert status(capsys, old)["finished"] == table["_error"].isna().sum()
    (old / "results.parquet").unlink()
    with pytest.warns(UserWarning, match=f"{len(table)} finished points are left out"):
        assert ib.load(old).empty
    with pytest.raises(ValueError, match="holds no sweep"):
        ib.load(tmp_path)
    assert main(["status", str(tmp_path / "none")]) == 2


def trained(depth):
    return ib.train(ib.MLP(depth, width=2), X, y, steps=3)


def test_lists_of_arrays_and_results_come_back_whole(tmp_path):
    def point(depth):
        run = trained(depth)
        return {"run": run, "weights": run.weights, "solution": ib.max_margin(X, y, ib.Lp(2))}

    tables = [sweep(point, {"depth": [0, 2, 3]}, out=tmp_path) for _ in range(2)]
    for table in (*tables, ib.load(tmp_path)):
        assert (table["run"][0], table["weights"][0]) == (None, None)
        assert_equal(table["weights"][2], trained(3).weights)
        assert_equal(table["run"][2].history, trained(3).history)
        assert table["solution"][1].converged
    stored = pd.read_parquet(tmp_path / "results.parquet").iloc[1]
    arrays = [cell["values"].reshape(cell["shape"]) for cell in stored["weights"]]
    assert_equal(arrays, trained(2).weights)
    assert_equal(ib.load(io.BytesIO(stored["run"])).weights, arrays)


def test_either_may_stand_alone():
    grid, weights = {"depth": [2]}, trained(2).weights
    assert_equal(sweep(trained, grid)["result"][0].weights, weights)
    assert_equal(sweep(lambda depth: trained(depth).weights, grid)["result"][0], weights)
    many = sweep(lambda points: [trained(**one) for one in points], grid, batch=2)
    assert_equal(many["result"][0].weights, weights)


def test_a_run_of_one_s_own_model_needs_that_model(tmp_path):
    class Own(ib.MLP):
        pass

    table = sweep(lambda seed: ib.train(Own(2), X, y, steps=2), {"seed": [0]}, out=tmp_path)
    run = ib.load(io.BytesIO(table["result"][0]), net=Own(2))
    assert_equal(ib.load(tmp_path, net=Own(2))["result"][0].weights, run.weights)


def test_an_error_names_the_user_s_line_and_the_library_s():
    message, own, raised = sweep(trained, {"depth": [-1]})["_error"][0].splitlines()
    assert message.startswith("ValueError: depth is -1")
    assert own == f"  at {__file__}:{trained.__code__.co_firstlineno + 1}, in trained"
    assert raised.startswith(f"  at {Path(ib.__file__).parent}")

"""Grids, tables, executors and folders, where nothing is killed."""

import itertools
import os
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import ibfast as ib


@pytest.fixture
def threads():
    with ThreadPoolExecutor(2) as executor:
        yield {"executor": executor}


def test_the_table_is_the_same_on_any_executor(threads):
    offset = 10

    def point(depth, seed, X, y):
        if (depth, seed) == (2, 1):
            raise KeyError("unlucky")
        run = ib.train(ib.Diagonal(depth), X, y, seed=seed, steps=20)
        return {"margin": run.margin, "beta": run.predictor, "sum": offset + depth + seed}

    X, y = ib.datasets.make_separable(8, 4)
    job = point, {"depth": [1, 2], "seed": range(3)}
    with ProcessPoolExecutor(1, get_context("spawn")) as processes:
        ways = [{"workers": 1}, {"workers": 3}, threads, {"executor": processes}]
        table, *others = (ib.sweep(*job, fixed={"X": X, "y": y}, **way) for way in ways)
        assert processes.submit(abs, -1).result() == 1
    assert list(table) == ["depth", "seed", "margin", "beta", "sum", "_seconds", "_error"]
    place = f"{__file__}:{point.__code__.co_firstlineno + 2}, in point"
    assert table["_error"].dropna().to_dict() == {4: f"KeyError: 'unlucky'\n  at {place}"}
    assert table["sum"].dropna().tolist() == [11, 12, 13, 12, 14]
    np.testing.assert_array_equal(table["beta"][5], point(2, 2, X, y)["beta"])
    for other in others:
        assert_frame_equal(other.drop(columns="_seconds"), table.drop(columns="_seconds"))


def test_workers_have_one_thread_and_share_large_data():
    def point(i, data):
        address = f"{os.getpid()} {data[0].ctypes.data}"
        return {
            "threads": ib.info()["threads"],
            "shared": not data[0].flags.writeable,
            "at": address,
        }

    table = ib.sweep(point, {"i": range(300)}, fixed={"data": [np.ones(10**6)]}, workers=2)
    assert set(table["threads"]) == {1}
    assert table["shared"].all()
    assert table["at"].nunique() <= 2


def test_a_point_that_kills_its_worker_fails_alone():
    table = ib.sweep(lambda i: os._exit(1) if i == 37 else {"twice": 2 * i}, {"i": range(200)})
    assert table["_error"].dropna().index.tolist() == [37]
    assert "worker died" in table["_error"][37]
    assert table["twice"].dropna().tolist() == [2 * i for i in range(200) if i != 37]


def test_a_later_call_runs_what_is_missing_or_failed(tmp_path, threads):
    calls, mended = [], tmp_path / "mended"

    def point(i):
        calls.append(i)
        return {
            "inverse": 1 / (i != 2 or mended.exists()),
            f"own{i % 2}": i,
            "matrix": np.eye(2) * i,
        }

    ib.sweep(point, {"i": [1, 2, 3]}, out=tmp_path, **threads)
    calls.clear(), mended.touch()
    table = ib.sweep(point, {"i": [0, 3, 2, 1]}, out=tmp_path, **threads)
    assert (sorted(calls), table["i"].tolist()) == ([0, 2], [0, 3, 2, 1])
    assert table["_error"].isna().all()
    np.testing.assert_array_equal(table["matrix"][1], 3 * np.eye(2))
    stored = pd.read_parquet(tmp_path / "results.parquet")
    assert_frame_equal(stored.drop(columns="matrix"), table.drop(columns="matrix"))
    np.testing.assert_array_equal(np.stack(stored["matrix"][1]), 3 * np.eye(2))


def test_other_settings_are_refused(tmp_path, threads):
    def sweep(data, net=None, **options):
        fixed = {"data": data, "net": net or ib.Diagonal(2)}
        return ib.sweep(lambda **_: {}, [{"i": 0}], fixed=fixed, out=tmp_path, **threads, **options)

    data = np.arange(4000.0).reshape(40, 100)
    assert sweep(data)["_seconds"][0] == sweep(np.asfortranarray(data))["_seconds"][0]
    for changes, message in [
        ({"data": np.where(data == 2000, 0, data)}, "fixed data"),
        ({"data": data, "net": ib.Diagonal(3)}, "fixed net"),
        ({"data": data, "version": 2}, "version"),
    ]:
        with pytest.raises(ValueError, match=f"a different {message};"):
            sweep(**changes)
    assert len(sweep(data)) == 1


def test_objects_and_repeats_in_a_grid(tmp_path, threads):
    grid = {"net": [ib.Diagonal(2), ib.Convolutional(3)], "size": [1, 1, "all", None]}
    table = ib.sweep(lambda net, size: {"size": net.depth}, grid, out=tmp_path, **threads)
    assert table["size_result"].tolist() == [2] * 4 + [3] * 4
    assert table["net"][4] == ib.Convolutional(3)
    assert pd.read_parquet(tmp_path / "results.parquet")["net"][0] == str(ib.Diagonal(2))


def test_results_that_cannot_be_stored_are_errors(threads):
    table = ib.sweep(lambda i: [3, {"a": object()}, {"_error": 1}][i], {"i": range(3)}, **threads)
    assert table["_error"].str.contains("expected").all()


@pytest.mark.parametrize(
    "bad",
    [
        {"a": "\udc80"},
        {"a": ["x", "\udc80"]},
        {"a": np.str_("\ud800")},
        {"\udc80": 1},
        {"a": 10**5000},
    ],
    ids=range(5),
)
def test_what_no_file_can_hold_fails_its_point_alone(tmp_path, threads, bad):
    table = ib.sweep(lambda i: bad if i else {"a": "é"}, {"i": [0, 1]}, out=tmp_path, **threads)
    assert (table["a"][0], table["_error"].isna().tolist()) == ("é", [True, False])
    assert_frame_equal(pd.read_parquet(tmp_path / "results.parquet"), table)


def test_a_file_name_that_is_not_text_in_a_grid(tmp_path, threads):
    table = ib.sweep(lambda name: {}, {"name": ["caf\udce9"]}, out=tmp_path, **threads)
    assert table["name"][0] == "caf\udce9"
    assert pd.read_parquet(tmp_path / "results.parquet")["name"][0] == "caf\\udce9"


def test_unlike_arrays_stay_arrays(tmp_path, threads):
    shapes = [np.arange(3), np.arange(6.0).reshape(2, 3).T, 7.5, np.zeros((0, 2))]
    dtypes = [np.arange(2), np.float32([0.5]), np.array([True]), None]

    def point(i):
        return {"shapes": shapes[i], "dtypes": dtypes[i], "roots": [1.0, 1j, None, 2][i]}

    table = ib.sweep(point, {"i": range(4)}, out=tmp_path, **threads)
    stored = pd.read_parquet(tmp_path / "results.parquet")
    for i, cell in enumerate(stored["shapes"]):
        np.testing.assert_array_equal(table["shapes"][i], shapes[i], strict=True)
        np.testing.assert_array_equal(
            cell["values"].reshape(cell["shape"]), 1.0 * shapes[i], strict=True
        )
    assert [list(cell) for cell in stored["dtypes"][:3]] == [[0, 1], [0.5], [1]]
    assert stored["roots"][1] == {"real": 0, "imag": 1}


@pytest.mark.parametrize("local", [True, False])
def test_warnings_stay_with_their_points(tmp_path, threads, capfd, local):
    def point(i):
        for _ in range(i % 2 * 3):
            warnings.warn("odd", stacklevel=1)
        if i % 3 == 0:
            warnings.warn(f"{i} is a multiple", RuntimeWarning, stacklevel=1)
        return {"inverse": 1 / (i - 3)}

    def lines(i):
        return ["UserWarning: odd"] * (i % 2) + [f"RuntimeWarning: {i} is a multiple"] * (
            i % 3 == 0
        )

    options = {"out": tmp_path} | ({} if local else threads)
    table = ib.sweep(point, {"i": range(300)}, **options)
    assert table["_warnings"].fillna("").tolist() == ["\n".join(lines(i)) for i in range(300)]
    assert table["_error"].dropna().index.tolist() == [3]
    assert capfd.readouterr().err == ""
    assert ib.sweep(point, {"i": [1]}, **options)["_seconds"][0] == table["_seconds"][1]
    assert ib.sweep(point, {"i": [1]}, **options)["_warnings"][0] == "UserWarning: odd"


def test_an_endless_grid_is_refused(monkeypatch):
    monkeypatch.setattr("ibfast._util.grids._FLOATS_PER_POINT", 10**9)  # so that it is quick
    with pytest.raises(ValueError, match="needs about"):
        ib.sweep(lambda i: {}, ({"i": i} for i in itertools.count()))


def test_workers_are_capped(monkeypatch, threads):
    monkeypatch.setattr("ibfast.sweeps._pools.usable_cores", lambda: 1)
    for way, most in (({}, 4), (threads, 1)):
        table = ib.sweep(lambda i: {"pid": os.getpid()}, {"i": range(12)}, workers=10**9, **way)
        assert table["pid"].nunique() == most


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"grid": {"i": 3}}, TypeError, "expected a list"),
        ({"grid": {"j": [3]}}, TypeError, "does not fit"),
        ({"grid": {"i": range(10**12)}}, ValueError, "needs about"),
        ({"grid": {"i": range(10**400)}}, ValueError, "needs about"),
        ({"grid": {"i": range(10**6), "data": range(10**6)}}, ValueError, "needs about"),
        ({"grid": range(10**12)}, ValueError, "needs about"),
        ({"fixed": {"i": 1}}, ValueError, "both grid and fixed"),
        ({"fixed": {"data": threading.Lock()}}, TypeError, "cannot be sent"),
        ({"shard": (2, 2)}, ValueError, "from 0 to 1"),
        ({"workers": 0}, ValueError, "workers is 0"),
        ({"executor": "dask"}, TypeError, "expected a Dask Client"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        ib.sweep(lambda i, data=None: {}, **{"grid": {"i": [1]}} | options)

"""A function that takes several points at once."""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import ibfast as ib


@pytest.fixture
def pool():
    with ThreadPoolExecutor(1) as executor:
        yield executor


def squares(points, bad=()):
    if any(point["n"] in bad for point in points):
        raise ValueError("no good")
    return [{"square": point.pop("n") ** 2, "among": len(points)} for point in points]


def test_calls_are_full_and_rows_in_order(pool):
    table = ib.sweep(squares, {"n": range(23)}, batch=5, executor=pool)
    assert table["n"].tolist() == list(range(23))
    assert table["square"].tolist() == [n * n for n in range(23)]
    assert table["among"].tolist() == [5] * 20 + [3] * 3


def test_a_small_grid_is_spread_over_the_workers():
    with ThreadPoolExecutor(2) as executor:
        table = ib.sweep(squares, {"n": range(8)}, batch=100, executor=executor)
    assert table["among"].tolist() == [4] * 8


def test_only_the_points_to_blame_fail(pool):
    table = ib.sweep(squares, {"n": range(9)}, fixed={"bad": (2, 7)}, batch=9, executor=pool)
    errors = table["_error"].dropna().str.split("\n").str[0]
    assert errors.to_dict() == dict.fromkeys((2, 7), "ValueError: no good")
    assert table["square"].dropna().tolist() == [0, 1, 9, 16, 25, 36, 64]


def test_a_crash_fails_one_point():
    def crashing(points):
        return [os._exit(1) if point["n"] == 1 else {"m": point["n"]} for point in points]

    table = ib.sweep(crashing, {"n": range(4)}, batch=4, workers=1)
    assert table["_error"].notna().tolist() == [False, True, False, False]


def test_a_folder_resumes_with_other_batches(pool, tmp_path):
    options = {"out": tmp_path, "executor": pool}
    ib.sweep(squares, {"n": range(3)}, batch=1, **options)
    table = ib.sweep(squares, {"n": range(7)}, batch=10, **options)
    assert table["among"].tolist() == [1] * 3 + [4] * 4


def test_a_call_shares_its_warnings(pool):
    def warning(points):
        warnings.warn(f"from {points[0]['n']}", stacklevel=1)
        return [{}] * len(points)

    table = ib.sweep(warning, {"n": range(3)}, batch=2, executor=pool)
    assert table["_warnings"].tolist() == [f"UserWarning: from {n}" for n in (0, 0, 2)]


@pytest.mark.parametrize("result", [{"a": 1}, [], None, [3]])
def test_a_wrong_result_is_named(pool, result):
    table = ib.sweep(lambda points: result, {"n": range(2)}, batch=2, executor=pool)
    assert table["_error"].str.contains("function returned").all()


def test_bad_arguments():
    with pytest.raises(ValueError, match="batch is 0"):
        ib.sweep(squares, {"n": [1]}, batch=0)
    with pytest.raises(TypeError, match="does not fit a list of points"):
        ib.sweep(lambda n, m: {}, {"n": [1], "m": [1]}, batch=2)

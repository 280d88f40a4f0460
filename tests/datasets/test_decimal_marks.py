"""One decimal mark holds for a whole file, wherever the cell that shows it may be."""

import numpy as np
import pytest
from writers import WRITERS

import ibfast as ib

COUNTS = np.array([[4, 0], [7, 2], [4, 9], [0, 2], [7, 5], [1, 0]])


def test_a_comma_far_down_settles_the_points_above(tmp_path):
    rows = ["size\tlabel", *(f"1.234\t{n % 2}" for n in range(20_000)), "0,5\t1"]
    (tmp_path / "late.tsv").write_text("\n".join(rows))
    assert ib.datasets.load(tmp_path / "late.tsv")[0][[0, -1], 0].tolist() == [1234, 0.5]


def test_labels_with_points_are_no_thousands(tmp_path):
    (tmp_path / "codes.csv").write_text("label,size\n1.234.567,0.5\n2.345.678,1.25\n")
    X, y = ib.datasets.load(tmp_path / "codes.csv")
    assert (X.ravel().tolist(), y.tolist()) == ([0.5, 1.25], ["1.234.567", "2.345.678"])


@pytest.mark.parametrize("form", ["csv", "german", "utf-16", "xlsx", "parquet"])
def test_a_list_of_classes_is_no_decimal(form):
    labels = ["1,3", "2", "1", "2,3", "3", "1,3"]
    path = WRITERS[form](COUNTS, labels)
    with pytest.raises(ValueError, match=r"'1,3' may be a number or a list.*decimal="):
        ib.datasets.load(path)
    assert ib.datasets.load(path, decimal=".")[1].tolist() == labels
    assert ib.datasets.load(path, decimal=",")[1].tolist() == [1.3, 2, 1, 2.3, 3, 1.3]


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (COUNTS + 0.5, [1.3, 2.5, 1.7, 2.3, 3.5, 1.3]),
        (COUNTS, [199.5, 250.25, 80.5, 99.9, 120.75, 310.1]),
        (COUNTS, [1.3, 2.05, 1.7, 2.3, 3.5, 1.3]),
        (COUNTS, [1.3, 2.2, 1.7, 2.3, 3.5, 1.3]),
    ],
)
def test_decimal_commas_in_labels_need_no_option_if_they_are_no_lists(X, y):
    np.testing.assert_equal(ib.datasets.load(WRITERS["german"](X, y)), (X, y))


@pytest.mark.parametrize("form", ["arff", "ts"])
def test_a_declared_class_may_have_a_comma(form):
    labels = ["1,3", "2"] * 3
    assert ib.datasets.load(WRITERS[form](COUNTS, labels))[1].tolist() == labels

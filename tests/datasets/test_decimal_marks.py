"""One decimal mark holds for a whole file, wherever the cell that shows it may be."""

import ibfast as ib


def test_a_comma_far_down_settles_the_points_above(tmp_path):
    rows = ["size\tlabel", *(f"1.234\t{n % 2}" for n in range(20_000)), "0,5\t1"]
    (tmp_path / "late.tsv").write_text("\n".join(rows))
    assert ib.datasets.load(tmp_path / "late.tsv")[0][[0, -1], 0].tolist() == [1234, 0.5]


def test_labels_with_points_are_no_thousands(tmp_path):
    (tmp_path / "codes.csv").write_text("label,size\n1.234.567,0.5\n2.345.678,1.25\n")
    X, y = ib.datasets.load(tmp_path / "codes.csv")
    assert (X.ravel().tolist(), y.tolist()) == ([0.5, 1.25], ["1.234.567", "2.345.678"])

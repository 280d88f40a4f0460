"""What a format declares beats any guess, and a doubt is an error that names its option."""

import io
import json
import struct

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
from numpy.testing import assert_array_equal, assert_equal
from PIL import Image
from sklearn.datasets import dump_svmlight_file
from writers import TABLES, WRITERS, frame, picture, put

from ibfast.datasets import load

X = np.random.default_rng(0).normal(size=(12, 2)).round(3)
y = [0, 1] * 6


def arff(attributes, rows, relation="r", more=""):
    lines = "".join(f"@attribute {one}\n" for one in attributes.split(";"))
    return put("a.arff", f"@relation {relation}\n{lines}{more}@data\n{rows}\n")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1), (8, 1)])
def test_images_are_upright(kind, orientation, turns):
    pixels = np.random.default_rng(0).integers(0, 256, (8, 16, 3), np.uint8)
    (exif := Image.Exif())[274] = orientation
    put(f"set/a/1.{kind}", picture(pixels, kind, exif=exif))
    stored = np.asarray(Image.open(io.BytesIO(picture(pixels, kind))))
    assert_equal(load("set")[0][0], np.rot90(stored, turns))


@pytest.mark.parametrize("form", ["arff", "parquet", "ts", "npz", "mat"])
def test_a_typed_format_has_its_own_mark_for_missing(form):
    labels = ["NA", "Na", "null", "EU"] * 3
    assert load(WRITERS[form](X, labels))[1].tolist() == labels


def test_in_text_na_is_a_doubt():
    path = WRITERS["csv"](X, labels := ["NA", "EU"] * 6)
    with pytest.raises(ValueError, match=r"holds 'NA'.*missing='keep'"):
        load(path)
    assert load(path, missing="keep")[1].tolist() == labels


def test_y_beside_x_is_a_coordinate():
    assert_equal(
        load(arff("x real;y real;height real", "1,2,3\n4,5,6")), ([[1, 2], [4, 5]], [3, 6])
    )
    table = frame(X, y).set_axis(["x", "y", "cluster"], axis=1)
    for path in (put("a.csv", table.to_csv()), put("a.parquet", table.to_parquet())):
        with pytest.raises(ValueError, match="label="):
            load(path)
        assert_equal(load(path, label="cluster"), (X, y))
    assert_equal(load(put("a.csv", "x,y\n1,2\n3,5\n")), ([[1], [3]], [2, 5]))


@pytest.mark.parametrize(
    ("relation", "more", "attributes"),
    [
        ("'song: -C 2'", "", "p {0,1};q {0,1};a {0,1}"),
        ("'song: -R -C -2 -split 5'", "", "a {0,1};q {0,1};p {0,1}"),
        ("song", "@inputs a\n@outputs p, q\n", "p {0,1};q {0,1};a {0,1}"),
    ],
)
def test_multi_label_arff(relation, more, attributes):
    path = arff(attributes, "1,0,1\n0,1,0", relation, more)
    with pytest.raises(ValueError, match=r"multi-label.*label=.*'q'"):
        load(path)
    assert_equal(load(path, label="q"), ([[1], [0]], [0, 1]))


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2], [2, 1, 0]])
def test_multi_label_libsvm(order):
    path = put("a", "".join(np.array(["1,3 1:1\n", "2 1:2\n", " 1:3 2:1\n"])[order]))
    with pytest.raises(ValueError, match=r"multi-label.*label=.*1, 2, 3"):
        load(path)
    assert_equal(load(path, label=3)[1], np.equal(order, 0))


def test_arff_in_all_its_forms():
    attributes = "a integer;n {1,0};when date 'yyyy-MM-dd';note\tstring;kind {u,v}"
    rows = "{0 1.5, 3 'a, b'}\n2,0,2024-01-02,'50% {x}',v % seen\n{1 0,4 v}\n3\t1\t?\t?\tu"
    found = load(arff(attributes, rows), ignore=["when", "note"])
    assert_equal(found, ([[1.5, 1], [2, 0], [0, 0], [3, 1]], list("uvvu")))
    assert load(arff("a real;kind {big dog, cat}", "1, big dog"))[1].tolist() == ["big dog"]
    keel = "kind {u, v};a real [0.0, 9.0];b integer[1,5];c real"
    found = load(arff(keel, "u, 1.5, 2, 7\nv, 3, 4, 8", more="@inputs a, b\n@output kind\n"))
    assert_equal(found, ([[1.5, 2], [3, 4]], ["u", "v"]))


def test_hidden_sheets_are_read_only_by_name():
    with pd.ExcelWriter("a.xlsx") as book:
        for name, sign in (("Data", 1), ("train", -1), ("test", -1)):
            frame(sign * X, y).to_excel(book, sheet_name=name, index=False)
            book.sheets[name].sheet_state = "visible" if sign > 0 else "hidden"
    assert_equal(load("a.xlsx")[0], X)
    assert_equal(load("a.xlsx", sheet="train")[0], -X)
    with pytest.raises(ValueError, match="no test examples"):
        load("a.xlsx", split="test")


def test_matlab_doubles_that_are_stored_as_bytes():
    pixels = np.arange(24, dtype="u1").reshape(12, 2)
    scipy.io.savemat(file := io.BytesIO(), {"fea": pixels, "gnd": y, "unused": 1j})
    flags = struct.pack("<III", 6, 8, 9)  # the element that declares the class uint8
    assert file.getvalue().count(flags) == 1
    path = put("a.mat", file.getvalue().replace(flags, struct.pack("<III", 6, 8, 6)))
    assert_array_equal(load(path)[0], pixels.astype(float), strict=True)
    with pytest.raises(ValueError, match="it holds fea, gnd, unused; expected kind"):
        load(path, label="kind")


def test_a_square_matlab_matrix_is_a_doubt():
    path = WRITERS["mat"](square := X[:2], [0, 1])
    with pytest.raises(ValueError, match=r"ambiguous.*example_axis=-1"):
        load(path)
    assert_equal(load(path, example_axis=0)[0], square)
    assert_equal(load(path, example_axis=-1)[0], square.T)
    np.savez("a.npz", x=X.T, y=y)
    assert_equal(load("a.npz", example_axis=-1), (X, y))


@pytest.mark.parametrize("index", [range(12), [3.5, 3.5, *range(10)], list("abcdefghijkl")])
def test_an_index_of_pandas_is_no_feature(index):
    table = pa.Table.from_pandas(frame(X, y).set_axis(list(index)), preserve_index=True)
    pq.write_table(table, "a.parquet")
    pq.write_table(table.replace_schema_metadata(), "bare.parquet")
    assert_equal(load("a.parquet", label=-1), (X, y))
    assert_equal(load("bare.parquet"), (X, y))


@pytest.mark.parametrize("form", [form for form in TABLES if form != "xlsx"])
@pytest.mark.parametrize("at", [0, 1, 2])
@pytest.mark.parametrize("serial", [np.arange(12), np.arange(12) * 5 % 12 + 1001])
def test_serial_numbers_are_a_doubt_in_any_column(form, at, serial):
    path = WRITERS[form](numbered := np.insert(X, at, serial, axis=1), y)
    with pytest.raises(ValueError, match=rf"'f{at}' looks like serial.*index="):
        load(path)
    assert_equal(load(path, ignore=[at]), (X, y))
    assert_equal(load(path, index=False), (numbered, y))


def test_serial_numbers_that_do_not_count():
    table = frame(X, y).assign(patient_id=10**6 + 7919 * np.arange(12) ** 2).iloc[:, [0, 3, 1, 2]]
    for header in (True, False):
        with pytest.raises(ValueError, match=r"serial.*index="):
            load(put("a", table.to_csv(index=False, header=header)))
    assert load(put("a", frame(X, y).assign(year=range(2001, 2013)).to_csv()))[0].shape == (12, 3)


@pytest.mark.parametrize(
    "units", ["cm,kg,", "y,kg,-", "[m/s],%,name", "cm,,", "-,-,-", "c,c,d\n,,class"]
)
def test_units_under_the_header(units):
    text = frame(X, y).to_csv(index=False).replace("label\n", f"label\n{units}\n")
    assert_equal(load(put("a", text)), (X, y))


@pytest.mark.parametrize("delimiter", ["::", "\t"])
@pytest.mark.parametrize("users", [4, 40])
def test_ratings(delimiter, users):
    random = np.random.default_rng(0)
    rows = np.column_stack([random.integers(1, top, 40) for top in (users * 3, 999, 6, 10**6)])
    rows[:, 3] += 978300760
    np.savetxt("u.data", rows, "%d", delimiter)
    with pytest.raises(ValueError, match=rf"label=.*0 \(.*1 \(.*2 \({rows[0, 2]},.*3 \("):
        load("u.data")
    assert_equal(load("u.data", label=2), (rows[:, [0, 1, 3]], rows[:, 2]))


@pytest.mark.parametrize(
    ("train", "test"),
    [("a", "a.t"), ("train.txt", "test.txt"), ("a.train", "a.test"), ("a_train.svm", "a_val.svm")],
)
def test_a_libsvm_test_file_has_its_training_file_s_columns(train, test):
    put(train, "1 0:1 2:2\n-1 3:3\n")
    assert_equal(load(put(test, "1 1:4\n"))[0], [[0, 4, 0, 0]])


def test_libsvm_that_says_it_is_zero_based():
    dump_svmlight_file(X * [0, 1], y, "a", comment="made here")
    assert_equal(load("a")[0], X * [0, 1])


@pytest.mark.parametrize("mark", [".", "-", "None"])
def test_among_numbers_other_programs_marks_for_missing_are_a_doubt(mark):
    path = WRITERS["csv"](X, labels := ["0", "1", mark] * 4)
    with pytest.raises(ValueError, match=r"row 4.*missing='keep'"):
        load(path)
    assert load(path, missing="keep")[1].tolist() == labels
    with pytest.warns(UserWarning, match="dropped 4 of 12"):
        assert load(path, missing="drop")[1].tolist() == [0, 1] * 4


def test_multi_label_parquet():
    path = put("a", frame(X, [[1, label] for label in y]).to_parquet())
    assert_equal(load(path, label="label[1]"), (X, y))


def test_the_marks_of_keel_and_matlab_for_missing_values():
    header = "@relation r\n@attribute p real\n@attribute class {a,b}\n@data\n"
    path = put("a.dat", header + "1.5,a\n<null>,b\n")
    scipy.io.savemat("a.mat", {"X": [[1.5], [2.5]], "y": np.array(["a", ""], object)})
    for one in (path, "a.mat"):
        with pytest.warns(UserWarning, match="dropped 1 of 2"):
            assert_equal(load(one, missing="drop"), ([[1.5]], ["a"]))


def test_a_parquet_column_of_tensors():
    X = np.arange(12.0).reshape(3, 2, 2) / 4
    table = pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(X), "label": [0, 1, 0]})
    pq.write_table(table, "a.parquet")
    assert_equal(load("a.parquet", image_shape=(2, 2))[0], X)


def test_hugging_face_marks_a_missing_class_by_minus_one():
    about = {"info": {"features": {"label": {"names": ["a", "b"], "_type": "ClassLabel"}}}}
    table = pa.table({"p": [1.5, 2.5, 3.5], "label": [0, -1, 1]})
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(about)}), "a.parquet")
    with pytest.warns(UserWarning, match="dropped 1 of 3"):
        assert_equal(load("a.parquet", missing="drop"), ([[1.5], [3.5]], [0, 1]))


def test_one_hot_lists_in_parquet():
    pq.write_table(pa.table({"p": [1.5, 2.5], "label": [[0, 1], [1, 0]]}), "a.parquet")
    assert_equal(load("a.parquet"), ([[1.5], [2.5]], [1, 0]))


def test_labels_that_are_declared_numeric_hold_no_words():
    with pytest.raises(ValueError, match="'oops'; expected a number, as its type declares"):
        load(arff("p real;class real", "1,1.5\n2,oops\n3,2.5"))


def test_a_nominal_attribute_before_the_last_may_hold_the_labels():
    with pytest.raises(ValueError, match="If it holds the labels, give label='kind'"):
        load(arff("kind {a,b};p real;q real", "a,1,1.5\nb,2,2.5"))


def test_an_option_of_weka_s_is_not_meka_s():
    relation = "'iris-weka.filters.AddClassification-Wweka.classifiers.SMO -C 1.0 -L 0.001'"
    path = arff("a real;b real;kind {0,1}", "1.5,2,0\n2.5,3,1", relation)
    assert_equal(load(path), ([[1.5, 2], [2.5, 3]], [0, 1]))


def test_y_beside_several_xs_is_the_label():
    assert list(load(put("a", "x[t],x[t-1],y\n1.5,2,0\n2.5,3,1\n"))[1]) == [0, 1]

"""Tables and arrays as people save them give the clean file's values, or a message."""

import gzip
import io
import pickle

import numpy as np
import pandas as pd
import pytest
from writers import put

import ibfast as ib

X = np.array([[1.5, -2.25], [0.125, 3], [1234.5, 0], [-7, 1e-3], [2.5, 8], [4.75, -1]])
y = np.array([0, 1, 1, 0, 1, 0])
FRAME = pd.DataFrame({"width": X[:, 0], "depth": X[:, 1], "label": y})
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
BODY = CLEAN.partition("\n")[2]
GERMAN = FRAME.rename(columns={"width": "Größe"}).to_csv(index=False, sep=";", decimal=",")


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def idx(array, shape=None):
    shape = shape or array.shape
    return bytes([0, 0, 8, len(shape)]) + np.array(shape, ">u4").tobytes() + array.tobytes()


TABLES = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "decimal commas": GERMAN,
    "thousands": GERMAN.replace("1234,5", "1.234,5"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "Excel's hint": "sep=;\n" + GERMAN,
    "title": "Measurements, March 2024\n\n" + CLEAN,
    "padded title": "Measurements,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "no header": BODY,
    "NumPy's header": "# " + CLEAN,
    "comments": CLEAN.replace("\n", "\n# batch 2, redone\n#checked\n") + "# end",
    "index": FRAME.to_csv(),
    "named index": FRAME.rename_axis("ID").to_csv(),
    "R's row names": FRAME.to_csv(index_label=False),
    "row.names": FRAME.set_axis(pd.Index([9, 4, 7, 1, 3, 2], name="row.names")).to_csv(),
    "case and spaces": " Width , Depth , LABEL \n" + BODY,
    "quoted": FRAME.to_csv(index=False, quoting=1),
    "label first": FRAME[["label", "width", "depth"]].to_csv(index=False),
    "gzip": gzip.compress(CLEAN.encode()),
    "Parquet": FRAME.to_parquet(),
    "Parquet with an index": FRAME.set_axis(list("abcdef")).to_parquet(),
    "Parquet of lists": pd.DataFrame({"x": list(X), "Class": y}).to_parquet(),
}


@pytest.mark.parametrize("form", TABLES)
def test_forms_of_one_table(write, form):
    np.testing.assert_equal(ib.datasets.load(write(TABLES[form])), (X, y))


@pytest.mark.parametrize("names", [["no", "sí"], ["n", "y"], ["None", "some"], [False, True]])
@pytest.mark.parametrize("header", [True, False])
def test_text_labels(write, names, header):
    labels = np.array(names)[y]
    text = FRAME.assign(label=labels).to_csv(index=False, header=header)
    np.testing.assert_equal(ib.datasets.load(write(text.encode("cp1252"))), (X, labels))


@pytest.mark.parametrize(
    ("text", "message", "option", "first_row"),
    [
        ("a;b;y\n1,234;2;0\n5;6;1\n", "row 2, column 1.*decimal=", {"decimal": ","}, [1.234, 2]),
        (
            "0,1,2\n5.5,6,0\n7.5,8,1\n",
            "header=True or False",
            {"header": True, "label": 2},
            [5.5, 6],
        ),
        ("1,0.5,0\n0,0.5,1\n1,2.5,1\n0,1,0\n", "label=", {"label": -1}, [1, 0.5]),
        ("a,b,c\n1,2,0\n3,4,1\n", "columns are 'a', 'b', 'c'.*--label", {"label": "C"}, [1, 2]),
        ("a,class,y\n1,2,0\n3,4,1\n", "may each hold", {"label": "y"}, [1, 2]),
        ("a,note,y\n1,x,0\n3,z,1\n", "row 2, column 'note'.*ignore=", {"ignore": ["note"]}, [1]),
        (FRAME.rename_axis("t").to_csv(), "serial numbers", {"index": True}, X[0]),
    ],
)
def test_ambiguity_names_the_option_that_settles_it(write, text, message, option, first_row):
    with pytest.raises(ValueError, match=message):
        ib.datasets.load(write(text))
    np.testing.assert_equal(ib.datasets.load(write(text), **option)[0][0], first_row)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("0.125", ""), "row 3, column 'width' is empty"),
        ("a,b,c,y\n1,2,3,u\n#DIV/0!,-2,-3,v\n", "row 3, column 'a' holds '#DIV/0!'"),
        ("a,y\n1,u\n#N/A,v\n2,v\n", "row 3, column 'a' holds '#N/A'"),
        ("a,y\n#N/A,v\n1,u\n2,v\n", "row 2, column 'a' holds '#N/A'"),
        ("#REF!,-2,-3,0\n1.5,2,3,1\n2.5,2,3,0\n", "row 1.* holds '#REF!'"),
        ("#REF!,#REF!,u\n1.5,2,v\n2.5,2,u\n3.5,2,v\n", "row 1|columns are"),
        (CLEAN.replace("8.0", "n/a"), "row 6, column 'depth' holds 'n/a'"),
        (CLEAN.replace("8.0,1", "8.0,"), "row 6, column 'label' is empty"),
        (CLEAN.replace("8.0", "8,0"), "row 6 has 4 cells"),
        (GERMAN.replace("2,5", "2.5"), "mixes decimal marks"),
        ("a;y\n1,5;0.5\n2,5;1.5\n", "row 2, column 'y'.*mixes decimal marks"),
        (FRAME.mask(FRAME == 8).to_parquet(), "row 5, column 'depth' is empty"),
        ("", "empty"),
        ("a,b,label\n", "no data"),
        (pickle.dumps(X), "pickles are never loaded"),
        (npy(X.astype(object)), "pickled objects"),
        (npy(X)[:-9], "damaged|Failed to read"),
        (npy(X).replace(b"(6, 2), }" + b" " * 12, b"(6000000000000, 2), }"), "header claims"),
        (idx(y.astype("u1"), (2**31, 28, 28)), "header claims"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged"),
        (FRAME.to_parquet()[:-20], "damaged"),
    ],
    ids=lambda value: value if len(value) < 40 and isinstance(value, str) else "",
)
def test_faults_are_named(write, content, message):
    with pytest.raises(ValueError, match=rf"data\.csv.*({message})"):
        ib.datasets.load(write(content))


def test_labels_in_a_second_file(write):
    for labels in (npy(y), "\n".join(map(str, y)), FRAME[["label"]].to_csv()):
        for examples in (npy(X), FRAME.drop(columns="label").to_csv(index=False)):
            found = ib.datasets.load(write(examples), labels=write(labels, "labels"))
            np.testing.assert_equal(found, (X, y))


@pytest.mark.parametrize(("ending", "pack"), [("", bytes), (".gz", gzip.compress)])
def test_idx(write, tmp_path, ending, pack):
    images = np.arange(72, dtype="u1").reshape(6, 3, 4)
    for split, count in [("train", 6), ("t10k", 2)]:
        path = write(pack(idx(images[:count])), f"{split}-images-idx3-ubyte{ending}")
        write(pack(idx(y[:count].astype("u1"))), f"{split}-labels-idx1-ubyte{ending}")
        np.testing.assert_equal(ib.datasets.load(path), (images[:count], y[:count]))
    np.testing.assert_equal(ib.datasets.load(tmp_path, split="test"), (images[:2], y[:2]))


@pytest.mark.parametrize("name", ["Waves_TRAIN.txt", "waves.txt"])
def test_ucr(write, name):
    rows = np.column_stack([y + 1, X[:, ::-1]])
    text = "".join("".join(f"{value:16.7e}" for value in row) + "\n" for row in rows)
    np.testing.assert_equal(ib.datasets.load(write(text, name)), (X[:, ::-1], y + 1))


@pytest.mark.parametrize("names", [["≤50K", ">50K"], ["é", "€"], ["猫", "狗"], ["µ", "ñu"]])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_unicode_is_read_as_such(write, names, encoding):
    labels = np.array(names)[y]
    path = write(FRAME.assign(label=labels).iloc[:, [2, 0, 1]].to_csv(index=False).encode(encoding))
    np.testing.assert_equal(ib.datasets.load(path), (X, labels))
    np.testing.assert_equal(ib.datasets.load(path, encoding=encoding), (X, labels))


@pytest.mark.parametrize("encoding", ["ascii", "utf-8", "cp1252"])
def test_only_a_guessed_code_page_is_doubted(write, encoding):
    with pytest.raises(ValueError, match="its columns are") as error:
        ib.datasets.load(write("Güte,b\n1,2\n3,4\n".encode(encoding, "ignore")))
    assert ("encoding=" in str(error.value)) == (encoding == "cp1252")


@pytest.mark.parametrize("label", [b"\x1b[31mu\x1b[0m", b"u\0"])
def test_control_characters_are_named(write, label):
    with pytest.raises(ValueError, match="control characters"):
        ib.datasets.load(write(b"a,label\n1.5,%s\n2.5,v\n" % label))


def test_the_end_mark_of_dos_is_no_cell(write):
    path = write(b"a,label\r\n" + b"1.5,u\r\n2.5,v\r\n" * 10 + b"\x1a")
    np.testing.assert_equal(ib.datasets.load(path), ([[1.5], [2.5]] * 10, ["u", "v"] * 10))


@pytest.mark.parametrize(
    ("word", "encoding"), [("正常", "gbk"), ("Käse", "cp850"), ("да", "cp1251")]
)
def test_other_code_pages_are_named(write, word, encoding):
    path = write(f"a,y\n1,{word}\n2,no\n".encode(encoding))
    assert len(set(ib.datasets.load(path)[1])) == 2
    assert ib.datasets.load(path, encoding=encoding)[1][0] == word


@pytest.mark.parametrize("words", [("FALSE", "TRUE"), ("False", "True")])
@pytest.mark.parametrize("header", [True, False])
def test_true_and_false_are_one_and_zero(write, words, header):
    truths, labels = np.tile(X > 0, 3), np.array(["u", "v"])[y]
    text = pd.DataFrame(np.array(words)[1 * truths], columns=list("abcdef")).assign(y=labels)
    found = ib.datasets.load(write(text.to_csv(index=False, header=header)))
    np.testing.assert_equal(found, (1.0 * truths, labels))


def test_labels_that_turn_into_words_late_keep_their_spelling(write):
    examples, labels = ib.datasets.load(write("y,a\n" + "07,1\n" * 20000 + "x,2\n" * 2))
    assert (examples.shape, labels[[0, -1]].tolist()) == ((20002, 1), ["07", "x"])


def test_one_hot_labels(write):
    hot = np.eye(2)[y]
    for labels in (npy(hot), npy(hot > 0), npy(2 * hot - 1), pd.DataFrame(hot).to_csv()):
        np.testing.assert_equal(ib.datasets.load(write(npy(X)), labels=write(labels, "y")), (X, y))
    with pytest.raises(ValueError, match="expected 6 labels"):
        ib.datasets.load(write(npy(X)), labels=write(npy(np.ones((6, 2))), "y"))


def test_dropping_keeps_examples_and_labels_together(write):
    examples, labels = write(npy(np.where(X == 3, np.nan, X))), write("y\n0\n1\n1\nNA\n1\n0", "y")
    with pytest.warns(UserWarning, match="dropped 2 of 6 rows"):
        found = ib.datasets.load(examples, labels=labels, missing="drop")
    np.testing.assert_equal(found, (X[[0, 2, 4, 5]], y[[0, 2, 4, 5]]))
    assert found[1].dtype == np.int64


@pytest.mark.parametrize(
    ("labels", "expected"),
    [(["1.1", "1.10"], ["1.1", "1.10"]), ([b"cat", b"dog"], ["cat", "dog"]), (["3", "4"], [3, 4])],
)
def test_parquet_labels(write, labels, expected):
    frame = FRAME.assign(label=np.array(labels, object)[y], even=list(X), odd=[[1]] * 5 + [[]])
    found = ib.datasets.load(write(frame.to_parquet()), ignore=["even", -1])
    np.testing.assert_equal(found, (X, np.array(expected)[y]))


@pytest.mark.parametrize(
    ("last", "expected"),
    [("0,5;1;é", [1.234, 0.5]), ("0.5;1;é", None), ("1.234,5;1;é", [1.234, 1234.5])],
)
def test_a_late_row_speaks_for_the_whole_file(write, last, expected):
    path = write(("a;b;y\n" + "1,234;2;07\n1,234;2;x\n" * 12000 + last).encode("cp1252"))
    examples, labels = ib.datasets.load(path)
    assert examples[[0, -1], 0].tolist() == (expected or [1234, 0.5])
    assert labels[[0, 1, -1]].tolist() == ["07", "x", "é"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::SyntaxWarning")
def test_a_flipped_bit_in_an_array_s_header_is_refused(write):
    np.savez(file := io.BytesIO(), x=np.ones((6, 300)), y=y)
    whole = file.getvalue()
    start = whole.index(b"\x93NUMPY")
    for bit in range(8 * start, 8 * (start + 75)):
        flipped = bytearray(whole)
        flipped[bit // 8] ^= 1 << bit % 8
        with pytest.raises(ValueError, match="cannot read"):
            ib.datasets.load(write(bytes(flipped)))
    for old, new in ((b"(6, 2)", b"(6, 1)"), (b"}", b"|")):
        with pytest.raises(ValueError, match="cannot read"):
            ib.datasets.load(write(npy(X).replace(old, new)), labels=write(npy(y), "y"))


def test_more_columns_of_truths_than_files_may_be_open(tmp_path):
    X = np.random.default_rng(0).random((12, 30_000)) < 0.5
    rows = np.column_stack([np.where(X, "TRUE", "FALSE"), np.resize(["cat", "dog"], 12)])
    np.savetxt(tmp_path / "wide.csv", rows, "%s", ",")
    found, y = ib.datasets.load(tmp_path / "wide.csv")
    np.testing.assert_array_equal(found, X)
    assert y[:2].tolist() == ["cat", "dog"]


def test_a_feature_that_counts_for_long_and_then_restarts(tmp_path):
    steps = np.arange(24_000) % 12_000
    rows = np.column_stack([steps, steps % 7, steps % 2])
    np.savetxt(tmp_path / "long.csv", rows, "%d", ",", header="step,x,label", comments="")
    np.testing.assert_array_equal(ib.datasets.load(tmp_path / "long.csv")[0], rows[:, :2])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le"])
@pytest.mark.parametrize("shift", [-3, -2, -1, 0])
def test_a_first_accent_far_into_a_file(encoding, shift):
    head = "a,label\n" + ("1.5".ljust(1000, "0") + ",u\n") * 1045 + "2.5"
    text = head.ljust(2**20 + shift, "0") + ",é€\n" + "3.5,€é\n" * 3
    y = ib.datasets.load(put("a", text.encode(encoding)))[1]
    assert list(y[-4:]) == ["é€", *["€é"] * 3]

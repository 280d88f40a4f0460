"""The formats in which data sets come, against the libraries that write or read them."""

import bz2
import gzip
import io
import lzma
import pickle
import tarfile

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_equal
from PIL import Image
from scipy.io import arff
from sklearn.datasets import dump_svmlight_file
from writers import put as write

from ibfast.datasets import load

X = np.array([[1.5, -2.25, 0], [0.125, 0, 1], [0, 0, 0], [-7, 1e-3, 2], [2.5, 8, 0], [1.234, 1, 3]])
y = np.array([0, 1, 1, 0, 2, 0])
WORDS = np.array(["cat", "big dog", "owl"])[y]
FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(label=y)
IMAGES = np.random.default_rng(0).integers(0, 256, (6, 32, 32, 3), np.uint8)


def same(found, examples, labels):
    np.testing.assert_array_equal(found[0], examples, strict=True)
    np.testing.assert_array_equal(found[1], labels, strict=True)


def joined(row):
    return ",".join(map(str, row))


def lines(form, labels=y, examples=X):
    return "".join(form.format(joined(a), b) + "\n" for a, b in zip(examples, labels, strict=True))


HEADER = "% By hand, 2024\n@RELATION r\n@attribute a numeric\n@attribute 'b b' REAL\n"
HEADER += "@attribute c {0.0,1.0,2.0,3.0}\n"
ARFF = HEADER + "@attribute kind {0, 1, 2}\n\n@DATA\n% none, yet\n" + lines("{},{}")
TS = "# Notes\n@problemName p\n@timeStamps false\n@classLabel true 0 1 2\n@data\n"


@pytest.mark.parametrize("name", ["Name_TRAIN.arff", "other.txt"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_arff_is_read_as_scipy_reads_it(name, end):
    rows = np.array(arff.loadarff(io.StringIO(ARFF))[0].tolist()).astype(float)
    same(load(write(name, ARFF.replace("\n", end))), rows[:, :-1], rows[:, -1].astype(int))


@pytest.mark.parametrize("form", ["{},{}", "{} , {} % seen"])
@pytest.mark.parametrize("quote", "'\"")
def test_arff_with_quotes_from_the_second_row_on(form, quote):
    labels = np.array(["cat", "big, dog", "l'été ≤ 5% &lt"])[y]
    text = HEADER + "@attribute kind{ cat , |big, dog|,|l'été ≤ 5% &lt|} % animals\n@data\n"
    text += lines(form, [word if word == "cat" else f"|{word}|" for word in labels])
    same(load(write("a.arff", text.replace("l'", "l\\'").replace("|", quote))), X, labels)


def test_arff_labels_that_are_not_last():
    text = "@relation r\n@attribute note string\n@attribute class {1.1,1.10}\n@attribute y real\n"
    text += "@data\nu,1.1,2\nv,1.10,3\n"
    found = load(write("a.arff", text), ignore=["note"])
    assert_equal(found, ([[2], [3]], ["1.1", "1.10"]))


def test_series_with_gaps():
    with pytest.warns(UserWarning, match="dropped 2 of 8"):
        same(load(write("a.ts", TS + lines("{}:{}") + "1,?,3:0\n1,2,3:?\n"), missing="drop"), X, y)


def test_real_targets_may_be_spelt_in_two_ways():
    text = "@relation r\n@attribute a real\n@attribute price real\n@data\n1,1.5\n2,1.50\n"
    assert_equal(load(write("a.arff", text))[1], [1.5, 1.5])
    assert_equal(load(write("a.ts", "@targetLabel true\n@data\n1,2:1\n3,4:1.0"))[1], [1, 1])
    assert_equal(load(write("a.parquet", FRAME.assign(label=X[:, 0] * 0).to_parquet()))[1], 0 * y)


def test_series_with_channels():
    both = np.stack([X, -X], axis=1)
    text = "@relation r\n@attribute s relational\n" + "".join(
        f"@attribute {t} real\n" for t in "tuv"
    )
    text += "@end s\n@attribute kind {0,1,2}\n@data\n"
    cells = [[f"{joined(a)}|{joined(b)}"] for a, b in both]
    same(load(write("a.arff", text + lines("'{}',{}", y, cells).replace("|", "\\n"))), both, y)
    same(load(write("a.ts", TS + lines("{}:{}", y, cells).replace("|", ":"))), both, y)


@pytest.mark.parametrize("labels", [y, WORDS, y + 0.5], ids=["whole", "text", "real"])
def test_ts(labels):
    same(load(write("Name_TRAIN.ts", TS + lines("{}:{}", labels))), X, labels)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("options", [{"zero_based": False}, {"query_id": y, "comment": "a, b"}])
def test_libsvm(pack, options):
    dump_svmlight_file(X[[2, 0, 1, 3, 4, 5]], y, file := io.BytesIO(), **options)
    same(load(write("data", pack(file.getvalue()))), X[[2, 0, 1, 3, 4, 5]], y)


def test_libsvm_files_that_belong_together_share_their_features():
    write("a1a", "+1 0:1 2:2 # first\n-1 3:3\n")
    write("a1a.t", "-1 1:4 4:5\n")
    assert_equal(load("a1a"), ([[1, 0, 2, 0, 0], [0, 0, 0, 3, 0]], [1, -1]))
    for found in (load("a1a", split="test"), load("a1a.t")):
        assert_equal(found, ([[0, 4, 0, 0, 5]], [-1]))
    assert_equal(load(write("b", "1 1:7 3:8"), image_shape=(2, 2))[0], [[[7, 0], [8, 0]]])


@pytest.mark.parametrize(
    ("variables", "examples", "labels"),
    [
        ({"X": X, "y": y}, X, y),
        ({"X": X.T, "Y": y[:, None].astype(float)}, X, y),
        ({"fea": scipy.sparse.csc_array(X), "label": y}, X, y),
        ({"train_x": X.T, "train_y": np.eye(3)[y].T}, X, y),
        ({"data": X, "labels": WORDS}, X, WORDS),
        ({"set": {"X": X, "y": WORDS.astype(object)}}, X, WORDS),
        ({"X": np.moveaxis(IMAGES, 0, -1), "y": y.astype("u1")}, IMAGES, y),
    ],
)
def test_matlab(variables, examples, labels):
    scipy.io.savemat("a.mat", variables, do_compression=True)
    same(load("a.mat"), examples, labels)


def test_matlab_in_other_arrangements():
    scipy.io.savemat("train_32x32.mat", {"X": X.T, "y": y})
    scipy.io.savemat("test_32x32.mat", {"X": -X.T, "y": y})
    same(load("train_32x32.mat", split="test"), -X, y)
    scipy.io.savemat("one.mat", {"A": FRAME.to_numpy()}, format="4")
    same(load("one.mat", label=-1), X, y)
    scipy.io.savemat("x.mat", {"A": X.T})
    scipy.io.savemat("y.mat", {"b": y})
    same(load("x.mat", labels="y.mat"), X, y)


def test_workbook():
    exact = FRAME.assign(b=X[:, 1] + 1 / 8, c=X[:, 2] > 0, label=WORDS)
    with pd.ExcelWriter("a.xlsx") as book:
        pd.DataFrame({"About": ["Measured in", 2024]}).to_excel(book, sheet_name="A", index=False)
        exact.to_excel(book, sheet_name="Data", startrow=3, startcol=1)
        book.sheets["Data"]["A1"] = "Measurements"
        book.sheets["Data"].merge_cells("A1:F1")
    same(load("a.xlsx"), exact[["a", "b", "c"]].to_numpy(float), WORDS)
    with pd.ExcelWriter("b.xlsx") as book:
        FRAME.to_excel(book, sheet_name="Train", index=False)
        FRAME[:2].to_excel(book, sheet_name="Test", index=False)
    same(load("b.xlsx"), X, y)
    same(load("b.xlsx", split="test"), X[:2], y[:2])


def test_a_workbook_s_numbers_do_not_follow_the_decimal_mark_of_its_text():
    pd.DataFrame({"a": [1.234, 5.678], "b": ["1,5", "2"], "y": [0, 1]}).to_excel("a.xlsx")
    with pytest.raises(ValueError, match="mixes decimal marks"):
        load("a.xlsx")
    assert_equal(load("a.xlsx", decimal=",")[0], [[1.234, 1.5], [5.678, 2]])


def batch(images, *labels):
    planes = images.transpose(0, 3, 1, 2).reshape(len(images), -1)
    return np.column_stack([*labels, planes]).astype("u1").tobytes()


def test_cifar():
    images = IMAGES.copy()
    images[0, 0, :2, 0] = 0, 8  # with its label, the start of an IDX file
    write("ten/data_batch_1.bin", batch(images[:2], y[:2]))
    write("ten/data_batch_2.bin", batch(images[2:], y[2:]))
    write("ten/test_batch.bin", batch(images[:1], y[:1]))
    same(load("ten"), images, y)
    same(load("ten/data_batch_2.bin"), images[2:], y[2:])
    same(load("ten", split="test"), images[:1], y[:1])
    write("hundred/train.bin", batch(images, y + 15, y + 90))
    write("hundred/test.bin", batch(images[:1], y[:1], y[:1]))
    same(load("hundred"), images, y + 90)
    same(load("hundred", label="coarse"), images, y + 15)
    same(load("hundred", split="test"), images[:1], y[:1])


def png(pixels, mode=None):
    image = Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_image_folders():
    names = ["car", "car", "train", "train"]
    grey = IMAGES[1, ..., 0]
    files = [png(IMAGES[0]), png(grey), png(IMAGES[2], "RGBA"), png(grey, "P")]
    for at, (name, content) in enumerate(zip(names, files, strict=True)):
        write(f"set/train/{name}/{at}.PNG", content)
    write("set/val/car/0.png", files[0])
    for stray in ("car/._0.png", "car/Thumbs.db", ".ipynb_checkpoints/0.png", "notes/a.txt"):
        write(f"set/train/{stray}", "stray")
    expected = np.stack([IMAGES[0], np.dstack([grey] * 3), IMAGES[2], np.dstack([grey] * 3)])
    for path in ("set", "set/train"):
        same(load(path), expected, np.array(names))
    assert_equal(load("set", split="test"), (IMAGES[:1], ["car"]))


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_grey_images_keep_their_depth(scale):
    images = IMAGES[:2, :5, :7, 0] * scale
    write("set/10/a.png", png(images[0]))
    write("set/2/a.png", png(images[1]))
    same(load("set"), images, np.array([10, 2]))


def test_a_folder_of_one_data_set_in_several_formats():
    write("Name/Name_TRAIN.arff", ARFF)
    write("Name/Name_TEST.arff", ARFF.replace("1.5", "9.5"))
    for other in ("Name_TRAIN.tsv", "NameDimension1_TRAIN.arff", "._Name_TRAIN.tsv", "Name.txt"):
        write(f"Name/{other}", "stray")
    same(load("Name"), X, y)
    assert load("Name", split="test")[0][0, 0] == 9.5


def test_idx_folders():
    def idx(array):
        return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.data

    write("._train-images-idx3-ubyte", b"\0\5\x16\7")
    write("train-images-idx3-ubyte", idx(IMAGES))
    write("train-images-idx3-ubyte.gz", gzip.compress(idx(IMAGES)))
    write("train-labels-idx1-ubyte", idx(y.astype("u1")))
    assert_equal(load("."), (IMAGES, y))
    write("letters-train-images-idx3-ubyte", idx(IMAGES))
    with pytest.raises(ValueError, match=r"several.*letters-train-images.*, train-images"):
        load(".")


def mat(**variables):
    scipy.io.savemat(file := io.BytesIO(), variables)
    return file.getvalue()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a": ARFF + "1,2,1.0,0,5\n"}, "row 16 has 5 values; expected 4"),
        ({"a": ARFF + "1,2,1.0,7\n"}, "holds '7', which is not declared"),
        ({"a": ARFF + "{0 1, 4 2}\n"}, "row 16 has 5 values"),
        ({"a": ARFF + "1,?,1.0,0\n"}, "row 16, column 'b b' is empty"),
        ({"a": HEADER}, "no data"),
        ({"a": TS + "1,2,3:0\n1,2:1\n"}, r"row 7 .* shape \(1, 2\).*equal lengths"),
        ({"a": TS + "1,?,3:0\n"}, "example 0.* lacks a value.*--missing drop"),
        ({"a": TS + "1,2,3:1,2:0\n"}, "row 6 needs channels of equal lengths"),
        ({"a": TS.replace("false", "true") + "(0,1),(2,3):0\n"}, "time stamps"),
        ({"a": TS.replace("true 0 1 2", "false") + "1,2,3\n"}, "no labels"),
        ({"a": "1,2 1:0.5\n"}, "multi-label.*from 1, 2"),
        ({"a": "1 1:0.5\n-1 1:2 3\n"}, "index:value pairs in each row"),
        ({"a": "1 2:0.5 1:3\n"}, "sorted"),
        ({"a": "1 2000000000:1\n" * 9999}, "GB"),
        ({"a": b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(400)}, "v7.3.*-v7"),
        ({"a": mat(X=X, y=y)[:-9]}, "damaged"),
        ({"a": mat(X=X * 1j, y=y)}, "X is not a real matrix"),
        ({"a": mat(X=X, y=y[:4])}, "expected 6 labels"),
        ({"a": b"\xd0\xcf\x11\xe0" + bytes(600)}, "no workbook"),
        ({"a": pickle.dumps({"data": 1}, 2)}, "pickles are never loaded.*binary version"),
        ({"a": tarfile.TarInfo("cifar").tobuf()}, "tar archive"),
        ({"a/data_batch_1.bin": batch(IMAGES, y)[:-1]}, "cut, or no CIFAR batch"),
        ({"a/b/1.png": png(IMAGES[0]), "a/c/2.png": png(IMAGES[0, :9])}, r"2\.png .* 9 high"),
        ({"a/b/1.png": png(IMAGES[0]), "a/c/2.png": png(IMAGES[0])[:99]}, r"2\.png is damaged"),
        ({"a/train/1.png": png(IMAGES[0]), "a/test/2.png": png(IMAGES[0])}, "have no labels"),
        ({"a/set/b/1.png": png(IMAGES[0])}, "further down; give a/set"),
        ({"a/notes.txt": ""}, "a folder without"),
    ],
)
def test_what_cannot_be_read_is_named(files, message):
    for name, content in files.items():
        write(name, content)
    with pytest.raises(ValueError, match=f"cannot read a.*{message}"):
        load("a")

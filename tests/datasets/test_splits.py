"""A split is found by its name, in files, folders, sheets and arrays alike."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal
from scipy.io import savemat
from writers import picture, put

from ibfast.datasets import load

ROWS = pd.DataFrame({"p": np.arange(6) + 0.5, "q": np.arange(6) ** 2 / 8, "label": list("abcdef")})
X, Y = ROWS[["p", "q"]].to_numpy(), list(ROWS.label)


def workbook(name, **sheets):
    with pd.ExcelWriter(name) as book:
        for sheet, table in sheets.items():
            table.to_excel(book, sheet_name=sheet, index=False)
    return name


def check(path, **options):
    assert_equal(load(path, **options), (X, Y))
    assert_equal(load(path, split="test", **options), (X[:3], Y[:3]))


@pytest.mark.parametrize("form", ["{}_{}", "{}{}", "{1}ing {0}", "{1}{0}", "{1}_set_{0}"])
def test_arrays_and_sheets_name_their_split_alike(form):
    arrays = {"data": X, "labels": Y}
    named = {form.format(name, "train"): values for name, values in arrays.items()}
    named |= {form.format(name, "test"): values[:3] for name, values in arrays.items()}
    np.savez("a.npz", **named)
    check("a.npz")
    check("a.npz", label=form.format("labels", "train"))
    sheets = {form.format("data", "test"): ROWS[:3], form.format("data", "train"): ROWS}
    check(workbook("a.xlsx", **sheets))


def test_the_one_array_beside_the_labels_holds_the_examples():
    np.savez("a.npz", X, Y)
    with pytest.raises(ValueError, match=r"it holds arr_0, arr_1.*label="):
        load("a.npz")
    assert_equal(load("a.npz", label="arr_1"), (X, Y))
    np.savez("a.npz", train=X, train_labels=Y, test=X[:3], test_labels=Y[:3])
    check("a.npz")
    check("a.npz", label="train_labels")


def test_the_labels_are_never_the_examples():
    np.savez("a.npz", X_train_scaled=X, y_train=np.eye(6))
    with pytest.raises(ValueError, match=r"expected x or x_train$"):
        load("a.npz", label="y_train")


def test_an_archive_of_test_examples_names_the_split():
    np.savez("a.npz", x_test=X, y_test=Y)
    with pytest.raises(ValueError, match="split='test'"):
        load("a.npz")


@pytest.mark.parametrize("name", ["BLOOD_TEST", "BLOOD_TESTS"])
def test_what_holds_both_splits_may_be_named_like_a_test_file(name):
    labels = np.array(Y, object)
    savemat(f"{name}.mat", {"x": X, "y": labels, "x_test": X[:3], "y_test": labels[:3]})
    put(f"{name}/train.parquet", ROWS.to_parquet())
    put(f"{name}/test.parquet", ROWS[:3].to_parquet())
    for path in (f"{name}.mat", workbook(f"{name}.xlsx", train=ROWS, test=ROWS[:3]), name):
        check(path)


def test_a_name_like_ucr_s_does_not_make_labels_of_measurements():
    path = put("BLOOD_TEST.csv", "0.64,0.27,0\n0.04,0.02,1\n0.81,0.91,1\n0.61,0.73,0\n")
    with pytest.raises(ValueError, match="label="):
        load(path)


def test_a_file_of_labels_may_hold_both_splits():
    np.savez("x.npz", x_train=X, x_test=X)
    train, test = ROWS[["label"]], ROWS[["label"]][::-1].reset_index(drop=True)
    np.savez("y.npz", y_train=Y, y_test=Y[::-1])
    put("y/train.parquet", train.to_parquet())
    put("y/test.parquet", test.to_parquet())
    for labels in ("y.npz", "y", workbook("y.xlsx", train=train, test=test)):
        assert list(load("x.npz", labels=labels)[1]) == Y
        assert list(load("x.npz", labels=labels, split="test")[1]) == Y[::-1]


def test_a_test_split_does_not_take_labels_that_are_named_for_training():
    np.savez("x.npz", x_train=X, x_test=X)
    for name in ("train/0.png", "test/0.png"):
        put(f"set/{name}", picture(np.zeros((2, 2), np.uint8)))
    for path, rows in (("x.npz", ROWS[["label"]].to_csv()), ("set", "id,label\n0,a\n")):
        with pytest.raises(ValueError, match="named for training"):
            load(path, labels=put("trainLabels.csv", rows), split="test")
        assert load(path, labels=put("train_and_test.csv", rows), split="test")[1][0] == "a"
    np.savez("y.npz", y_train=Y)
    with pytest.raises(ValueError, match="named for training"):
        load("x.npz", labels="y.npz", split="test")


@pytest.mark.parametrize("first", ["train", "data", "Iris train"])
def test_a_test_sheet_has_the_other_sheet_s_order_of_columns(first):
    workbook("a.xlsx", **{first: ROWS, "test": ROWS.iloc[:3, ::-1]})
    for path in ("a.xlsx", put("a.xlsx.gz", gzip.compress(Path("a.xlsx").read_bytes()))):
        assert_equal(load(path, sheet=first)[0], X)
        for sheet in (None, "test"):
            assert_equal(load(path, split="test", sheet=sheet)[0], X[:3])


@pytest.mark.parametrize("name", ["train_test_split/{}", "training_data/{}/0", "blood_test_{}"])
def test_a_word_that_all_parts_share_names_no_split(name):
    put(f"set/{name.format('train')}.parquet", ROWS.to_parquet())
    put(f"set/{name.format('test')}.parquet", ROWS[:3].to_parquet())
    check("set")


@pytest.mark.parametrize("wrapper", ["set", "data"])
def test_splits_in_a_wrapping_folder_are_no_classes(wrapper):
    for split, shade in (("train", 1), ("test", 2)):
        image = picture(np.full((2, 2), shade, np.uint8))
        put(f"flat/set/{wrapper}/{split}/0.png", image)
        put(f"set/{wrapper}/{split}/cat/0.png", image)
    assert_equal(load("set", split="test"), (np.full((1, 2, 2), 2), ["cat"]))
    with pytest.raises(ValueError, match="have no labels"):
        load("flat/set")
    for other in ("preview.png", "samples/0.png"):
        put(f"set/{other}", image)
        with pytest.raises(ValueError, match=f"holds splits.*give set/{wrapper},"):
            load("set", missing="drop")


@pytest.mark.parametrize("classes", [["test_negative", "test_positive"], ["not_valid", "valid"]])
def test_classes_may_share_the_word_for_a_split(classes):
    for name in classes:
        put(f"set/{name}/0.png", picture(np.zeros((2, 2), np.uint8)))
    assert list(load("set")[1]) == classes


def test_a_multi_label_test_file_may_lack_lists_and_the_chosen_label():
    put("a.t", "2 1:1\n3 1:2\n")
    assert list(load(put("a", "1,2 1:1\n2 1:2\n"), label=1, split="test")[1]) == [0, 0]


@pytest.mark.parametrize("label", ["strain", "latest", "testosterone", "training_outcome"])
def test_the_labels_name_may_hold_the_word_for_a_split(label):
    np.savez("a.npz", x_train=X, x_test=X[:3], **{f"{label}_train": Y, f"{label}_test": Y[:3]})
    check("a.npz", label=label)


def test_short_names_of_splits():
    np.savez("a.npz", Xtr=X, Ytr=Y, X_te=X[:3], y_te=Y[:3])
    check("a.npz")


def test_test_labels_beside_the_training_labels():
    for split, rows in (("TRAIN", ROWS), ("TEST", ROWS[:3])):
        put(f"X_{split}.csv", rows[["p", "q"]].to_csv(index=False))
        put(f"Y_{split}.csv", rows[["label"]].to_csv(index=False))
    check("X_TRAIN.csv", labels="Y_TRAIN.csv")
    np.savez("y.npz", y=Y[:3], y_val=Y[:3])
    with pytest.raises(ValueError, match="_test too"):
        load("X_TRAIN.csv", labels="y.npz", split="test")


@pytest.mark.parametrize(
    "names",
    [("Xtrain.svm", "Xtest.svm"), ("dTrain", "dTest"), ("d.tr", "d.te"), ("train.txt", "vali.txt")],
)
def test_names_of_libsvm_files_that_share_their_features(names):
    put(names[0], "1 0:1 2:3\n")
    assert_equal(load(put(names[1], "1 1:5\n"))[0], [[0, 5, 0]])


def test_a_sheet_called_test_leaves_the_choice_of_sheet_open():
    with pytest.raises(ValueError, match="sheet='Control'"):
        load(workbook("a.xlsx", Control=ROWS, Test=ROWS))


def test_parts_in_a_training_folder_do_not_vanish():
    for name in ("blood_test", "urine_val", "other"):
        put(f"set/train/{name}.parquet", ROWS.to_parquet())
    with pytest.raises(ValueError, match="may be a split or a part"):
        load("set")


@pytest.mark.parametrize(
    ("names", "split", "message"),
    [
        (["a/1.png", "b/1.png", "copy/a/1.png", "copy/b/1.png"], "train", "copy holds"),
        ([f"{s}_{c}/1.png" for s in ("train", "test") for c in "abc"], "train", "no one folder"),
        (["train/a/1.png", "train/b/1.png", "test/images/1.png"], "test", "have no labels"),
        (["a/1.png", "a/2.png", "b/IM0001"], "train", "IM0001 is no image"),
    ],
)
def test_folders_that_are_no_classes(names, split, message):
    for name in names:
        kind = "PNG" if name.endswith("png") else "BMP"
        put(f"set/{name}", picture(np.zeros((2, 2), np.uint8), kind))
    with pytest.raises(ValueError, match=message):
        load("set", split=split)

"""A second file of labels, and a test split, meet the examples by name in every format."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal
from scipy.io import savemat
from writers import picture, put

from ibfast.datasets import load

ORDER = [5, 2, 1, 3, 0, 4]
ROWS = pd.DataFrame({"p": np.arange(6) + 0.5, "q": np.arange(6) ** 2 / 8, "label": list("abcdef")})
X, Y = ROWS[["p", "q"]].to_numpy(), list(ROWS.label)


def saved(name, table, form):
    return put(f"{name}.{form}", table.to_csv() if form == "csv" else table.to_parquet())


def check(found):
    assert_equal(found[1], np.array(Y)[found[0][:, 0].astype(int)])


@pytest.mark.parametrize("forms", [(a, b) for a in ("csv", "parquet") for b in ("csv", "parquet")])
@pytest.mark.parametrize("shuffled", [0, 1])
def test_the_default_index_of_pandas_names_rows(forms, shuffled):
    parts = [ROWS[["p", "q"]], ROWS[["label"]]]
    parts[shuffled] = parts[shuffled].iloc[ORDER]
    check(load(saved("x", parts[0], forms[0]), labels=saved("y", parts[1], forms[1])))


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("renumbered", [0, 1])
def test_rows_that_pandas_numbered_anew_go_by_order(form, renumbered):
    parts = [ROWS[columns].iloc[ORDER[:5]] for columns in (["p", "q"], ["label"])]
    parts[renumbered] = parts[renumbered].reset_index(drop=True)
    check(load(saved("x", parts[0], form), labels=saved("y", parts[1], form)))


@pytest.mark.parametrize("with_ids", [0, 1])
def test_parquet_s_unseen_row_numbers_are_no_ids(with_ids):
    parts = [ROWS[["p", "q"]], ROWS[["label"]]]
    parts[with_ids] = parts[with_ids].assign(id=ORDER)
    check(load(saved("x", parts[0], "parquet"), labels=saved("y", parts[1], "parquet")))


@pytest.mark.parametrize("name", ["ids_train", "train_ids", "sample_ids", "samples"])
def test_an_archive_names_its_examples(name):
    labels = put("y.csv", ROWS[["label"]].assign(id=list("uvwxyz"))[::-1].to_csv(index=False))
    np.savez("x.npz", x_train=X, x_test=X, test_ids=list("zyxwvu"), **{name: list("uvwxyz")})
    check(load("x.npz", labels=labels))
    assert list(load("x.npz", labels=labels, split="test")[1]) == Y[::-1]
    savemat("x.mat", {"X": X.T, name: np.array(list("uvwxyz"), object)})
    check(load("x.mat", labels=labels))


def test_names_that_cannot_be_read_matter_only_to_a_join():
    np.savez("x.npz", x=X, y=Y, ids=np.array(list("uvwxyz"), object))
    check(load("x.npz"))
    with pytest.raises(ValueError, match="pickled"):
        load("x.npz", labels=saved("y", ROWS[["label"]].set_axis(list("zyxwvu")), "csv"))


@pytest.mark.parametrize("first", [2, 101])
def test_ids_that_disagree_do_not_go_by_order(first):
    path = put("x.csv", ROWS[["p", "q"]].assign(id=range(1, 7)).to_csv(index=False))
    labels = ROWS[["label"]].assign(PassengerId=range(first, first + 6))
    with pytest.raises(ValueError, match=r"no row|examples' names"):
        load(path, labels=put("y.csv", labels.to_csv(index=False)))


@pytest.mark.parametrize(("folder", "split"), [("set", "test"), ("set/test", "train")])
def test_test_images_do_not_get_the_training_labels(folder, split):
    for name in ("train/0.png", "train/1.png", "test/0.png", "test/1.png"):
        put(f"set/{name}", picture(np.zeros((2, 2), np.uint8)))
    labels = put("y.csv", "path,label\ntrain/0.png,a\ntrain/1.png,b\n")
    assert list(load("set", labels=labels)[1]) == ["a", "b"]
    with pytest.raises(ValueError, match="examples' names"):
        load(folder, labels=labels, split=split)


@pytest.mark.parametrize("header", ["", "label\n"])
@pytest.mark.parametrize("labels", [["Stage 1", "Stage 2"] * 3, ["1 star", "2 stars"] * 3])
def test_a_label_keeps_its_number(header, labels):
    np.save("x.npy", X)
    assert list(load("x.npy", labels=put("y.txt", header + "\n".join(labels)))[1]) == labels


@pytest.mark.parametrize("path", ["x.npy", "x.csv"])
def test_options_reach_the_labels(path):
    np.save("x.npy", X)
    put("x.csv", ROWS[["p", "q"]].to_csv(index=False))
    y = pd.Series([1, 0, 0, 1, 1, 0])
    labels = put("y.csv", y.to_csv(index=False))
    with pytest.raises(ValueError, match=r"7 labels for 6 examples.*header=True"):
        load(path, labels=labels)
    assert_equal(load(path, labels=labels, header=True), (X, y.to_numpy()))
    with pd.ExcelWriter("y.xlsx") as book:
        for sheet, labels in (("old", 1 - y), ("new", y)):
            labels.to_frame("label").assign(id=1).to_excel(book, sheet_name=sheet, index=False)
    assert_equal(load(path, labels="y.xlsx", sheet="new"), (X, y.to_numpy()))


def splits(train, test):
    with pd.ExcelWriter("a.xlsx") as book:
        for split, part in (("train", train), ("test", test)):
            part.to_excel(book, sheet_name=f"{split.title()}ing", index=False)
            put(f"hub/{split}.parquet", part.to_parquet())
            put(f"a_{split.upper()}.csv", part.to_csv(index=False))
    return "a.xlsx", "hub", "a_TRAIN.csv"


def test_a_column_of_one_split_alone_does_not_hide_the_order():
    for path in splits(ROWS.assign(z="z"), ROWS.iloc[:, ::-1].assign(note="n")):
        assert_equal(load(path, split="test", ignore=["note"]), (X, Y))


def test_a_test_column_that_training_lacks_is_refused():
    for path in splits(ROWS, ROWS.rename(columns={"p": "q", "q": "r"})):
        with pytest.raises(ValueError, match="lacks the test split's columns 'r'"):
            load(path, split="test")


def test_a_word_in_a_part_s_name_drops_no_part():
    put("set/blood_2021.parquet", ROWS.to_parquet())
    put("set/blood_test_2020.parquet", ROWS.to_parquet())
    with pytest.raises(ValueError, match="may be a split or a part"):
        load("set")


def test_parts_may_have_whole_and_real_numbers():
    put("set/0.parquet", ROWS.assign(q=1).to_parquet())
    put("set/1.parquet", ROWS.to_parquet())
    assert_equal(load("set")[0][:, 1], [*[1] * 6, *ROWS.q])


def test_libsvm_files_in_the_folders_of_splits_share_their_features():
    put("set/train/d.svm", "1 0:1 2:3\n")
    assert_equal(load(put("set/test/d.svm", "1 1:5\n"))[0], [[0, 5, 0]])


@pytest.mark.parametrize("name", ["test", "Test data"])
def test_a_lone_sheet_is_not_its_own_test_split(name):
    ROWS.to_excel("a.xlsx", sheet_name=name, index=False)
    check(load("a.xlsx"))
    with pytest.raises(ValueError, match="no test examples"):
        load("a.xlsx", split="test")


@pytest.mark.parametrize("header", ["species", "label", None])
@pytest.mark.parametrize("form", ["csv", "txt", "xlsx"])
def test_an_empty_row_among_labels_shifts_none(header, form):
    np.save("x.npy", X)
    labels = pd.Series(["a", "b", None, "a", "b", "b"], name=header)
    labels.to_excel("y.xlsx", index=False, header=bool(header))
    put("y.csv", text := labels.to_csv(index=False, header=bool(header)))
    put("y.txt", text.replace('""', ""))
    options = {"labels": f"y.{form}"}
    if header == "species" and form != "csv":  # which may be a first label, beside a stray blank
        with pytest.raises(ValueError, match="header=True"):
            load("x.npy", missing="drop", **options)
        options["header"] = True
    with pytest.raises(ValueError, match=rf"row {3 + bool(header)}\b.* label.*--missing drop"):
        load("x.npy", **options)
    with pytest.warns(UserWarning, match="dropped 1 of 6"):
        found = load("x.npy", missing="drop", **options)
    assert_equal(found, (np.delete(X, 2, 0), list("ababb")))


@pytest.mark.parametrize("at", [0, 5])
@pytest.mark.parametrize("labels", [pd.Series(list("ababab"), name="kind"), ROWS.label])
def test_a_first_or_last_label_may_be_missing(labels, at):
    np.save("x.npy", X)
    path = put("y.csv", labels.mask(labels.index == at).to_csv(index=False))
    with pytest.warns(UserWarning, match="dropped 1 of 6"):
        found = load("x.npy", labels=path, missing="drop")
    assert_equal(found, (np.delete(X, at, 0), list(labels.drop(at))))


def test_an_example_without_values_shifts_no_label():
    path = put("x.csv", ROWS[["p", "q"]].mask(ROWS.label == "b").to_csv(index=False))
    np.save("y.npy", Y)
    gapped = put("y.csv", ROWS[["label"]].mask(ROWS.label == "c").to_csv(index=False))
    for labels, left in (("y.npy", "acdef"), (gapped, "adef")):
        with pytest.raises(ValueError, match=r"row \d.*--missing drop"):
            load(path, labels=labels)
        with pytest.warns(UserWarning, match="of 6 rows"):
            check(found := load(path, labels=labels, missing="drop"))
        assert list(found[1]) == list(left)


def test_empty_rows_that_stand_for_nothing_are_passed_over():
    rows = ROWS[["p", "q"]].to_csv(index=False).replace("\n1.5", "\n\n1.5")
    path = put("x.csv", rows + ",\n")
    for text in ("label\na\nb\n \nc\nd\ne\nf\n \n", "kind\n\na\nb\nc\nd\ne\nf\n\n"):
        assert_equal(load(path, labels=put("y.csv", text)), (X, Y))


@pytest.mark.parametrize("first", [0, 1])
def test_row_numbers_do_not_cover_for_a_wrong_id(first):
    ids, index = np.arange(6) * 11, range(first, first + 6)
    path = put("x.csv", ROWS[["p", "q"]].assign(id=ids).set_axis(index).to_csv())
    for wrong, message in ((ids == 22, "is for '22'"), (1, "examples' names")):
        labels = ROWS[["label"]].assign(id=ids + wrong).iloc[ORDER].set_axis(index)
        with pytest.raises(ValueError, match=message):
            load(path, labels=put("y.csv", labels.to_csv()))


def test_r_s_row_numbers_are_not_the_names_of_images():
    for number in (1, 2, 3):
        put(f"set/{number}.png", picture(np.full((2, 2), number, np.uint8)))
    labels = put("y.csv", '"","image","label"\n"1",3,"c"\n"2",1,"a"\n"3",2,"b"\n')
    assert list(load("set", labels=labels)[1]) == list("abc")
    for text in ("id,file,label\n1,3.png,c\n2,1.png,a\n3,4.png,b\n", "3.png,1\n1.png,0\n"):
        with pytest.raises(ValueError, match=r"is for '2\.png'"):
            load("set", labels=put("y.csv", text))
    with pytest.raises(ValueError, match=r"row 1.*'4\.png'"):
        load("set", labels=put("y.csv", "4.png,1\n1.png,0\n2.png,1\n3.png,0\n"))


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_feature_that_both_files_have_names_the_examples(form):
    rows = ROWS.assign(userid=[11, 25, 38, 40, 57, 63])
    path = saved("x", rows[["p", "q", "userid"]], form)
    check(load(path, labels=saved("y", rows.iloc[ORDER, 2:].reset_index(drop=True), "csv")))
    scaled = saved("x", rows[["p", "q"]] + 0.25, form)
    check(load(scaled, labels=saved("y", rows, "csv")))


@pytest.mark.parametrize("ignore", [["subject", "trial"], []])
def test_names_that_repeat_do_not_hide_others_that_disagree(ignore):
    rows = ROWS.assign(subject=[1, 1, 1, 2, 2, 2], trial=[1, 2, 3] * 2)
    path = put("x.csv", rows.drop(columns="label").to_csv(index=False))
    options = {"labels": "y.csv", "ignore": ignore}
    put("y.csv", rows.iloc[:, 2:].to_csv(index=False))
    check(load(path, **options))
    put("y.csv", rows.iloc[[1, 0, 2, 3, 4, 5], 2:].to_csv(index=False))
    with pytest.raises(ValueError, match="each once"):
        load(path, **options)


def test_names_are_not_taken_for_labels():
    np.save("x.npy", X)
    labels = put("y.csv", "".join(f"{name}.wav,{at % 2}\n" for at, name in enumerate(Y)))
    table = put("a.csv", "".join(f"{name},{at}.5,{at % 2}\n" for at, name in enumerate(Y)))
    ages = put("ages.csv", "".join(f"{name}.wav,{at}.5\n" for at, name in enumerate(Y)))
    for path, options in (("x.npy", {"labels": labels}), ("x.npy", {"labels": ages}), (table, {})):
        with pytest.raises(ValueError, match="label="):
            load(path, **options)
    assert list(load("x.npy", labels=labels, label=1)[1]) == [0, 1] * 3


def test_a_second_file_of_labels_costs_no_feature():
    path = put("x.csv", ROWS[["p", "q"]].set_axis(["p", "class"], axis=1).to_csv(index=False))
    labels = put("y.csv", "survived\n" + "0\n1\n" * 3)
    with pytest.raises(ValueError, match=r"'class' may be a feature.*ignore=\['class'\]"):
        load(path, labels=labels)
    for label in ("survived", 0, -1):
        assert_equal(load(path, labels=labels, label=label)[0], X)


@pytest.mark.parametrize(
    "top", ["", "label\n", 'Birds\n""\nLabel\n', "Site: A\nYear: one\nclass\n"]
)
@pytest.mark.parametrize("end", ["", ",", ";"])
def test_one_column_of_words_under_a_title_or_before_a_delimiter(top, end):
    np.save("x.npy", X)
    text = (top + "\n".join(Y) + "\n").replace("\n", end + "\n")
    assert list(load("x.npy", labels=put("y.csv", text))[1]) == Y


def test_a_first_label_that_is_a_number_is_no_header():
    np.save("x.npy", X[:5])
    with pytest.warns(UserWarning, match="dropped 1 of 5"):
        found = load("x.npy", labels=put("y", "0.25\nNA\n\n0.75\n1.25\n3.25\n"), missing="drop")
    assert list(found[1]) == [0.25, 0.75, 1.25, 3.25]
    with pytest.raises(ValueError, match="6 labels for 5 examples"):
        load("x.npy", labels=put("y", "0.25\nNA\n0.5\n0.75\n1.25\n3.25\n"), missing="drop")


@pytest.mark.parametrize("other", [[1.5, 2.5, 3.5, 4.5, 5.5, 6.5], [0.5, 1.5, 2.5, 3.5, 1.5, 1.5]])
def test_a_measurement_that_both_files_have_may_differ(other):
    path = put("x.csv", ROWS[["p", "q"]].to_csv(index=False))
    check(load(path, labels=put("y.csv", ROWS.assign(p=other)[["p", "label"]].to_csv(index=False))))


@pytest.mark.parametrize("names", [[f"s{at}" for at in (0, 2, 3, 4, 5, 6)], list("uvwxyz")])
def test_ids_under_two_titles_must_agree(names):
    ids = [f"s{at}" for at in range(6)]
    path = put("x.csv", ROWS[["p", "q"]].assign(id=ids).to_csv(index=False))
    with pytest.raises(ValueError, match=r"is for 's1'|examples' names"):
        load(path, labels=put("y.csv", ROWS[["label"]].assign(sample=names).to_csv(index=False)))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ([f"TCGA.{at}" for at in range(6)], [f"TCGA-{at}" for at in range(6)]),
        (pd.date_range("2020", periods=6), pd.date_range("2020", periods=6)),
    ],
)
def test_names_as_two_programs_spell_them(ours, theirs):
    path = saved("x", ROWS[["p", "q"]].set_axis(ours), "parquet")
    check(load(path, labels=saved("y", ROWS[["label"]].set_axis(theirs).iloc[ORDER], "csv")))


def test_ids_without_a_header_or_under_one_of_numbers():
    rows = ROWS.assign(id=[101, 205, 309, 411, 412, 650])
    path = put("x.csv", rows[["id", "p"]].to_csv(index=False, header=False))
    labels = put("y.csv", rows.iloc[ORDER][["id", "label"]].to_csv(index=False, header=False))
    assert list(load(path, labels=labels)[1]) == Y
    path = put("x.csv", rows[["id", "p"]].to_csv(index=False))
    labels = put("y.csv", pd.Series(range(6), rows.id).iloc[ORDER].to_csv())
    assert list(load(path, labels=labels)[1]) == list(range(6))


@pytest.mark.parametrize("name", [None, "species"])
def test_the_header_that_pandas_gives_a_series(name):
    np.save("x.npy", X)
    labels = put("y.csv", pd.Series([1, 1, 0, 2, 0, 1], name=name).to_csv())
    assert list(load("x.npy", labels=labels)[1]) == [1, 1, 0, 2, 0, 1]


@pytest.mark.parametrize("labels", [Y, list(range(6))])
def test_labels_on_another_sheet(labels):
    with pd.ExcelWriter("a.xlsx") as book:
        ROWS[["p", "q"]].to_excel(book, sheet_name="features", index=False)
        pd.DataFrame({"label": labels}).to_excel(book, sheet_name="Labels", index=False)
    assert_equal(load("a.xlsx", labels="a.xlsx"), (X, labels))


@pytest.mark.parametrize("name", ["p{0}/0", "s{0}.left", "1.{0}.0", "train/{0}"])
def test_images_whose_names_have_folders_or_points(name):
    for at in range(3):
        put(f"set/{name.format(at)}.png", picture(np.full((2, 2), at, np.uint8)))
    rows = "".join(f"{name.format(at)},{at}\n" for at in (2, 0, 1))
    rows += "test/0,7\n" * name.startswith("train")
    assert list(load("set", labels=put("y.csv", "file,label\n" + rows))[1]) == [0, 1, 2]


def test_no_examples_for_a_file_of_labels():
    np.save("x.npy", np.zeros((0, 3)))
    with pytest.raises(ValueError, match="one example per row"):
        load("x.npy", labels=put("y.csv", "label\na\nb\n"))

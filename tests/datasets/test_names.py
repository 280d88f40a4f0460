"""Things that have names are matched by name, never by order."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal
from writers import frame, picture, put

from ibfast.datasets import load

NUMBERS = np.random.default_rng(0).permutation(np.arange(1, 13))
KINDS = np.array(["cat", "dog", "owl"])


def images(name="set/{}.png", numbers=NUMBERS):
    """Each image shows its number."""
    for number in numbers:
        put(name.format(number), picture(np.full((2, 2), number, np.uint8)))


def table(name="{}.png", numbers=NUMBERS):
    return pd.DataFrame({"file_name": map(name.format, numbers), "label": KINDS[numbers % 3]})


def check(found, count=12):
    assert len(found[0]) == count
    assert_equal(found[1], KINDS[found[0][:, 0, 0] % 3])


@pytest.mark.parametrize(
    "name", ["{}.png", "{}", "{:04}", "{}.jpg", "data/set/{}.png", "C:\\{}.png"]
)
def test_images_meet_their_labels_by_name(name):
    images()
    check(load("set", labels=put("labels.csv", table(name).to_csv(index=False))))


@pytest.mark.parametrize(
    "save",
    [
        lambda rows: rows.to_csv(),
        lambda rows: "Labels\nchecked twice\n\n" + rows.to_csv(index=False),
        lambda rows: "sep=,\n" + rows.to_csv(index=False),
        lambda rows: rows.to_csv(index=False, header=False),
        lambda rows: rows.to_csv(index=False, header=["image", "breed"]),
        lambda rows: rows.iloc[:, ::-1].assign(id=range(1, 13)).to_csv(index=False, sep=";"),
        lambda rows: rows.set_index("file_name").to_parquet(),
    ],
)
def test_forms_of_a_table_of_labels(save):
    images()
    check(load("set", labels=put("set/labels", save(table()))))


def test_a_list_of_files_and_labels_with_spaces_and_in_capitals():
    images("set/img{}.png")
    rows = table("IMG{}.PNG").to_csv(sep=" ", header=False, index=False)
    check(load("set", labels=put("y.txt", rows)))


def test_one_hot_labels_by_name():
    images()
    found = load("set", labels=put("y", pd.get_dummies(table(), columns=["label"]).to_csv()))
    assert_equal(found[1], found[0][:, 0, 0] % 3)


def test_of_two_columns_that_match_the_id_wins_or_it_is_a_doubt():
    images()
    rows = table("{}").assign(rank=range(1, 13)).iloc[:, [2, 0, 1]]
    check(load("set", labels=put("y", rows.to_csv(index=False))))
    with pytest.raises(ValueError, match="'rank' and column 'photo' may each name the examples"):
        load("set", labels=put("y", rows.to_csv(index=False, header=["rank", "photo", "label"])))


def test_names_in_archives_and_in_parquet_images():
    order = np.arange(1, 13)
    pixels = np.uint8(order[:, None, None] * np.ones((2, 2)))
    cells = [{"bytes": picture(one), "path": f"{one[0, 0]}.png"} for one in pixels]
    put("x.parquet", pd.DataFrame({"image": cells}).to_parquet())
    np.savez("x.npz", x=pixels, ids=order)
    np.savez("y.npz", y=KINDS[NUMBERS % 3], names=[f"{number}.png" for number in NUMBERS])
    images("set/{:02}.png")
    for examples in ("x.parquet", "x.npz", "set"):
        for labels in ("y.npz", put("y.csv", table().to_csv(index=False))):
            check(load(examples, labels=labels))


def test_ids_count_as_names_if_they_are_features_or_lack_a_partner():
    put("x", "id,a\n" + "".join(f"{number},0.5\n" for number in range(1, 13)))
    rows = table("{}").set_axis(["id", "label"], axis=1)
    X, y = load("x", labels=put("y", rows.to_csv(index=False)), index=False)
    assert_equal(y, KINDS[X[:, 0].astype(int) % 3])
    with pytest.raises(ValueError, match="no row, or more than one, is for '1'"):
        load("x", labels=put("y", table("{}", NUMBERS + 1).to_csv(index=False)))


def test_equal_names_in_two_folders():
    for number in NUMBERS:
        put(f"set/{number % 2}/{number // 2}.png", picture(np.full((2, 2), number, np.uint8)))
    rows = table().assign(file_name=[f"{number % 2}/{number // 2}.png" for number in NUMBERS])
    check(load("set", labels=put("y", rows.to_csv(index=False))))


@pytest.mark.parametrize(
    ("numbers", "message", "left"),
    [
        (NUMBERS[NUMBERS != 7], r"no row.*'7\.png'", 11),
        (np.append(NUMBERS, 7), r"more than one.*'7\.png'", 11),
        (np.append(NUMBERS, 13), r"row 14.*'13\.png'", 12),
    ],
)
def test_names_without_a_partner(numbers, message, left):
    images()
    put("y", table(numbers=numbers).to_csv(index=False))
    with pytest.raises(ValueError, match=message):
        load("set", labels="y")
    with pytest.warns(UserWarning, match="dropped"):
        check(load("set", labels="y", missing="drop"), left)


def test_labels_without_names_need_files_in_one_order():
    images()
    np.save("y.npy", KINDS[np.arange(1, 13) % 3])
    for path in ("y.npy", put("a", table().label.to_csv()), put("b", table("x{}").to_csv())):
        with pytest.raises(ValueError, match="a column of the examples' names"):
            load("set", labels=path, missing="drop")
    images("padded/{:02}.png")
    check(load("padded", labels="y.npy"))


@pytest.mark.parametrize("save", [pd.DataFrame.to_csv, pd.DataFrame.to_parquet])
@pytest.mark.parametrize("name", ["id", None])
def test_two_tables_meet_by_their_index(save, name):
    X = np.random.default_rng(0).normal(size=(12, 2))
    rows = frame(X, NUMBERS % 3).set_axis(pd.Index(NUMBERS * 7, name=name))
    put("x", save(rows.drop(columns="label")))
    assert_equal(load("x", labels=put("y", save(rows[["label"]].sort_index()))), (X, NUMBERS % 3))
    with pytest.raises(ValueError, match="names, such as"):
        load("x", labels=put("y", save(rows[["label"]].rename(lambda at: at + 1))))


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("training_set", "test_set"),
        ("training_set/training_set", "test_set/test_set"),
        ("seg_train", "seg_test"),
        ("TrainImages", "ValImages"),
        ("Training Data", "validation-data"),
    ],
)
def test_folders_of_splits(train, test):
    for kind in ("cat", "dog"):
        images(f"set/{train}/{kind}/{{}}.png", [1, 2])
        images(f"set/{test}/{kind}/{{}}.png", [3])
    images("set/single_prediction/{}.png", [4])
    assert load("set")[1].tolist() == ["cat", "cat", "dog", "dog"]
    assert_equal(load("set", split="test"), (np.full((2, 2, 2), 3), ["cat", "dog"]))


@pytest.mark.parametrize("layout", ["fold{0}/kind{1}", "kind{1}/{2}"])
def test_two_levels_that_may_each_be_the_classes(layout):
    for a, b in np.ndindex(2, 2):
        images("set/" + layout.format(a, b, ["train", "test"][a]) + "/{}.png", [1])
    with pytest.raises(ValueError, match="the classes may be"):
        load("set")


def test_parquet_parts():
    rows = frame(np.random.default_rng(0).normal(size=(12, 2)), np.repeat(KINDS, 4))
    expected = rows.iloc[:, :2].to_numpy(), rows.label.tolist()
    put("hub/data/train-00000-of-00002.parquet", rows[:6].to_parquet(index=False))
    put("hub/data/train-00001-of-00002.parquet", rows.iloc[6:, ::-1].to_parquet(index=False))
    put("hub/data/test-00000-of-00001.parquet", rows[:2].to_parquet(index=False))
    assert_equal(load("hub"), expected)
    assert len(load("hub", split="test")[0]) == 2
    rows.to_parquet("hive", partition_cols=["label"], index=False)
    put("hive/_SUCCESS", "")
    put("hive/_temporary/label=cat/0.parquet", rows.iloc[:, :2].to_parquet(index=False))
    next(Path("hive/label=dog").iterdir()).rename("hive/label=dog/000000_0")  # as Hive names them
    assert_equal(load("hive"), expected)
    put("hive/other.parquet", rows.assign(more=1).to_parquet())
    with pytest.raises(ValueError, match="differ in columns"):
        load("hive")


@pytest.mark.parametrize("first", [[1.5, 2.5, 0.5], [7, 3, 5]])
def test_a_last_column_without_a_name_shifts_no_names(first):
    rows = pd.DataFrame({"a": first, "b": [2, 9, 4], "label": [0, 1, 0], "": [5, 5, 6]})
    rows.to_excel("a.xlsx", index=False)
    for path in ("a.xlsx", put("a.csv", rows.to_csv(index=False))):
        with pytest.raises(ValueError, match="row 2 has 4 cells; expected 3, with a name for each"):
            load(path)


def test_measurements_are_no_row_names():
    with pytest.raises(ValueError, match="row 2 has 4 cells"):
        load(put("a", "a,b,label\n1.5,2,0,5\n2.5,9,1,5\n"))


def test_a_named_index_that_pandas_stores_as_a_range():
    rows = frame(X := np.random.default_rng(0).normal(size=(12, 2)), NUMBERS % 3)
    rows.index = pd.RangeIndex(1, 13, name="id")
    put("x", rows.drop(columns="label").to_parquet())
    put("y", rows[["label"]].loc[NUMBERS].to_parquet())
    assert_equal(load("x", labels="y"), (X, NUMBERS % 3))
    assert_equal(load(put("a", rows.to_parquet()), label=-1), (X, NUMBERS % 3))


def test_a_test_split_has_the_training_split_s_order_of_columns():
    rows = frame(X := np.random.default_rng(0).normal(size=(12, 3)).round(3), NUMBERS % 3)
    with pd.ExcelWriter("a.xlsx") as book:
        for split, part in (("train", rows), ("test", rows.iloc[:, ::-1])):
            part.to_excel(book, sheet_name=split, index=False)
            put(f"hub/{split}.parquet", part.to_parquet())
            put(f"a_{split.upper()}.csv", part.to_csv(index=False))
    for path in ("a.xlsx", "hub", "a_TRAIN.csv"):
        assert_equal(load(path, split="test"), (X, NUMBERS % 3))


@pytest.mark.parametrize("other", ["dev", "unsupervised-00000-of-00001", "holdout/0"])
def test_parts_of_other_splits_do_not_join_the_training_parts(other):
    put("hub/train.parquet", frame([[1.5], [2.5]], [0, 1]).to_parquet())
    put(f"hub/{other}.parquet", frame([[3.5]], [-1]).to_parquet())
    assert load("hub")[1].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["en/train-0.parquet", "de/train-0.parquet"], "several data sets.*de, en"),
        (["en/train/0.parquet", "de/train/0.parquet"], "several data sets.*de, en"),
        (["part-0.parquet", "part-1.parquet", "_delta_log/0.checkpoint.parquet"], "Delta"),
    ],
)
def test_parts_that_are_no_one_table(names, message):
    for name in names:
        put(f"hub/{name}", frame([[1.5], [2.5]], [0, 1]).to_parquet())
    with pytest.raises(ValueError, match=message):
        load("hub")


def test_r_s_names_for_rows_that_were_drawn_twice():
    assert_equal(load(put("a", "a,label\n3,1.5,0\n3.1,1.5,0\n8,2,1\n"))[0], [[1.5], [1.5], [2]])


def test_the_first_training_part_orders_a_test_split_s_columns():
    table = frame(np.array([[1.5, 3.5], [2.5, 4.5]]), [0, 1])
    put("set/train-0.parquet", table.to_parquet())
    put("set/train-1.parquet", table.to_parquet()[:100])
    put("set/test-0.parquet", table.iloc[:, ::-1].to_parquet())
    assert_equal(load("set", split="test"), ([[1.5, 3.5], [2.5, 4.5]], [0, 1]))


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("column", [0, -1])
def test_gaps_in_the_training_split_do_not_hide_its_order_of_columns(kind, column):
    test = frame(X := np.array([[1.5, 3.5], [2.5, 4.5]]), [0, 1])
    train = pd.concat([test.astype(float)] * 5002)
    train.iloc[:-2, column] = np.nan
    parts = {"train-0": train[:-2], "train-1": train[-2:], "test-0": test.iloc[:, ::-1]}
    for name, part in parts.items():
        put(f"parquet/{name}.parquet", part.to_parquet(index=False))
    for name, part in {"TRAIN": train, "TEST": parts["test-0"]}.items():
        put(f"csv/a_{name}.csv", part.to_csv(index=False))
    assert_equal(load(kind, split="test", missing="drop"), (X, [0, 1]))

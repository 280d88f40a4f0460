"""No example, class, page, band, bit or digit is dropped, merged or rescaled unasked."""

import struct
import unicodedata
import zlib
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_equal
from PIL import Image, features
from writers import TABLES, WITH_WORDS, WRITERS, frame, picture, put

from ibfast.datasets import load

X = np.array([[1.5, -2.25], [0.125, 3], [4.5, 0.5], [-7, 0.25], [2.5, 8], [-4.75, -1]])
y = [1, 0, 1, 0, 1, 0]
RGB = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)


@pytest.mark.parametrize("form", [form for form in WRITERS if form != "xlsx"])
def test_large_labels_stay_apart(form):
    labels = [2**60 + label for label in y]
    path = WRITERS[form](X, labels)
    assert load(path)[1].tolist() == labels
    assert_equal(load(path, classes=[str(2**60 + 1)])[0], X[::2])


def test_a_feature_does_not_lose_digits():
    table = frame(X, y).assign(f1=2**60 + np.array(y))
    np.save("a.npy", table.astype(int))
    for path in (put("a.csv", table.to_csv()), put("a.parquet", table.to_parquet()), "a.npy"):
        with pytest.raises(ValueError, match=r"holds '1152921504606846977'.*exactly"):
            load(path, label=-1)


@pytest.mark.parametrize("form", WITH_WORDS)
def test_labels_that_look_alike_are_one_class(form):
    other = "é" if form == "german" else unicodedata.normalize("NFD", "é")
    labels = ["barn owl", "barn\xa0owl", "barn owl ", "é", other, "é"]
    assert load(WRITERS[form](X, labels))[1].tolist() == ["barn owl"] * 3 + ["é"] * 3


def test_invisible_marks_make_no_class():
    assert load(WRITERS["csv"](X, ["owl", "o\xadwl", "owl\u200e"] * 2))[1].tolist() == ["owl"] * 6


@pytest.mark.parametrize("form", ["csv", "parquet", "npz"])
def test_an_empty_label_is_missing(form):
    with pytest.raises(ValueError, match="--missing drop"):
        load(WRITERS[form](X, ["u", "v", ""] * 2))


def test_a_packed_image_does_not_vanish_from_its_class():
    put("set/a/1.png", picture(RGB))
    with pytest.raises(ValueError, match=r"2\.png\.gz"):
        load(put("set/a/2.png.gz", "packed").partition("/")[0])


def test_folders_that_look_alike_are_one_class():
    for name in ("barn owl", "barn\xa0owl"):
        put(f"set/{name}/1.png", picture(RGB))
    assert load("set")[1].tolist() == ["barn owl"] * 2


@pytest.mark.parametrize("form", ["csv", "arff", "ts"])
def test_a_wrong_code_page_merges_no_classes(form):
    path = WRITERS[form](X, labels := ["Pará", "Par"] * 3)
    put(path, Path(path).read_text("utf-8").encode("cp850"))
    with pytest.raises(ValueError, match="encoding="):
        load(path)
    assert load(path, encoding="cp850")[1].tolist() == labels


def test_single_quotes_are_no_part_of_a_cell():
    assert_equal(load(put("a", "'a','label'\n'1.5','1'\n2,'-1'\n")), ([[1.5], [2]], [1, -1]))
    assert load(put("a", "a,label\n1,'no'\n2,no\n"))[1].tolist() == ["no", "no"]


@pytest.mark.parametrize("at", [0, 3, 6])
@pytest.mark.parametrize("cells", [["#REF!"] * 3, ["#DIV/0!"], [1, 2, "#VALUE!"], ["#N/A"] * 3])
def test_a_row_of_errors_is_refused(at, cells):
    rows = frame(X, ["u", "v"] * 3).to_numpy().tolist()
    rows.insert(at, cells)
    text = "".join(",".join(map(str, row)) + "\n" for row in rows)
    for header in ("a,b,label\n", ""):
        with pytest.raises(ValueError, match=f"row {at + 1 + bool(header)}.*{cells[-1]}"):
            load(put("a.csv", header + text), label=-1)
    if at == 3 and cells[1:] == cells[:1] * 2:
        pd.DataFrame(rows).to_excel("a.xlsx", header=["a", "b", "label"], index=False)
        with pytest.raises(ValueError, match=f"row 5.*{cells[-1]}"):
            load("a.xlsx")


@pytest.mark.parametrize("first", ["?,?,u", ",,u", "low,high,u"])
def test_an_example_without_numbers_is_neither_header_nor_units(first):
    body = frame(X, ["u", "v"] * 3).to_csv(index=False, header=False)
    with pytest.raises(ValueError, match="row 2"):
        load(put("a", f"a,b,label\n{first}\n{body}"))
    if "low" not in first:
        with pytest.raises(ValueError, match="row 1"):
            load(put("a", f"{first}\n{body}"), label=-1)


def test_arrays_saved_in_a_row_are_refused():
    with open("x.npy", "wb") as file:
        np.save(file, X)
        np.save(file, X)
    with pytest.raises(ValueError, match="several arrays"):
        load("x.npy", label=0)


@pytest.mark.parametrize("form", [form for form in WRITERS if form != "parts"])
def test_a_missing_feature_is_an_error_in_every_format(form):
    path = WRITERS[form](holed := np.where(X == 3, np.nan, X), y)
    with pytest.raises(ValueError, match="--missing drop"):
        load(path)
    if form not in ("xlsx", "mat"):  # which take a process each
        assert_equal(load(path, missing="keep"), (holed, y))
        with pytest.warns(UserWarning, match="dropped 1 of 6"):
            assert_equal(load(path, missing="drop"), (np.delete(X, 1, 0), np.delete(y, 1)))


@pytest.mark.parametrize("form", ["csv", "parquet", "npz", "libsvm", "ts"])
def test_infinity_is_refused(form):
    with pytest.raises(ValueError, match="inf"):
        load(WRITERS[form](np.where(X == 3, np.inf, X), y), missing="keep")


def one(content, name="1.png"):
    """The image as it is read from a folder, and the same from a Parquet file."""
    put(f"set/a/{name}", content)
    table = pd.DataFrame({"image": [{"bytes": content, "path": None}], "label": [0]})
    found = load("set")[0][0]
    assert_equal(load(put("a.parquet", table.to_parquet()))[0][0], found)
    return found


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "WEBP"])
def test_strokes_on_a_transparent_ground_are_laid_on_white(mode):
    strokes = np.uint8(255 * (RGB[..., 0] > 128))
    image = Image.fromarray(np.dstack([0 * RGB, strokes]))
    if mode == "P":
        image = Image.frombytes("P", (6, 4), (strokes // 255).tobytes())
        image.putpalette([0] * 6)
        content = picture(image, transparency=0)
    else:
        content = (
            picture(image, mode, lossless=True) if mode == "WEBP" else picture(image.convert(mode))
        )
    assert (np.atleast_3d(one(content)) == 255 - strokes[..., None]).all()


def deep_png(kind, channels):
    def chunk(name, data):
        return (
            struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        )

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 16, kind, 0, 0, 0))
    data = chunk(b"IDAT", zlib.compress(b"\0" + b"\1\2" * channels))
    return b"\x89PNG\r\n\x1a\n" + head + data + chunk(b"IEND", b"")


def tiff(bands, bits=8, extra=0):
    """One pixel, with every tag's value in place."""
    tags = {256: 1, 257: 1, 258: bits, 259: 1, 262: 2, 273: 8, 277: bands, 278: 1, 279: 16}
    tags |= {338: extra} if bands > 3 else {}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    return b"II*\0\x18\0\0\0" + bytes(range(16)) + struct.pack("<H", len(tags)) + entries + bytes(4)


def pages(kind):
    return picture(RGB, kind, save_all=True, append_images=[Image.fromarray(255 - RGB)])


def test_the_tiff_of_these_tests_is_sound():
    assert one(tiff(3)).tolist() == [[[0, 1, 2]]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        *((deep_png(*form), "more than 8 bits") for form in [(2, 3), (4, 2), (6, 4)]),
        (tiff(3, 16), "more than 8 bits"),
        (b"P6 1 1 4095\n" + bytes(6), "more than 8 bits"),
        (tiff(4), "4 bands"),
        (tiff(4, extra=2), "4 bands"),
        (tiff(5), "bands"),
        (picture(Image.fromarray(RGB).convert("CMYK"), "TIFF"), "4 bands"),
        *((pages(kind), "2 pages") for kind in ("TIFF", "GIF", "PNG", "WEBP")),
        (picture(np.dstack([0 * RGB + 255, RGB[..., 0]])), "white on transparent"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_image_that_would_lose_something_is_refused(content, message):
    with pytest.raises(ValueError, match=rf"1\.png.*{message}"):
        one(content)


@pytest.mark.parametrize("largest", [15, 100, 255, 256, 4095, 65534, 65535])
@pytest.mark.parametrize("plain", [False, True])
def test_pgm_is_as_stored(largest, plain):
    values = np.linspace(0, largest, 300).astype(">u2" if largest > 255 else "u1")
    body = " ".join(map(str, values)).encode() if plain else values.tobytes()
    assert_equal(one(f"P{2 if plain else 5} 300 1 {largest}\n".encode() + body, "1.pgm"), [values])


@pytest.mark.parametrize("name", ["1.heic", "1.svg", "1.npy", "1.pdf"])
def test_a_class_that_cannot_be_read_does_not_vanish(name):
    put("set/a/1.png", picture(RGB))
    put(f"set/b/{name}", "other")
    with pytest.raises(ValueError, match=name):
        load("set")


def test_images_are_known_by_their_content_too():
    names = ["a/1.png", "b/subject.happy", "c/1"] + ["d/1.avif"] * (
        "avif" in features.get_supported()
    )
    for name in names:
        put(f"set/{name}", picture(RGB, "AVIF" if "avif" in name else "PNG"))
    assert load("set")[1].tolist() == [name[0] for name in names]


def test_an_image_beside_the_classes_lacks_a_label():
    for name in ("a/1.png", "b/1.png", "c.png"):
        put(f"set/{name}", picture(RGB))
    with pytest.raises(ValueError, match=r"c\.png is in no class"):
        load("set")
    with pytest.warns(UserWarning, match="dropped 1 of 3"):
        assert load("set", missing="drop")[1].tolist() == ["a", "b"]


def test_links_repeat_no_image():
    for name in ("set/a/1.png", "set/b/1.png", "elsewhere/1.png"):
        put(name, picture(RGB))
    links = {"a/up": "..", "a/top": "../..", "a/next": "../b", "b/same": ".", "c": "../elsewhere"}
    for link, target in links.items():
        Path("set", link).symlink_to(target)
    assert load("set")[1].tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("form", TABLES)
@pytest.mark.parametrize("word", ["Total", "Yhteensä"])
def test_a_row_of_totals_is_no_example(form, word):
    totals = np.vstack([np.abs(X), np.abs(X).sum(axis=0)])
    with pytest.raises(ValueError, match="looks like a total"):
        load(WRITERS[form](totals, ["u", "v"] * 3 + [word]))
    if form != "xlsx":
        with pytest.raises(ValueError, match="looks like a total"):
            load(WRITERS[form](totals[::-1], [word] + ["u", "v"] * 3))


def test_a_summary_is_known_by_its_word_unless_that_is_a_class():
    with pytest.raises(ValueError, match="row 7 looks like a total"):
        load(put("a", frame(X, y).set_axis([*"abcde", "Mean"]).to_csv()))
    assert len(load(WRITERS["csv"](X, ["good", "average"] * 3))[0]) == 6


def test_merged_labels_are_filled():
    (book := openpyxl.Workbook()).active.append(["a", "b", "label"])
    for row, label in zip(X.tolist(), ["u", None, None, "v", None, "w"], strict=True):
        book.active.append([*row, label])
    book.active.merge_cells("C2:C4")
    book.active.merge_cells("C5:C6")
    book.save("a.xlsx")
    assert_equal(load("a.xlsx"), (X, list("uuuvvw")))


@pytest.mark.parametrize("form", WRITERS)
def test_padded_codes_stay_apart(form):
    labels = ["7", "12", "7", "12", "7", "007"]
    assert load(WRITERS[form](X, labels))[1].tolist() == labels


def test_padded_codes_stay_apart_far_down_and_in_a_second_file():
    labels = ["7", "12"] * 5000 + ["07"]
    np.save("x.npy", np.ones((len(labels), 1)))
    assert load("x.npy", labels=put("y", "\n".join(labels)))[1].tolist() == labels


@pytest.mark.parametrize("form", ["csv", "libsvm"])
@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["1", "1.0", "+1", "1e2", "100", "100.00"], [1, 1, 1, 100, 100, 100]),
        (["007", "012", "1", "1.0", "007", "0"], [7, 12, 1, 1, 7, 0]),
        ([str(2**64 + at) for at in y], [str(2**64 + at) for at in y]),
        ([f"{2**53 + at}.0" for at in y], [f"{2**53 + at}.0" for at in y]),
    ],
)
def test_spellings_of_one_number_are_one_class(form, labels, expected):
    assert load(WRITERS[form](X, labels))[1].tolist() == expected


def test_a_trailing_zero_is_a_doubt_unless_the_labels_are_measured():
    path = WRITERS["csv"](X, labels := ["1.1", "1.10", "1.2"] * 2)
    with pytest.raises(ValueError, match=r"'1\.1' and '1\.10'.*decimal="):
        load(path)
    assert load(path, decimal=".")[1].tolist() == [1.1, 1.1, 1.2] * 2
    assert load(WRITERS["libsvm"](X, labels))[1].tolist() == [1.1, 1.1, 1.2] * 2
    prices = ["2.50", *(f"{at}.5" for at in range(17))]
    assert load(WRITERS["csv"](np.tile(X, (3, 1)), prices))[1].tolist() == [*map(float, prices)]


@pytest.mark.parametrize("error", ["#¡REF!", "#ЗНАЧ!", "#ÜBERLAUF!", "Err:502"])
def test_errors_in_other_languages_are_neither_comments_nor_classes(error):
    with pytest.raises(ValueError, match=f"row 3.*{error}"):
        load(put("a", f"a,b,label\n1,2,u\n{error}\n3,4,v\n"))
    with pytest.raises(ValueError, match=f"row 3.*{error}"):
        load(WRITERS["csv"](X, ["u", error, "v"] * 2))


@pytest.mark.parametrize("end", ["z", 'z"'])
@pytest.mark.parametrize("delimiter", ",\t")
def test_a_stray_quote_swallows_no_rows(end, delimiter):
    text = f'a,label,note\n1.5,u,w\n2.5,v,"x\n3.5,u,y\n4.5,v,{end}\n'.replace(",", delimiter)
    with pytest.raises(ValueError, match=r"row 3.*stray quote"):
        load(put("a", text), ignore=["note"])


def test_a_note_may_have_several_lines():
    text = 'a,label,note\n1.5,u,"seen\nred, green, blue"\n2.5,v,"at\n12"\n'
    assert_equal(load(put("a", text), ignore=["note"]), ([[1.5], [2.5]], ["u", "v"]))


@pytest.mark.parametrize("form", [*TABLES])
def test_a_subtotal_is_no_example(form):
    rows = np.insert(np.abs(X), 4, np.abs(X[:4]).sum(axis=0), axis=0)
    with pytest.raises(ValueError, match="looks like a total"):
        load(WRITERS[form](rows, [*"uuuu", "u Total", *"vv"]))


def test_a_summary_may_have_several_rows():
    with pytest.raises(ValueError, match="row 6 looks like a total"):
        load(WRITERS["csv"](X, ["u", "v", "u", "v", "Mean", "SD"]))


@pytest.mark.parametrize("first", ["<0.1,< 0.1", "5%,7 %", "$3,€4", "inf,-Inf"])
def test_an_example_of_near_numbers_is_no_row_of_units(first):
    body = frame(X, ["u", "v"] * 3).to_csv(index=False, header=False)
    with pytest.raises(ValueError, match="row 2, column 'a'"):
        load(put("a", f"a,b,label\n{first},w\n{body}"))


def test_a_label_without_features_is_no_title():
    body = frame(X, ["u", "v"] * 3).iloc[:, ::-1].to_csv(index=False, header=False)
    with pytest.raises(ValueError, match="row 1, column 2 is empty"):
        load(put("a", f"u,,\n{body}"))


ROW_FORMATS = {
    "a.libsvm": "1 1:{} 2:3\n0 1:2 2:5\n",
    "a.ts": "@problemName a\n@classLabel true 0 1\n@data\n{},3:1\n2,5:0\n",
}


@pytest.mark.parametrize("name", ROW_FORMATS)
def test_rows_lose_no_digit_of_a_feature(name):
    Path(name).write_text(ROW_FORMATS[name].format(-(2**60)))
    assert load(name)[0].tolist() == [[-(2**60), 3], [2, 5]]
    Path(name).write_text(ROW_FORMATS[name].format(-(2**60) - 1))
    with pytest.raises(ValueError, match="1152921504606846977; expected numbers that float64"):
        load(name)


@pytest.mark.parametrize("name", ROW_FORMATS)
def test_a_choice_of_label_is_not_passed_over(name):
    Path(name).write_text(ROW_FORMATS[name].format(7))
    assert load(name, label="class")[1].tolist() == [1, 0]
    with pytest.raises(ValueError, match="just one label"):
        load(name, label=1)


@pytest.mark.parametrize("form", TABLES)
@pytest.mark.parametrize("count", [2, 3])
def test_a_subtotal_of_few_rows_is_known_by_its_word(form, count):
    rows = np.insert(np.abs(X), count, np.abs(X[:count]).sum(axis=0), axis=0)
    labels = ["u"] * count + ["Subtotal"] + ["v"] * (6 - count)
    with pytest.raises(ValueError, match="looks like a total"):
        load(WRITERS[form](rows, labels))
    labels[count] = "u"
    assert_equal(load(WRITERS[form](rows, labels)), (rows, labels))


def test_a_feature_is_no_index_for_its_name_alone():
    rows = "1.5,20,a\n2.5,30,b\n3.5,10,a\n"
    assert load(put("a", "p,,label\n" + rows))[0].shape == (3, 2)
    with pytest.raises(ValueError, match="out of order"):
        load(put("a", "NO2,NO,label\n" + rows))


@pytest.mark.parametrize("word", ["n.d.", "refused", "<LOD"])
def test_an_example_without_results_is_no_row_of_units(word):
    with pytest.raises(ValueError, match="row 2"):
        load(put("a", f"p,q,label\n{word},{word},c\n5.5,22.1,0\n6.1,30.2,1\n"))


@pytest.mark.parametrize("foot", [["Mean", "SEM"], ["Mean", "SD", "Min", "Max"]])
def test_statistics_do_not_hide_a_summary(foot):
    rows = "".join(f"{at}.5,{word}\n" for at, word in enumerate([*"ababab", *foot]))
    with pytest.raises(ValueError, match="row 8 looks like a total"):
        load(put("a", "p,label\n" + rows))
    assert len(load(put("a", "p,label\n1.5,Rex\n2.5,Rex\n3.5,Max\n"))[1]) == 3


def test_a_value_does_not_slide_into_a_blank_between_spaces():
    with pytest.raises(ValueError, match=r"row 3.*Put NA"):
        load(put("a", "label p q\n0 1.5 2.5\n1     3.5\n0 4.5 5.5\n"), missing="keep")


def test_y_is_a_coordinate_even_if_x_is_ignored():
    with pytest.raises(ValueError, match="name the one with the labels"):
        load(put("a", "x,y,z,cluster\n1.5,2,3.5,0\n2.5,3,4.5,1\n"), ignore=["x"])


def test_a_rare_class_among_numbers_can_be_kept():
    path = put("a", "p,label\n" + "1.5,1\n2.5,2\n" * 3 + "3.5,3+\n")
    with pytest.raises(ValueError, match=r"like the others.*missing='keep'"):
        load(path)
    assert set(load(path, missing="keep")[1]) == {"1", "2", "3+"}


def test_rows_that_all_have_gaps_can_be_kept():
    path = put("a", "p,q,label\n1.5,,a\n,2.5,b\n")
    with pytest.raises(ValueError, match=r"Every row has a gap.*missing='keep'"):
        load(path)
    assert_equal(load(path, missing="keep")[0], [[1.5, np.nan], [np.nan, 2.5]])


def test_an_index_does_not_hide_a_total():
    table = frame(np.random.default_rng(0).random((6, 2)), [1, 2] * 3)
    table.loc[6] = table.sum()
    with pytest.raises(ValueError, match="row 8 looks like a total"):
        load(put("a", table.to_csv()))


def test_a_row_that_is_commented_out_makes_no_class():
    with pytest.raises(ValueError, match=r"row 3.*a comment"):
        load(put("a", "label,p,q\na,1.5,2\n# a,2.5,3\nb,3.5,4\n"))


@pytest.mark.parametrize("count", [2, 6])
def test_keeping_gaps_makes_no_example_of_a_header(count):
    path = put("a", "400,410,conc\n" + "".join(f"{at}.5,2.5,{at}.25\n" for at in range(count)))
    with pytest.raises(ValueError, match="header=True"):
        load(path, label=-1, missing="keep")
    assert len(load(path, label=-1, missing="keep", header=True)[1]) == count


def test_a_missing_image_or_one_hot_row_is_a_gap():
    images = [{"bytes": picture(RGB)}, None, {"bytes": picture(RGB + 2)}]
    put("a.parquet", pd.DataFrame({"image": images, "label": [0, 1, 1]}).to_parquet())
    np.savez("a.npz", x=[RGB, RGB + 1, RGB + 2], y=[[1, 0], [np.nan, np.nan], [0, 1]])
    for path, message in (("a.parquet", "row 2 has no image"), ("a.npz", "example 1, .* label")):
        with pytest.raises(ValueError, match=f"{message}.*--missing drop"):
            load(path, missing="keep")
        with pytest.warns(UserWarning, match="dropped 1 of 3"):
            assert_equal(load(path, missing="drop"), ([RGB, RGB + 2], [0, 1]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p,q,label\n1.5,2,a\n2.5,3,b\nSource: a survey\n", "row 4.*a note, delete it"),
        ("@relation r\n@attribute p real\n@attribute c {a}\n@data\n1,a,{2}\n", "has a weight"),
        ("X (m),Y,cluster\n1.5,2,0\n2.5,3,1\n", "name the one with the labels"),
    ],
)
def test_what_is_no_feature_or_label_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        load(put("a", text))


@pytest.mark.parametrize(
    "cell", ['"9,007,199,254,740,993"', "\u22129007199254740993", "9007199254740993.0"]
)
def test_no_spelling_of_a_whole_number_loses_a_digit(cell):
    with pytest.raises(ValueError, match="that float64 holds exactly"):
        load(put("a", f"p,q,label\n{cell},1.5,a\n2,2.5,b\n"))


def test_a_number_in_a_workbook_gains_no_digit():
    pd.DataFrame({"p": [1, 2, 4], 0.375: 1, "label": [0.125, "none", "0.125"]}).to_excel("a.xlsx")
    assert_equal(load("a.xlsx", ignore=["0.375"]), ([[1], [2], [4]], ["0.125", "none", "0.125"]))


def test_an_axis_is_only_for_arrays():
    for form in ("csv", "libsvm"):
        with pytest.raises(ValueError, match="no use for example_axis="):
            load(WRITERS[form](X, y), example_axis=-1)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("1.pgm", picture(RGB[..., 0], "PPM") * 2, "several frames"),
        ("1.tif", picture(RGB[..., 0].astype("u2"), "TIFF", tiffinfo={262: 0}), "white as zero"),
    ],
    ids=["pgm", "tiff"],
)
def test_frames_and_shades_that_would_be_lost(name, content, message):
    put(f"set/a/{name}", content)
    with pytest.raises(ValueError, match=message):
        load("set")

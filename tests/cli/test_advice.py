"""What a message about a data file advises works when it is copied, into Python or a shell."""

import ast
import io
import re
import shlex
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ibfast as ib
from ibfast.cli import main

X = np.array([[1.5, -2.25], [-0.125, 3], [4.5, 0.5], [-7, 0.25], [2.5, 8], [-4.75, -1]])
y = np.array([1, 0, 1, 0, 1, 0])
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "label": y})
NOTES = pd.Series(list("uvwxyz"))
CLEAN = FRAME.to_csv(index=False)
ARFF = "@relation r\n@attribute a real\n@attribute b real\n@attribute kind {0,1}\n@data\n"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def csv(*columns, header=False):
    return pd.concat(columns, axis=1).to_csv(index=False, header=header)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def workbook(**sheets):
    with pd.ExcelWriter(file := io.BytesIO(), engine="openpyxl") as book:
        for name, frame in sheets.items():
            frame.to_excel(book, sheet_name=name, index=False)
    return file.getvalue()


# Each file, with the values that only its owner knows, for advice that leaves them open.
CASES = {
    "text without a header": (csv(NOTES, FRAME, NOTES), {"label": 3}),
    "text beside an ignored column": (csv(FRAME, NOTES, NOTES), {"label": 2}),
    "names that need quotes": (FRAME.assign(**{"a note": NOTES, "-b": NOTES}).to_csv(), {}),
    "a name that repeats": (csv(FRAME, NOTES.rename("a"), header=True), {}),
    "positions as names": ("3,1,label,-x\n" + csv(FRAME, NOTES), {}),
    "an empty column": (FRAME.assign(c=np.nan).to_csv(), {}),
    "gaps": (CLEAN + "?,1,0\n1,NA,1\n1,2,\n", {}),
    "a gap in the first row": ("?,1,0\n" + csv(FRAME), {}),
    "gaps and text": (FRAME.assign(c=NOTES).to_csv(index=False) + "1,,0,u\n", {}),
    "gaps in ARFF": (ARFF + csv(FRAME) + "1,2,?\n?,2,0\n", {}),
    "gaps in Parquet": (FRAME.reindex(range(7)).to_parquet(), {}),
    "a label of NaN": (npz(x=[*X, X[0]], y=[*y, np.nan]), {}),
    "ragged lists": (FRAME.assign(c=[[1] * n for n in range(6)]).to_parquet(), {}),
    "two likely labels": (FRAME.assign(target=NOTES).to_csv(), {}),
    "no likely labels": (CLEAN.replace("label", "kind"), {"label": "kind"}),
    "labels under another name": (npz(x=X, kind=y), {"label": "kind"}),
    "one matrix": (npy(FRAME.to_numpy()), {"label": 2}),
    "no labels": (npy(X), {"labels": "y.npy"}),
    "a counter": (FRAME.rename_axis("t").to_csv(), {}),
    "serial numbers": (csv(pd.Series(10**6 + 7919 * np.arange(6) ** 2), FRAME), {}),
    "a named serial number": (
        FRAME.set_axis(pd.Index(range(9, 3, -1), name="case_id")).to_csv(),
        {},
    ),
    "an index that repeats": (FRAME.assign(id=y).to_csv(), {}),
    "numbers as names": ("0,1,2\n" + csv(FRAME), {"label": "2"}),
    "cp850": (CLEAN.replace("a,", "Güte,").encode("cp850"), {"encoding": "cp850"}),
    "GBK": (CLEAN.replace("label", "标签").encode("gbk"), {"encoding": "gbk", "label": "标签"}),
    "sheets": (workbook(**{"first run": FRAME, "other": -FRAME}), {}),
}
PYTHON = re.compile(r"""\b([a-z]+)=(\[.*?\]|'.*?'|".*?"|True|-?\d+|)(?= )""")
SHELL = re.compile(r"\((--[a-z]+)(?: or --no-[a-z]+)?(.*?)\)")


def advised(pattern, message, known):
    """The first advice that gives its value, or whose value is known."""
    for name, value in pattern.findall(message):
        name = name.removeprefix("--")
        if value or name in known or name in ("index", "header"):
            return name, value
    pytest.fail(f"no advice in: {message}")


@pytest.mark.parametrize("case", CASES)
def test_advice_can_be_followed(case, capsys):
    content, known = CASES[case]
    Path("data").write_bytes(content.encode() if isinstance(content, str) else content)
    np.save("y.npy", y)
    options, words = {}, ["train", "data", "--net", "fc", "--steps", "5", "--out", "o"]
    for _ in range(4):
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*dropped . of . rows")
                found = ib.datasets.load("data", **options)
            break
        except (ValueError, UserWarning) as error:
            name, value = advised(PYTHON, str(error), known)
        options[name] = known[name] if name in known else ast.literal_eval(value)
        with warnings.catch_warnings(action="default"):
            main(words)
        name, value = advised(SHELL, capsys.readouterr().err, known)
        words += [f"--{name}", *([str(known[name])] if name in known else shlex.split(value))]
    assert options
    np.testing.assert_equal(found, (X, y))
    with warnings.catch_warnings(action="default"):
        assert main(words) == 0
    expected = ib.train(ib.FullyConnected(2), X, y, steps=5)
    np.testing.assert_equal(ib.load("o/run.npz").predictor, expected.predictor)


def test_a_test_file_s_labels_have_their_own_flag(capsys):
    np.savez("data.npz", x=X, y=y)
    np.save("x.npy", X)
    np.save("y.npy", y)
    words = ["train", "data.npz", "--steps", "5", "--test", "x.npy"]
    assert main(words) == 2
    assert "(--test-labels)" in capsys.readouterr().err
    assert main([*words, "--test-labels", "y.npy"]) == 0


def test_one_hot_columns_in_another_order_are_no_other_classes(capsys):
    np.save("x.npy", X)
    for name, header in (("a.csv", "cat,dog"), ("b.csv", "dog,cat")):
        Path(name).write_text(header + "".join(f"\n{at % 2},{1 - at % 2}" for at in range(len(X))))
    words = [
        "train",
        "x.npy",
        "--labels",
        "a.csv",
        "--net",
        "fc",
        "--steps",
        "5",
        "--test",
        "x.npy",
    ]
    assert main([*words, "--test-labels", "a.csv"]) == 0
    assert main([*words, "--test-labels", "b.csv"]) != 0
    assert "columns 'dog', 'cat'; expected 'cat', 'dog'" in capsys.readouterr().err

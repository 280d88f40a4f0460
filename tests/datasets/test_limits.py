"""A small file can neither cost gigabytes nor crash the process."""

import gzip
import io
import json
import re
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
from PIL import Image
from writers import WRITERS, picture, put

from ibfast.datasets import load

# The caps end a reader that is quadratic, or allocates before it checks. They are far from tight.
READ = """
import json, resource, sys, psutil, sklearn.datasets, ibfast as ib
ib.datasets.load("sound.parquet")
room = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (room, room))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
def outcome(path):
    try:
        return f"read {ib.datasets.load(path)[0].shape}"
    except ValueError as error:
        return str(error)
print(json.dumps({path: outcome(path) for path in sys.argv[1:]}))
"""
ARFF = "@relation r\n@attribute a real\n@attribute kind {u,v}\n@data\n1,u\n"
GAP, LONG = " " * 200_000, "x" * 100_000


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


def stray_cell(file, cell="ZZ100000"):
    (book := openpyxl.Workbook()).active.append(["a", "label"])
    book.active.append([1.5, 0])
    book.active[cell] = 1
    book.save(file)


def inflated_entry(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("x.npy", "")
        archive.getinfo("x.npy").file_size = 2**32 - 9


def inflated_matlab():
    """A compressed variable whose values claim 4 GB."""
    whole = saved(lambda file: scipy.io.savemat(file, {"X": np.ones((1, 1))}))
    body = zlib.compress(whole[128:-12] + struct.pack("<I", 2**32 - 8) + bytes(10**6))
    return whole[:128] + struct.pack("<II", 15, len(body)) + body


def crashing_matlab():
    """Its values have a type that does not exist, which SciPy looks up without a check."""
    whole = saved(lambda file: scipy.io.savemat(file, {"X": np.ones((1, 1))}))
    return whole[:-16] + struct.pack("<I", 0xFFFF) + whole[-12:]


def parquet(**columns):
    return saved(lambda file: pq.write_table(pa.table(columns), file, store_schema=False))


def cases():
    many = np.zeros(10**5, int)
    tall = np.zeros((2 * 10**7, 1), np.int8)
    repeated = pa.DictionaryArray.from_arrays(many, [LONG])
    nothing = pa.nulls(10**7, pa.int8())
    sparse = {"X": scipy.sparse.csc_array((10**6, 10**4)), "y": [0]}
    wide = "".join(f"@attribute a{at} real\n" for at in range(20_000))
    return {
        "far.xlsx": (saved(stray_cell), "size limit.*ZZ100000"),
        "last.xlsx": (saved(lambda file: stray_cell(file, "XFD1048576")), "limit.*XFD1048576"),
        "rows.npz": (saved(lambda file: np.savez_compressed(file, x=tall, y=tall)), "size limit"),
        "rows.parquet": (parquet(a=tall[:, 0], y=tall[:, 0]), "size limit"),
        "wide.svm": ("1 1:1 100000000:2\n", "size limit"),
        "wider.svm": ("1 1:1 10000000000:2\n", "size limit"),
        "wide.arff": (f"@relation r\n{wide}@data\n" + "{}\n" * 20_000, "size limit"),
        "sparse.mat": (saved(lambda file: scipy.io.savemat(file, sparse)), "size limit"),
        "bomb.csv.gz": (gzip.compress(b"1,0\n" * 2**22) * 360, "size limit"),
        "rows.csv.gz": (gzip.compress(b"1,0\n" * 2**22) * 20, "size limit"),
        "blank.csv.gz": (gzip.compress(b"a,y\n1,0" + b"\n" * 10**7), "size limit"),
        "line.csv.gz": (gzip.compress(b"1," * 2**22), "size limit"),
        "list.parquet": (parquet(x=[np.zeros(10**6)], y=[0]), "size limit"),
        "ragged.csv": (
            "a," * 999 + "y\n" + ("1," * 999 + "1\n") * 200 + "1\n" * 10**5,
            "size limit",
        ),
        "bomb.npz": (saved(inflated_entry), "size limit"),
        "bomb.mat": (inflated_matlab(), "size limit"),
        "crash.mat": (crashing_matlab(), "damaged"),
        "bomb.parquet": (parquet(**dict.fromkeys("abcdefgy", nothing)), "size limit"),
        "label.parquet": (parquet(a=many, label=repeated), "too long"),
        "label.csv": ("a,label\n" + "1,u\n2,v\n" * 10**4 + f"3,{LONG}\n", "too long"),
        "label.ts": ("@classLabel true\n" + "1:u\n" * 10**4 + f"3:{LONG}\n", "too long"),
        "padded.csv": ("a,label\n" + "1,u\n2,v\n" * 10**5 + f"3,{LONG[:999]}\n", "size limit"),
        "large/a/1.png": (picture(Image.new("1", (9000, 9000))), "size limit"),
        "spaces.arff": (f"{ARFF}2{GAP},{GAP}v{GAP}%{GAP}\n", r"read \(2, 1\)"),
        "header.arff": (ARFF.replace(" ", GAP).replace(",v", f",{GAP}v"), r"read \(1, 1\)"),
        "values.arff": (ARFF.replace("v}", "v," * 99 + "'a' b}"), "row 3"),
        "quotes.arff": (ARFF + "'" + "\\'" * 10**5, "row 6"),
        "spaces.svm": (f"1{GAP}1:2{GAP}2:3\n", r"read \(1, 2\)"),
        "spaces.csv": (f"a{GAP}y\n1{GAP}0\n", r"read \(1, 1\)"),
    }


def test_small_files_under_caps_on_memory_and_time():
    put("sound.parquet", parquet(a=["1.5"], y=["u"]))
    every = cases()
    expected = {put(name, one[0]).partition("/")[0]: one[1] for name, one in every.items()}
    outcomes = json.loads(subprocess.check_output([sys.executable, "-c", READ, *expected]))
    assert {
        name: text for name, text in outcomes.items() if not re.search(expected[name], text)
    } == {}


@pytest.mark.parametrize("form", ["npz", "libsvm", "sparse arff", "utf-16"])
def test_data_that_shrink_a_lot_are_no_bomb(form):
    X = np.eye(30, 3000)
    np.testing.assert_equal(load(WRITERS[form](X, [0, 1] * 15))[0], X)

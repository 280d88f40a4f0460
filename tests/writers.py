"""One set of examples, written in each format by a library or by the format's own rules."""

import gzip
import io
from pathlib import Path

import arff
import numpy as np
import pandas as pd
import scipy.io
from PIL import Image


def put(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def picture(pixels, kind="PNG", **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def frame(X, y):
    return pd.DataFrame(X).add_prefix("f").assign(label=y)


def _saved(name, save):
    save(name)
    return name


def _cells(row):
    return ["?" if value != value else repr(value) for value in row]


def _arff(X, y, sparse=False):
    kind = sorted(set(y)) if isinstance(y[0], str) else "NUMERIC"
    attributes = [*((f"f{at}", "REAL") for at in range(X.shape[1])), ("label", kind)]
    rows = [[*row, label] for row, label in zip(X.tolist(), y, strict=True)]
    if sparse:
        rows = [{at: v for at, v in enumerate(row) if v not in (0, kind[0])} for row in rows]
    return put("a.arff", arff.dumps({"relation": "r", "attributes": attributes, "data": rows}))


def _ts(X, y):
    rows = (f"{','.join(_cells(row))}:{label}\n" for row, label in zip(X.tolist(), y, strict=True))
    return put("a.ts", "@classLabel true\n@data\n" + "".join(rows))


def _libsvm(X, y):
    pairs = (" ".join(f"{at}:{v!r}" for at, v in enumerate(row, 1)) for row in X.tolist())
    return put("a.svm", "".join(f"{label} {row}\n" for label, row in zip(y, pairs, strict=True)))


def _parts(X, y):
    for at, rows in enumerate(np.array_split(np.arange(len(X)), min(len(X), 11))):
        put(f"parts/part-{at}.parquet", frame(X, y).iloc[rows].to_parquet(index=False))
    return "parts"


def _mat(X, y):
    labels = np.array(y, object if isinstance(y[0], str) else None)
    return _saved("a.mat", lambda name: scipy.io.savemat(name, {"X": X, "y": labels}))


def _text(encoding, pack=bytes, **options):
    return lambda X, y: put(
        "a.csv", pack(frame(X, y).to_csv(index=False, **options).encode(encoding))
    )


# Each takes an array and a list of labels, and returns the path of what it wrote.
TABLES = {
    "csv": _text("utf-8"),
    "xlsx": lambda X, y: _saved("a.xlsx", lambda name: frame(X, y).to_excel(name, index=False)),
    "parquet": lambda X, y: put("a.parquet", frame(X, y).to_parquet()),
    "arff": _arff,
}
WRITERS = TABLES | {
    "german": _text("cp1252", sep=";", decimal=","),
    "utf-16": _text("utf-16", gzip.compress, sep="\t"),
    "parts": _parts,
    "sparse arff": lambda X, y: _arff(X, y, sparse=True),
    "ts": _ts,
    "npz": lambda X, y: _saved("a.npz", lambda name: np.savez_compressed(name, x=X, y=y)),
    "mat": _mat,
    "libsvm": _libsvm,
}
WITH_WORDS = [name for name in WRITERS if name != "libsvm"]

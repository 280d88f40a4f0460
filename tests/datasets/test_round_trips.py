"""Random examples come back from every format as they were written."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from writers import WITH_WORDS, WRITERS, picture, put

from ibfast.datasets import load

WORDS = ["barn owl", "Wren", "wren", "crème", "l'été", "a,b", "50%", "Na", "None", "x;y"]


def examples(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(12, 40), random.integers(1, 9)
    X = random.normal(size=shape) * 10.0 ** random.integers(-8, 8, shape[1])
    X = np.vectorize(lambda value: float(f"{value:.15g}"))(X)  # as many digits as a workbook has
    return np.where(random.random(shape) < 0.3, 0, X), random


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("kind", ["whole", "real"])
def test_numbers(form, kind):
    X, random = examples([*f"{form}{kind}".encode()])
    y = random.integers(-3, 4, len(X)) if kind == "whole" else random.normal(size=len(X)).round(9)
    found = load(WRITERS[form](X, y.tolist()))
    assert_array_equal(found[0], X, strict=True)
    assert_array_equal(found[1], y, strict=True)


@pytest.mark.parametrize("form", WITH_WORDS)
def test_words(form):
    X, random = examples([*form.encode()])
    y = random.permutation(np.resize(WORDS, len(X))).tolist()
    found = load(WRITERS[form](X, y))
    assert_array_equal(found[0], X, strict=True)
    assert found[1].tolist() == y


@pytest.mark.parametrize("kind", ["u1", "i1", ">i2", ">i4", ">f4", ">f8"])
def test_idx_and_npy(kind):
    X = np.random.default_rng(0).integers(0, 127, (7, 3, 5)).astype(kind)
    code = {"u1": 8, "i1": 9, ">i2": 11, ">i4": 12, ">f4": 13, ">f8": 14}[kind]
    put("x", bytes([0, 0, code, 3]) + np.array(X.shape, ">u4").tobytes() + X.tobytes())
    np.save("x.npy", X)
    np.save("y.npy", y := np.arange(7) % 3)
    for name in ("x", "x.npy"):
        np.testing.assert_equal(load(name, labels="y.npy"), (X, y))


@pytest.mark.parametrize(
    ("kind", "channels", "dtype"),
    [
        *((kind, (3,), "u1") for kind in ("PNG", "BMP", "TIFF", "WEBP", "PPM", "JPEG2000", "TGA")),
        *((kind, (), "u1") for kind in ("PNG", "TIFF", "PPM")),
        *((kind, (), "u2") for kind in ("PNG", "TIFF", "JPEG2000")),
        ("TIFF", (), "f4"),
    ],
)
def test_images(kind, channels, dtype):
    random = np.random.default_rng(1)
    X = random.integers(0, 256 if dtype == "u1" else 65536, (6, 5, 7, *channels)).astype(dtype)
    y = np.repeat(["cat", "dog"], 3)
    files = [picture(image, kind, lossless=True) for image in X]
    for at, file in enumerate(files):
        put(f"set/{y[at]}/{at}.{'jp2' if kind == 'JPEG2000' else kind}", file)
    table = pd.DataFrame({"image": [{"bytes": file, "path": "a"} for file in files], "label": y})
    for path in ("set", put("a.parquet", table.to_parquet(row_group_size=4))):
        found = load(path)
        assert_array_equal(found[0], X, strict=True)
        assert_array_equal(found[1], y)

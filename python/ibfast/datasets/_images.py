"""Folders of images, with a subfolder for each class and perhaps for each split."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ibfast._util.checks import require_memory
from ibfast.datasets._names import entries
from ibfast.datasets._request import Examples, NoSuchSplit, Request

# Pillow would hand some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_SPLITS = {
    "train": ("train", "training"),
    "test": ("test", "testing", "val", "valid", "validation"),
}
_GREY, _DEEP = ("1", "L", "LA"), ("I", "F")  # Pillow's modes, of 8 bits at most and of more


def read_images(folder: Path, request: Request) -> Examples:
    classes = _classes(folder)
    splits = {name.lower(): name for name in classes}
    # A class may be called train, too.
    divided = any(_classes(folder / splits[name]) for name in _SPLITS["train"] if name in splits)
    if divided or (splits and splits.keys() <= {*_SPLITS["train"], *_SPLITS["test"]}):
        if not (names := [name for name in _SPLITS[request.split] if name in splits]):
            fault = NoSuchSplit if request.split == "test" else ValueError
            raise fault(f"it has no folder {request.split} with images; give the one that you want")
        folder = folder / splits[names[0]]
        classes = _classes(folder)
    elif request.split == "test":
        raise NoSuchSplit
    if len(classes) == 1 and _classes(inner := folder / next(iter(classes))):
        raise ValueError(f"its images are all further down; give {inner}")
    if not (paths := [path for some in classes.values() for path in some] or _images(folder)):
        raise ValueError("it is a folder without images or IDX, UCR or CIFAR files; give a file")
    if not classes and request.labelled:
        fault = NoSuchSplit if request.split == "test" else ValueError
        raise fault(f"the images in {folder} have no labels; put each class in a subfolder")
    y = np.repeat(list(classes), [len(some) for some in classes.values()]) if classes else None
    if y is not None and all(name.isdecimal() and len(name) < 19 for name in classes):
        y = y.astype(np.int64) if len(set(map(int, classes))) == len(classes) else y
    return Examples(_pixels(paths), y)


def _classes(folder: Path) -> dict[str, list[Path]]:
    found = {path.name: _images(path) for path in entries(folder) if path.is_dir()}
    return {name: paths for name, paths in found.items() if paths}


def _images(folder: Path) -> list[Path]:
    endings, found = Image.registered_extensions(), []
    for path in entries(folder):
        if endings.get(path.suffix.lower()) in _FORMATS:
            found.append(path)
        elif path.is_dir():
            found += _images(path)
    return found


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path} is not a sound image ({error}); remove it") from error


def _pixels(paths: list[Path]) -> NDArray[Any]:
    """(N, H, W) if all are grey, and else (N, H, W, 3). Transparency is left out."""
    forms: dict[tuple[str, tuple[int, int]], Path] = {}
    modes = set()
    for path in paths:
        with _opened(path) as image:
            modes.add(image.mode)
            forms.setdefault((image.mode * image.mode.startswith(_DEEP), image.size), path)
    if len(forms) > 1:
        one, other, *_ = (
            f"{path} is {width} wide and {height} high, of {'more than ' * bool(deep)}8 bits"
            for (deep, (width, height)), path in forms.items()
        )
        raise ValueError(f"{one}, but {other}; expected images of one size and depth")
    deep, (width, height) = next(iter(forms))
    mode = deep or ("L" if modes <= set(_GREY) else "RGB")
    one_image = np.asarray(Image.new(mode, (width, height)))
    require_memory(f"reading {len(paths)} images", len(paths) * one_image.nbytes / 8)
    X = np.empty((len(paths), *one_image.shape), one_image.dtype.newbyteorder("="))
    for at, path in enumerate(paths):
        with _opened(path) as image:
            image.info.pop("transparency", None)
            X[at] = image.convert(mode)
    return X

"""Folders of images, with a subfolder for each class and perhaps for each split."""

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


def read_images(folder: Path, request: Request) -> Examples:
    fault = NoSuchSplit if request.split == "test" else ValueError
    classes = _classes(folder)
    parts = {name.lower(): folder / name for name in classes}
    # A class may be called train, too.
    nested = any(_classes(parts[name]) for name in _SPLITS["train"] if name in parts)
    if nested or (parts and parts.keys() <= {*_SPLITS["train"], *_SPLITS["test"]}):
        if not (found := [parts[name] for name in _SPLITS[request.split] if name in parts]):
            raise fault(f"it has no folder {request.split} with images; give the one that you want")
        folder, classes = found[0], _classes(found[0])
    elif request.split == "test":
        raise NoSuchSplit
    if len(classes) == 1 and _classes(inner := folder / next(iter(classes))):
        raise ValueError(f"its images are all further down; give {inner}")
    if not (paths := [path for some in classes.values() for path in some] or _images(folder)):
        raise ValueError("it is a folder without images or IDX, UCR or CIFAR files; give a file")
    if not classes and request.labelled:
        raise fault(f"the images in {folder} have no labels; put each class in a subfolder")
    y = np.array([name for name, some in classes.items() for _ in some])
    if all(name.isdecimal() and len(name) < 19 for name in classes):
        y = y.astype(np.int64) if len(set(map(int, classes))) == len(classes) else y
    return Examples(_stack(paths), y if classes else None)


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


def _pixels(path: Path) -> NDArray[Any]:
    """Grey or RGB, without transparency. Only grey can have more than 8 bits."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            image.info.pop("transparency", None)
            mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
            return np.asarray(image if image.mode.startswith(("I", "F")) else image.convert(mode))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path} is not a sound image ({error}); remove it") from error


def _stack(paths: list[Path]) -> NDArray[Any]:
    def form(image: NDArray[Any]) -> str:
        return f"{image.shape[1]} wide and {image.shape[0]} high, of {8 * image.itemsize} bits"

    images = [first := _pixels(paths[0])]
    require_memory(f"reading {len(paths)} images", 2 * len(paths) * first.nbytes / 8)
    for path in paths[1:]:
        images.append(image := _pixels(path))
        if form(image) != form(first):
            raise ValueError(
                f"{paths[0]} is {form(first)}, but {path} is {form(image)}; "
                "expected images of one size and depth"
            )
    if any(image.ndim == 3 for image in images):
        images = [image if image.ndim == 3 else np.dstack([image] * 3) for image in images]
    return np.stack(images)

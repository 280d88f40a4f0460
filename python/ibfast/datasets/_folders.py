"""Folders of Parquet parts, and of images with a subfolder for each class and perhaps split."""

import collections
import itertools
import re
from pathlib import Path

import numpy as np

from ibfast.datasets._images import stacked
from ibfast.datasets._labels import coded, integers
from ibfast.datasets._missing import with_gaps
from ibfast.datasets._names import entries, natural, of_split, split_of, splits_of
from ibfast.datasets._parquet import read_parquet
from ibfast.datasets._request import Examples, NoSuchSplit, Request, option
from ibfast.datasets._source import Source
from ibfast.datasets._table import Table

Parts = tuple[str, ...]  # of a path within the folder
# A file that may be an image is read or refused, and never passed over.
_IMAGE = re.compile(
    r"(?i).*\.(a?png|jp(e?g|[e2fx])|jfif|j2[ck]|jxl|bmp|dib|gif|tiff?|webp|p[bgpnfa]m|avif|hei[cf]"
    r"|tga|pcx|qoi|svg|psd|ico|exr|dcm|dng|cr[23]|nef|arw|orf|raw|eps|fits?|nii)(\.gz|\.bz2|\.xz)?"
)
_IMAGE_START = re.compile(rb"(?s)\x89PNG|\xff\xd8\xff|GIF8|P[56]\s|II\*\0|MM\0\*|RIFF....WEBP")
_NOTE = re.compile(r"(?i).*\.(txt|md|csv|json|xml|ya?ml|html|log|ini|db|py|pyc|ipynb)|[^.\d]*")
_PARQUET = re.compile(r"(?i).*\.(parquet|parq|pq)")
_PARQUET_START = re.compile(rb"PAR1\x15")


def read_folder(folder: Path, request: Request) -> Examples | Table:
    every = _walk(folder)
    images = [parts for parts in every if _is(folder.joinpath(*parts), _IMAGE, _IMAGE_START)]
    # Spark and Arrow keep what is no part of the table under names such as _temporary.
    rest = set(every) - set(images)
    files = [parts for parts in rest if not any(re.match("_[^=]*$", name) for name in parts)]
    files = [parts for parts in files if _is(folder.joinpath(*parts), _PARQUET, _PARQUET_START)]
    if len(images) > len(files):  # either may come with a few of the other
        return _read_images(folder, images, every, request)
    if not files:
        raise ValueError("it is a folder without images, or Parquet, IDX, UCR or CIFAR files")
    if (folder / "_delta_log").is_dir():
        raise ValueError("it is a Delta table, whose parts keep deleted rows; export it as Parquet")
    files = _parts_of_split(sorted(files, key=lambda p: natural("/".join(p))), request.split)
    files = files[:1] if request.glance else files
    columns = [[name for name in parts[:-1] if not name.startswith("split=")] for parts in files]
    return read_parquet(
        [Source(folder.joinpath(*parts), None) for parts in files], columns, request
    )


def _parts_of_split(files: list[Parts], split: str) -> list[Parts]:
    names = [[name for name in p if "=" not in name or name.startswith("split=")] for p in files]
    words = [splits_of("/".join(path)) for path in names]
    # The first word that tells parts apart names their splits, as test does in training_data/test.
    places = enumerate(itertools.zip_longest(*words))
    first = next((at for at, kinds in places if len(set(kinds) - {None}) > 1), 0)
    splits, homes, doubtful = {}, set(), None
    for parts, path, kinds in zip(files, names, words, strict=True):
        splits[parts] = kind = kinds[first] if kinds[first:] else None
        if kind and (first or not any(split_of(re.split(r"[-_. ]", name)[0]) for name in path)):
            doubtful = "/".join(parts)  # as blood_test_2020 is
        if kind == "train":
            depths = [at for at, name in enumerate(path) for _ in splits_of(name)]
            homes.add("/".join(path[: depths[first]]))
    if len(homes) > 1:
        raise ValueError(f"it holds several data sets; give one of {', '.join(sorted(homes))}")
    if doubtful and None in splits.values() and (first or not homes):
        raise ValueError(
            f"{doubtful} may be a split or a part like the others; rename it, or give one file"
        )
    if not (found := of_split(splits, split)):
        raise NoSuchSplit if split == "test" else ValueError("it has no training parts")
    return found


def _is(path: Path, name: re.Pattern[str], start: re.Pattern[bytes]) -> bool:
    """Whether its name or its first bytes are those of a format."""
    if (named := bool(name.fullmatch(path.name))) or not path.is_file():
        return named
    with path.open("rb") as file:
        return bool(start.match(file.read(12)))


def _walk(folder: Path) -> list[Parts]:
    """Each file below it. A link is followed last, and only to a folder that is new."""
    files, seen, queue = [], set(folder.resolve().parents), collections.deque([folder])
    while queue:
        if (real := (place := queue.popleft()).resolve()) not in seen:
            seen.add(real)
            for path in entries(place):
                if not path.is_dir():
                    files.append(path.relative_to(folder).parts)
                else:
                    (queue.append if path.is_symlink() else queue.appendleft)(path)
    return sorted(files)


def _subfolders(files: list[Parts]) -> dict[str, list[Parts]]:
    found = collections.defaultdict(list)
    for name, *rest in files:
        if rest:
            found[name].append(tuple(rest))
    return dict(found)


def _read_images(
    folder: Path, files: list[Parts], every: list[Parts], request: Request
) -> Examples:
    root, fault = folder, NoSuchSplit if request.split == "test" else ValueError
    folder, files = _descend(folder, files, request)
    classes = _subfolders(files)
    if request.labelled:
        vague = split_of(files[0][0]) or files[0][0].lower() == "images"  # as in test/images
        if not classes or (len(classes) == 1 and vague and root != folder):
            advice = f"put each class in a subfolder, or give a table with {option('labels')}"
            raise fault(f"the images in {folder} have no labels; {advice}")
        depth = folder.relative_to(root).parts
        _check_classes(
            folder, classes, [p[len(depth) :] for p in every if p[: len(depth)] == depth]
        )
    paths = [folder.joinpath(*parts) for parts in files]
    loose = np.array([len(parts) == 1 for parts in files])
    y = None
    if not loose.any() or request.labelled:
        words, codes = coded(parts[0] if parts[1:] else next(iter(classes)) for parts in files)
        y = (words if (whole := integers(words)) is None else whole)[codes]
        y = with_gaps(y, loose, request, lambda at: f"{paths[at]} is in no class's folder; move it")
    X = stacked({str(path): path for path in paths}, sum(path.stat().st_size for path in paths))
    top = root.parent if split_of(root.name) else root
    return Examples(X, y, keys={None: lambda: (str(path.relative_to(top)) for path in paths)})


def _descend(folder: Path, files: list[Parts], request: Request) -> tuple[Path, list[Parts]]:
    """Into the split's folder, and through those in which unpacking wraps an archive's."""
    found = False
    while folders := _subfolders(files):
        name = files[0][0]
        if not found and _are_splits(folders):
            names = of_split({n: split_of(n) for n in folders if split_of(n)}, request.split)
            if len(names) != 1:
                fault = NoSuchSplit if request.split == "test" and not names else ValueError
                choices = ", ".join(names or folders)
                raise fault(f"it has no one folder for {request.split}; give one of {choices}")
            name, found = names[0], True
        elif len(folders) > 1 or any(len(parts) < 3 for parts in files):
            break
        elif not (name == folder.name or split_of(name) or _are_splits(_subfolders(folders[name]))):
            if request.labelled:
                raise ValueError(f"its images are all further down; give {folder / name}")
            break
        folder, files = folder / name, folders[name]
    if request.split == "test" and not found:
        raise NoSuchSplit
    return folder, files


def _are_splits(folders: dict[str, list[Parts]]) -> bool:
    """Whether they are no classes, as bullet_train and test_tube are among many."""
    kinds = {name: split_of(name) for name in folders}
    nested = any(len(_subfolders(folders[name])) > 1 for name in folders if kinds[name])
    both = "train" in kinds.values() and bool(of_split(kinds, "test"))
    only = all(kinds.values()) and len(set(kinds.values())) == len(kinds)
    return nested or only or (both and (len(folders) < 6 or all(kinds.values())))


def _check_classes(folder: Path, classes: dict[str, list[Parts]], every: list[Parts]) -> None:
    for name, files in _subfolders(every).items():
        if name not in classes and (odd := [p for p in files if not _NOTE.fullmatch(p[-1])]):
            path = folder.joinpath(name, *odd[0])
            raise ValueError(f"{path} is no image; convert it, or move {name} if it is no class")
    inner = {name: _subfolders(files) for name, files in classes.items()}
    if len(inner) > 1 and len(shared := sorted(set.intersection(*map(set, inner.values())))) > 1:
        raise ValueError(
            f"the classes may be {', '.join(list(classes)[:3])} or {', '.join(shared[:3])}; give "
            f"one of its subfolders, or a table of paths and labels with {option('labels')}"
        )
    for name, below in inner.items():
        if len(below) > 1 and (_are_splits(below) or below.keys() <= classes.keys()):
            raise ValueError(
                f"{name} holds splits or other classes; give {folder / name}, or move it away"
            )

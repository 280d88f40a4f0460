"""What names say: which files make a data set, and which split a file, sheet or array holds."""

import re
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
_PACKED = r"(\.gz|\.bz2|\.xz)?"
CIFAR = re.compile(rf"(data_batch_\d+|test_batch|train|test)\.bin{_PACKED}")
# The group `set` is the same for all the files of one data set.
_TRAINING = (
    re.compile(r"(?P<set>.*train-images).*"),
    re.compile(rf"(?P<set>.+?)_TRAIN(\.(tsv|ts|arff|txt|csv))?{_PACKED}"),
    re.compile(rf"(?P<set>data_batch)_\d+\.bin{_PACKED}"),
    re.compile(rf"(?P<set>train)\.bin{_PACKED}"),
)
# From a training file's name to its test file's: IDX, UCR, CIFAR, SVHN and LIBSVM.
_TO_TEST = (
    ("train-images", "t10k-images"),
    ("train-images", "test-images"),
    ("_TRAIN", "_TEST"),
    (r"^data_batch_\d+\.bin", "test_batch.bin"),
    (r"^train(\.bin|_32x32\.mat)", r"test\1"),
    (rf"^(.+?)(\.tr)?{_PACKED}$", r"\1.t\3"),
)
_IS_TEST = re.compile(
    rf"t10k-images|test-images|_TEST|^test(_batch)?\.bin|^test_32x32|\.t{_PACKED}$"
)
_WORDS = {"train": "train(?:ing)?", "test": "test(?:ing)?", "val": "val(?:id(?:ation)?)?"}
_ANY_WORD = "|".join(f"(?P<{split}>{word})" for split, word in _WORDS.items())
_SPLIT = re.compile(rf"(?<![a-z])(?:{_ANY_WORD})(?:set|data|images)?(?![a-z])")
_LITTER = (".", "__MACOSX", "@eaDir")
_HOLDS_BOTH = (".npz", ".mat", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def entries(folder: Path) -> list[Path]:
    """In order, and without what systems and editors leave behind."""
    found = (path for path in folder.iterdir() if not path.name.startswith(_LITTER))
    return sorted(found, key=lambda path: path.name)


def natural(name: str) -> str:
    """A key that sorts 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def data_files(path: Path, split: str) -> list[Path]:
    """The files to read. A folder has none if it is not that of an IDX, UCR or CIFAR data set."""
    files = _training_files(path) if path.is_dir() else [path]
    return [test_file(file) or file for file in files[:1]] if split == "test" else files


def _training_files(folder: Path) -> list[Path]:
    sets: dict[str, list[Path]] = {}
    for path in entries(folder):
        found = next(filter(None, (name.fullmatch(path.name) for name in _TRAINING)), None)
        if found and path.is_file():
            sets.setdefault(found["set"], []).append(path)
    # A multivariate UCR set also comes with a file for each channel.
    parts = [name for name in sets if re.sub(r"Dimension\d+$", "", name) in sets.keys() - {name}]
    firsts = [min(paths, key=_rank) for name, paths in sets.items() if name not in parts]
    if len(firsts) > 1:
        names = ", ".join(path.name for path in firsts)
        raise ValueError(f"it holds several data sets; give one of these files in it: {names}")
    batches = {path.name.partition(".")[0]: path for path in sets.get("data_batch", [])}
    return list(batches.values()) or firsts


def _rank(path: Path) -> tuple[bool, int]:
    """The UCR archive has each set in several formats, of which one with a test file is best."""
    return test_file(path) is None, (".tsv", ".ts", ".arff", path.suffix).index(path.suffix)


def is_ucr(path: Path) -> bool:
    return re.search(r"_(TRAIN|TEST)\b", path.name) is not None


def is_test_file(path: Path) -> bool:
    """Whether it is named as a data set's file of test examples is."""
    return path.is_file() and _IS_TEST.search(path.name) is not None


def holds_both(path: Path) -> bool:
    return any(suffix.lower() in _HOLDS_BOTH for suffix in path.suffixes)


def test_file(path: Path) -> Path | None:
    others = (path.with_name(re.sub(*rule, path.name)) for rule in _TO_TEST)
    return next((other for other in others if other != path and other.is_file()), None)


def splits_of(name: str) -> list[str]:
    """The splits that words of the name stand for, as in seg_train, TestImages or valid."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return [str(found.lastgroup) for found in _SPLIT.finditer(words)]


def split_of(name: str) -> str | None:
    return next(iter(splits_of(name)), None)


def stem_of(name: str, split: str) -> str | None:
    """The rest of a name that begins or ends with this split, as x_train, trainX and xtrain do."""
    word = rf"{_WORDS[split]}(?:[ _-]*set)?"
    short = "trn?" if split == "train" else "(te|tst)"  # as in Xtr and y_te
    # A word that stands apart goes first, as in testosterone_test.
    forms = (rf"[ _-]+{word}$", rf"^{word}[ _-]+", rf"^{word}|{word}$|(?<=^[xy])_?{short}$")
    stems = (re.sub(form, "", name, count=1, flags=re.IGNORECASE) for form in forms)
    return next((stem for stem in stems if stem != name), None)


def of_split(splits: dict[T, str | None], split: str) -> list[T]:
    """A folder's entries of this split. For want of any, val is for testing, and None training."""
    kinds = (split, "val" if split == "test" else None)
    named, others = ([one for one in splits if splits[one] == kind] for kind in kinds)
    return named or others


def relatives(path: Path) -> list[Path]:
    """The files whose names, or whose folders' names, differ from its own only in the split."""

    def family(name: str) -> str:
        marks = rf"(dev|eval|vali\b|{_ANY_WORD})(set|data)?|\.(t|t[re]|trn|tst)\b|{_PACKED}$"
        return re.sub(r"[\W_]", "", re.sub(marks, "", name.lower()))

    folders = [home := path.absolute().parent]
    if split_of(home.name):
        folders = [one for one in entries(home.parent) if family(one.name) == family(home.name)]
    others = (other for folder in folders if folder.is_dir() for other in entries(folder))
    others = (other for other in others if family(other.name) == family(path.name))
    return [other for other in others if other != path.absolute() and other.is_file()]


def may_have_split(path: Path) -> bool:
    """Whether to seek test examples beside its own. A pipe cannot be read again for them."""
    return not is_test_file(path) and (path.is_dir() or holds_both(path) or bool(test_file(path)))


def idx_labels(path: Path) -> Path | None:
    name, count = re.subn(rf"images([-.]idx)\d(.*?){_PACKED}$", r"labels\g<1>1\2", path.name)
    others = (path.with_name(name + ending) for ending in ("", ".gz", ".bz2", ".xz"))
    return next(filter(Path.exists, others), None) if count else None

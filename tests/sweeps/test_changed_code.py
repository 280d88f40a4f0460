"""A folder holds the rows of one version of the code."""

import collections
import functools
import importlib
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ibfast as ib

SCRIPT = '''
import argparse, dataclasses, enum, functools, logging, threading
import numpy as np
from scipy import stats

SCALE, UNUSED, TABLE, WORDS = 2, 0, np.arange(3), {"a", "b", "c"}
ARGS, LOCK, NORMAL = argparse.Namespace(rate=1, shard=0), threading.Lock(), stats.norm(0, 5)

class Kind(enum.Enum):
    ONE = 11

@dataclasses.dataclass
class Rule:
    power: int = 3

    @property
    def extra(self):
        return 12

    @staticmethod
    def more():
        return 13

    def __call__(self, x):
        return x**self.power + self.extra + self.more()

@functools.lru_cache
def helper(x, shift=4):
    return helper(x - 1) + shift if x else max([0], default=0)

def make(offset):
    @np.errstate(all="ignore")
    def point(i, k, rule, *, last=6):
        """Words."""
        class Local:
            pass
        with LOCK:
            logging.getLogger("sweep").debug("%s", i in {"p", "q", "r"})
        parts = [SCALE * TABLE[j] for j in range(3)]
        parts += [helper(i), offset, k, rule(i), last, ARGS.rate, NORMAL.std(), Kind.ONE.value]
        return {"sum": sum(parts) + len(WORDS)}
    return point

function, fixed = functools.partial(make(7), k=8), {"rule": Rule()}
'''


@pytest.fixture
def sweep(tmp_path):
    with ThreadPoolExecutor(1) as executor:
        yield functools.partial(ib.sweep, out=tmp_path / "out", executor=executor)


def run(sweep, script, count, **options):
    exec(script, namespace := {"__name__": "__main__"})
    return sweep(namespace["function"], {"i": range(count)}, fixed=namespace["fixed"], **options)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("sum(parts) +", "sum(parts) -", "function"),
        ("k=8", "k=9", "function"),
        ("make(7)", "make(7.0)", "function"),
        ("last=6", "last=5", "function"),
        ("WORDS = 2,", "WORDS = 3,", "global SCALE"),
        ("arange(3)", "arange(1, 4)", "global TABLE"),
        ("rate=1", "rate=2", "global ARGS.rate"),
        ("norm(0, 5)", "norm(0, 6)", "global NORMAL"),
        ("stats.norm", "stats.laplace", "global NORMAL"),
        ("ONE = 11", "ONE = 10", "global Kind"),
        ("shift=4", "shift=3", "global helper"),
        ("default=0", "key=None", "global helper"),
        ("x**self", "x*self", "rule in fixed"),
        ("power: int = 3", "power: int = 2", "rule in fixed"),
        ("return 12", "return 0", "rule in fixed"),
        ("return 13", "return 0", "rule in fixed"),
    ],
)
def test_a_change_is_refused_and_named(sweep, old, new, named):
    assert run(sweep, SCRIPT, 2)["_error"].isna().all()
    with pytest.raises(ValueError, match=f"a change in {named}\\. .* choose another out"):
        run(sweep, SCRIPT.replace(old, new), 3)


def test_what_cannot_change_a_row_resumes(sweep):
    first = run(sweep, SCRIPT, 2)
    edited = "\n\n# A comment\n" + SCRIPT.replace('"""Words."""', "").replace("shard=0", "shard=1")
    np.random.standard_normal()  # noqa: NPY002
    later = run(sweep, edited.replace("WORDS = 2, 0", "WORDS = 2, 1"), 3)
    assert later["_seconds"][:2].tolist() == first["_seconds"].tolist()


def test_a_new_process_resumes(tmp_path):
    last = "import concurrent.futures as cf, ibfast as ib\n" + (
        "print(*ib.sweep(function, {'i': [1]}, fixed=fixed, out='o', "
        "executor=cf.ThreadPoolExecutor(1))['_seconds'])"
    )
    printed = []
    for name, lines in (("a.py", ""), ("b.py", "\n" * 5)):
        (tmp_path / name).write_text(lines + SCRIPT + last)
        printed.append(subprocess.check_output([sys.executable, name], cwd=tmp_path))
    assert printed[0] == printed[1]


def test_the_token_keeps_rows_once(sweep):
    sweep(lambda i: {"x": 1}, {"i": [0]})
    with pytest.raises(ValueError, match="other code") as caught:
        sweep(lambda i: {"x": 2}, {"i": [0, 1]})
    token = re.search(r'keep="(\w+)"', str(caught.value))[1]
    assert sweep(lambda i: {"x": 2}, {"i": [0, 1]}, keep=token)["x"].tolist() == [1, 2]
    assert sweep(lambda i: {"x": 2}, {"i": [0, 1, 2]})["x"].tolist() == [1, 2, 2]
    for function in (lambda i: {"x": 3}, lambda i: {"x": 1}):
        with pytest.raises(ValueError, match="other code"):
            sweep(function, {"i": [0, 3]}, keep=token)


def test_code_that_only_failed_may_be_corrected(sweep):
    sweep(lambda i: 1 / 0, {"i": [0, 1]})
    assert sweep(lambda i: {"x": i}, {"i": [0, 1]})["x"].tolist() == [0, 1]


def test_code_in_the_grid(sweep):
    def rules(body, *more):
        exec(f"class Rule:\n def __call__(self): return {body}", found := {"__name__": "__main__"})
        return sweep(lambda rule: {"x": rule()}, {"rule": [found["Rule"](), *more]})

    rules(1)
    assert rules(1, lambda: 5)["x"].tolist() == [1, 5]
    with pytest.raises(ValueError, match="a change in rule in grid"):
        rules(2)


@pytest.mark.parametrize(
    "body",
    [
        "import own_tools\ndef point(i): return own_tools.tool()",
        "def point(i):\n from own_tools import tool\n return tool()",
        "import own_tools\ndef point(i): return getattr(own_tools, 'tool')()",
    ],
    ids=range(3),
)
def test_code_in_another_file(sweep, tmp_path, monkeypatch, body):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (file := tmp_path / "own_tools.py").write_text("def tool(): return {'x': 1}")
    exec(body, namespace := {"__name__": "__main__"})
    try:
        assert sweep(namespace["point"], {"i": [0]})["x"][0] == 1
        file.write_text("def tool(): return {'x': 22}")
        with pytest.raises(ValueError, match="has changed since it was imported"):
            sweep(namespace["point"], {"i": [0, 1]})
        importlib.reload(sys.modules["own_tools"])
        with pytest.raises(ValueError, match=r"a change in own_tools\.tool"):
            sweep(namespace["point"], {"i": [0, 1]})
    finally:
        del sys.modules["own_tools"]


def test_a_folder_without_a_record_of_its_code(sweep, tmp_path):
    shutil.copytree(Path(__file__).parent / "first_format", tmp_path / "out")
    np.random.seed(0)  # noqa: NPY002  (its state is in the stored digest of `noise`)
    fixed = {"noise": collections.deque([np.random.normal]), "X": [np.arange(3)]}
    grid = {"net": [ib.Diagonal(2)], "i": [0, 1, 2]}
    with pytest.warns(UserWarning, match="no record of the code"):
        assert sweep(lambda **_: {"x": -1}, grid, fixed=fixed)["x"].tolist() == [10, 11, -1]
    with pytest.raises(ValueError, match="other code"):
        sweep(lambda **_: {"x": -2}, grid, fixed=fixed)

"""Runs the examples in the docstrings, the README and the manual."""

import doctest
import importlib
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import ibfast as ib

plt.switch_backend("Agg")
ROOT = Path(__file__).parents[1]
SOURCES = [path for path in sorted(ROOT.glob("python/**/*.py")) if ">>>" in path.read_text("utf-8")]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_docstrings(path):
    name = ".".join(path.relative_to(ROOT / "python").with_suffix("").parts)
    if path.parent.name == "torch":
        pytest.importorskip("torch")
    module = importlib.import_module(name.removesuffix(".__init__"))
    result = doctest.testmod(module, extraglobs={"ib": ib, "lv": ib.langevin, "np": np})
    assert result.attempted > 0
    assert result.failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page, capsys):
    text = page.read_text("utf-8")
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {"__name__": "page"})
    printed, flags = capsys.readouterr().out, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    for quoted in re.findall(r"```text\n(.*?)\n```", text, re.DOTALL):
        assert doctest.OutputChecker().check_output(f"...{quoted}...", printed, flags), printed


def test_the_gallery_shows_every_example():
    text = (ROOT / "docs" / "gallery.md").read_text("utf-8")
    for path in ROOT.glob("examples/*.py"):
        assert f"(../examples/{path.name})" in text
        assert f"(pictures/{path.stem}.png)" in text

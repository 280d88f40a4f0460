"""The public surface, and what importing costs."""

import ast
import pydoc
import re
from pathlib import Path

from helpers import python

import ibfast as ib
from ibfast import solvers


def test_every_public_name_resolves():
    assert all(getattr(ib, name) is not None for name in ib.__all__)
    assert not hasattr(ib, "missing")


def test_import_loads_only_numpy():
    loaded = python("-c", "import sys, ibfast; print(*sys.modules)").stdout.split()
    assert "numpy" in loaded
    assert not {"scipy", "matplotlib", "tqdm", "ibfast.training"} & set(loaded)


def test_the_public_names_are_those_in_the_manual():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")
    listed = set(re.findall(r"`(\w+)`", page.partition("## Everywhere")[0]))
    modules = ib, ib.langevin, ib.ccnn, ib.datasets, ib.groups, ib.layers, ib.plot
    public = {name for module in modules for name in module.__all__}
    adapter = ast.parse((Path(ib.__file__).parent / "torch" / "__init__.py").read_text("utf-8"))
    public |= set(ast.literal_eval(adapter.body[-1].value))  # its __all__, without PyTorch
    assert public ^ listed == {"__version__", "ibfast", "torch"}


def test_networks_take_only_their_penalties_from_the_solvers():
    for path in (Path(ib.__file__).parent / "networks").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module == "ibfast.solvers":
                kinds = [getattr(solvers, one.name) for one in node.names]
                assert all(issubclass(one, solvers.Penalty | ib.VariationNorm) for one in kinds)


def test_help_shows_readable_signatures():
    for module in (ib, ib.langevin, ib.ccnn, ib.datasets, ib.groups, ib.layers, ib.plot):
        for public in filter(callable, (getattr(module, name) for name in module.__all__)):
            assert "numpy._typing" not in pydoc.render_doc(public), public

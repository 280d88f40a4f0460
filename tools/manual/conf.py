"""Sphinx's settings. The pages are gathered into one folder, from wherever the repository has them.

Their own links lead to files of the repository, so that they also work as plain Markdown.
"""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx

ROOT = Path(__file__).parents[2]
MODULES = ("", ".langevin", ".ccnn", ".datasets", ".groups", ".layers", ".plot", ".torch")
CONTENTS = {
    "Start": "tutorial gallery",
    "Topics": "training layers limits overlap-and-decay non-linear lazy matrices-and-groups "
    "own-parts langevin ccnn sweeps convolution command-line data",
    "Reference": "api " + " ".join(f"ibfast{name}" for name in MODULES),
    "Background": "claims methods performance architecture contributing changelog",
}
# Base classes whose methods are other libraries' to document.
FOREIGN = "BaseException, BaseEstimator, ClassifierMixin, _MetadataRequester, _SetOutputMixin"
LINKS = {
    r"\]\((\.\./)?README\.md": "](index.md",
    r"\]\((\.\./)?CONTRIBUTING\.md": "](contributing.md",
    r"\]\((\.\./)?CHANGELOG\.md": "](changelog.md",
    r"\]\(\.\./examples/(\w+)\.py": r"](example-\1.md",
    r"\]\(docs/": "](",
}

project = html_title = "ibfast"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
default_role = "literal"
autodoc_default_options = {"exclude-members": "set_score_request"}
# So that PyTorch may be absent. The two private modules use it as they load.
autodoc_mock_imports = ["torch", "ibfast.torch._bilinear", "ibfast.torch._operators"]
autodoc_typehints = "none"  # the docstrings give types, with shapes
napoleon_use_ivar = True
html_theme = "furo"
html_math_renderer = "mathml"
html_show_copyright = html_copy_source = False


def pages() -> Iterator[tuple[str, str]]:
    for path in ROOT.glob("docs/*.md"):
        yield path.name, path.read_text("utf-8")
    trees = (
        "\n".join(["```{toctree}", ":hidden:", f":caption: {title}", *names.split(), "```\n"])
        for title, names in CONTENTS.items()
    )
    yield "index.md", "\n".join([(ROOT / "README.md").read_text("utf-8"), *trees])
    for name in ("CONTRIBUTING.md", "CHANGELOG.md"):
        yield name.lower(), (ROOT / name).read_text("utf-8")
    for path in ROOT.glob("examples/*.py"):
        code = f"```python\n{path.read_text('utf-8')}```"
        yield f"example-{path.stem}.md", f"---\norphan: true\n---\n# {path.name}\n\n{code}\n"
    for name in (f"ibfast{name}" for name in MODULES):
        members = f"   :members:\n   :inherited-members: {FOREIGN}\n"
        yield f"{name}.rst", f"{name}\n{'=' * len(name)}\n\n.. automodule:: {name}\n{members}"


def gather(app: Sphinx, _: object) -> None:
    shutil.copytree(ROOT / "docs" / "pictures", app.srcdir / "pictures")
    for name, text in pages():
        for pattern, link in LINKS.items():
            text = re.sub(pattern, link, text)
        (app.srcdir / name).write_text(text, "utf-8")


def formula(writer: Any, node: nodes.Element) -> None:
    """Browsers draw MathML themselves, so the site needs no script from elsewhere."""
    if isinstance(node, nodes.math_block):
        block = convert(node.astext(), display="block")
        writer.body.append(f'<div style="padding: 0.8em">{block}</div>')
    else:
        writer.body.append(convert(node.astext()))
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.connect("config-inited", gather)
    app.add_html_math_renderer("mathml", (formula, None), (formula, None))

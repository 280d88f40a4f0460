"""The public surface, and what importing costs."""

from helpers import python

import ibfast as ib


def test_every_public_name_resolves():
    assert all(getattr(ib, name) is not None for name in ib.__all__)
    assert not hasattr(ib, "missing")


def test_import_loads_only_numpy():
    loaded = python("-c", "import sys, ibfast; print(*sys.modules)").stdout.split()
    assert "numpy" in loaded
    assert not {"scipy", "matplotlib", "tqdm", "ibfast.training"} & set(loaded)

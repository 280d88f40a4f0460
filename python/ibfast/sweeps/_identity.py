"""Digests that tell whether two values are the same, in any process.

Sweep folders store them, so the bytes fed to the hash must never change. A pickle's would, with
an array's layout, a dict's order or a library's version.
"""

import contextlib
import copyreg
import dataclasses
import hashlib
import os
import pickle
import sys
import types
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from ibfast._util.checks import require_memory
from ibfast.sweeps._randomness import is_generator, library_of

_PLAIN = (type(None), bool, int, float, complex, str)


def is_plain(value: object) -> bool:
    return type(value) in _PLAIN or isinstance(value, np.generic)


def is_parametrized(value: Any) -> bool:
    """Whether it is a PyTorch module with a parametrisation, which refuses to give its state."""
    return _is_torch(value, "torch.nn", "Module") and "parametrizations" in value._modules


def _is_torch(value: object, module: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


class Digester:
    def digest(self, value: object, within: tuple[int, ...] = ()) -> str:
        if id(value) in within:
            return f"cycle {within.index(id(value))}"
        kind, parts = self.parts(value)
        state = hashlib.sha256(kind.encode())
        for part in parts:
            if isinstance(part, memoryview):
                state.update(part)
            elif type(part) in _PLAIN:
                state.update(f" {part!a}".encode())
            elif isinstance(part, np.generic):
                state.update(f" {part.item()!a}".encode())
            else:
                state.update(f" #{self.digest(part, (*within, id(value)))}".encode())
        return state.hexdigest()[:32]

    def parts(self, value: Any) -> tuple[str, list[Any]]:
        if is_generator(value) and (library := library_of(value)):
            return "global generator", [library]  # whose state no point sees
        return _parts(value)


class FirstDigester(Digester):
    """As in folders of format 1, where the state of a global generator counted."""

    def parts(self, value: Any) -> tuple[str, list[Any]]:
        return _parts(value)


digest = Digester().digest


def _parts(value: Any) -> tuple[str, list[Any]]:
    if is_plain(value):
        return "scalar", [value]
    if isinstance(value, bytes | bytearray):
        return "bytes", [memoryview(value)]
    if isinstance(value, os.PathLike):
        return "path", [os.fspath(value)]
    if isinstance(value, range):
        require_memory(f"a digest of {value}", 5 * ((value.stop - value.start) // value.step))
    if isinstance(value, list | tuple | range):
        return "list", list(value)
    if isinstance(value, Mapping):
        return "dict", [part for key in sorted(value, key=_order) for part in (key, value[key])]
    if isinstance(value, Set):
        return "set", sorted(value, key=_order)
    if isinstance(value, np.ma.MaskedArray):
        return "masked", [value.data, value.mask]
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OTU":
            return "objects", [value.shape, *value.flat]
        values = np.ascontiguousarray(value, value.dtype.newbyteorder("<"))
        return "array", [values.dtype.str, value.shape, values.reshape(-1).view(np.uint8).data]
    return _object_parts(value)


def _order(key: object) -> str:
    return key if type(key) is str else digest(key)


def _object_parts(value: Any) -> tuple[str, list[Any]]:
    name = type(value).__qualname__
    if isinstance(value, type | types.ModuleType):
        return "name", [value.__name__]
    if isinstance(value, types.FunctionType):
        if value.__module__ != "__main__" and "<" not in value.__qualname__:
            return "name", [value.__module__, value.__qualname__]
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        used = {key: value.__globals__.get(key) for key in value.__code__.co_names}
        return "function", [value.__code__, value.__defaults__, value.__kwdefaults__, cells, used]
    if isinstance(value, types.CodeType):
        return "code", [value.co_code, value.co_consts, value.co_names]
    if dataclasses.is_dataclass(value):
        # Leaving defaults out lets a class gain an option without changing its old digests.
        # So does marking a new field that old files are given on loading.
        counted = (f for f in dataclasses.fields(value) if f.metadata.get("ibfast_digest", True))
        fields = ((field, getattr(value, field.name)) for field in counted)
        given = {f.name: v for f, v in fields if not (type(v) in _PLAIN and v == f.default)}
        return name, [given]
    if _is_torch(value, "torch.nn", "Module"):
        # PyTorch numbers hooks by how many the process has made.
        state = vars(value)
        tables = (key for key in state if "_hooks" in key and isinstance(state[key], dict))
        hooks = {key: list(state[key].values()) for key in tables}
        if any(hooks.values()) or is_parametrized(value):
            return name, [state | hooks]
    if _is_torch(value, "torch", "Tensor"):
        with contextlib.suppress(RuntimeError, TypeError):
            return name, [np.asarray(value), None]
        values = value.detach().cpu().to_dense()  # NumPy has no gradients, devices or bfloat16
        values = values.double() if values.is_floating_point() else values
        return name, [values.numpy(force=True), str(value.dtype), value.requires_grad]
    if hasattr(value, "__array__"):
        pandas = sys.modules.get("pandas")
        if pandas and isinstance(value, pandas.DataFrame):
            return name, [part for item in value.items() for part in item]
        labelled = pandas and isinstance(value, pandas.Series)
        return name, [np.asarray(value), np.asarray(value.index) if labelled else None]
    reducer = copyreg.dispatch_table.get(type(value))
    try:
        recipe = reducer(value) if reducer else value.__reduce_ex__(4)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"a sweep with out= cannot tell whether {value!r:.60} changes: {error}"
        ) from None
    if isinstance(recipe, str):
        return name, [recipe]
    return name, [*recipe[1:3], *(list(items or ()) for items in recipe[3:5])]

"""A fingerprint of the code that a sweep runs, so that a folder never mixes two versions of it.

It follows the user's functions and classes through their defaults, closures and globals. Installed
libraries count by name alone. Line numbers, comments and docstrings do not count.
"""

import contextlib
import dataclasses
import dis
import functools
import importlib.util
import inspect
import itertools
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ibfast._util.grids import Point
from ibfast.sweeps._identity import Digester, digest
from ibfast.sweeps._randomness import is_generator, library_of

Namespace = Mapping[str, Any]
_STANDARD = sysconfig.get_path("stdlib")
_SOURCES: dict[str, tuple[object, str]] = {}  # each module's spec and file, as first seen


class Fingerprint(Digester):
    """`table` has a digest for the function, and for each global that it can reach, by name."""

    def __init__(self, home: str, *, data: bool) -> None:
        """`home` is the function's module. Without `data` it skips arrays, and serves only to find
        definitions and generators.
        """
        self._home, self._data = home, data
        self.table: dict[str, str] = {}
        self.definitions: set[tuple[str, str]] = set()  # the user's, by module and name
        self.imports: set[str] = set()  # packages that are imported within a function
        self.generators: list[Any] = []
        self._memo: dict[int, tuple[str, bool, object]] = {}
        self._followed: set[tuple[int, str]] = set()
        self._pending: list[tuple[str, object]] = []
        self._met = 0  # how often the user's code was met

    def add(self, label: str, value: object) -> None:
        self.table[label] = self.digest(value)
        while self._pending:
            label, value = self._pending.pop()
            self.table[label] = self.table.get(label, "") + self.digest(value)

    def add_sweep(self, function: object, fixed: Mapping[str, Any], values: list[Point]) -> None:
        """Of `fixed` and the grid's `values`, only what holds code needs an entry here."""
        if not self._home.startswith("ibfast.cli."):  # a sweep file has no code
            self.add("function", function)
        for place, settings in [("fixed", fixed), *(("grid", value) for value in values)]:
            for name, value in settings.items():
                met = self._met
                if type(value) is not np.ndarray or value.dtype.hasobject:
                    self.digest(value)
                if self._met > met:
                    which = f" #{digest(value)}" if place == "grid" and self._data else ""
                    self.add(f"{name} in {place}{which}", value)

    def digest(self, value: object, within: tuple[int, ...] = ()) -> str:
        if id(value) not in self._memo:
            met, found = self._met, type(value).__qualname__
            self._memo[id(value)] = "cycle", False, value
            with contextlib.suppress(Exception):  # a lock or an open file counts by its type
                found = super().digest(value)
            self._memo[id(value)] = found, self._met > met, value
        found, holds_code, _ = self._memo[id(value)]
        self._met += holds_code
        return found

    def parts(self, value: Any) -> tuple[str, list[Any]]:
        if isinstance(value, types.FunctionType):
            return "function", self._function(value)
        if isinstance(value, types.CodeType):
            counts = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount
            steps = [part for step in _instructions(value) for part in step]
            stars = value.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
            return "code", [*counts, stars, value.co_varnames, value.co_exceptiontable, *steps]
        if isinstance(value, type):
            return "class", self._class(value)
        if isinstance(value, types.ModuleType):
            for name in list(vars(value)) if self._is_users(vars(value)) else ():
                self._follow(vars(value), [name])
            return "module", [value.__name__]
        if isinstance(value, types.MethodType):
            return "method", [value.__func__, value.__self__]
        if isinstance(value, property):
            return "property", [value.fget, value.fset]
        if isinstance(value, range):
            return "range", [value.start, value.stop, value.step]
        return "object", self._object(value)

    def _object(self, value: Any) -> list[Any]:
        if is_generator(value) and not library_of(value):
            self.generators.append(value)
        kind, own = type(value), self._is_users_class(type(value))
        if not own and inspect.getattr_static(value, "__wrapped__", None) is not None:
            return [kind, value.__wrapped__]  # as of lru_cache or a JIT, whose state is a cache
        if not self._data and hasattr(kind, "__array__"):
            return [kind]
        if own and (dataclasses.is_dataclass(value) or hasattr(kind, "__array__")):
            return [kind, super().parts(value), getattr(value, "__dict__", None)]
        name, parts = super().parts(value)
        return [kind if own or type(value) is tuple else None, name, *parts]

    def _function(self, function: types.FunctionType) -> list[Any]:
        cells = []
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # not yet assigned
                cells.append(cell.cell_contents)
        bound = [function.__defaults__, function.__kwdefaults__, cells]
        namespace, code = function.__globals__, function.__code__
        if "__file__" in namespace and not self._is_users(namespace):
            wraps = function.__module__ != namespace["__name__"] or "<" in function.__qualname__
            return [_package(namespace["__name__"]), code.co_qualname, wraps and bound]
        self._define(function)
        found = [self._follow(namespace, chain) for chain in _global_chains(code)]
        for arguments in _imports(code):
            self._follow_import(namespace, *arguments)
        return [code, bound, vars(function), found]

    def _class(self, kind: type) -> list[Any]:
        if not self._is_users_class(kind):
            return [_package(kind.__module__), kind.__qualname__]
        self._define(kind)
        members = {
            name: member
            for name, member in vars(kind).items()
            if not name.startswith(("__", "_abc_")) or inspect.isroutine(member)
        }
        return [kind.__name__, kind.__bases__, members]

    def _define(self, definition: Any) -> None:
        self._met += 1
        self.definitions.add((str(definition.__module__), definition.__qualname__.split(".")[0]))

    def _follow(self, namespace: Namespace, chain: list[str]) -> bool:
        """Note the global that ``a.b.c`` reads, within the user's modules, if there is one."""
        name, *rest = chain
        if name not in namespace or name.startswith("__"):
            return False
        self._met += 1
        value = namespace[name]
        if rest and isinstance(value, types.ModuleType) and self._is_users(vars(value)):
            return self._follow(vars(value), rest)
        module = str(namespace.get("__name__"))
        self.definitions.add((module, name))
        # Of a script's options, `args.rate` may count while `args.shard` does not.
        while rest and _is_stored_attribute(value, rest[0]):
            value, name = vars(value)[rest[0]], f"{name}.{rest.pop(0)}"
        if (id(namespace), name) not in self._followed:
            self._followed.add((id(namespace), name))
            self._pending.append(
                (f"global {name}" if module == self._home else f"{module}.{name}", value)
            )
        return True

    def _follow_import(self, namespace: Any, level: int, names: Any, module: str) -> None:
        """An import within a function. One that fails here will fail its point."""
        self.imports.add(_package(module))
        with contextlib.suppress(Exception):
            if not level:
                spec: Any = importlib.util.find_spec(_package(module))
                place = {"__file__": spec.origin, "__path__": spec.submodule_search_locations}
                if not (spec.origin is None or spec.has_location):
                    return
                if not self._is_users(place | {"__name__": module}):
                    return
            imported = vars(__import__(module, namespace, None, names, level))
            for name in names or list(imported):
                self._follow(imported, [name])

    def _is_users_class(self, kind: type) -> bool:
        module = sys.modules.get(kind.__module__)
        return module is None or self._is_users(vars(module))

    def _is_users(self, namespace: Namespace) -> bool:
        """Whether a module is neither Python's nor installed, or is in the function's package."""
        package = _package(namespace.get("__name__"))
        place = namespace.get("__file__") or next(iter(namespace.get("__path__") or ()), None)
        if package in ("ibfast", "__main__") or place is None:
            return package == "__main__"
        if "site-packages" in place or "dist-packages" in place:
            return package == _package(self._home)
        return not place.startswith(_STANDARD)

    def require_current(self) -> None:
        """Refuse a module edited since an earlier sweep, since workers would import the edit."""
        for name in {module for module, _ in self.definitions} - {"__main__"}:
            spec = getattr(sys.modules.get(name), "__spec__", None)
            if spec and spec.has_location and Path(spec.origin).is_file():
                source = digest(Path(spec.origin).read_bytes())
                if _SOURCES.get(name, [None])[0] is not spec:  # a reload makes a new spec
                    _SOURCES[name] = spec, source
                if _SOURCES[name][1] != source:
                    raise ValueError(
                        f"{spec.origin} has changed since it was imported, so workers would run "
                        "other code than this process has; reload it, or restart Python"
                    )


def module_of(function: object) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__module__", None) or "__main__"


def _is_stored_attribute(value: object, name: str) -> bool:
    computed = hasattr(inspect.getattr_static(type(value), name, None), "__get__")
    plain = not (computed or isinstance(value, type | types.ModuleType))
    return plain and name in getattr(value, "__dict__", ())


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _instructions(code: types.CodeType) -> list[tuple[str, Any]]:
    """Operations and their arguments, without the line number that Python 3.13 gives a class."""
    steps: list[tuple[str, Any]] = []
    for step in dis.get_instructions(code):
        argument = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        if step.opname == "STORE_NAME" and argument in ("__firstlineno__", "__doc__"):
            steps.pop()
        elif step.opname not in ("NOP", "EXTENDED_ARG"):
            steps.append((step.opname, argument))
    return steps


def _all_instructions(code: types.CodeType) -> list[tuple[str, Any]]:
    """With those of the functions and comprehensions within."""
    inner = (one for one in code.co_consts if isinstance(one, types.CodeType))
    return [*_instructions(code), *itertools.chain.from_iterable(map(_all_instructions, inner))]


def _global_chains(code: types.CodeType) -> list[list[str]]:
    """Each global that is read, with the attributes that are then read from it."""
    chains: list[list[str]] = []
    chained = False
    for operation, name in _all_instructions(code):
        if operation in ("LOAD_GLOBAL", "LOAD_NAME"):
            chains.append([name])
            chained = True
        elif chained := chained and operation in ("LOAD_ATTR", "LOAD_METHOD"):
            chains[-1].append(name)
    return chains


def _imports(code: types.CodeType) -> Iterator[list[Any]]:
    """The level, the imported names and the module of each import statement."""
    steps = _all_instructions(code)
    for i, (operation, _) in enumerate(steps):
        if operation == "IMPORT_NAME":
            yield [argument for _, argument in steps[i - 2 : i + 1]]

"""Carries values to a worker, where each point gets a copy of its own."""

import contextlib
import copyreg
import io
import pickle
import sys
import types
from collections.abc import Container, Mapping
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from ibfast.sweeps._identity import is_parametrized
from ibfast.sweeps._randomness import global_generator, is_generator, library_of, reseed, state_of

_MOST_COPIED = 2**20  # bytes; a larger array is shared, read-only, so that points stay cheap
_DEFINITIONS = (type, types.FunctionType, types.ModuleType)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the random generators that it meets. A global one stands for the worker's own."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.generators: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        if is_generator(value):
            if library := library_of(value):
                return global_generator, (library,)
            self.generators.append(value)
        if is_parametrized(value):
            return copyreg.__newobj__, (type(value),), vars(value)  # type: ignore[attr-defined]
        return super().reducer_override(value)


class _Sharing(_Pickler):
    """Leaves out what all copies share, and lists that in `shared`."""

    def __init__(self, file: io.BytesIO, at_home: bool, uncopied: Container[int]) -> None:
        super().__init__(file)
        self._at_home, self._uncopied = at_home, uncopied
        self.shared: dict[int, Any] = {}

    def persistent_id(self, value: Any) -> int | None:
        if (kind := type(value)) in (np.ndarray, np.memmap):
            shares = value.nbytes > _MOST_COPIED and not value.dtype.hasobject
        elif self._at_home:  # where unpickling a class would overwrite the caller's own
            shares = isinstance(value, _DEFINITIONS) or id(value) in self._uncopied
        else:  # a copy of these would be compiled again
            shares = kind is types.CodeType or kind.__name__ == "PjitFunction"
        if not shares:
            return None
        self.shared[id(value)] = value
        return id(value)


class Template:
    """Named values, pickled, from which any number of copies can be made."""

    def __init__(
        self,
        values: Mapping[Any, Any],
        private: Container[int],
        at_home: bool,
        uncopied: Container[int] = (),
    ) -> None:
        """The generators with `private` ids belong to one point, and keep their states."""
        pickler = _Sharing(file := io.BytesIO(), at_home, uncopied)
        pickler.dump(values)
        pickler.dump([(one, state_of(one)) for one in pickler.generators if id(one) not in private])
        self.pickled, self.shared = file.getvalue(), pickler.shared

    def copy(self, key: str, writable: bool = False) -> dict[Any, Any]:
        """With generators seeded for the point of that key. `writable` copies large arrays too."""
        shared = self.shared | {
            name: value.copy("K") if writable and value.flags.writeable else _read_only(value)
            for name, value in self.shared.items()
            if isinstance(value, np.ndarray)
        }
        unpickler = _Unpickler(io.BytesIO(self.pickled))
        unpickler.shared = shared
        values: dict[Any, Any] = unpickler.load()
        for generator, origin in unpickler.load():
            reseed(generator, origin, key)
        return values


class _Unpickler(pickle.Unpickler):
    shared: dict[int, Any]

    def persistent_load(self, name: int) -> Any:
        return self.shared[name]


class Parcel:
    """Carries closures through any executor, and leaves a fault in unpacking to our own code."""

    def __init__(
        self, values: Mapping[Any, Any], private: Container[int] = (), module: str | None = None
    ) -> None:
        """What `module` defines travels whole, and not by name."""
        self._values, self._private, self._module = values, private, module
        self._packed: tuple[Template, bytes] | None = None

    def __getstate__(self) -> dict[str, Any]:
        if self._packed is None:
            with contextlib.ExitStack() as stack:
                if self._module and self._module not in cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(module := sys.modules[self._module])
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
                template = Template(self._values, self._private, at_home=False)
                # Arrays travel as they are, so that the points of a batch can share one.
                names = [i for i, one in template.shared.items() if not isinstance(one, np.ndarray)]
                _Pickler(file := io.BytesIO()).dump({i: template.shared.pop(i) for i in names})
            self._packed = template, file.getvalue()
        return {"_values": None, "_packed": self._packed}

    def open(self) -> Template:
        if self._values is None:
            template, rest = self._packed
            template.shared |= pickle.loads(rest)
            return template
        # It has not left the process, so what cannot be copied, such as a lock, will do as it is.
        with contextlib.suppress(Exception):
            return Template(self._values, self._private, at_home=True)
        uncopied = {id(one) for one in self._values.values() if generators_in(one) is None}
        return Template(self._values, self._private, at_home=True, uncopied=uncopied)


def generators_in(value: object) -> list[Any] | None:
    """The random generators that a copy would repeat, or None if it cannot be copied."""
    pickler = _Sharing(io.BytesIO(), False, ())
    try:
        pickler.dump(value)
    except Exception:
        return None
    return pickler.generators


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view

"""Seeds random generators for each point, so that no draw repeats or depends on the worker."""

import hashlib
import importlib
import importlib.machinery
import pickle
import random
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")
_GLOBAL = {"numpy": np.random.normal.__self__, "random": random.random.__self__}  # type: ignore[attr-defined]


def global_generators() -> dict[str, Any]:
    """By their library. A frozen SciPy distribution holds NumPy's."""
    default = getattr(sys.modules.get("torch"), "default_generator", None)
    return _GLOBAL if default is None else _GLOBAL | {"torch": default}


def global_generator(library: str) -> Any:
    importlib.import_module(library)
    return global_generators()[library]


def library_of(value: object) -> str | None:
    """The library whose global generator this is, if any."""
    return next((name for name, one in global_generators().items() if one is value), None)


def is_generator(value: object) -> bool:
    """Whether it has a random state. That of a NumPy `Generator` is in its `BitGenerator`."""
    kinds = (np.random.BitGenerator, np.random.RandomState, random.Random)
    if isinstance(value, kinds):
        return not isinstance(value, random.SystemRandom)
    return isinstance(value, getattr(sys.modules.get("torch"), "Generator", ()))


def state_of(generator: Any) -> bytes:
    if hasattr(generator, "manual_seed"):
        return bytes(generator.get_state().numpy())
    return pickle.dumps(generator.__getstate__())


def _restore(generator: Any, state: bytes) -> None:
    if hasattr(generator, "manual_seed"):
        torch = sys.modules["torch"]
        generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))
    else:
        generator.__setstate__(pickle.loads(state))


def reseed(generator: Any, origin: bytes, key: str) -> None:
    """Give it a state that depends only on `origin`, such as its first state, and a point's key."""
    seed = hashlib.sha256(origin + key.encode()).digest()
    words = np.frombuffer(seed, "<u4")
    if generator is _GLOBAL["numpy"]:
        np.random.seed(words)  # noqa: NPY002
    elif isinstance(generator, np.random.RandomState):  # its BitGenerator is seeded on its own
        generator.set_state(generator.get_state(legacy=False) | {"has_gauss": 0})
    elif isinstance(generator, np.random.BitGenerator):  # with the SeedSequence, for `spawn`
        generator.__setstate__(type(generator)(words).__getstate__())  # type: ignore[attr-defined]
    elif isinstance(generator, random.Random):
        generator.seed(seed)
    else:
        generator.manual_seed(int.from_bytes(seed[:8]))


class _TorchSeeder:
    """An import hook that seeds PyTorch, should a point be the first to import it."""

    key: str | None = None

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch" or self.key is None:
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_seed(module: Any) -> None:
                execute(module)
                if self.key is not None:
                    reseed(module.default_generator, b"torch", self.key)

            spec.loader.exec_module = execute_and_seed
        return spec


_TORCH_SEEDER = _TorchSeeder()


class SharedGenerators:
    """Those that a process's points have in common: the global ones, and those of modules."""

    def __init__(self, generators: Iterable[Any], borrowed: bool) -> None:
        """A `borrowed` process may run points on several threads, and gets its states back."""
        self._own = [(one, state_of(one)) for one in generators]
        self._borrowed, self._serial = borrowed, False
        self._turn, self._running, self._started = threading.Condition(), 0, 0
        self._saved: list[tuple[Any, bytes]] = []

    def run(self, key: str, work: Callable[[], Result]) -> Result:
        """Do a point's work with the generators seeded for it.

        If they were used while two threads ran points, the draws depended on timing. The work is
        then done again, and from there on points run one at a time.
        """
        if not self._borrowed:
            self._seed(key)
            return work()
        with self._turn:
            self._turn.wait_for(lambda: not (self._serial and self._running))
            if alone := not self._running:
                self._saved = self._states()
                self._seed(key)
            self._running += 1
            self._started = started = self._started + 1
            before = self._states()
        try:
            result = work()
        finally:
            with self._turn:
                raced = not (alone and self._started == started) and self._states() != before
                self._serial |= raced
                self._running -= 1
                if not self._running:
                    _TORCH_SEEDER.key = None
                    for generator, state in self._saved:
                        _restore(generator, state)
                    self._turn.notify_all()
        return self.run(key, work) if raced else result

    def _seed(self, key: str) -> None:
        for library, generator in global_generators().items():
            reseed(generator, library.encode(), key)
        for generator, origin in self._own:
            reseed(generator, origin, key)
        _TORCH_SEEDER.key = key
        if "torch" not in sys.modules and _TORCH_SEEDER not in sys.meta_path:
            sys.meta_path.insert(0, _TORCH_SEEDER)

    def _states(self) -> list[tuple[Any, bytes]]:
        every = [*global_generators().values(), *(generator for generator, _ in self._own)]
        return [(generator, state_of(generator)) for generator in every]

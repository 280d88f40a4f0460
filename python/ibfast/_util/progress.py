"""Progress bars that cost nothing until they are shown."""

import time
from typing import Any, Self

from ibfast._util.checks import one_of


class Progress:
    """A bar that `show=True` forces and False hides.

    With None it appears on a terminal or in a notebook, once the work has lasted a second. Worker
    processes would draw over each other, so there it does not.
    """

    def __init__(self, show: bool | None, title: str, total: int | None, unit: str = "step"):
        self._show = one_of("progress", show, (None, True, False))
        self._options: dict[str, Any] = {"desc": title, "total": total, "unit": unit}
        self._due = time.monotonic() + (1 if show is None else 0)
        self._bar: Any = None

    def __enter__(self) -> Self:
        self.update(0)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def update(self, done: int, **figures: float) -> None:
        if self._bar is None:
            if self._show is False or time.monotonic() < self._due:
                return
            from multiprocessing import parent_process

            if self._show is None and parent_process():
                self._show = False
                return
            from tqdm.auto import tqdm

            hidden = False if self._show else None
            self._bar = tqdm(initial=done, disable=hidden, leave=bool(self._show), **self._options)
        if not self._bar.disable:
            self._bar.set_postfix(figures, refresh=False)
            self._bar.update(done - self._bar.n)

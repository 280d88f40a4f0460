"""What the commands that fit a model have in common, so that a sweep can run any of them."""

import argparse
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ibfast._util import storage
from ibfast.cli import _data, _options
from ibfast.cli._report import Figures, print_figures


@dataclasses.dataclass(frozen=True)
class Task:
    name: str
    summary: str
    saved_as: str  # the stem of its files
    add_options: Callable[[argparse.ArgumentParser], None]
    check: Callable[[argparse.Namespace, _data.Data], object]  # raises for what cannot work
    fit: Callable[[argparse.Namespace, _data.Data], tuple[Any, Figures]]
    draw: Callable[[argparse.Namespace, _data.Data, Any, Path], None]
    explains: bool = False  # whether the result has more to say when printed

    def register(self, commands: _options.Commands) -> None:
        parser = commands.add_parser(self.name, help=self.summary)
        _options.add_data(parser)
        self.add_options(parser)
        parser.set_defaults(run=self.run)

    def run(self, options: argparse.Namespace) -> None:
        data = _data.select(_data.read(options), options)
        self.check(options, data)
        if options.out:
            options.out.mkdir(parents=True, exist_ok=True)
        result, figures = self.fit(options, data)
        if options.out:
            model, figure = (options.out / f"{self.saved_as}.{end}" for end in ("npz", "png"))
            result.save(model)
            if data.columns:
                storage.amend(model, {"data": {"columns": data.columns, "label": options.label}})
            self.draw(options, data, result, figure)
            figures |= {self.saved_as: str(model), "figure": str(figure)}
        print_figures(figures, options.json)
        if self.explains and not options.json:
            print(f"\n{result}")

"""The command line."""

import io
import sys
import warnings
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from typing import Any

from ibfast._util.errors import DivergenceError
from ibfast._util.version import __version__
from ibfast.cli import _bench, _demo, _info, _options, _predict, _spec, _sweep

__all__ = ["main"]

_COMMANDS: list[Any] = [_demo, *_spec.TASKS.values(), _predict, _sweep, _bench, _info]


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status: 2 for bad input, 1 for failed work."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Labels need not fit the locale's code page, and the names of files need not be UTF-8.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    parser = _options.Parser(prog="ibfast", description="Which solution does the optimiser pick?")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        command.register(commands)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _tell("warning", message)
            options = parser.parse_args(argv)
            options.run(options)
    except OSError as error:
        _tell("error", f"{error.filename}: {error.strerror}" if error.filename else error)
        return 2
    except (ValueError, TypeError) as error:
        _tell("error", error)
        return 2
    except (DivergenceError, BrokenExecutor) as error:
        _tell("error", error)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _tell(kind: str, message: object) -> None:
    print(f"ibfast: {kind}:", *map(str.strip, str(message).splitlines()), file=sys.stderr)

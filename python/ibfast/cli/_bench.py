"""ibfast bench"""

import argparse
import contextlib
import sys
from pathlib import Path

from ibfast import _bench, _native
from ibfast._util.checks import integer, one_of
from ibfast.cli import _options
from ibfast.cli._report import print_figures


def register(commands: _options.Commands) -> None:
    parser = commands.add_parser("bench", help="race ibfast against the peers that are installed")
    add = parser.add_argument
    add("groups", nargs="*", metavar="GROUP", help="conv, train, sweep, solve or langevin")
    add(
        "--shape",
        nargs="+",
        type=_options.count,
        metavar="SIZE",
        help="of the data: the number of examples, and then the size of one",
    )
    add("--taps", type=_options.count, metavar="K", help="conv: (default: the whole signal)")
    add("--dtype", choices=("float32", "float64"), help="for the races that have a choice")
    add("--out", type=Path, default="ibfast-out", metavar="DIR", help="(default ibfast-out)")
    _options.add_json(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    groups = [one_of("a group", name, _bench.GROUPS) for name in options.groups or _bench.GROUPS]
    given = {
        "shape": options.shape and tuple(integer("--shape", n, least=1) for n in options.shape),
        "taps": None if options.taps is None else integer("--taps", options.taps, least=1),
        "dtype": options.dtype,
    }
    given = {name: value for name, value in given.items() if value}
    if not (builders := _bench.chosen(dict.fromkeys(groups), **given)):
        raise ValueError(f"no race of {' or '.join(groups)} takes --{' and --'.join(given)}")
    options.out.mkdir(parents=True, exist_ok=True)
    races: list[_bench.Race] = []
    missing: set[str] = set()
    with _bench.one_core(), contextlib.redirect_stdout(sys.stderr if options.json else sys.stdout):
        print(f"{'':60}{'ibfast':>9}  {'fastest peer':23}{'ratio':>9}")
        table = None
        for done, build in enumerate(builders, 1):
            if (workload := build()).table != table:
                print(table := workload.table)
            race = workload.race(missing)
            races += [race] if race else []
            line = race or f"{workload.work:63}no peer"
            print(f"{done:4}/{len(builders):<3}{line}", flush=True)
        print()
    figures = {"simd": _native.target, "missing": ", ".join(sorted(missing)) or None}
    if missing:
        figures["install"] = "pip install 'ibfast[bench]'"
    if races:
        _bench.write_races(races, options.out)
        figures |= {
            "table": str(options.out / "bench.csv"),
            "chart": str(options.out / "bench.png"),
        }
    listed = {"races": [race.figures() for race in races]} if options.json else {}
    print_figures(figures | listed, options.json)

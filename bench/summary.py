"""The races' results: as lines of text, as one table and as one chart."""

import statistics
from collections import defaultdict
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter


class Race(NamedTuple):
    table: str
    row: str
    seconds: float
    peer: str  # the fastest
    peer_seconds: float
    target: float
    mean_target: float | None
    floors: dict[str, float]  # the seconds of each yardstick

    @property
    def ratio(self):
        return self.peer_seconds / self.seconds


def by_table(races):
    tables = defaultdict(list)
    for race in races:
        tables[race.table].append(race)
    return tables


def duration(seconds):
    unit, scale = (
        ("s", 1) if seconds >= 0.999 else ("ms", 1e3) if seconds >= 999e-6 else ("us", 1e6)
    )
    return f"{seconds * scale:.3g} {unit}"


def verdict(ratio, target):
    return f"{ratio:7.2f}x  target {target:.3g}x {'met' if ratio >= target else 'MISSED'}"


def lines_by_table(races, simd):
    sections = {}
    for table, rows in by_table(races).items():
        lines = sections[f"{table}: {simd}"] = [f"{'':36}{'ibfast':>10}  fastest peer"]
        for race in rows:
            peer = f"{race.peer:14}{duration(race.peer_seconds):>10}"
            limits = "".join(f"  {race.seconds / s:.1f}x {name}" for name, s in race.floors.items())
            judged = verdict(race.ratio, race.target)
            lines.append(f"{race.row:36}{duration(race.seconds):>10}  {peer}{judged}{limits}")
        if wanted := rows[0].mean_target:
            mean = statistics.geometric_mean(race.ratio for race in rows)
            lines.append(f"{'geometric mean':72}{verdict(mean, wanted)}")
    return sections


def write_table(races, path):
    table = pd.DataFrame(races).drop(columns=["mean_target", "floors"])
    table.insert(5, "ratio", [race.ratio for race in races])
    limits = [{f"of_{name}": race.seconds / s for name, s in race.floors.items()} for race in races]
    table.join(pd.DataFrame(limits)).to_csv(path, index=False, float_format="%.4g")


def write_chart(races, simd, path):
    tables = by_table(races)
    heights = [len(rows) + 0.5 for rows in tables.values()]
    figure = Figure((8, 0.9 + 0.16 * sum(heights) + 0.3 * len(tables)), layout="constrained")
    axes = figure.subplots(len(tables), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    for ax, (table, rows) in zip(axes, tables.items(), strict=True):
        places, ratios = range(len(rows)), [race.ratio for race in rows]
        colours = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in ratios]
        bars = ax.barh(places, [ratio - 1 for ratio in ratios], left=1, color=colours)
        ax.bar_label(bars, [f"{r.ratio:.3g}x {r.peer}" for r in rows], padding=3, fontsize=7)
        ax.axvline(1, color="black", linewidth=0.8)
        ax.set_yticks(places, [race.row for race in rows], fontsize=7)
        ax.set(xscale="log", ylim=(len(rows) - 0.4, -0.6))
        ax.set_title(table, fontsize=9, loc="left")
    ratios = [race.ratio for race in races]
    ax.set_xlim(min(*ratios, 1) / 2, 3 * max(*ratios, 1))
    ax.set_xlabel(f"the fastest peer's time over ibfast's ({simd})")
    ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    ax.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    figure.savefig(path, dpi=110)

"""Runs clang-tidy once on each C++ source, with the flags of the build in the given folder."""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def main(build: Path) -> int:
    # The build may compile each core file for several targets. The last of them is enough here.
    entries = json.loads((build / "compile_commands.json").read_text("utf-8"))
    entries.sort(key=lambda entry: "-mavx512f" not in entry["command"])  # the slowest to check
    commands = {entry["file"]: entry for entry in entries}
    for entry in commands.values():  # clang does not know GCC's tuning flags
        entry["command"] = re.sub(r" -(fsched|mmove-max|mstore-max)\S+", "", entry["command"])
    program = Path(sys.executable).with_name("clang-tidy")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        Path(folder, "compile_commands.json").write_text(json.dumps([*commands.values()]), "utf-8")

        def check(source: str) -> int:
            return subprocess.run(
                [program, "--quiet", "-p", folder, source], check=False
            ).returncode

        return int(any(list(pool.map(check, commands))))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))

"""Runs clang-tidy once on each C++ source, with the flags of the build in the given folder."""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Tuning flags, and a precompiled header that clang cannot read.
GCC_ONLY = r" -(fsched|mmove-max|mstore-max|include \S*cmake_pch)\S+"


def main(build: Path) -> int:
    # The build may compile each core file for several targets. The last of them is enough here.
    entries = json.loads((build / "compile_commands.json").read_text("utf-8"))
    entries.sort(key=lambda entry: "-mavx512f" not in entry["command"])  # the slowest to check
    commands = {entry["file"]: entry for entry in entries if "cmake_pch" not in entry["file"]}
    for entry in commands.values():
        entry["command"] = re.sub(GCC_ONLY, "", entry["command"])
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

"""Runs the named examples, or all, and keeps a small copy of each one's picture for the manual."""

import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parents[1]
COLOURS = 48  # enough for lines and a colour bar, in a third of the bytes


def main(names: list[str]) -> None:
    for name in names or sorted(path.stem for path in ROOT.glob("examples/*.py")):
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(
                [sys.executable, ROOT / "examples" / f"{name}.py"], cwd=folder, check=True
            )
            with Image.open(Path(folder, f"{name}.png")) as picture:
                small = picture.convert("RGB").quantize(COLOURS, Image.Quantize.FASTOCTREE)
        small.save(ROOT / "docs" / "pictures" / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main(sys.argv[1:])

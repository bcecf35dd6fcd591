"""Runs examples, by default all of the gallery's, and keeps their pictures here in 256 colours."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "client/python/examples"


def make(name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, EXAMPLES / f"{name}.py"], cwd=folder, check=True)
        with Image.open(Path(folder, f"{name}.png")) as picture:
            few = picture.convert("RGB").quantize(
                method=Image.Quantize.MAXCOVERAGE, kmeans=1, dither=Image.Dither.NONE
            )
    few.save(HERE / f"{name}.png", optimize=True)


if __name__ == "__main__":
    gallery = (HERE.parent / "gallery.md").read_text()
    for name in sys.argv[1:] or re.findall(r"pictures/(\w+)\.png", gallery):
        make(name)

"""The examples and the manual's first program run, and the wheel's programs are installed."""

import re
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest

import raycastd
from shapes import cup
from support import ROOT, program

# The cup's wall is 30 - 25 - 3.5 mm at its thinnest, and the longest day has 16 hours.
# In the weather file, the global less the diffuse irradiation is 884 kWh/m².
# Eyring's formula gives the hall 1.64 s, which its uneven absorption lengthens.
OUTPUTS = {
    "daylight": r"0 bounces: mean (3\.9|4\.0)%\n3 bounces: mean (4\.9|5\.[0-4])%",
    "echogram": r"250 Hz: T30 = 1\.[6-9]\d s",
    "lidar": r"1\d\d,\d+ returns from 184,320 rays",
    "sun_hours": r"at most 16\.0 hours",
    "sun_year": r"roof gets 8[89]\d kWh",
    "wall_thickness": r"thinnest wall in view is 1\.50",
}
SMALL = {
    "daylight": ["--spacing", "0.5", "--samples", "128"],
    "echogram": ["--rays", "2000"],
    "sun_year": ["--width", "48", "--cell", "20"],
}


def output_of(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_example_ends_in_a_picture(name, tmp_path):
    example = ROOT / f"client/python/examples/{name}.py"
    output = output_of(sys.executable, example, *SMALL.get(name, []), cwd=tmp_path)
    assert re.search(OUTPUTS[name], output)
    colours = plt.imread(tmp_path / f"{name}.png")[..., :3]
    assert (np.ptp(colours, axis=-1) > 0.1).mean() > 0.05


def test_wall_thickness_measures_a_file_that_is_wound_inside_out(tmp_path):
    vertices, faces = cup()
    with open(tmp_path / "cup.obj", "w") as file:
        np.savetxt(file, 2 * vertices, "v %f %f %f")
        np.savetxt(file, faces[:, ::-1] + 1, "f %d %d %d")
    example = ROOT / "client/python/examples/wall_thickness.py"
    assert "in view is 3.00" in output_of(sys.executable, example, "cup.obj", cwd=tmp_path)


def test_the_gallery_quotes_each_example_under_its_picture():
    shown = re.findall(
        r"\(pictures/(\w+)\.png\)\n\n```python\n(.*?)```",
        (ROOT / "docs/gallery.md").read_text(),
        re.DOTALL,
    )
    programs = {path.stem: path.read_text() for path in ROOT.glob("client/python/examples/*.py")}
    assert dict(shown).keys() == {name for name, text in programs.items() if "savefig" in text}
    for name, code in shown:
        assert (ROOT / f"docs/pictures/{name}.png").is_file()
        assert [line for line in code.splitlines() if line not in programs[name]] == []


@pytest.mark.parametrize("page", ["README", "docs/python", "docs/simulation", "docs/distance"])
def test_a_pages_first_program_prints_what_it_says(page, tmp_path):
    script = re.search(r"```python\n(.*?)```", (ROOT / f"{page}.md").read_text(), re.DOTALL)[1]
    promised = re.findall(r"^print.*# (.*)$", script, re.MULTILINE)
    assert promised
    assert output_of(sys.executable, "-c", script, cwd=tmp_path).splitlines() == promised


@pytest.mark.parametrize("name", ["raycastd", "raycast"])
def test_the_programs_have_the_packages_version(name):
    assert output_of(program(name), "--version").split() == [name, raycastd.__version__]

"""Pictures of geometry."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import raycastd
from shapes import CUBE, box
from support import DOWN

pytestmark = pytest.mark.filterwarnings("error")


def covered(preview):
    return (preview.pixels < 255).any(axis=2)


def test_a_notebook_and_a_file_get_the_pixels(cube, tmp_path):
    preview = cube.preview(50, 30)
    preview.save(tmp_path / "cube.png")
    assert np.asarray(preview).shape == (30, 50, 3)
    for source in (io.BytesIO(preview._repr_png_()), tmp_path / "cube.png"):
        with Image.open(source) as image:
            assert_array_equal(image, preview.pixels)


@pytest.mark.parametrize("up", [(0, 1, 0), (0, 0, 1), (1, 0, 0), (0, -1, 0)])
@pytest.mark.parametrize(("side", "shift"), [(1e-4, 0), (1, 0), (30, 5e6), (1e6, 0)])
def test_a_cube_is_framed_and_its_sides_differ(client, up, side, shift):
    preview = client.mesh(np.multiply(CUBE[0], side, dtype=float) + shift, CUBE[1]).preview(
        80, 60, up=up
    )
    rows, columns = np.nonzero(covered(preview))
    assert 0 < rows.min() < 5 and 54 < rows.max() < 59
    assert abs(columns.min() + columns.max() - 79) <= 1
    shades, counts = np.unique(preview.pixels[covered(preview)][:, 2], return_counts=True)
    sides = shades[counts > 200]
    assert len(sides) == 3 and np.diff(sides).min() > 20


def test_up_is_up_and_right_is_right(client):
    corner = client.mesh([[0, 0, 0], [1, 0, 0], [0, 1, 0]], [[0, 1, 2]])
    front, back = (corner.preview(20, 20, direction=[0, 0, z]) for z in (-1, 1))
    assert covered(front)[[4, 15, 15, 3], [2, 2, 14, 15]].tolist() == [True, True, True, False]
    assert_array_equal(front.pixels[15, 5], back.pixels[15, 14])
    assert_array_equal(
        covered(corner.preview(20, 20, direction=DOWN, up=[0, 0, 1])), covered(front)
    )


def test_a_step_between_parallel_faces_is_outlined(client, square):
    steps = client.scene([raycastd.Instance(square, box((0, 0, z), (2 - z, 2, 1))) for z in (0, 1)])
    row = client.scene([steps]).preview(40, 40, direction=DOWN).pixels[20, :, 2]
    assert row[10] == row[30] > row[19:21].min() + 30


def test_instances_differ_and_can_be_hidden(floors):
    top, bottom = (floors.preview(9, 9, direction=DOWN, mask=mask).pixels[4, 4] for mask in (4, 1))
    assert (top != bottom).any()
    assert not covered(floors.preview(9, 9, mask=8)).any()


def test_nothing_is_white_and_wrong_views_are_named(client, cube):
    assert not covered(client.scene([]).preview(4, 3)).any()
    with pytest.raises(ValueError, match=r"direction is .* not zero"):
        cube.preview(direction=[0, 0, 0])
    with pytest.raises(ValueError, match="width is 0"):
        cube.preview(0)

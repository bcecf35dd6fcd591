"""Patterns that are paired with their poses, and lidar angles in the wrong unit."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import raycastd
from shapes import box
from support import DOWN

pytestmark = pytest.mark.filterwarnings("error")

POSES = np.array([box((1, 2, z), (1, 1, 1)) for z in (10, 20)])
LIFTS = np.arange(6).reshape(2, 3, 1) * [0, 0, 1]


def test_each_pose_casts_all_rays_unless_they_are_paired(floors):
    def ranges(origins, poses, paired=True):
        return floors.closest(raycastd.Pattern(origins, DOWN, poses, paired=paired)).t.tolist()

    assert ranges(LIFTS, POSES, False) == [[[8, 9, 10], [11, 12, 13]], [[18, 19, 20], [21, 22, 23]]]
    assert ranges(LIFTS, POSES) == [[8, 9, 10], [21, 22, 23]]
    assert ranges(LIFTS[:1], POSES) == [[8, 9, 10], [18, 19, 20]]
    assert ranges(LIFTS[:, 0], POSES) == [8, 21]
    assert ranges(LIFTS, POSES[:, None]) == [[8, 9, 10], [21, 22, 23]]
    assert ranges(LIFTS, POSES[0]) == ranges(LIFTS, POSES[:1]) == [[8, 9, 10], [11, 12, 13]]
    with pytest.raises(ValueError, match=r"axes of the poses, \(2,\), .* shape \(3, 3\)"):
        ranges(LIFTS[0], POSES)


def test_a_paired_pattern_turns_its_rays_and_keeps_a_copy(floors):
    directions = np.array([[[0, 0, -1.0], [0.1, 0, -1]], [[0, 0, 1], [0, 0.1, 1]]])
    poses = raycastd.Poses([[1, 2, 10], [3, 4, 12]], [[0, 0, 0, 1], [1, 0, 0, 0]])
    pattern = raycastd.Pattern([0, 0, 0], directions, poses, paired=True)
    directions[:] = 0
    for same in (pattern, pickle.loads(pickle.dumps(pattern))):
        points = floors.closest(same).point
        assert_allclose(points, [[[1, 2, 2], [1.8, 2, 2]], [[3, 4, 2], [3, 3, 2]]], atol=1e-5)
        assert_array_equal(floors.closest(same, ignore_instance=[2, 0]).instance, [[1, 1], [2, 2]])


@pytest.mark.parametrize(
    ("elevations", "azimuths", "complaint"),
    [
        (np.linspace(-25, 15, 32), 0, "elevations are in radians, and -25 is past the vertical"),
        ([-2, 0, 1], 0, "elevations .* np.radians"),
        (0, np.arange(360), "azimuths are in radians, and 359 is past two turns"),
    ],
)
def test_a_lidar_warns_of_degrees(elevations, azimuths, complaint):
    with pytest.warns(UserWarning, match=complaint) as caught:
        raycastd.Lidar(elevations, azimuths)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_lidar_takes_any_likely_radians_quietly():
    raycastd.Lidar(np.float32([-np.pi / 2, 1.6]), np.linspace(-2 * np.pi, 4 * np.pi, 9))
    raycastd.Lidar([], [])

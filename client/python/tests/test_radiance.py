"""Daylight in a room with a glazed window, against Radiance."""

import pytest
from numpy.testing import assert_allclose

import office
import radiance_office as peer
from raycastd import Materials

BOUNCES, TOLERANCE = 3, 0.03
TABLE = Materials(diffuse=office.DIFFUSE, transmit=office.TRANSMIT)
SUN = (-0.36, -0.48, 0.8)
UP, DOWN, SOUTH = (0, 0, 1), (0, 0, -1), (0, -1, 0)


@pytest.fixture(scope="module")
def room(client):
    vertices, faces, materials = office.geometry()
    return client.mesh(vertices, faces, materials=materials)


def ours(room, light, sensors, samples, bounces=BOUNCES):
    (directions, weights), (points, normals) = light, zip(*sensors, strict=True)
    paths = {"materials": TABLE, "bounces": bounces, "samples": samples, "seed": 1}
    return room.visibility(
        points, directions, weights=weights, normals=normals, cosine=True, **paths
    )


def theirs(scene, sensors, samples, ambient_bounces):
    """rtrace seeds itself from the clock, so it takes enough rays for an error of at most 0.4%.

    Its repeatable sampling, -u-, is no reference: it is 2 to 5% too bright after several bounces.
    """
    options = f"-u+ -ab {ambient_bounces} {peer.path_tracing(samples)}"
    return peer.irradiance(scene, *zip(*sensors, strict=True), options)


def test_sunlight_agrees_with_radiance(room, tmp_path):
    """The first sensor is in the sun, and the others get only reflected light."""
    sensors = [((2, 0.5, 0.8), UP), ((2, 2, 2.9), DOWN), ((2, 3, 1.5), SOUTH)]
    expected = theirs(peer.octree(tmp_path, peer.sun(SUN)), sensors, 1 << 15, BOUNCES)
    assert_allclose(ours(room, ([SUN], [1]), sensors, 1 << 15), expected, rtol=TOLERANCE)


def test_bounces_are_counted_as_radiance_counts_them(room, tmp_path):
    """The sensor sees no sunlit face, so its light is reflected twice at least, and is noisy."""
    sensors = [((2, 5, 0.8), UP)]
    expected = theirs(peer.octree(tmp_path, peer.sun(SUN)), sensors, 1 << 18, BOUNCES)
    assert_allclose(ours(room, ([SUN], [1]), sensors, 1 << 18), expected, rtol=TOLERANCE)
    fewer, more = (ours(room, ([SUN], [1]), sensors, 1 << 15, BOUNCES + step) for step in (-1, 1))
    assert fewer < (1 - 3 * TOLERANCE) * expected and more > (1 + 3 * TOLERANCE) * expected


def test_skylight_agrees_with_radiance(room, tmp_path):
    """Radiance spends an ambient bounce on reaching a sky, though none on reaching a sun."""
    sensors = [((2, 1, 0.8), UP), ((2, 3, 0.8), UP), ((2, 1.5, 2.9), DOWN), ((1, 5, 1.5), SOUTH)]
    expected = theirs(peer.octree(tmp_path, peer.OVERCAST_SKY), sensors, 1 << 16, BOUNCES + 1)
    found = ours(room, office.overcast_sky(1 << 14), sensors, 1 << 17)
    assert_allclose(found, expected, rtol=TOLERANCE)

"""The decay of sound in a shoebox room, against pyroomacoustics."""

import numpy as np
import pyroomacoustics
import pytest

from exact import solid
from raycastd import Materials, Sphere

SIZE, SOURCE, RECEIVER, RADIUS = (7, 5, 3), (2, 1.5, 1.2), (5, 3.2, 1.6), 0.5
#: In the order of `solid`'s faces.
ABSORPTION = {"west": 0.2, "east": 0.3, "south": 0.25, "north": 0.2, "floor": 0.15, "ceiling": 0.4}
SPEED, BIN_SECONDS, SECONDS = 343, 0.004, 1
BINS = round(SECONDS / BIN_SECONDS)
TOLERANCE = 0.05


def decay_time(energies):
    """T30: the time to fall by 60 dB, at the slope of Schroeder's integral from -5 to -35 dB."""
    left = np.cumsum(energies[::-1])[::-1] / energies.sum()
    (fitted,) = np.nonzero((left < 10**-0.5) & (left > 10**-3.5))
    return -60 / np.polyfit(fitted * BIN_SECONDS, 10 * np.log10(left[fitted]), 1)[0]


def our_decay_time(client, table):
    room = client.mesh(*solid((0, 0, 0), SIZE), materials=np.arange(12) // 2)
    source, edges = Sphere(SOURCE, 20_000, seed=1), np.arange(BINS + 1) * BIN_SECONDS * SPEED
    return decay_time(room.echogram(source, RECEIVER, RADIUS, table, bins=edges, seed=1))


@pytest.fixture(scope="module")
def mirror_decay_time(client):
    return our_decay_time(client, Materials(specular=1 - np.array([*ABSORPTION.values()])))


def their_room(**options):
    walls = {name: pyroomacoustics.Material(share) for name, share in ABSORPTION.items()}
    room = pyroomacoustics.ShoeBox(SIZE, materials=walls, air_absorption=False, **options)
    room.set_sound_speed(SPEED)
    room.add_source(SOURCE)
    room.add_microphone(RECEIVER)
    return room


def test_mirror_walls_decay_as_their_image_sources_do(mirror_decay_time):
    room = their_room(max_order=60)
    room.image_source_model()
    images = room.sources[0]
    ways = np.linalg.norm(images.images.T - RECEIVER, axis=1)
    energies, _ = np.histogram(
        ways / SPEED, BINS, (0, SECONDS), weights=(images.damping[0] / ways) ** 2
    )
    assert mirror_decay_time == pytest.approx(decay_time(energies), rel=TOLERANCE)


def test_mirror_walls_decay_as_their_traced_rays_do(mirror_decay_time):
    pyroomacoustics.random.seed(1)
    room = their_room(max_order=0, ray_tracing=True)
    room.set_ray_tracing(
        n_rays=10_000, receiver_radius=RADIUS, time_thres=SECONDS, hist_bin_size=BIN_SECONDS
    )
    room.ray_tracing()
    expected = decay_time(room.rt_histograms[0][0][0][0])
    assert mirror_decay_time == pytest.approx(expected, rel=TOLERANCE)


def test_diffuse_walls_decay_by_eyrings_formula_with_kuttruffs_correction(client):
    """pyroomacoustics is no reference for Lambert's law: with scattering 1 its rooms decay faster
    than Eyring's formula says, and the spread of the free paths can only slow the decay.
    """
    # The variance is that of the free paths over their squared mean, in a room of this shape.
    albedo, variance, (x, y, z) = 0.75, 0.4, SIZE
    free_path = 4 * x * y * z / (2 * (x * y + y * z + z * x))
    loss = -np.log(albedo) * (1 + variance / 2 * np.log(albedo))
    expected = np.log(1e6) * free_path / SPEED / loss
    assert our_decay_time(client, Materials(albedo)) == pytest.approx(expected, rel=TOLERANCE)

"""Worlds of cubes in one place, seeded."""

import numpy as np

import raycastd


def quaternions(rng, *shape):
    return rng.normal(size=(*shape, 4))


def placings(rng, *shape, shift=0):
    """Rigid 4 x 4 transforms in front of a camera at `shift` that looks along z."""
    matrices = np.tile(np.eye(4), (*shape, 1, 1))
    matrices[..., :3, :3] = np.linalg.qr(rng.normal(size=(*shape, 3, 3)))[0]
    matrices[..., :3, 3] = rng.uniform((-2, -2, 3), (2, 2, 7), (*shape, 3)) + shift
    return matrices


def cameras(count, shift=0):
    matrices = np.tile(np.eye(4), (count, 1, 1))
    matrices[:, :3, 3] = np.linspace(0, 0.5, count)[:, None] + shift
    return matrices


def scene(mesh, transforms, shape, **options):
    """A world for each row of `shape`, with a label for each body."""
    worlds, bodies = np.indices(shape)
    return mesh.client.scene(
        [raycastd.Instances(mesh, transforms, labels=bodies + 10, worlds=worlds)], **options
    )


def look(world, poses, count, **options):
    camera = raycastd.Pinhole(12, 10, fov=1.0, poses=poses)
    return world.closest(camera, world=np.arange(count), **options)

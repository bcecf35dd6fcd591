"""The drop-ins in a new process, with no client given."""

from support import python

BOTH = """
    import os, sys
    from concurrent.futures import ThreadPoolExecutor
    import psutil, trimesh
    sys.modules["open3d"] = None
    os.environ["RAYCASTD_SERVER"] = sys.argv[1]
    from raycastd.open3d import RaycastingScene
    from raycastd.trimesh import RayMeshIntersector

    mesh, scene = trimesh.creation.box(), RaycastingScene()
    mesh.ray = RayMeshIntersector(mesh)
    scene.add_triangles(mesh)
    print(len(psutil.Process().children()))
    with ThreadPoolExecutor() as pool:
        inside = pool.submit(mesh.contains, [[0, 0, 0], [2, 0, 0]])
        distance = pool.submit(scene.compute_distance, [[2, 0, 0]])
    print(inside.result(), distance.result().numpy(), len(psutil.Process().children()))
    print(mesh.contains([[0.1, 0, 0]]))
"""


def output(script, *arguments):
    with python(script, *arguments) as process:
        lines = process.stdout.read().splitlines()
        assert process.wait() == 0
    return lines


def test_they_share_one_private_daemon_from_the_first_query():
    assert output(BOTH, "") == ["0", "[ True False] [1.5] 1", "[ True]"]


def test_they_use_the_server_that_is_named(daemon):
    assert output(BOTH, daemon.address) == ["0", "[ True False] [1.5] 0", "[ True]"]


def test_they_need_neither_library():
    script = """
        import sys
        sys.modules.update(open3d=None, trimesh=None, pyvista=None, scipy=None)
        import numpy as np
        import raycastd.open3d, raycastd.trimesh

        scene = raycastd.open3d.RaycastingScene()
        scene.add_triangles([[-9, -9, 2], [9, -9, 2], [0, 9, 2]], [[0, 1, 2]])
        rays = scene.create_rays_pinhole(90, [0, 0, 1], [0, 0, 0], [0, 1, 0], 2, 1)
        depth = scene.cast_rays(rays)["t_hit"]
        print(isinstance(depth, np.ndarray), type(depth.numpy()).__name__, depth.numpy().round(4))
    """
    assert output(script) == ["True ndarray [[2. 2.]]"]

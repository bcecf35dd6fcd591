"""`raycastd.trimesh`, against both of trimesh's own intersectors."""

import gc
import pickle

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal

import raycastd
from raycastd.trimesh import ProximityQuery, RayMeshIntersector, closest_point, signed_distance
from support import DOWN, SQUARE, wait_for

#: Far below float32's precision, so that only points computed in float64 pass.
EXACT = {"rtol": 0, "atol": 1e-11}
MAP = np.array([500_000.1, 5_400_000.2, 300.3])


def torus():
    mesh = trimesh.creation.torus(2, 0.7, 14, 9)
    mesh.vertices += np.random.default_rng(0).normal(0, 0.02, mesh.vertices.shape)
    return mesh


def hills():
    """An open surface over the square from (0, 0) to (4, 4), facing up."""
    x, y = np.mgrid[:5, :5].reshape(2, -1)
    cells = np.arange(25).reshape(5, 5)[:-1, :-1].reshape(-1, 1)
    faces = (cells + np.array([0, 5, 6, 0, 6, 1])).reshape(-1, 3)
    return trimesh.Trimesh(np.column_stack([x, y, np.sin(x) * np.cos(y) / 3]), faces)


def pair(mesh, client, embree=False):
    """Two copies of a mesh: one with our queries, and one with trimesh's."""
    ours, theirs = (
        trimesh.Trimesh(mesh.vertices.copy(), mesh.faces.copy(), process=False, use_embree=embree)
        for _ in range(2)
    )
    assert ("embree" in type(theirs.ray).__module__) == embree
    ours.ray = RayMeshIntersector(ours, client=client)
    ours.nearest = ProximityQuery(ours, client=client)
    return ours, theirs


def points_about(mesh, count=300, seed=1):
    return np.random.default_rng(seed).uniform(*(mesh.bounds + np.c_[[-0.5, 0.5]]), (count, 3))


def rays_at(mesh):
    origins = points_about(mesh)
    return origins, points_about(mesh, seed=2) - origins


def in_order(origins, locations, rays, faces):
    order = np.lexsort([np.linalg.norm(locations - origins[rays], axis=1), rays])
    return locations[order], rays[order], faces[order]


def assert_same(ours, theirs, **tolerance):
    for our, their in zip(ours, theirs, strict=True):
        assert (our.dtype, our.shape) == (their.dtype, their.shape)
        assert_allclose(our, their, **(tolerance or EXACT))


def assert_same_hits(ours, theirs, multiple_hits=True, **tolerance):
    origins, directions = rays_at(theirs)
    found, expected = (
        mesh.ray.intersects_location(origins, directions, multiple_hits=multiple_hits)
        for mesh in (ours, theirs)
    )
    assert len(found[0]) > 50
    assert_same(found, in_order(origins, *expected), **tolerance)


@pytest.mark.parametrize("embree", [False, True])
@pytest.mark.parametrize("shape", [torus, hills])
def test_rays_agree(client, shape, embree):
    ours, theirs = pair(shape(), client, embree)
    rays = rays_at(ours)
    assert_array_equal(
        ours.ray.intersects_any(*rays), theirs.ray.intersects_any(*rays), strict=True
    )
    assert_array_equal(ours.ray.intersects_first(*rays), theirs.ray.intersects_first(*rays))
    for multiple_hits in (False, True):
        assert_same_hits(ours, theirs, multiple_hits)
        found, expected = (
            mesh.ray.intersects_id(*rays, multiple_hits=multiple_hits) for mesh in (ours, theirs)
        )
        assert sorted(zip(*found, strict=True)) == sorted(zip(*expected, strict=True))


@pytest.mark.parametrize("max_hits", [1, 2, 3])
def test_max_hits_keeps_the_nearest(client, max_hits):
    ours, theirs = pair(torus(), client)
    origins, directions = rays_at(ours)
    found = ours.ray.intersects_id(origins, directions, True, max_hits, True)[::-1]
    # Not against Embree's cap, under which trimesh now and then stops a hit short.
    every = in_order(origins, *theirs.ray.intersects_location(origins, directions))
    kept = np.concatenate([np.flatnonzero(every[1] == ray)[:max_hits] for ray in set(every[1])])
    assert len(kept) < len(every[1])
    assert_same(found, [array[np.sort(kept)] for array in every])


def test_rays_through_vertices_edges_and_borders_hit_once(client):
    ours, theirs = pair(hills(), client)
    origins = np.column_stack([*np.mgrid[:9, :9].reshape(2, -1) / 2, np.full(81, 3)])
    directions = np.tile(DOWN, (81, 1))
    locations, rays, _ = ours.ray.intersects_location(origins, directions)
    assert_array_equal(rays, range(81))
    expected = in_order(origins, *theirs.ray.intersects_location(origins, directions))
    assert_allclose(locations, expected[0], **EXACT)


def test_coincident_faces_are_one_hit(client):
    twice = trimesh.Trimesh(SQUARE[0], [*SQUARE[1], [0, 1, 3], [1, 2, 3]], process=False)
    for mesh in pair(twice, client):
        locations, _, _ = mesh.ray.intersects_location([[0.3, 0.1, 1]], [[0.1, 0.1, -1]])
        assert_allclose(locations, [[0.4, 0.2, 0]], **EXACT)


def test_a_ray_that_hits_only_in_float32_has_its_location_on_the_face(client):
    ours, _ = pair(trimesh.Trimesh(*SQUARE), client)
    locations, _, _ = ours.ray.intersects_location([[1 + 1e-8, 0.5, 1]], [DOWN])
    assert_allclose(locations, [[1, 0.5, 0]], **EXACT)


def test_no_hits_no_rays_and_no_faces_give_empty_arrays(client):
    ours, theirs = pair(torus(), client, embree=True)
    away = [[9, 9, 9]], [[0, 0, 1]]
    nothing = theirs.ray.intersects_location(*away)
    assert_same(ours.ray.intersects_location(*away), nothing)
    assert_same(ours.ray.intersects_location([], []), nothing)
    empty = RayMeshIntersector(trimesh.Trimesh(), client=client)
    assert_same(empty.intersects_location(*away), nothing)
    assert ours.nearest.signed_distance(np.empty((0, 3))).shape == (0,)


def test_points_agree(client):
    ours, theirs = pair(torus(), client)
    points = points_about(ours)
    assert 20 < ours.contains(points).sum() < 280
    assert_array_equal(ours.contains(points), theirs.contains(points), strict=True)
    assert_same(ours.nearest.vertex(points), theirs.nearest.vertex(points))

    nearest, distances, faces = closest_point(ours, points, client=client)
    expected = trimesh.proximity.closest_point_naive(theirs, points)
    assert_same([nearest, distances], expected[:2])
    # Faces that share the nearest point are equally right.
    assert faces.dtype == np.int64
    assert_allclose(
        trimesh.triangles.closest_point(ours.triangles[faces], points), nearest, **EXACT
    )

    signed = signed_distance(ours, points, client=client)
    assert_array_equal(signed > 0, theirs.contains(points))
    assert_same([signed], [trimesh.proximity.signed_distance(theirs, points)], atol=1e-7)


def test_signs_hold_nearer_to_the_surface_than_float32_can_tell(client):
    ours, _ = pair(torus(), client)
    for height, expected in [(3e-8, -3e-8), (-3e-8, 3e-8), (5e-9, 5e-9)]:
        points = ours.triangles_center + height * ours.face_normals
        assert_allclose(ours.nearest.signed_distance(points), expected, **EXACT)


def test_behind_an_open_surface_is_inside(client):
    ours, theirs = pair(hills(), client)
    for height in (0.05, -0.05):
        points = ours.triangles_center + height * ours.face_normals
        signed = ours.nearest.signed_distance(points)
        assert_allclose(signed, -height, **EXACT)
        assert_same([signed], [theirs.nearest.signed_distance(points)])


def test_map_coordinates_keep_their_precision(client):
    ours, theirs = pair(torus().apply_translation(MAP), client)
    assert_same_hits(ours, theirs, rtol=0, atol=1e-7)
    points = points_about(ours)
    expected = trimesh.proximity.closest_point_naive(torus(), points - MAP)
    nearest, distances, _ = ours.nearest.on_surface(points)
    assert_same([nearest - MAP, distances], expected[:2], atol=1e-7)


@pytest.mark.parametrize("method", ["ray", "max_sphere"])
def test_trimeshs_own_thickness_runs_on_them(client, method):
    ours, theirs = pair(torus(), client)
    points, normals = ours.triangles_center[::5], ours.face_normals[::5]
    found, expected = (
        trimesh.proximity.thickness(mesh, points, normals=normals, method=method)
        for mesh in (ours, theirs)
    )
    assert_allclose(found, expected, atol=1e-4)


def test_edits_are_followed(client):
    def stretch(mesh):
        mesh.vertices[:, 2] *= 2

    def add_a_vertex(mesh):
        mesh.vertices = np.vstack([mesh.vertices, mesh.centroid])

    def renumber(mesh):
        mesh.faces = mesh.faces[::-1]

    ours, theirs = pair(torus(), client)
    for edit in [
        lambda mesh: None,
        stretch,
        lambda mesh: mesh.apply_translation([40, 0, 0]),
        add_a_vertex,
        renumber,
        lambda mesh: mesh.update_faces(mesh.face_normals[:, 2] > -0.5),
    ]:
        edit(ours)
        edit(theirs)
        assert_same_hits(ours, theirs)
        points = points_about(ours, 20)
        expected = trimesh.proximity.closest_point_naive(theirs, points)
        assert_same(ours.nearest.on_surface(points)[:2], expected[:2])


def test_a_primitive_is_followed(client):
    box = trimesh.primitives.Box()
    box.ray = RayMeshIntersector(box, client=client)
    assert not box.contains([[1, 0, 0]])[0]
    box.primitive.extents = [3, 1, 1]
    assert box.contains([[1, 0, 0]])[0]


def test_all_queries_share_one_upload_which_ends_with_the_mesh(daemon):
    with raycastd.connect(daemon.address) as client:
        mesh, _ = pair(torus(), client)
        assert client.status().meshes == 0
        mesh.contains([[2, 0, 0]])
        mesh.nearest.on_surface([[2, 0, 0]])
        signed_distance(mesh, [[2, 0, 0]], client=client)
        assert client.status().meshes == 1
        del mesh
        gc.collect()
        wait_for(lambda: client.status().meshes == 0)


def test_a_pickled_mesh_keeps_them(client):
    ours, theirs = pair(torus(), client)
    assert_same_hits(ours, theirs)
    copy = pickle.loads(pickle.dumps(ours))
    assert isinstance(copy.ray, RayMeshIntersector)
    assert_same_hits(copy.apply_scale(2), theirs.apply_scale(2))


def test_every_method_of_trimeshs_is_there():
    for ours, theirs in [
        (RayMeshIntersector, trimesh.ray.ray_triangle.RayMeshIntersector),
        (RayMeshIntersector, trimesh.ray.ray_pyembree.RayMeshIntersector),
        (ProximityQuery, trimesh.proximity.ProximityQuery),
    ]:
        assert {name for name in dir(theirs) if not name.startswith("_")} <= set(dir(ours))


@pytest.mark.parametrize("shape", [(3,), (2, 4, 3)])
def test_the_nearest_vertex_takes_one_point_or_a_grid(client, shape):
    ours, theirs = pair(torus(), client)
    points = np.random.default_rng(2).normal(size=shape).tolist()
    found, expected = ours.nearest.vertex(points), theirs.nearest.vertex(points)
    assert np.shape(found) == (2, *shape[:-1])
    assert_array_equal(found, expected)


def test_wrong_arguments_are_named(client):
    mesh, _ = pair(torus(), client)
    with pytest.raises(TypeError, match=r"Trimesh, not Scene.*to_mesh"):
        RayMeshIntersector(mesh.scene())
    with pytest.raises(TypeError, match="client must be a Client or None, not str"):
        ProximityQuery(mesh, client="gpu-host:50151")
    with pytest.raises(ValueError, match=r"ray_origins must have shape \(N, 3\), not \(3,\)"):
        mesh.ray.intersects_any([0, 0, 0], [DOWN])
    with pytest.raises(TypeError, match="ray_directions must hold real numbers"):
        mesh.ray.intersects_any([DOWN], None)
    with pytest.raises(ValueError, match="2 ray_origins and 1 ray_directions"):
        mesh.ray.intersects_first([DOWN, DOWN], [DOWN])
    with pytest.raises(ValueError, match="max_hits is 0"):
        mesh.ray.intersects_id([DOWN], [DOWN], max_hits=0)
    with pytest.raises(ValueError, match=r"points\[1\], \[nan, 0.0, 0.0\]"):
        mesh.nearest.on_surface([DOWN, [np.nan, 0, 0]])
    with pytest.raises(ValueError, match="must have a face"):
        closest_point(trimesh.Trimesh(), [DOWN], client=client)

"""Files, and the names and polygons that come with them."""

import csv
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import raycastd
from support import DOWN, ROOT

FIXTURES = ROOT / "client/mesh/tests/fixtures"


def test_a_hit_leads_back_to_its_polygon_and_object(client):
    house = pickle.loads(pickle.dumps(client.load(FIXTURES / "house.obj")))
    assert house.names == ("floor", "roof")
    assert house.polygons.tolist() == [0, 0, 0, 0, 1]
    face = house.closest([[0.5, 1.5, 9], [0.6, 0.2, 9]], DOWN).primitive
    assert [house.names[index] for index in house.objects[face]] == ["floor", "roof"]
    vertices, faces = raycastd.read_mesh(str(FIXTURES / "house.obj.xz"))
    assert_array_equal(house.vertices, vertices)
    assert_array_equal(house.faces, faces)


def test_gltf_nodes_become_named_instances(client):
    site = client.load(FIXTURES / "sails.gltf")
    assert site.names == ("left", "right")
    hits = site.closest([[500_000.24, 5_400_000.2, 9], [500_000.26, 5_400_000.2, 9]], DOWN)
    assert hits.instance.tolist() == [0, 1]
    assert_allclose(hits.t, [9, 6], rtol=1e-6)


def test_rays_and_points_are_read_from_tables(square, tmp_path):
    rays = raycastd.read_rays(FIXTURES / "rays.csv")
    assert {name: column[1].tolist() for name, column in rays.items()} == {
        "origins": [-0.125, 5400000.1, 3],
        "directions": [0.6, 0.8, 0],
        "t_min": 0.001,
        "t_max": 2000,
    }
    assert square.count(**rays).tolist() == [0, 0, 0]
    (tmp_path / "points.csv").write_text("Z;Y;X\n1,5;2;3\n")
    assert raycastd.read_points(tmp_path / "points.csv").tolist() == [[3, 2, 1.5]]


def test_a_bad_file_is_named(client, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.stl"):
        client.load(tmp_path / "absent.stl")
    (tmp_path / "bad.obj").write_text("v 0 0 0\nf 1 2 x\n")
    with pytest.raises(ValueError, match=r"bad\.obj: line 2"):
        client.load(tmp_path / "bad.obj")


@pytest.mark.data
def test_every_public_file_loads_with_its_expected_figures(client, data):
    lines = (data / "formats/expected.tsv").read_text().splitlines()
    rows = list(csv.reader(lines[1:], delimiter="\t"))
    assert rows
    for name, triangles, area, *bounds, _ in rows:
        model = client.load(data / "formats" / name)
        corners = model.vertices[model.faces].astype("f8")
        sides = corners[:, 1:] - corners[:, :1]
        found = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1).sum() / 2
        assert (len(corners), found) == (int(triangles), pytest.approx(float(area), rel=1e-4)), name
        extremes = np.concatenate([corners.min(axis=(0, 1)), corners.max(axis=(0, 1))])
        assert_allclose(extremes, np.float64(bounds), atol=1e-5 * abs(extremes).max(), err_msg=name)

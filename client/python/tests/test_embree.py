"""The real scenes, against Embree."""

import numpy as np
import pytest

RAYS = 20_000
#: Correct tracers differ on a few rays that graze an edge.
GRAZING = 5


@pytest.mark.data
@pytest.mark.parametrize("name", ["spot", "fandisk", "bunny", "sibenik", "sponza", "dragon_871k"])
def test_hits_agree_with_embree(client, data, name):
    # Here, so that the other tests run on machines that embreex has no wheel for.
    from embreex.mesh_construction import TriangleMesh
    from embreex.rtcore_scene import EmbreeScene

    mesh = client.load(data / "scenes" / f"{name}.obj.xz")
    embree = EmbreeScene(robust=True)
    TriangleMesh(embree, mesh.vertices.astype("f4"), mesh.faces.astype("i4"))

    random = np.random.default_rng(0)
    size = np.linalg.norm(mesh.bounds[1] - mesh.bounds[0])
    origins = random.uniform(*mesh.bounds, (RAYS, 3)).astype("f4")
    directions = random.normal(size=(RAYS, 3)).astype("f4")
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    ours, theirs = mesh.closest(origins, directions), embree.run(origins, directions, output=1)

    their_t = np.where(theirs["primID"] >= 0, theirs["tfar"], np.inf)
    assert ours.hit.sum() > RAYS / 5
    assert (~np.isclose(ours.t, their_t, rtol=1e-4, atol=1e-5 * size)).sum() <= GRAZING
    assert (mesh.occluded(origins, directions) != np.isfinite(their_t)).sum() <= GRAZING

    # Where faces coincide, each tracer may name another.
    same = ours.hit & (ours.primitive == theirs["primID"])
    assert same.sum() > 0.9 * ours.hit.sum()
    uv = np.column_stack([theirs["u"], theirs["v"]])[same]
    assert (abs(ours.uv[same] - uv).max(axis=1) > 1e-2).sum() <= GRAZING
    normals = theirs["Ng"][same].astype("f8")
    cosines = (ours.normal[same] * normals).sum(axis=1) / np.linalg.norm(normals, axis=1)
    assert (cosines < 0.999).sum() <= GRAZING

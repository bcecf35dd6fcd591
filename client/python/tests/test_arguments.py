"""Any dtype, order, stride and broadcast gives the right answer; anything else a clear error."""

import pickle
import re
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import raycastd
from support import DOWN, SQUARE, above_square


def unaligned(array):
    raw = np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1)
    assert not raw.flags.aligned
    return raw.reshape(array.shape)


FORMS = {
    **{
        dtype: lambda array, dtype=dtype: array.astype(dtype)
        for dtype in ("i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8", "g", ">f4", ">f8", ">u4", "O")
    },
    "lists": np.ndarray.tolist,
    "fractions": lambda array: np.vectorize(Fraction, "O")(array.astype("O")).tolist(),
    "fortran": lambda array: np.asfortranarray(array, "f4"),
    "strided": lambda array: np.repeat(array.astype("f4"), 2, axis=-1)[..., ::2],
    "reversed": lambda array: array[::-1].astype("u4")[::-1],
    "unaligned": lambda array: unaligned(array.astype("f4")),
    "unaligned words": lambda array: unaligned(array.astype("u4")),
    "memoryview": memoryview,
    "nothing masked": lambda array: np.ma.masked_less(array, 0),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS.keys())
def test_every_form_of_array_gives_the_same_answer(client, form):
    vertices = np.array(SQUARE[0]) * 8 + (0, 0, 9)
    mesh = client.mesh(form(vertices), form(np.array(SQUARE[1])))
    origins = np.array([[6, 2, 1], [2, 6, 3], [6, 2, 1], [6, 2, 1], [6, 2, 1]])
    hits = mesh.closest(
        form(origins),
        form(np.array([[0, 0, 2]] * 5)),
        t_max=form(np.array([9, 9, 4, 9, 9])),
        mask=form(np.array([1, 2, 1, 0, 1])),
        ignore=(0, form(np.array([1, 0, 1, 1, 0]))),
    )
    assert_allclose(hits.t, [4, 3, np.inf, np.inf, np.inf], rtol=1e-6)
    assert hits.primitive.tolist() == [0, 1, *[raycastd.NO_ID] * 3]


@pytest.mark.parametrize("seed", range(60))
def test_broadcasting_equals_the_rays_written_out(floors, seed):
    random = np.random.default_rng(seed)
    full = tuple(random.integers(1, 5, random.integers(0, 5)))

    def some(draw, *element):
        shape = [size if random.random() < 0.5 else 1 for size in full]
        array = draw((*shape[random.integers(len(full) + 1) // 2 :], *element))
        return np.broadcast_to(array, full + element) if random.random() < 0.3 else array

    origins = some(lambda shape: random.uniform((3, 3, 3), (7, 7, 4), shape), 3)
    directions = some(lambda shape: random.uniform((-1, -1, -2), (1, 1, -1), shape), 3)
    t_min = some(lambda shape: random.uniform(0, 2, shape))
    mask = some(lambda shape: random.integers(0, 8, shape))
    hits = floors.closest(origins, directions, t_min=t_min, mask=mask)

    shape = np.broadcast_shapes(origins.shape[:-1], directions.shape[:-1], t_min.shape, mask.shape)
    origins, directions = (
        np.broadcast_to(array, (*shape, 3)).reshape(-1, 3).copy() for array in (origins, directions)
    )
    t_min, mask = (np.broadcast_to(array, shape).flatten() for array in (t_min, mask))
    listed = floors.closest(origins, directions, t_min=t_min, mask=mask)
    for name, array in vars(listed).items():
        assert_array_equal(getattr(hits, name), array.reshape(shape + array.shape[1:]), strict=True)


def test_views_that_repeat_one_ray_keep_their_shape(square):
    origins = np.broadcast_to([0.5, 0.25, 2], (3, 4, 3))
    assert_array_equal(square.closest(origins, DOWN).t, np.full((3, 4), 2, "f4"), strict=True)


@pytest.mark.parametrize("shape", [(0,), (4, 0), (0, 4)])
def test_empty_batches_keep_their_shape(square, shape):
    nothing = np.zeros((*shape, 3))
    assert square.closest(nothing, DOWN, t_max=1, mask=1).uv.shape == (*shape, 2)
    assert square.all_hits(nothing, DOWN).offsets.tolist() == [0]
    assert square.tally(nothing, DOWN).tolist() == [0, 0]
    assert square.contains(nothing).shape == shape
    assert square.visibility(nothing, [DOWN], weights=[[1, 2]], normals=DOWN).shape == (*shape, 2)
    assert square.ambient_occlusion(nothing, DOWN).shape == shape


def test_float32_rays_and_products_are_not_copied_or_expanded(square):
    origins = above_square(60_000).astype("f4")
    directions = np.tile(np.float32(DOWN), (len(origins), 1))
    tracemalloc.start()
    paired = square.closest(origins, directions, fields="t").t
    product = square.closest(origins[:300, None], directions[:200], fields="t").t
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < origins.nbytes / 10
    assert_allclose(paired, origins[:, 2], rtol=1e-6)
    assert_array_equal(product, np.broadcast_to(paired[:300, None], (300, 200)))


def test_instances_and_sensors_keep_the_values_that_they_were_given(client, square):
    matrix, origin = np.eye(4), np.array([0.5, 0.2, 9])
    instances, sensors = [], []
    for z in (1, 2):
        matrix[2, 3], origin[2] = z, 10 * z
        instances.append(raycastd.Instance(square, matrix))
        sensors.append(raycastd.Pattern(origin, DOWN, matrix))
    assert_allclose(client.scene(instances).all_hits([0.5, 0.2, 9], DOWN).t, [7, 8], rtol=1e-6)
    assert_allclose([square.closest(sensor).t for sensor in sensors], [11, 22], rtol=1e-6)


def test_arrays_that_travel_beside_a_pickle_may_arrive_unaligned(floors):
    sensor, buffers = raycastd.Pattern([5, 2, 9], [DOWN], np.eye(4)), []
    pickled = pickle.dumps((floors, sensor), 5, buffer_callback=buffers.append)
    shifted = [memoryview(b"\0" + bytes(buffer.raw()))[1:] for buffer in buffers]
    scene, sensor = pickle.loads(pickled, buffers=shifted)
    assert scene.closest(sensor).label.tolist() == [9]


class Stubborn:
    """Refuses to be an array, as a tensor that needs gradients does."""

    def __array__(self, *arguments, **options):
        raise RuntimeError("detach it")


def scene_of(mesh, **options):
    return mesh.client.scene([mesh, raycastd.Instance(mesh, **options)])


ONES = np.ones
CAMERA = raycastd.Pinhole(4, 2, fov=1)
MISTAKES = {
    "origins must have shape (..., 3), not (3, 5)": lambda m: m.closest(ONES((3, 5)), DOWN),
    "directions must have shape (..., 3), not ()": lambda m: m.count(DOWN, 1),
    "origins of shape (4, 3), directions of shape (5, 3)": lambda m: m.occluded(
        ONES((4, 3)), ONES((5, 3))
    ),
    "t_max of shape (2,)": lambda m: m.closest(ONES((4, 3)), DOWN, t_max=[1, 2]),
    "t_min of shape (3, 2, 4) does not": lambda m: m.closest(CAMERA, t_min=ONES((3, 2, 4))),
    "origins is not a rectangular": lambda m: m.closest([[1, 2, 3], [1, 2]], DOWN),
    "origins must hold real numbers, not complex128": lambda m: m.closest([1j, 0, 0], DOWN),
    "points must hold real numbers, not NoneType": lambda m: m.contains(None),
    "either origins and directions": lambda m: m.closest(DOWN),
    "mask is 4294967296": lambda m: m.closest(DOWN, DOWN, mask=2**32),
    "ignore must be a tuple": lambda m: m.closest(DOWN, DOWN, ignore=ONES((2, 2))),
    "cull is 'both'": lambda m: m.closest(DOWN, DOWN, cull="both"),
    "fields is ['tt']": lambda m: m.closest(DOWN, DOWN, fields=["tt"]),
    "(1,) or (1, K), not (2,)": lambda m: m.visibility(DOWN, [DOWN], weights=[1, 2]),
    "weights[0, 1] is nan": lambda m: m.visibility(DOWN, [DOWN], weights=[[1, np.nan]]),
    "weights[0] is 1e+60": lambda m: m.visibility(DOWN, [DOWN], weights=[1e60]),
    "origins has masked elements": lambda m: m.closest(np.ma.masked_less(DOWN, 0), DOWN),
    "origins cannot be read as an array: detach it": lambda m: m.closest(Stubborn(), DOWN),
    "t_max holds a number that is too large": lambda m: m.closest(DOWN, DOWN, t_max=10**400),
    "t_min must hold real numbers, not complex64": lambda m: m.closest(
        DOWN, DOWN, t_min=[Fraction(1), np.complex64(1j)]
    ),
    "mask must hold whole numbers, not bool": lambda m: m.closest(DOWN, DOWN, mask=[True, False]),
    "fov must be one number": lambda m: raycastd.Pinhole(4, 4, fov=[1, 1]),
    "sensor must be one such as": lambda m: m.rays(DOWN),
    "mask of instances[1] must be an integer": lambda m: scene_of(m, mask=[1, 2]),
    "mask of instances[1] is 4294967296": lambda m: scene_of(m, mask=2**32),
    "label of instances[1] is 9223372036854775808": lambda m: scene_of(m, label=np.uint64(2**63)),
    "instances must be a list, not one Mesh": lambda m: m.client.scene(m),
    "client must be a Client or None": lambda m: raycastd.receive_on("127.0.0.1:50151"),
    "cosine needs normals": lambda m: m.visibility(DOWN, [DOWN], cosine=True),
    "samples is 0": lambda m: m.ambient_occlusion(DOWN, DOWN, samples=0),
    "shape (N, 3) or (N, 4), not (1, 2)": lambda m: m.client.mesh(SQUARE[0], [[0, 1]]),
    "faces[0, 2] is -1": lambda m: m.client.mesh(SQUARE[0], [[0, 1, -1]]),
    "faces[0, 1] is 1.5": lambda m: m.client.mesh(SQUARE[0], [[0, 1.5, 2]]),
    "faces[1]": lambda m: m.client.mesh(SQUARE[0], [[0, 1, 2], [0, 1, 4]]),
    "vertices[2]": lambda m: m.client.mesh([DOWN, DOWN, [np.nan, 0, 0]], [[0, 1, 2]]),
    "2 vertices for a mesh of 4": lambda m: m.refit([DOWN, DOWN]),
    "instances[1] must be a Mesh": lambda m: m.client.scene([m, "mesh"]),
    "instances[1] must have shape": lambda m: m.client.scene([m, raycastd.Instance(m, np.eye(3))]),
    "label of instances[0]": lambda m: m.client.scene([raycastd.Instance(m, label="car")]),
    "is it transposed?": lambda m: m.client.scene([raycastd.Instance(m, ONES((4, 4)))]),
    "instances[0]": lambda m: m.client.scene([raycastd.Instance(m, ONES((3, 4)))]),
    "it is in radians": lambda m: raycastd.Pinhole(4, 4, fov=60),
    "eye and target must be": lambda m: raycastd.Pinhole(4, 4, fov=1, eye=DOWN, target=DOWN),
    "fields must be a name or": lambda m: m.closest(DOWN, DOWN, fields=5),
    "address must be a string, not int": lambda m: raycastd.connect(50151),
    "token must be a string, not bytes": lambda m: raycastd.connect(m.client.address, token=b"a"),
    "is not HOST:PORT": lambda m: raycastd.connect("no port"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(square, message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        MISTAKES[message](square)

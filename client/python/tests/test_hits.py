"""Indexing results, and what follows from their fields."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import raycastd
from support import DOWN

#: Over the floors, these rays cross 3, 0, 1, 2, 3 and 0 of them.
ORIGINS = np.array([[[1, 2, 3], [-1, 2, 3], [3, 2, 0.5]], [[4, 2, 1.5], [5, 2, 4], [6, 2, -1]]])
HIT = np.array([[True, False, True], [True, True, False]])
INDICES = [HIT, 1, (1, 0), (..., 0), (None, ..., slice(None, None, -1)), ([1, 0], [0, 2]), [], ()]


@pytest.mark.parametrize("index", INDICES, ids=str)
def test_an_index_picks_what_those_rays_would_give(floors, index):
    picked = ORIGINS.reshape(-1, 3)[np.arange(6).reshape(2, 3)[index]]
    for query in (
        lambda origins: floors.closest(origins, DOWN),
        lambda origins: floors.closest(origins, DOWN, fields="point"),
        lambda origins: floors.closest_point(origins + 0.125),
        lambda origins: floors.paths(origins, DOWN, bounces=3),
    ):
        found, expected = query(ORIGINS)[index], query(picked)
        assert type(found) is type(expected)
        assert vars(found).keys() == vars(expected).keys()
        for name, array in vars(expected).items():
            assert_array_equal(getattr(found, name), array, strict=True)


def test_an_index_never_reaches_a_vector(floors):
    hits = floors.closest(ORIGINS, DOWN, fields="point")
    with pytest.raises(IndexError):
        hits[0, 0, 0]
    with pytest.raises(TypeError, match="not iterable"):
        list(hits)


def test_all_hits_know_their_rays(floors):
    hits = floors.all_hits(ORIGINS, DOWN, fields=["t", "point"])
    assert_array_equal(hits.ray, [0, 0, 0, 2, 3, 3, 4, 4, 4])
    assert vars(hits).keys() == {"t", "point", "offsets"}
    near = hits[hits.t < 2]
    assert_array_equal(near.t, [1, 0.5, 0.5, 1.5])
    assert_array_equal(near.ray, [0, 2, 3, 3])
    assert_array_equal(near.offsets, [0, 1, 1, 2, 4, 4, 4])
    assert_array_equal(near[near.ray == 3].point, [[4, 2, 1], [4, 2, 0]])
    assert_array_equal(near[:0].offsets, [0] * 7)
    assert_array_equal(near[::-1].ray, [3, 3, 2, 0])
    assert near[1].ray == 2
    for other in (near[::-1], near[1], floors.closest(ORIGINS, DOWN)):
        assert not hasattr(other, "offsets")


def test_max_hits_keeps_the_first_of_each_ray(floors):
    hits = floors.all_hits(ORIGINS, DOWN, max_hits=2)
    assert_array_equal(hits.offsets, [0, 2, 2, 3, 5, 7, 7])
    assert_array_equal(hits.t, [1, 2, 0.5, 0.5, 1.5, 2, 3])
    assert_array_equal(hits.label, [9, 8, 7, 8, 7, 9, 8])
    assert_array_equal(hits.point[:, 0], [1, 1, 3, 4, 4, 5, 5])
    assert len(floors.all_hits(ORIGINS, DOWN, max_hits=99).t) == 9
    assert_array_equal(floors.all_hits([], DOWN, max_hits=1).offsets, [0])
    with pytest.raises(ValueError, match="max_hits is 0"):
        floors.all_hits(ORIGINS, DOWN, max_hits=0)


@pytest.mark.parametrize("field", ["t", "primitive", "instance"])
def test_hit_follows_from_a_field_that_says_it(floors, field):
    hits = floors.closest(ORIGINS, DOWN, fields=field)
    pickles = [pickle.loads(pickle.dumps(hits, protocol)) for protocol in (0, 5)]
    for same in (hits, copy.deepcopy(hits), *pickles):
        assert_array_equal(same.hit, HIT, strict=True)
        assert list(vars(same)) == [field]
    assert hits[hits.hit].hit.tolist() == [True] * 4
    assert not hits[0, 1].hit


def test_hit_follows_from_depth_and_not_from_a_label(square):
    camera = raycastd.Orthographic(2, 1, window=(2, 1), eye=[1, 0.4, 1], target=[1, 0.4, 0])
    assert square.closest(camera, fields="depth").hit.tolist() == [[True, False]]
    with pytest.raises(AttributeError, match="no 'hit'; ask for it in fields"):
        _ = square.closest(camera, fields="label").hit

"""Pickles that releases wrote open, whole, and answer as they did."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from released_pickles import answers, shared_daemon

FOLDER = Path(__file__).with_name("pickles")
PICKLES = sorted(FOLDER.glob("*/*.pickle"))
#: Drivers round differently. It is absolute, so that it holds map coordinates as tightly.
TOLERANCE = 1e-4


@pytest.fixture(scope="module", autouse=True)
def daemon_of_the_pickles(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("pickles"))
        with shared_daemon():
            yield
            for file in FOLDER.glob("*/*client.pickle"):
                pickle.loads(file.read_bytes()).close()


def check(file, subject, client):
    found = answers(subject, client)
    with np.load(file.with_name("answers.npz")) as recorded:
        names = [name for name in recorded if name.startswith(f"{file.stem}.")]
        assert names
        for name in names:
            actual, expected = found[name.removeprefix(file.stem)], recorded[name]
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
            if expected.dtype.kind == "f":
                assert_allclose(actual, expected, rtol=0, atol=TOLERANCE, err_msg=name)
            else:
                assert_array_equal(actual, expected, err_msg=name)


@pytest.mark.parametrize("file", PICKLES, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_a_released_pickle_answers_as_it_did(file, client):
    subject = pickle.loads(file.read_bytes())
    assert repr(subject)
    check(file, subject, client)
    check(file, pickle.loads(pickle.dumps(subject)), client)


@pytest.mark.parametrize(
    ("name", "old", "new", "complaint"),
    [
        ("mesh", b"MeshContent", b"MeshRenamed", "MeshRenamed"),
        ("mesh", np.float32(1.2).tobytes(), np.float32(1.201).tobytes(), "mesh.vertices"),
        ("scene", b"hut", b"hat", "scene.names"),
        ("status", b"driver", b"vendor", "driver"),
    ],
)
def test_a_pickle_that_opens_otherwise_is_reported(client, name, old, new, complaint):
    file = FOLDER / f"0.1.0/{name}.pickle"
    with pytest.raises((AssertionError, AttributeError), match=complaint):
        check(file, pickle.loads(file.read_bytes().replace(old, new)), client)

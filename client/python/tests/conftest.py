import os
from pathlib import Path

import pytest

import raycastd
from shapes import CUBE, box
from support import SQUARE, VALIDATION_MESSAGE, Daemon

# The developer's own server and credentials stay out of it, and every daemon validates.
for name in [name for name in os.environ if name.startswith("RAYCASTD_")]:
    if not name.startswith(("RAYCASTD_TEST_", "RAYCASTD_DEVICE", "RAYCASTD_PIPELINE_CACHE")):
        del os.environ[name]
os.environ["RAYCASTD_VALIDATE"] = os.environ.get("RAYCASTD_TEST_VALIDATE", "true")
os.environ["RAYCASTD_GPU_TIMEOUT"] = "60s"


@pytest.fixture(autouse=True)
def silent_validation(capfd):
    """Private daemons log to our standard error."""
    yield
    errors = capfd.readouterr().err
    assert VALIDATION_MESSAGE not in errors
    print(errors)


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("RAYCASTD_TEST_DATA")
    assert folder, "set RAYCASTD_TEST_DATA to the folder that holds scenes/ and formats/"
    return Path(folder)


@pytest.fixture(scope="session")
def client():
    with raycastd.local() as client:
        yield client


@pytest.fixture
def daemon():
    """A daemon on TCP that holds nothing and has answered nothing."""
    with Daemon() as daemon:
        yield daemon


@pytest.fixture(scope="session")
def square(client):
    return client.mesh(*SQUARE)


@pytest.fixture(scope="session")
def cube(client):
    return client.mesh(*CUBE)


@pytest.fixture(scope="session")
def floors(client, square):
    """Squares of side 10 at z = 0, 1 and 2."""
    return client.scene(
        raycastd.Instance(
            square, box((0, 0, z), (10, 10, 1)), mask=1 << z, label=7 + z, name=f"z{z}"
        )
        for z in range(3)
    )

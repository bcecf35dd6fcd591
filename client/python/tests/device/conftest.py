"""The suites on CUDA arrays. They fail where there is no GPU, or a library is missing."""

import os
import warnings

import pytest

import raycastd
from libraries import Library

NAMES = os.environ.get("RAYCASTD_TEST_LIBRARIES", "torch,warp").split(",")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# A machine with a GPU need not have the validation layer.
if NAMES != ["interface"]:
    os.environ["RAYCASTD_VALIDATE"] = "false"


@pytest.fixture(scope="session", params=NAMES)
def library(request):
    return Library(request.param)


@pytest.fixture(scope="session")
def first_library():
    return Library(NAMES[0])


@pytest.fixture(scope="session")
def client():
    with raycastd.local() as client, warnings.catch_warnings():
        warnings.simplefilter("error")
        client.empty(1)
        warnings.resetwarnings()
        yield client

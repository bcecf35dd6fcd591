import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def root():
    return Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def release(root, tmp_path_factory):
    """The source tree of the last release."""
    commit = Path(__file__).with_name("release").read_text().strip()
    tree = tmp_path_factory.mktemp("release")
    archive = subprocess.check_output(["git", "archive", commit], cwd=root)
    subprocess.run(["tar", "--extract"], input=archive, cwd=tree, check=True)
    return tree


@pytest.fixture(scope="session")
def target(root):
    """Cargo's target folder."""
    return root / os.environ.get("CARGO_TARGET_DIR", "target")

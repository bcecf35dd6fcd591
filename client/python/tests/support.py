"""Real daemons and simple geometry for the tests."""

import contextlib
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import textwrap
import time
from pathlib import Path

import numpy as np
import psutil
from numpy.testing import assert_allclose

ROOT = Path(__file__).resolve().parents[3]
PATIENCE = 120
VALIDATION_MESSAGE = "vulkan validation"

#: The square from (0, 0, 0) to (1, 1, 0), facing up. Face 0 has y < x.
SQUARE = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], [[0, 1, 2], [0, 2, 3]]
DOWN = [0, 0, -1]


def program(name):
    """A program that the wheel installed, or else one on the PATH."""
    found = shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)
    assert found, f"{name} is not installed"
    return found


class Daemon:
    """A daemon on a free loopback port, whose log must hold no validation message."""

    def __init__(self, *flags, listen="127.0.0.1:0"):
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115 - open for the daemon's life
        command = [
            program("raycastd"),
            "--listen",
            listen,
            "--parent-pid",
            str(os.getpid()),
            *flags,
        ]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=self.log, text=True)
        line = self.process.stdout.readline()
        if line.startswith("metrics on "):
            line = self.process.stdout.readline()
        assert line.startswith("listening on "), self.stop()
        self.address = line.split()[2]

    def stop(self):
        """Kills it, and returns its log."""
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self.log.seek(0)
        return self.log.read()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        log = self.stop()
        self.log.close()
        assert VALIDATION_MESSAGE not in log


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextlib.contextmanager
def python(script, *arguments):
    """A script in a new interpreter, with its input and output piped. It ends with the block."""
    command = [sys.executable, "-u", "-c", textwrap.dedent(script), *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def above_square(count, seed=0):
    """Points over SQUARE, whose z is therefore their t along DOWN."""
    return np.random.default_rng(seed).uniform((0.01, 0.01, 1), (0.99, 0.99, 2), (count, 3))


def check_square(geometry, count=100, seed=0):
    """Casts `count` rays at geometry that should be SQUARE."""
    origins = above_square(count, seed)
    assert_allclose(geometry.closest(origins, DOWN).t, origins[:, 2], rtol=1e-6)

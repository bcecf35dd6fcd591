"""Builds the extension, the daemon and the command line, and puts them in the wheel."""

import json
import shutil
import subprocess
import sysconfig
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PROGRAMS = ("raycastd", "raycast")
EXTENSION = "raycastd/_native.abi3.so"
# The oldest stable ABI, as in this folder's Cargo.toml.
PYTHON_TAG = "cp310-abi3"


def compile_all(root):
    """Returns each target's file. One build of the whole workspace gives every dependency the
    features that it has under `make`, so none is compiled twice."""
    if not shutil.which("cargo"):
        raise RuntimeError("building raycastd needs Rust (https://rustup.rs) and a C++ compiler")
    command = ["cargo", "build", "--release", "--locked", "--workspace", "--lib"]
    command += [f"--bin={program}" for program in PROGRAMS]
    command.append("--message-format=json-render-diagnostics")
    output = subprocess.run(command, cwd=root, check=True, stdout=subprocess.PIPE).stdout
    messages = map(json.loads, output.splitlines())
    return {m["target"]["name"]: m["filenames"][0] for m in messages if "filenames" in m}


class CargoHook(BuildHookInterface):
    def initialize(self, version, build_data):
        files = compile_all(self.root)
        if version == "editable":
            link = Path(__file__).parent / EXTENSION
            link.unlink(missing_ok=True)
            link.symlink_to(files["raycastd_python"])
        else:
            build_data["force_include"][files["raycastd_python"]] = EXTENSION
        build_data["shared_scripts"].update({files[program]: program for program in PROGRAMS})
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"{PYTHON_TAG}-{platform}")

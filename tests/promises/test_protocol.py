"""The protocol keeps every released descriptor, by the strictest rules of `buf breaking`."""

import re
import shutil
import subprocess

import pytest


def compare(target, released, current):
    command = [target / "buf/bin/buf", "breaking", current, "--against", released]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_protocol_keeps_its_released_descriptors(target, release, root):
    verdict = compare(target, release / "proto", root / "proto")
    assert verdict.returncode == 0, verdict.stdout + verdict.stderr


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("string refit_of = 5;", "", 'field "5" with name "refit_of" .* was deleted'),
        ("refit_of = 5", "refit_of = 99", 'field "5" with name "refit_of" .* was deleted'),
        ("refit_of = 5", "parent = 5", 'changed name from "refit_of" to "parent"'),
        ("string refit_of", "bytes refit_of", 'changed type from "string" to "bytes"'),
        ("string refit_of", "repeated string refit_of", "changed cardinality"),
        ("string refit_of = 5;", "oneof base { string refit_of = 5; }", "to inside a oneof"),
        ("CULL_BACK = 2;", "", 'enum value "2" on enum "Cull" was deleted'),
        ("HoldResponse", "Held", 'message "HoldResponse" was deleted'),
        ("rpc Hold(", "rpc Keep(", 'RPC "Hold" on service "Raycaster" was deleted'),
        ("stream QueryResponse", "QueryResponse", "from server streaming to server unary"),
    ],
)
def test_a_break_is_reported(target, release, tmp_path, old, new, complaint):
    broken = shutil.copytree(release / "proto", tmp_path / "proto")
    file = broken / "raycastd/v1/raycastd.proto"
    file.write_text(file.read_text().replace(old, new))
    verdict = compare(target, release / "proto", broken)
    assert verdict.returncode != 0
    assert re.search(complaint, verdict.stdout)

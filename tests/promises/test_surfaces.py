"""The installed wheel keeps the Python API, flags and metrics recorded from the release."""

import pytest
from surfaces import broken, flags, help_of, metrics, metrics_page, python_api, recorded

import raycastd


@pytest.fixture(scope="module")
def page():
    return metrics_page()


def test_python_keeps_its_released_api():
    assert broken(recorded("python"), python_api(raycastd)) == []


def test_the_programs_keep_their_released_flags():
    assert broken(recorded("flags"), flags()) == []


def test_the_daemon_keeps_its_released_metrics(page):
    assert broken(recorded("metrics"), metrics(page)) == []


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("__all__", [], "connect is gone"),
        ("NO_ID", -1, "NO_ID lost =4294967295"),
        ("Hits", type("Hits", (), {}), "Hits lost .t"),
        ("DeniedError", raycastd.Error, "DeniedError lost is:PermissionError"),
        ("Pattern", raycastd.Lidar, "Pattern lost 0:origins"),
        ("Mesh.refit", None, "Mesh.refit is gone"),
        ("Mesh.faces", lambda self: None, "Mesh lost .faces"),
        ("Client.load", lambda self, file: None, "Client.load lost path"),
        ("Client.load", lambda self, path, /: None, "Client.load lost path"),
        ("Client.load", lambda self, *, path: None, "Client.load lost 1:path"),
        ("Client.load", lambda self, path, kind: None, "Client.load now needs:kind"),
        ("local", lambda *, device="gpu", flags=(): None, "local lost device=None"),
    ],
)
def test_a_break_in_python_is_reported(monkeypatch, name, value, complaint):
    monkeypatch.setattr(f"raycastd.{name}", value)
    assert complaint in broken(recorded("python"), python_api(raycastd))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("--hold-time", "--lease", "raycastd --hold-time is gone"),
        ("  scan ", "  help ", "raycast scan is gone"),
        ("RAYCASTD_SERVER", "RAYCAST_HOST", "raycast cast --server lost RAYCASTD_SERVER"),
        ("-o, --output", "    --output", "raycast render --output lost -o"),
        ("in-place", "shared", "raycast load --transport lost =in-place"),
        ("load [OPTIONS]", "load [OPTIONS] --rate <N>", "raycast load now needs:--rate"),
    ],
)
def test_a_break_in_the_flags_is_reported(old, new, complaint):
    surface = flags(lambda command: help_of(command).replace(old, new))
    assert complaint in broken(recorded("flags"), surface)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("raycastd_rays", "raycastd_answers", "raycastd_rays is gone"),
        ("meshes gauge", "meshes counter", "raycastd_meshes lost gauge"),
        ("budget=", "pool=", "raycastd_memory_bytes lost budget="),
    ],
)
def test_a_break_in_the_metrics_is_reported(page, old, new, complaint):
    assert complaint in broken(recorded("metrics"), metrics(page.replace(old, new)))

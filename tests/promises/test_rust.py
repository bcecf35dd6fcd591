"""The published crates keep their released API, whichever crate of the workspace defines it."""

import re
import subprocess

import pytest
from rust_api import broken, facts
from rust_crates import Crates

PACKAGES = ["raycastd-client", "raycastd-mesh", "raycastd-proto"]

SAMPLE = """
    pub type Transform = [f64; 12];
    pub const NO_ID: u32 = 0;
    #[derive(Clone, Debug)]
    #[repr(C)]
    pub struct Ray { pub near: f32, pub far: f32 }
    #[non_exhaustive]
    pub struct Camera { pub width: u32 }
    pub struct Client(std::sync::Arc<u8>);
    pub enum Cull { Front, Back }
    pub trait Source { fn count(&self) -> u64; }
    impl Client {
        pub const fn cast<R: Into<Ray>>(&self, ray: &R, pose: Transform) -> Option<Cull> { None }
    }
    #[doc(hidden)]
    pub fn internal() {}
"""


def test_the_crates_keep_their_released_api(target, release, root):
    # Without the rest of the workspace, dependencies have the features that users get.
    released, current = (Crates(tree, PACKAGES, target / "promises") for tree in (release, root))
    assert "field raycastd_proto::Ray.t_min: f32" in facts(released, released.paths)
    lost = broken(released, current)
    assert not lost, "\n".join(["these no longer hold:", *lost])


def workspace(folder, client, model=""):
    """The API of a crate `client` that depends on a crate `model`."""
    needs = '[dependencies]\nmodel.path = "../model"\n'
    for name, source, more in [("client", client, needs), ("model", model, "")]:
        (folder / name / "src").mkdir(parents=True)
        (folder / name / "src/lib.rs").write_text(source)
        manifest = f'[package]\nname = "{name}"\nedition = "2024"\n{more}'
        (folder / name / "Cargo.toml").write_text(manifest)
    (folder / "Cargo.toml").write_text('[workspace]\nresolver = "3"\nmembers = ["client"]\n')
    subprocess.run(["cargo", "generate-lockfile"], cwd=folder, check=True)
    return Crates(folder, ["client"], folder / "target")


@pytest.fixture(scope="module")
def after_moving(tmp_path_factory):
    """What breaks when SAMPLE is edited, moved to another crate and re-exported."""
    released = workspace(tmp_path_factory.mktemp("released"), SAMPLE)

    def move(old, new):
        assert old in SAMPLE
        model = f"mod inner {{ {SAMPLE.replace(old, new)} }} pub use inner::*;"
        client = "pub use model::*; pub mod more { pub use model::{Client, Ray as Beam}; }"
        return broken(released, workspace(tmp_path_factory.mktemp("moved"), client, model))

    return move


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("pose: Transform", "place: [f64; 12]"),
        ("<R: Into<Ray>>(&self, ray: &R,", "<S: Into<self::Ray>>(self: &Client, ray: &S,"),
        ("width: u32", "width: u32, pub height: u32"),
        ("Clone, Debug", "Clone, Copy, Debug"),
        ("-> u64;", "-> u64; fn reset(&self) {}"),
        ("fn internal", "fn renamed"),
    ],
)
def test_a_compatible_change_passes(after_moving, old, new):
    assert after_moving(old, new) == []


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("pub const NO_ID", "const NO_ID", "constant client::NO_ID: u32"),
        ("pub enum", "#[doc(hidden)] pub enum", "enum client::Cull"),
        ("[f64; 12]", "[f32; 12]", r"fn cast.*\[f64; 12\]"),
        ("ray: &R", "ray: &mut R", "fn cast.*&T1"),
        ("R: Into<Ray>", "R: Into<Ray> + Send", "fn cast.*where T1"),
        ("Option<Cull>", "Option<Ray>", "fn cast.*Option<client::Cull>"),
        ("const fn", "fn", "fn cast is const"),
        ("width: u32", "width: u64", "field client::Camera.width: u32"),
        ("Clone, Debug", "Debug", "Clone for client::Ray"),
        ("std::sync::Arc", "std::rc::Rc", "Send for client::Client"),
        ("far: f32", "far: f32, mask: u32", "client::Ray has exactly the named fields"),
        ("near: f32, pub far", "far: f32, pub near", "client::Ray is laid out"),
        ("Front, Back", "Front, Back, Both", "client::Cull has exactly the variants"),
        ("Front, Back", "Back, Front", "client::Cull::Back casts to 1"),
        ("-> u64;", "-> u64; fn reset(&self);", "client::Source requires exactly"),
    ],
)
def test_a_break_is_reported(after_moving, old, new, complaint):
    assert re.search(complaint, "\n".join(after_moving(old, new)))

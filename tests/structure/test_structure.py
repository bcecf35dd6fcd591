"""Imports run one way. Each check also runs on a made-up tree that breaks its rule."""

import pytest
import rust_imports
from circles import ROOT, cargo, crate_circles, python_circles, rust_circles

DAEMON_LAYERS = ["net", "query", "device", "store"]
VULKAN = {"ash", "raycastd-gpu", "raycastd-kernels", "raycastd-vulkan"}
BARRED = {
    "raycast": VULKAN,
    "raycastd-backend": VULKAN,
    "raycastd-client": VULKAN,
    "raycastd-cpu": VULKAN,
    "raycastd-daemon": VULKAN,
    "raycastd-mesh": VULKAN,
    "raycastd-model": VULKAN | {"prost", "rustix", "tokio"},
    "raycastd-proto": VULKAN,
    "raycastd-python": VULKAN,
    "raycastd-transport": VULKAN,
    "raycastd-worker": VULKAN,
}


def upward_imports(src):
    rank = {
        file: index
        for index, layer in enumerate(DAEMON_LAYERS)
        for file in [src / f"{layer}.rs", *(src / layer).rglob("*.rs")]
    }
    return [
        f"{file.relative_to(src)} -> {target.relative_to(src)}"
        for file, targets in rust_imports.imports(src).items()
        for target in targets
        if file in rank and target in rank and rank[target] < rank[file]
    ]


def dependencies(root, package):
    """All that building `package` builds."""
    tree = cargo(root, "tree", "-p", package, "--all-features", "--edges=no-dev", "--prefix=none")
    return {line.split()[0] for line in tree.splitlines()}


@pytest.mark.parametrize("find", [crate_circles, rust_circles, python_circles])
def test_there_are_no_circles(find):
    assert find(ROOT) == []


def test_the_daemons_layers_import_only_lower_ones():
    src = ROOT / "server/daemon/src"
    assert all((src / layer).is_dir() for layer in DAEMON_LAYERS)
    assert upward_imports(src) == []


@pytest.mark.parametrize("package", BARRED)
def test_a_package_builds_without_what_is_barred_to_it(package):
    assert dependencies(ROOT, package) & BARRED[package] == set()


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def workspace(root, **crates):
    write(root, {"Cargo.toml": f"[workspace]\nresolver = '3'\nmembers = {list(crates)}"})
    for name, rest in crates.items():
        manifest = f"[package]\nname = '{name}'\nedition = '2024'\n{rest}"
        write(root / name, {"Cargo.toml": manifest, "src/lib.rs": ""})


def test_a_circle_of_crates_and_an_indirect_dependency_are_found(tmp_path):
    workspace(
        tmp_path,
        a="[dependencies]\nb.path = '../b'",
        b="[dependencies]\nc.path = '../c'",
        c="[dev-dependencies]\na.path = '../a'",
    )
    assert crate_circles(tmp_path) == ["a -> b -> c -> a"]
    assert dependencies(tmp_path, "a") == {"a", "b", "c"}
    assert dependencies(tmp_path, "c") == {"c"}


@pytest.mark.parametrize(
    ("code", "is_circle"),
    [
        ("use crate::{a::{self, A as Other}};", True),
        ("use crate::Exported;", True),
        ("use crate::a::*;", True),
        ('fn f() { let _ = \'"\'; super::super::A::new(""); }', True),
        ("use crate::a; fn f(_: a::A) {}", True),
        ("mod inner { use super::super::super::a::A; }", True),
        ("pub use crate::a::A; fn f(_: A) {}", True),
        ("pub use crate::a::A;", False),
        ('/// [`crate::A`]\nconst TEXT: &str = "crate::A"; /* crate::A */', False),
        ("#[cfg(test)] mod tests { fn f() {} use crate::A; }", False),
        ("#[cfg(test)] mod tests { fn f() {} } use crate::A;", True),
    ],
)
def test_a_circle_of_rust_files_is_found(tmp_path, code, is_circle):
    workspace(tmp_path, one="")
    files = {
        "lib.rs": "mod a; mod b; pub use a::{A as Exported, *};",
        "a.rs": "use crate::b::C; pub struct A(C);",
        "b/mod.rs": "mod c; pub use self::c::C;",
        "b/c.rs": f"pub struct C; {code}",
    }
    write(tmp_path / "one/src", files)
    assert rust_circles(tmp_path) == ["one/src/a.rs -> one/src/b/c.rs -> one/src/a.rs"] * is_circle


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("from . import _a", 1),
        ("from . import A", 1),
        ("def f():\n  import raycastd._a", 1),
        ("from . import _native", 0),
        ("if TYPE_CHECKING:\n  from ._a import A", 0),
    ],
)
def test_a_circle_of_python_modules_is_found(tmp_path, code, count):
    files = {"__init__.py": "from ._a import A", "_a.py": "from ._b import B", "_b.py": code}
    write(tmp_path / "client/python/raycastd", {**files, "_native.pyi": ""})
    assert len(python_circles(tmp_path)) == count


def test_an_import_of_a_higher_layer_is_found(tmp_path):
    files = {
        "main.rs": "mod net; mod query; mod store;",
        "net/mod.rs": "pub struct Call(crate::query::Plan);",
        "query/mod.rs": "pub struct Plan;",
        "store/mod.rs": "use crate::net::Call;",
    }
    write(tmp_path, files)
    assert upward_imports(tmp_path) == ["store/mod.rs -> net/mod.rs"]

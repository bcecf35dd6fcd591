"""A workspace's crates as rustdoc's JSON describes them, with the references between them."""

import json
import os
import re
import subprocess
from pathlib import Path

HIDDEN = {"other": "#[doc(hidden)]"}


class Crates:
    """The items of `packages` and of the workspace's crates that they depend on.

    An item's key is its crate's name and its id there. `paths` has the key of each path at which a
    user of `packages` finds an item, hidden items aside.
    """

    def __init__(self, tree, packages, target):
        self.crates = _document(tree, packages, target)
        self._definitions = {
            (summary["kind"], *summary["path"]): (name, int(number))
            for name, crate in self.crates.items()
            for number, summary in crate["paths"].items()
            if summary["crate_id"] == 0
        }
        self.paths = {}
        for name in (package.replace("-", "_") for package in packages):
            self.paths.update(self._exports(name, (name, self.crates[name]["root"])))

    def resolve(self, crate, number):
        """The key of what `crate` knows by this id, or its path if it is outside the workspace."""
        summary = self.crates[crate]["paths"].get(str(number))
        if summary is None or summary["crate_id"] == 0:
            return crate, number
        path = summary["path"]
        return self._definitions.get((summary["kind"], *path), "::".join(path))

    def item(self, crate, number):
        """`None` for a private item."""
        return self.crates[crate]["index"].get(str(number))

    def visible(self, crate, numbers):
        """Those of the items that are neither private nor hidden."""
        items = (self.item(crate, number) for number in numbers)
        return [item for item in items if item and HIDDEN not in item["attrs"]]

    def impls(self):
        """Every impl block with its crate, which need not be the crate of its type."""
        for name, crate in self.crates.items():
            for item in self.visible(name, crate["index"]):
                if "impl" in item["inner"] and not item["inner"]["impl"]["blanket_impl"]:
                    yield name, item["inner"]["impl"]

    def _exports(self, path, key):
        if isinstance(key, str) or "module" not in self.item(*key)["inner"]:
            yield path, key
            return
        crate, members = key[0], self.item(*key)["inner"]["module"]["items"]
        for member in self.visible(crate, members):
            if use := member["inner"].get("use"):
                inner = path if use["is_glob"] else f"{path}::{use['name']}"
                yield from self._exports(inner, self.resolve(crate, use["id"]))
            else:
                yield from self._exports(f"{path}::{member['name']}", (crate, member["id"]))


def _document(tree, packages, target):
    def cargo(command, packages):
        arguments = ["cargo", *command.split(), "--locked", *(f"-p={name}" for name in packages)]
        rustdoc = Path(__file__).with_name("rustdoc")
        settings = {**os.environ, "RUSTDOC": str(rustdoc), "CARGO_TARGET_DIR": str(target)}
        return subprocess.check_output(arguments, cwd=tree, env=settings, text=True)

    listed = cargo("tree --edges=normal --prefix=none", packages)
    members = set(re.findall(r"(?m)^(\S+) v\S+ \(/", listed))
    # Trees share `target`, and cargo would take one tree's crates for another's.
    cargo("clean", members)
    cargo("doc --no-deps --lib", members)
    names = (member.replace("-", "_") for member in members)
    return {name: json.loads((target / f"doc/{name}.json").read_text()) for name in names}

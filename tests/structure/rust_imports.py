"""Which files of a Rust crate name the items of which others."""

import re
from dataclasses import dataclass, field
from pathlib import Path

TOKEN = re.compile(
    r"""
    //[^\n]* | /\*.*?\*/                                      # comments
    | [bc]?r(\#*)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])'  # literals
    | (?P<code> \#\[cfg\(test\)\] | \w+(?:::\w+)* | \S )
    """,
    re.DOTALL | re.VERBOSE,
)
DEFINERS = {"const", "enum", "fn", "static", "struct", "trait", "type", "union"}


@dataclass
class Module:
    """A file or an inline module. A path is the list of its segments."""

    file: Path
    imports: dict = field(default_factory=dict)
    globs: list = field(default_factory=list)
    defined: set = field(default_factory=set)
    # The paths in its code and its private imports. A re-export counts only where code names it.
    named: list = field(default_factory=list)


def imports(src):
    """For each file under `src`, the other files that define an item that it names."""
    modules = {}
    for root in (src / "lib.rs", src / "main.rs"):
        if root.exists():
            read(modules, (root.stem,), tokens(root), root, src)
    graph = {module.file: set() for module in modules.values()}
    for name, module in modules.items():
        files = {definer(modules, name, path) for path in module.named}
        graph[module.file] |= files - {None, module.file}
    return graph


def tokens(file):
    return (match["code"] for match in TOKEN.finditer(file.read_text()) if match["code"])


def read(modules, name, code, file, folder):
    """Adds the module that `code` is at the start of, and its children, which lie in `folder`."""
    module = modules[name] = Module(file)
    head, depth = [], 0  # `head` holds the current item's tokens so far.
    for token in code:
        if token == "use" and head[-1:] != ["+"]:  # `+ use<..>` is a bound.
            for alias, path in use_tree(code, []):
                if alias == "*":
                    module.globs.append(path)
                else:
                    module.imports[alias] = path
                if "pub" not in head:
                    module.named.append([*path, "*"] if alias == "*" else path)
        elif token == "mod":
            child, is_inline = next(code), next(code) == "{"
            into = {} if "#[cfg(test)]" in head else modules
            if is_inline:
                read(into, (*name, child), code, file, folder / child)
            else:
                flat = folder / f"{child}.rs"
                own = flat if flat.exists() else folder / child / "mod.rs"
                read(into, (*name, child), tokens(own), own, folder / child)
        elif head and head[-1] in DEFINERS and head[-2:-1] != ["'"] and "::" not in token:
            module.defined.add(token)
        elif token[0].isalpha() and ("::" in token or head[-1:] != ["."]):
            module.named.append(token.split("::"))
        depth += (token == "{") - (token == "}")
        if depth < 0:
            return
        head = [] if token in ("use", "mod", ";", "{", "}") else [*head, token]


def use_tree(code, prefix):
    """The name and path of each import up to the end of the current braces or `use`."""
    path, alias = prefix, None
    for token in code:
        if token in (",", "}", ";"):
            if alias:
                yield alias, path
            if token != ",":
                return
            path, alias = prefix, None
        elif token == "{":
            yield from use_tree(code, path)
            alias = None
        elif token in ("as", "*"):
            alias = next(code) if token == "as" else token
        elif token != ":":
            path = path + [segment for segment in token.split("::") if segment != "self"]
            alias = path[-1] if path else None


def definer(modules, name, path, is_inside=False, seen=()):
    """The file that defines `path` as module `name` sees it; None for a module or a foreign item.

    Once a path `is_inside` the crate, an item with no visible definition is a macro's work.
    """
    if not path or (name, path[0]) in seen:
        return modules[name].file if path and is_inside else None
    module, (first, *rest) = modules[name], path
    scope = {"crate": name[:1], "super": name[:-1], "self": name}.get(first, (*name, first))
    # A function may share its name with a module, but only the module can lead a path.
    if scope in modules and (rest or first not in module.defined | module.imports.keys()):
        return definer(modules, scope, rest, True, seen)
    seen = (*seen, (name, first))
    if first in module.imports:
        target = module.imports[first]
        return module.file if target == path else definer(modules, name, target + rest, False, seen)
    if first in module.defined:
        return module.file
    for glob in module.globs:
        file = definer(modules, name, glob + path, False, seen)
        if any(other.file == file and first in other.defined for other in modules.values()):
            return file
    return module.file if is_inside else None

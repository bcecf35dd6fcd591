"""The public API of crates as a set of facts. A compatible change only adds to the set."""

from rust_syntax import UNNAMED, Scope

#: Auto traits that stable Rust cannot name.
UNSTABLE = ("core::marker::Freeze", "core::marker::UnsafeUnpin")


def broken(released, current):
    """The facts that hold for the `Crates` of the release and not for the current ones."""
    return sorted(facts(released, released.paths) - facts(current, released.paths))


def facts(crates, released_paths):
    # An item with several paths goes by a released one, so that a new path changes no fact.
    order = sorted(crates.paths, key=lambda path: (path in released_paths, path))
    names = {crates.paths[path]: path for path in order}
    found = set()
    for path, key in crates.paths.items():
        if isinstance(key, str):
            found.add(f"{path} is {key}")
            continue
        item = crates.item(*key)
        found.update(_item(Scope(crates, names, key[0]), path, item))
        if item["inner"].keys() & {"struct", "enum", "trait"}:
            found.add(f"{path} is {names[key]}")
    for crate, block in crates.impls():
        found.update(_impl(Scope(crates, names, crate), block))
    return found


def _item(scope, path, item):
    [(kind, inner)] = item["inner"].items()
    params = where = ""
    if "generics" in inner:
        scope, params, where = scope.enter(inner["generics"])
    match kind:
        case "function":
            marks = [mark for mark in ("async", "unsafe") if inner["header"][f"is_{mark}"]]
            yield " ".join([*marks, "fn", path + params + scope.signature(inner["sig"]) + where])
            if inner["header"]["is_const"]:
                yield f"fn {path} is const"
        case "constant" | "assoc_const" | "static":
            yield f"{kind} {path}: {scope.text(inner['type'])}"
        case "type_alias" | "assoc_type":
            yield f"type {path}{params}{scope.after(' = ', inner['type'])}{where}"
            yield from (f"type {path}: {scope.text(bound)}" for bound in inner.get("bounds", []))
        case "struct" | "variant":
            yield f"{kind} {path}{params}{where}"
            yield from _fields(scope, path, item, inner["kind"])
        case "enum":
            yield f"enum {path}{params}{where}"
            yield from _variants(scope, path, item, inner)
        case "trait":
            yield f"{'unsafe ' * inner['is_unsafe']}trait {path}{params}{where}"
            yield f"trait {path} extends [{scope.sum(inner['bounds'])}]"
            yield from _trait_members(scope, path, inner)
        case "macro":
            yield f"macro {path}"
        case _:
            raise ValueError(f"{path} is of an unknown kind: {kind}")


def _fields(scope, path, item, shape):
    match shape:
        case {"plain": details} | {"struct": details}:
            form, numbers, private = "named", details["fields"], details["has_stripped_fields"]
        case {"tuple": numbers}:
            form, private = "tuple", False
        case _:
            form, numbers, private = "unit", [], False
    fields = scope.crates.visible(scope.crate, numbers)
    for field in fields:
        yield f"field {path}.{field['name']}: {scope.text(field['inner']['struct_field'])}"
    names = [field["name"] for field in fields]
    if not private and len(fields) == len(numbers) and "non_exhaustive" not in item["attrs"]:
        yield f"{path} has exactly the {form} fields {sorted(names)}"
        for attribute in item["attrs"]:
            if isinstance(attribute, dict) and "repr" in attribute:
                yield f"{path} is laid out as {names} by {attribute['repr']}"


def _variants(scope, path, item, inner):
    variants = scope.crates.visible(scope.crate, inner["variants"])
    castable = all(variant["inner"]["variant"]["kind"] == "plain" for variant in variants)
    value = -1
    for variant in variants:
        yield from _item(scope, f"{path}::{variant['name']}", variant)
        given = variant["inner"]["variant"]["discriminant"]
        value = int(given["value"]) if given else value + 1
        if castable:
            yield f"{path}::{variant['name']} casts to {value}"
    if len(variants) == len(inner["variants"]) and "non_exhaustive" not in item["attrs"]:
        yield f"{path} has exactly the variants {sorted(v['name'] for v in variants)}"


def _trait_members(scope, path, inner):
    for member in scope.crates.visible(scope.crate, inner["items"]):
        yield from _item(scope, f"{path}::{member['name']}", member)
    required = []
    for number in inner["items"]:
        member = scope.crates.item(scope.crate, number)
        [details] = member["inner"].values()
        if not (details.get("has_body") or details.get("value")):
            required.append(member["name"])
    yield f"trait {path} requires exactly {sorted(required)}"
    if inner["is_dyn_compatible"]:
        yield f"trait {path} is dyn compatible"


def _impl(scope, block):
    scope, params, where = scope.enter(block["generics"])
    owner = scope.text(block["for"])
    scope = scope.bind(Self=owner)
    trait = block["trait"] and scope.path(block["trait"])
    header = f"impl{params} {f'{trait} for ' if trait else ''}{owner}{where}"
    if UNNAMED in f"{trait} {owner}" or block["is_negative"] or trait in UNSTABLE:
        return
    if trait:
        yield header
    for member in scope.crates.visible(scope.crate, block["items"]):
        if not trait or "assoc_type" in member["inner"]:
            yield from (f"{header} {{ {fact} }}" for fact in _item(scope, member["name"], member))

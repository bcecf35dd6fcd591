"""Rustdoc's types as text that is the same wherever and however the source spells them."""

from dataclasses import dataclass, field, replace

from rust_crates import Crates

#: Marks a type or trait that has no public path.
UNNAMED = "(unnamed)"


@dataclass(frozen=True)
class Scope:
    """A place in a crate. Aliases are expanded, and generic parameters are numbered."""

    crates: Crates
    #: The one path by which each public item is called, by its key.
    names: dict
    crate: str
    #: What `Self` and each generic parameter stand for.
    bindings: dict = field(default_factory=dict)

    def bind(self, **bindings):
        return replace(self, bindings=self.bindings | bindings)

    def enter(self, generics):
        """The scope inside an item, its parameters as `<...>`, and its `where` clause."""
        params = [p for p in generics["params"] if not p["name"].startswith("impl ")]
        letters = {"lifetime": "'l", "type": "T", "const": "N"}
        numbered = enumerate(params, len(self.bindings))
        scope = self.bind(
            **{p["name"]: f"{letters[next(iter(p['kind']))]}{n}" for n, p in numbered}
        )
        declared, clauses = [], set()
        for param in params:
            name, [details] = scope.bindings[param["name"]], param["kind"].values()
            declared.append(name + scope.after(": ", details.get("type")))
            declared[-1] += scope.after(" = ", details.get("default"))
            bounds = details.get("bounds", details.get("outlives", []))
            clauses |= {f"{name}: {scope.text(bound)}" for bound in bounds}
        for predicate in generics["where_predicates"]:
            [details] = predicate.values()
            name = scope.text(details.get("type", details.get("lifetime")))
            bounds = details.get("bounds", details.get("outlives"))
            clauses |= {f"{name}: {scope.text(bound)}" for bound in bounds}
        return scope, _angled(declared), f" where {', '.join(sorted(clauses))}" if clauses else ""

    def after(self, prefix, node):
        return prefix + self.text(node) if node else ""

    def text(self, node):
        """A type, bound, lifetime or generic argument."""
        match node:
            case str(name) | {"generic": name} | {"primitive": name} | {"const": {"expr": name}}:
                return self.bindings.get(name, name)
            case {"resolved_path": path}:
                return self.path(path)
            case {"borrowed_ref": {"lifetime": lifetime, "is_mutable": mutable, "type": inner}}:
                lifetime = f"{self.text(lifetime)} " if lifetime else ""
                return f"&{lifetime}{'mut ' * mutable}{self.text(inner)}"
            case {"raw_pointer": {"is_mutable": mutable, "type": inner}}:
                return f"*{'mut' if mutable else 'const'} {self.text(inner)}"
            case {"array": {"type": inner, "len": length}}:
                return f"[{self.text(inner)}; {self.text(length)}]"
            case {"slice": inner}:
                return f"[{self.text(inner)}]"
            case {"tuple": parts}:
                return f"({', '.join(map(self.text, parts))})"
            case {"impl_trait": bounds}:
                return f"impl {self.sum(bounds)}"
            case {"dyn_trait": {"traits": traits, "lifetime": lifetime}}:
                return f"dyn {self.sum(traits)}{self.after(' + ', lifetime)}"
            case {"function_pointer": {"sig": signature}}:
                return f"fn{self.signature(signature)}"
            case {"qualified_path": {"self_type": owner, "name": name}}:
                return f"{self.text(owner)}::{name}"
            case {"trait_bound": bound}:
                return "?" * (bound["modifier"] == "maybe") + self.path(bound["trait"])
            case {"trait": path}:
                return self.path(path)
            case {"parenthesized": {"inputs": inputs, "output": output}}:
                return self.text({"tuple": inputs}) + self.after(" -> ", output)
            case {"name": name, "binding": {"equality": term}}:
                return f"{name} = {self.text(term)}"
            case {"name": name, "binding": {"constraint": bounds}}:
                return f"{name}: {self.sum(bounds)}"
            case {"use": captures}:
                return f"use{_angled(list(map(self.text, captures)))}"
            case {"type": inner} | {"lifetime": inner} | {"outlives": inner} | {"param": inner}:
                return self.text(inner)
        raise ValueError(f"rustdoc wrote a node of an unknown kind: {node}")

    def sum(self, bounds):
        return " + ".join(sorted(map(self.text, bounds)))

    def signature(self, signature):
        inputs = ("self: " * (name == "self") + self.text(t) for name, t in signature["inputs"])
        return f"({', '.join(inputs)}){self.after(' -> ', signature['output'])}"

    def path(self, path):
        key, arguments = self.crates.resolve(self.crate, path["id"]), path["args"] or {}
        angled = arguments.get("angle_bracketed", {"args": [], "constraints": []})
        given = [self.text(argument) for argument in angled["args"] + angled["constraints"]]
        item = None if isinstance(key, str) else self.crates.item(*key)
        if alias := item and item["inner"].get("type_alias"):
            scope = replace(self, crate=key[0], bindings={})
            for param in alias["generics"]["params"]:
                [details] = param["kind"].values()
                value = given.pop(0) if given else scope.text(details.get("default", "'_"))
                scope = scope.bind(**{param["name"]: value})
            return scope.text(alias["type"])
        unnamed = UNNAMED + path["path"].split("::")[-1]
        name = key if isinstance(key, str) else self.names.get(key, unnamed)
        return name + (self.text(arguments) if "parenthesized" in arguments else _angled(given))


def _angled(parts):
    return f"<{', '.join(parts)}>" if parts else ""

"""What the installed wheel offers: its Python API, flags and metrics.

A surface maps each subject to words that describe it. A later wheel keeps every word, except that
words which start with NEEDS say what callers must supply: those may go, and none may come.

Run as a script, this records the surfaces in recorded/.
"""

import inspect
import re
import socket
import subprocess
import sysconfig
import urllib.request
from pathlib import Path

import raycastd

RECORDED = Path(__file__).with_name("recorded")
PROGRAMS = Path(sysconfig.get_path("scripts"))
NEEDS = "needs:"
#: Classes that only the package constructs.
OPAQUE = {"Client", "Geometry", "Mesh", "Scene", "Sensor"}


def broken(released, current):
    """A complaint for each way in which the surface `current` fails users of `released`."""
    complaints = [f"{subject} is gone" for subject in released if subject not in current]
    for subject in released.keys() & current.keys():
        old, new = set(released[subject]), set(current[subject])
        complaints += [f"{subject} lost {word}" for word in old - new if NEEDS not in word]
        complaints += [f"{subject} now {word}" for word in new - old if NEEDS in word]
    return sorted(complaints)


def recorded(name):
    lines = (line.partition(":") for line in (RECORDED / f"{name}.txt").read_text().splitlines())
    return {subject: words.split() for subject, _, words in lines}


def python_api(package):
    """All that `__all__` reaches."""
    surface = {}
    for name in package.__all__:
        value = getattr(package, name)
        if inspect.isclass(value):
            surface |= _class(package, name, value)
        else:
            surface[name] = ["function", *_arguments(value)] if callable(value) else [f"={value!r}"]
    return surface


def _class(package, name, kind):
    bases = [base for base in package.__all__ if getattr(package, base) in kind.__mro__[1:]]
    bases += [base.__name__ for base in kind.__mro__ if base.__module__ == "builtins"]
    surface = {name: [f"is:{base}" for base in bases]}
    if name not in OPAQUE and inspect.isfunction(kind.__init__):
        surface[name] += _arguments(kind)
    own = [base for base in kind.__mro__ if base.__module__ != "builtins"]
    members = {member for base in own for member in (*vars(base), *inspect.get_annotations(base))}
    for member in sorted(members):
        value = getattr(kind, member, None)
        if member.startswith("_") and member not in ("__enter__", "__exit__", "__eq__"):
            continue
        if not callable(value):
            surface[name].append(f".{member}")
        elif member.startswith("_"):
            surface[name].append(member)
        else:
            surface[f"{name}.{member}"] = _arguments(value)
    return surface


def _arguments(function):
    """`0:a` is a position, `a` a keyword, and `a=1` a default."""
    words = []
    for position, argument in enumerate(inspect.signature(function).parameters.values()):
        if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            words.append(argument.kind.name)
            continue
        if argument.kind != argument.KEYWORD_ONLY:
            words.append(f"{position}:{argument.name}")
        if argument.name == "self":
            continue
        if argument.kind != argument.POSITIONAL_ONLY:
            words.append(argument.name)
        default = f"{argument.name}={argument.default!r}".replace(" ", "")
        words.append(NEEDS + argument.name if argument.default is argument.empty else default)
    return words


def help_of(command):
    program, *subcommands = command.split()
    return subprocess.check_output([PROGRAMS / program, *subcommands, "-h"], text=True)


def flags(help_of=help_of, commands=("raycastd", "raycast")):
    """Each command's operands, and each flag's short form, variable and choices."""
    surface = {}
    for command in commands:
        text = help_of(command)
        usage = re.search(r"Usage: .*", text)[0]
        surface[command] = ["operand"] * len(re.findall(r"(?m)^  [<\[][A-Z]", text))
        # Past the flags' values, whatever the usage has outside square brackets is required.
        required = re.findall(r"<\S+|--\S+", re.sub(r"(--[\w-]+) <.*?>", r"\1", usage))
        surface[command] += [NEEDS + word for word in required]
        entries = re.findall(r"(?m)^  (?:(-\w), |    )(--[\w-]+)(.*(?:\n {8,}.*)*)", text)
        for short, flag, rest in entries:
            rest = " ".join(rest.split())
            words = ["value" if rest.startswith("<") else "switch", *short.split()]
            words += re.findall(r"\[env: (\w+)", rest)
            for choices in re.findall(r"\[possible values: (.*?)\]", rest):
                words += [f"={choice}" for choice in choices.split(", ")]
            surface[f"{command} {flag}"] = words
        listed = "".join(re.findall(r"(?s)\nCommands:(.*?)\n\n", text))
        names = [name for name in re.findall(r"\n  (\S+)", listed) if name != "help"]
        surface |= flags(help_of, [f"{command} {name}" for name in names])
    return surface


def metrics_page():
    """The page of a daemon that has answered a call."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with raycastd.local(flags=["--metrics", address]) as client:
        client.status()
        with urllib.request.urlopen(f"http://{address}/metrics") as response:
            return response.read().decode()


def metrics(page):
    """Each metric's type and labels."""
    surface = {}
    for name, kind, samples in re.findall(r"# TYPE (\S+) (\S+)\n((?:[^#].*\n)*)", page):
        surface[name] = [kind, *sorted(set(re.findall(r'(\w+=)"', samples)))]
    return surface


if __name__ == "__main__":
    surfaces = {
        "python": python_api(raycastd),
        "flags": flags(),
        "metrics": metrics(metrics_page()),
    }
    for name, surface in surfaces.items():
        lines = (f"{subject}: {' '.join(words)}".strip() for subject, words in surface.items())
        (RECORDED / f"{name}.txt").write_text("\n".join(lines) + "\n")

"""The arrows of docs/architecture.md hold, by includes and symbols, and no files form a circle."""

import graphlib
import json
import re
import shlex
from collections import defaultdict
from pathlib import Path

import pytest
from support.places import BUILD, ROOT, execute

# Each folder may use these, and whatever they may use.
BELOW = {
    "src/base": [],
    "src/post": ["src/base"],
    "src/graph": ["src/post"],
    "src/model": ["src/graph"],
    "src/import": ["src/model"],
    "src/heads": ["src/model"],
    "src/passes": ["src/graph"],
    "src/plan": ["src/graph"],
    "src/backend": ["src/plan"],
    "src/cpu": ["src/backend"],
    "src/cuda": ["src/backend"],
    "src/engine": ["src/import", "src/heads", "src/passes", "src/cpu", "src/cuda"],
    "src/int8": ["src/engine"],
    "src/track": ["src/post"],
    "src/compose": ["src/engine"],
    "src/api": ["src/track", "src/int8", "src/compose"],
    "kit/base": ["src/base"],
    "kit/media": ["kit/base"],
    "kit/hub": ["kit/base"],
    "kit/http": ["kit/base"],
    "kit/pipeline": ["kit/media", "kit/hub"],
    "kit/formats": ["kit/pipeline", "kit/http"],
    "kit/eval": ["kit/formats"],
    "server": [],
    "gstreamer": [],
    "cli": ["server"],
    "python": [],
}
# The public functions of these folders are open to the layers outside them.
FRONT_ENDS = ("cli", "python", "server", "gstreamer")
PUBLIC_TO = {"src": ("kit", *FRONT_ENDS), "kit": FRONT_ENDS}
SOURCES = [
    path.relative_to(ROOT)
    for top in ("src", "kit", *FRONT_ENDS)
    for path in sorted((ROOT / top).rglob("*"))
    if path.suffix in (".c", ".h", ".cu", ".cuh")
]
PUBLIC = {
    name
    for header in (ROOT / "include").rglob("*.h")
    for name in re.findall(r"^BESRA_API [^(]*?(\w+)\(", header.read_text(), re.M)
}


def layer_of(path):
    (layer,) = (name for name in BELOW if path.is_relative_to(name))
    return layer


def reachable(layer):
    return {layer}.union(*(reachable(below) for below in BELOW[layer]))


def includes():
    for path in SOURCES:
        for name in re.findall(r'^#include "(.*)"', (ROOT / path).read_text(), re.M):
            places = [folder / name for folder in (path.parent, Path("kit"), Path("src"), Path())]
            yield path, next(place for place in places if (ROOT / place).exists()), name


def symbols_of_objects():
    """For each source: the symbols that it defines, and those that it needs."""
    sources = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        source = Path(entry["directory"], entry["file"]).resolve().relative_to(ROOT)
        if source in SOURCES:
            sources[str(Path(entry["directory"], words[words.index("-o") + 1]))] = source
    defined, needed = defaultdict(set), defaultdict(set)
    for line in execute("nm", "--extern-only", "--portability", "-A", *sources).stdout.splitlines():
        path, _, rest = line.partition(": ")
        name, kind = rest.split()[:2]
        (needed if kind == "U" else defined)[sources[path]].add(name)
    return defined, needed


@pytest.fixture(scope="module")
def symbols():
    return symbols_of_objects()


@pytest.fixture(scope="module")
def uses(symbols):
    """Each (user, used, the header or symbol) among the project's files."""
    defined, needed = symbols
    homes = {name: source for source, names in defined.items() for name in names}
    calls = [(user, homes[n], n) for user, names in needed.items() for n in names if n in homes]
    assert len(calls) > 1000
    return [*includes(), *calls]


def is_allowed(user, used, name):
    if name in PUBLIC and user.parts[0] in PUBLIC_TO.get(used.parts[0], ()):
        return True
    return layer_of(used) in reachable(layer_of(user))


def find_circles(uses):
    """A source and its header count as one file. Each circle found is cut, to find the next."""
    graph = defaultdict(set)
    for user, used, _ in uses:
        if user.with_suffix("") != used.with_suffix(""):
            graph[str(user.with_suffix(""))].add(str(used.with_suffix("")))
    circles = []
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return circles
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            circles.append(" -> ".join(circle))
            graph[circle[0]].remove(circle[1])


def test_arrows_point_one_way(uses):
    wrong = sorted(
        f"{user} uses {name}" for user, used, name in uses if not is_allowed(user, used, name)
    )
    assert not wrong, "\n".join(wrong)


def test_no_files_form_a_circle(uses):
    circles = find_circles(uses)
    assert not circles, "\n".join(sorted(circles))


def test_the_rules_catch_what_they_should():
    importer, api, program = Path("src/import/a.c"), Path("src/api/b.c"), Path("cli/c.c")
    assert is_allowed(api, importer, "besra_private") and is_allowed(program, api, "besra_nms")
    assert not is_allowed(importer, api, "besra_nms")
    assert not is_allowed(program, importer, "besra_private")
    assert len(find_circles([(api, importer, ""), (importer, api.with_suffix(".h"), "")])) == 1


def test_the_libraries_never_print_or_exit(symbols):
    forbidden = {"stdout", "stderr", "printf", "puts", "putchar", "perror", "exit", "_exit"}
    forbidden |= {"abort", "__assert_fail", "signal", "sigaction", "setlocale", "setenv"}
    _, needed = symbols
    found = {
        str(source): names & forbidden
        for source, names in needed.items()
        if source.parts[0] in PUBLIC_TO and names & forbidden
    }
    assert not found


def test_the_libraries_messages_name_no_flag():
    options = set(re.findall(r'"(--[a-z][a-z-]+)"', (ROOT / "cli/options.c").read_text()))
    assert "--conf" in options
    found = [
        f"{path}: {flag}"
        for path in SOURCES
        if path.parts[0] in PUBLIC_TO
        for text in re.findall(r'(?:"(?:[^"\\\n]|\\.)*"[\s\\]*)+', (ROOT / path).read_text())
        if not re.search("tf2onnx|paddle2onnx|export.py", text)  # Other programs' commands.
        for flag in re.findall(r"--[a-z][\w-]+", text)
        if flag in options
    ]
    assert not found, "\n".join(found)

"""Both libraries' binary interface as lines of text. After adding to it, run `make abi`."""

import re

from support.library import NAMES, TEXT, ffi, function
from support.places import ROOT, execute

RECORD = ROOT / "tests/api/abi.txt"
C_NAMES = {
    "int32_t": "int",
    "uint32_t": "uint",
    "int64_t": "long",
    "uint64_t": "ulong",
    "size_t": "ulong",
}


def exported(library):
    listing = execute("nm", "-g" if library.suffix == ".a" else "-D", "--defined-only", library)
    return set(re.findall(r"^\w+ \w (\S+)$", listing.stdout, re.M))


def declared():
    return [name for name in NAMES if name.startswith("besra_")]


def name_of(kind):
    """What a call must agree on: not what a pointer points to, nor a number's typedef."""
    if kind.kind in ("pointer", "function"):
        return "char_p" if kind is TEXT else "void_p"
    return C_NAMES.get(kind.cname, kind.cname)


def functions():
    for name in declared():
        kind = ffi.typeof(function(name))
        yield f"{name}({', '.join(map(name_of, kind.args))}) -> {name_of(kind.result)}"


def constants():
    for name in NAMES:
        if name.startswith("BESRA_") and "_VERSION_" not in name:
            yield f"{name} = {ffi.integer_const(name)}"


def layouts():
    for name in ffi.list_types()[0]:
        pointer = ffi.typeof(name + " *")  # A function's typedef has no type but this.
        if pointer.kind == "pointer" and (kind := pointer.item).kind == "struct" and kind.fields:
            offsets = " ".join(f"{field}@{place.offset}" for field, place in kind.fields)
            yield f"{name}: {ffi.sizeof(kind)} bytes; {offsets}"


def interface():
    return [*functions(), *constants(), *layouts()]


def breaks(recorded, current):
    """The recorded lines that no longer hold. A struct may grow at its end, if it is one that
    crosses the interface with its size."""

    def has_grown(line):
        name, _, fields = re.sub(r": \d+ bytes", "", line).partition(";")
        may_grow = name.endswith("_info") or fields.startswith(" struct_size@")
        return may_grow and any(re.match(rf"{name}: \d+ bytes;{fields} ", new) for new in current)

    return [line for line in recorded if line not in current and not has_grown(line)]


if __name__ == "__main__":
    lines = interface()
    if broken := breaks(RECORD.read_text().splitlines(), lines):
        raise SystemExit(
            "Programs built before would break. These have changed:\n" + "\n".join(broken)
        )
    RECORD.write_text("\n".join(lines) + "\n")

"""The binary interface as lines of text. After adding to it, record it with `make abi`."""

import re
import tempfile
from pathlib import Path

from support.library import CONSTANTS, SIGNATURES, TYPES
from support.places import BUILD, ROOT, execute

RECORD = ROOT / "tests/api/abi.txt"


def exported(library):
    listing = execute("nm", "-g" if library.suffix == ".a" else "-D", "--defined-only", library)
    return set(re.findall(r"^\w+ \w (\S+)$", listing.stdout, re.M))


def functions():
    def name_of(kind):
        return kind.__name__.removeprefix("c_") if kind else "void"

    for name in sorted(exported(BUILD / "libbesra.so") & set(SIGNATURES)):
        result, parameters = SIGNATURES[name]
        yield f"{name}({', '.join(name_of(kind) for _, kind in parameters)}) -> {name_of(result)}"


def layouts():
    """As the compiler has them."""
    prints = [
        f'printf("{name} = %lld\\n", (long long){name});'
        for name in CONSTANTS
        if "_VERSION_" not in name
    ]
    for name, kind in TYPES.items():
        if hasattr(kind, "_fields_"):
            prints.append(f'printf("{name}: %zu bytes;", sizeof({name}));')
            prints += [f'printf(" {f}@%zu", offsetof({name}, {f}));' for f, _ in kind._fields_]
            prints.append('puts("");')
    with tempfile.TemporaryDirectory() as folder:
        source = (
            f"#include <besra/post.h>\n#include <stdio.h>\nint main(void) {{{''.join(prints)}}}"
        )
        execute("cc", "-I", ROOT / "include", "-xc", "-", cwd=folder, input=source)
        return execute(Path(folder, "a.out")).stdout.splitlines()


def interface():
    return [*functions(), *layouts()]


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

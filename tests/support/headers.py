"""The public headers, as cffi reads them."""

import hashlib
import os
import re
import runpy

from support.places import BUILD, ROOT, execute

INCLUDE = ROOT / "include"
CORE = sorted(INCLUDE.glob("besra/*.h"))
KIT = sorted(INCLUDE.glob("besra/kit/*.h"))


def declarations():
    """What the preprocessor makes of them, less the system's headers and macros of no number."""
    source = "".join(f'#include "{header}"\n' for header in CORE + KIT)
    flags = "-E", "-dD", "-D__attribute__(x)=", "-I", INCLUDE
    kept, is_ours = [], False
    for line in execute("cc", *flags, "-xc", "-", input=source).stdout.splitlines():
        if marker := re.match(r'# \d+ "(.*)"', line):
            is_ours = marker[1].startswith(str(INCLUDE))
        elif is_ours and (not line.startswith("#") or re.fullmatch(r"#define \w+ \d+\s*", line)):
            kept.append(line)
    return "\n".join(kept)


def load():
    """Parsing takes most of a second, so its outcome is kept in the build's folder."""
    digest = hashlib.sha256(b"".join(header.read_bytes() for header in CORE + KIT)).hexdigest()
    parsed = BUILD / f"cffi/headers_{digest[:16]}.py"
    if not parsed.exists():
        import cffi

        parser = cffi.FFI()
        parser.cdef(declarations())
        parser.set_source(parsed.stem, None)
        parsed.parent.mkdir(exist_ok=True)
        partial = parsed.with_suffix(f".{os.getpid()}")
        parser.emit_python_code(str(partial))
        partial.replace(parsed)
    return runpy.run_path(str(parsed))["ffi"]


ffi = load()

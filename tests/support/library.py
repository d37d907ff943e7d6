"""The C API through ctypes. Structs, constants and signatures are read from the public headers."""

import ctypes
import re

from support.places import BUILD, ROOT

TYPES = {
    "void": None,
    "char": ctypes.c_char,
    "int": ctypes.c_int,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "size_t": ctypes.c_size_t,
    **{f"{u}int{n}_t": getattr(ctypes, f"c_{u}int{n}") for u in ("", "u") for n in (32, 64)},
}
CONSTANTS = {}
SIGNATURES = {}


def _declared(text):
    """Each (name, ctypes type) of a declaration such as `const float *mean, *std`."""
    base, names = re.match(r"\s*(\w+)(.*)", re.sub(r"\bconst\b", "", text), re.S).groups()
    for part in names.split(","):
        stars, name, length = re.match(r"([\s*]*)(\w*)(?:\[(\w+)\])?", part).groups()
        depth = stars.count("*")
        kind = ctypes.c_char_p if (base, depth) == ("char", 1) else ctypes.c_void_p
        kind = kind if depth else TYPES[base]
        yield name, kind * int(CONSTANTS.get(length, length)) if length else kind


def _read(header):
    text = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.S)
    CONSTANTS.update({k: int(v) for k, v in re.findall(r"#define (\w+) (\d+)\n", text)})
    TYPES.update(dict.fromkeys(re.findall(r"typedef int32_t (\w+);", text), ctypes.c_int32))
    for body in re.findall(r"enum \{(.*?)\}", text, re.S):
        value = -1
        for name, given in re.findall(r"(BESRA_\w+)(?: = (\d+))?", body):
            value = CONSTANTS[name] = int(given) if given else value + 1
    for body, name in re.findall(r"typedef struct \{(.*?)\} (\w+);", text, re.S):
        fields = [field for line in body.split(";")[:-1] for field in _declared(line)]
        TYPES[name] = type(name, (ctypes.Structure,), {"_fields_": fields})
    for head, parameters in re.findall(r"\nBESRA_API ([^(]*)\((.*?)\);", text, re.S):
        ((name, result),) = _declared(head)
        arguments = [next(_declared(one)) for one in parameters.split(",") if one != "void"]
        SIGNATURES[name] = result, arguments


_read(ROOT / "include/besra/besra.h")
_read(ROOT / "include/besra/post.h")
LIBRARY = ctypes.CDLL(str(BUILD / "libbesra.so"))


class BesraError(Exception):
    def __init__(self, status, message):
        name = next(k for k, v in CONSTANTS.items() if k.startswith("BESRA_ERR_") and v == status)
        super().__init__(f"{name[10:]}: {message}")


def constant(name):
    return CONSTANTS["BESRA_" + name]


def call(name, *arguments):
    """Passes structs by address where the function wants that, and raises its error."""
    result, parameters = SIGNATURES["besra_" + name]
    function = getattr(LIBRARY, "besra_" + name)
    function.restype, function.argtypes = result, [kind for _, kind in parameters]
    error = TYPES["besra_error"]()
    has_error = bool(parameters) and parameters[-1][0] == "error"
    passed = [
        ctypes.byref(value)
        if kind is ctypes.c_void_p and isinstance(value, ctypes.Structure)
        else str(value).encode()
        if kind is ctypes.c_char_p and value is not None
        else value
        for value, (_, kind) in zip([*arguments, error], parameters)
    ]
    returned = function(*passed)
    if has_error and returned:
        raise BesraError(returned, error.message.decode(errors="replace"))
    return returned


def create(name, *arguments):
    handle = ctypes.c_void_p()
    call(name, *arguments, ctypes.byref(handle))
    return handle


def assign(target, **fields):
    """Strings name constants, unless the field is text. NumPy arrays stand for their address."""
    kinds = dict(target._fields_)
    for name, value in fields.items():
        if kinds[name] is ctypes.c_char_p:
            value = str(value).encode()
        elif isinstance(value, str):
            value = constant(value)
        elif hasattr(value, "ctypes") and kinds[name] is ctypes.c_void_p:
            target.__dict__["keeps_" + name] = value
            value = value.ctypes.data
        setattr(target, name, value)
    return target


def struct(name, *init_arguments, **fields):
    """With the library's defaults, if it has a function for them."""
    made = TYPES["besra_" + name]()
    if f"besra_{name}_init" in SIGNATURES:
        call(name + "_init", made, ctypes.sizeof(made), *init_arguments)
    elif hasattr(made, "struct_size"):
        made.struct_size = ctypes.sizeof(made)
    return assign(made, **fields)


def query(function, name, *arguments):
    answer = struct(name)
    call(function, *arguments, answer, ctypes.sizeof(answer))
    return answer


def array_of(structs):
    return (type(structs[0]) * len(structs))(*structs) if structs else None


class Handle:
    """Frees its handle with the library's function for that kind."""

    kind = handle = None

    def __del__(self):
        if self.handle:
            call(self.kind + "_destroy", self.handle)

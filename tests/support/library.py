"""The C API of both libraries, through cffi. Names are given without their `besra_`.

Text comes back as bytes, and any other pointer as its address; NULL is None."""

import functools
import os

import numpy as np

from support.headers import ffi
from support.places import BUILD

CORE = ffi.dlopen(str(BUILD / "libbesra.so"))
NAMES = dir(CORE)
TEXT, ERROR = ffi.typeof("char *"), ffi.typeof("besra_error *")


@functools.cache
def kit():
    return ffi.dlopen(str(BUILD / "libbesra-kit.so"))


@functools.cache
def function(name):
    try:
        return getattr(CORE, name)
    except ffi.error:
        return getattr(kit(), name)


def constant(name):
    return ffi.integer_const("BESRA_" + name)


class BesraError(Exception):
    def __init__(self, status, message):
        names = [name[10:] for name in NAMES if name.startswith("BESRA_ERR_")]
        name = next(name for name in names if constant("ERR_" + name) == status)
        super().__init__(f"{name}: {message}")


def from_c(value):
    if not isinstance(value, ffi.CData) or (kind := ffi.typeof(value)).kind == "struct":
        return value
    if not value:
        return None
    if kind.kind != "function" and kind.item is TEXT.item:
        return ffi.string(value)
    return list(value) if kind.kind == "array" else int(ffi.cast("uintptr_t", value))


def to_c(value, kind, alive):
    """`alive` gets what must be kept while the outcome is in use."""
    if kind.kind == "struct":
        if isinstance(value, Struct):
            alive.append(value)
            return ffi.from_buffer(kind.cname + " *", value)[0]
        return [to_c(part, field.type, alive) for part, (_, field) in zip(value, kind.fields)]
    if kind.kind not in ("pointer", "function"):
        return constant(value) if isinstance(value, str) else value
    if isinstance(value, (str, os.PathLike)) or (kind is TEXT and isinstance(value, bytes)):
        value = ffi.new("char[]", os.fsencode(value))
    elif isinstance(value, (bytes, bytearray)):
        value = ffi.from_buffer(value)
    alive.append(value)
    return ffi.cast(kind, value.ctypes.data if isinstance(value, np.ndarray) else value or 0)


class Struct(bytearray):
    """Its bytes, with a property for each field. It keeps alive what it points to."""


def field_property(struct_name, name, kind):
    def read(self):
        return from_c(getattr(ffi.from_buffer(struct_name + " *", self), name))

    def write(self, value):
        alive = self.__dict__.setdefault("alive", [])
        setattr(ffi.from_buffer(struct_name + " *", self), name, to_c(value, kind, alive))

    return property(read, write)


@functools.cache
def struct_type(name):
    fields = {key: field_property(name, key, one.type) for key, one in ffi.typeof(name).fields}
    return type(name, (Struct,), fields)


def call(name, *arguments):
    """Adds the besra_error parameter, and raises what comes back in it."""
    target, error, alive = function("besra_" + name), ffi.new(ERROR), []
    kinds = ffi.typeof(target).args
    has_error = kinds[-1:] == (ERROR,)
    returned = target(*(to_c(*pair, alive) for pair in zip([*arguments, error], kinds)))
    if has_error and returned:
        raise BesraError(returned, ffi.string(error.message).decode(errors="replace"))
    return from_c(returned)


def out(kind):
    """For a parameter that a function writes through. Read it as [0]."""
    return ffi.new(kind + " *")


def bytes_at(address, size):
    return ffi.unpack(ffi.cast(TEXT, address), size) if size else b""


def create(name, *arguments):
    handle = out("void *")
    call(name, *arguments, handle)
    return from_c(handle[0])


def assign(target, **fields):
    """Strings name constants, unless the field is a pointer. Arrays stand for their address."""
    for name, value in fields.items():
        assert isinstance(getattr(type(target), name), property)
        setattr(target, name, value)
    return target


def struct(name, *init_arguments, **fields):
    """With the library's defaults, if it has a function for them."""
    made = struct_type("besra_" + name)(ffi.sizeof("besra_" + name))
    if f"besra_{name}_init" in NAMES:
        call(name + "_init", made, len(made), *init_arguments)
    elif hasattr(made, "struct_size"):
        made.struct_size = len(made)
    return assign(made, **fields)


def query(name, answer_type, *arguments):
    answer = struct(answer_type)
    call(name, *arguments, answer, len(answer))
    return answer


def array_of(structs):
    joined = Struct(b"".join(structs))
    joined.alive = structs
    return joined or None


class Handle:
    """Frees its handle with the library's function for that kind."""

    kind = handle = None

    def __del__(self):
        if self.handle:
            call(self.kind + "_destroy", self.handle)

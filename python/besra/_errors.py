"""An exception for each besra_status."""


class BesraError(Exception):
    """The base of Besra's exceptions."""


class ArgumentError(BesraError, ValueError):
    """The call is wrong; nothing was done."""


class FileError(BesraError, OSError):
    """A file could not be read, written or downloaded."""


class MalformedError(BesraError, ValueError):
    """A model or a picture is damaged, or contradicts itself."""


class UnsupportedError(BesraError, NotImplementedError):
    """A file is valid, but asks for something that Besra does not do."""


class OutOfMemoryError(BesraError, MemoryError):
    """Host or device memory ran out."""


class DeviceError(BesraError, RuntimeError):
    """The device is missing, unusable or failed."""


class NumericError(BesraError, ArithmeticError):
    """The network produced an infinity or a NaN."""


class BesraWarning(UserWarning):
    """What the program would print as a warning."""


BY_STATUS: dict[int, type[BesraError]] = {
    1: ArgumentError,
    2: FileError,
    3: MalformedError,
    4: UnsupportedError,
    5: OutOfMemoryError,
    6: DeviceError,
    7: NumericError,
}

# Tracebacks then name what users import.
for _kind in (BesraError, BesraWarning, *BY_STATUS.values()):
    _kind.__module__ = "besra"

"""Object detection from stock model files, on CPUs and NVIDIA GPUs. Start with Detector."""

try:
    from ._native import version as _version
except ImportError as _error:
    raise ImportError(
        f"{_error}. Install the package with pip, or run make and set PYTHONPATH=build/python. "
        "If a system library is missing, install it, or use the wheel of: make portable-wheel"
    ) from None

from ._decode import decode_centernet, decode_scores, decode_ssd, decode_yolo
from ._detector import Detector
from ._devices import Device, devices
from ._errors import (
    ArgumentError,
    BesraError,
    BesraWarning,
    CancelledError,
    DeviceError,
    ExistsError,
    FileError,
    MalformedError,
    NumericError,
    OutOfMemoryError,
    UnsupportedError,
)
from ._evaluate import evaluate
from ._masks import Masks
from ._network import Network
from ._nms import Compaction, NmsResult, batched_nms, compact, multiclass_nms, nms
from ._pictures import read_image
from ._priors import grid_anchors, prior_boxes, retina_anchors
from ._result import Result
from ._tracker import Tracker

__version__: str = _version()

__all__ = [
    "ArgumentError",
    "BesraError",
    "BesraWarning",
    "CancelledError",
    "Compaction",
    "Detector",
    "Device",
    "DeviceError",
    "ExistsError",
    "FileError",
    "MalformedError",
    "Masks",
    "Network",
    "NmsResult",
    "NumericError",
    "OutOfMemoryError",
    "Result",
    "Tracker",
    "UnsupportedError",
    "batched_nms",
    "compact",
    "decode_centernet",
    "decode_scores",
    "decode_ssd",
    "decode_yolo",
    "devices",
    "evaluate",
    "grid_anchors",
    "multiclass_nms",
    "nms",
    "prior_boxes",
    "read_image",
    "retina_anchors",
]

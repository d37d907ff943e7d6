"""Object detection from stock model files, on CPUs and NVIDIA GPUs. Start with Detector."""

from ._decode import decode_centernet, decode_scores, decode_ssd, decode_yolo
from ._detector import Detector
from ._devices import Device, devices
from ._errors import (
    ArgumentError,
    BesraError,
    BesraWarning,
    DeviceError,
    FileError,
    MalformedError,
    NumericError,
    OutOfMemoryError,
    UnsupportedError,
)
from ._library import lib as _lib
from ._network import Network
from ._nms import Compaction, NmsResult, batched_nms, compact, multiclass_nms, nms
from ._pictures import read_image
from ._priors import grid_anchors, prior_boxes, retina_anchors
from ._result import Result

__version__: str = _lib.version().decode()

__all__ = [
    "ArgumentError",
    "BesraError",
    "BesraWarning",
    "Compaction",
    "Detector",
    "Device",
    "DeviceError",
    "FileError",
    "MalformedError",
    "Network",
    "NmsResult",
    "NumericError",
    "OutOfMemoryError",
    "Result",
    "UnsupportedError",
    "batched_nms",
    "compact",
    "decode_centernet",
    "decode_scores",
    "decode_ssd",
    "decode_yolo",
    "devices",
    "grid_anchors",
    "multiclass_nms",
    "nms",
    "prior_boxes",
    "read_image",
    "retina_anchors",
]

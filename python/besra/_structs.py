"""The structs and enums of besra.h and post.h. A test compares them with the headers."""

import ctypes
from typing import Any

STRUCTS: dict[str, Any] = {}
SCALARS: dict[str, Any] = {
    "char": ctypes.c_char,
    "u8": ctypes.c_uint8,
    "u16": ctypes.c_uint16,
    "i32": ctypes.c_int32,
    "u32": ctypes.c_uint32,
    "i64": ctypes.c_int64,
    "u64": ctypes.c_uint64,
    "float": ctypes.c_float,
    "size": ctypes.c_size_t,
    "text": ctypes.c_char_p,
    "pointer": ctypes.c_void_p,
    "void": None,
}


def kind_of(word: str) -> Any:
    """The type for a word such as `u32`, `float[3]` or `grid`."""
    name, _, length = word.rstrip("]").partition("[")
    kind = SCALARS[name] if name in SCALARS else STRUCTS[name]
    return kind * int(length) if length else kind


def declare(name: str, members: str) -> Any:
    """Members are as in C, without commas: `u32 width height; text name`."""
    groups = [group.split() for group in members.split(";")]
    fields = [(field, kind_of(kind)) for kind, *names in groups for field in names]
    STRUCTS[name] = type(name, (ctypes.Structure,), {"_fields_": fields})
    return STRUCTS[name]


# Each enum's values, in order. None stands for a default that has no name.
ENUMS: dict[str, tuple[Any, ...]] = {
    "resize": (None, "stretch", "letterbox", "letterbox-top-left"),
    "channels": (None, "rgb", "bgr"),
    "precision": (None, "fp32", "fp16", "int8"),
    "pixels": ("rgb", "bgr", "rgba", "bgra", "grey", "nv12"),
    "yuv": ("bt601", "bt709", "bt601-full", "bt709-full"),
    "type": ("float32", "float16", "int32", "int64", "uint8", "int8", "bool"),
    "box_format": ("corners", "centre"),
    "code": ("corner", "centre-size", "corner-size", "tf-centre"),
    "function": ("raw", "sigmoid", "softmax"),
    "box": ("exponential", "squared", "gaussian", "offsets", "distances", "decoded"),
    "layout": ("afhw", "hwaf", "ahwf"),
    "overlap": ("iou", "distance", "none"),
    "sides": ("continuous", "plus-one", "plus-one-in-areas"),
    "soft": (None, "linear", "gaussian"),
    "preset": (None, "batched-trt", "efficient-trt", "ssd-trt", "onnx", "torchvision"),
}
MEMORY_HOST, MEMORY_DEVICE = 0, 1

Error = declare("error", "char[1024] message")
DeviceInfo = declare(
    "device_info",
    "char[16] id; char[128] name; char[16] architecture; char[96] kernels; u64 memory_bytes",
)
ModelOptions = declare(
    "model_options",
    """u32 struct_size random_weights; text weights_path; pointer weights; size weights_size;
    text names_path names; i32 resize channel_order; pointer mean std pad_value;
    text settings_path; u32 width height; text head priors_path; pointer priors variances anchors;
    u32 prior_count anchor_count""",
)
ModelInfo = declare(
    "model_info",
    """text format head nms names_source warnings; u64 parameter_count;
    u32 layer_count class_count width height channels""",
)
InputShape = declare("input_shape", "text name; pointer dims; size rank")
EngineOptions = declare(
    "engine_options",
    """u32 struct_size batch width height; i32 precision; u32 threads in_flight output_count;
    pointer outputs input_shapes; size input_shape_count; text tuning_folder calibration_path""",
)
EngineInfo = declare(
    "engine_info",
    """text device device_name kernels fallback; u64 flops weight_bytes arena_bytes live_bytes;
    u32 batch width height; i32 precision;
    u32 threads in_flight input_count output_count layer_count can_detect host_node_count
    detects_on_host""",
)
DetectOptions = declare(
    "detect_options",
    """u32 struct_size; float score_threshold iou_threshold; u32 max_detections agnostic skip_nms;
    pointer classes; size class_count""",
)
Frame = declare(
    "frame",
    """u32 struct_size; i32 format; u32 width height; pointer data; size size stride;
    i32 memory yuv; pointer chroma; size chroma_size chroma_stride; pointer stream""",
)
TensorInfo = declare(
    "tensor_info",
    "text name; i32 type; u32 rank; i64[8] dims; size size; u32 is_variable; pointer data",
)
Tensor = declare("tensor", "u32 struct_size; i32 memory; pointer data; size size; pointer stream")

declare("input", "pointer data; size size")
Output = declare("output", "pointer data; size size")
declare("grid", "u32 width height")
GridAnchors = declare(
    "grid_anchors",
    """u32 struct_size level_count; pointer grids aspect_ratios; u32 aspect_ratio_count;
    float min_size max_size; u32 reserved""",
)
PriorBoxes = declare(
    "prior_boxes",
    """u32 struct_size size_count; pointer min_sizes max_sizes aspect_ratios;
    u32 aspect_ratio_count flip clip; grid grid image; float step_x step_y offset""",
)
RetinaAnchors = declare(
    "retina_anchors",
    """u32 struct_size size_count; pointer sizes aspect_ratios; u32 aspect_ratio_count round;
    grid grid; float step_x step_y offset; u32 reserved""",
)
SsdDecode = declare(
    "ssd_decode",
    """u32 struct_size; i32 type; u32 batch prior_count boxes_per_prior; i32 code prior_format;
    u32 priors_per_image; float[4] variance; input offsets priors variances; output boxes;
    u32 clip reserved""",
)
ScoreDecode = declare(
    "score_decode",
    """u32 struct_size; i32 type function; u32 class_count; size row_count; input logits;
    output scores""",
)
YoloDecode = declare(
    "yolo_decode",
    """u32 struct_size; i32 type; u32 batch class_count; grid grid; i32 layout box class_function;
    u32 activated no_objectness bins; float scale_xy stride_x stride_y; u32 anchor_count;
    pointer anchors; u32 first_row row_count; size image_stride; input head; output boxes scores""",
)
CenternetDecode = declare(
    "centernet_decode",
    """u32 struct_size; i32 type; u32 batch class_count; grid grid; u32 activated; float stride;
    input heat sizes offsets; output boxes scores""",
)
CompactionCall = declare(
    "compaction",
    """u32 struct_size; i32 type;
    u32 batch row_count column_count first_tested tested_count inclusive; float threshold;
    u32 capacity; input rows; output counts kept indices truncated workspace""",
)
NmsOptions = declare(
    "nms_options",
    """u32 struct_size; i32 type; u32 batch box_count class_count; i32 box_format;
    u32 boxes_per_class scores_by_class logits; float score_threshold; u32 score_inclusive;
    i32 background_class; u32 best_class top_k_per_class top_k; i32 overlap; float iou_threshold;
    u32 iou_inclusive; float beta; i32 sides; u32 sort_corners agnostic; i32 soft;
    float soft_sigma; u32 max_per_class max_detections clip; i32 padding_class class_type;
    u32 skip_outside""",
)
NmsArrays = declare(
    "nms_arrays",
    """u32 struct_size reserved; input boxes scores class_ids box_counts;
    output counts truncated kept_boxes kept_scores kept_classes kept_indices ssd_rows onnx_rows
    workspace""",
)

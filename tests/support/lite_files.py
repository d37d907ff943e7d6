"""Writes .tflite files, without TensorFlow."""

import io
import struct
import zipfile

import numpy as np

I8, I32, F32 = np.int8, np.int32, np.float32
TYPES = {"float32": 0, "float16": 1, "int32": 2, "uint8": 3, "int64": 4, "bool": 6, "int8": 9}
CODES = {"ADD": 0, "CONCATENATION": 2, "CONV_2D": 3, "DEPTHWISE_CONV_2D": 4, "DEPTH_TO_SPACE": 5}
CODES |= {"DEQUANTIZE": 6, "FULLY_CONNECTED": 9, "LOCAL_RESPONSE_NORMALIZATION": 13, "LOGISTIC": 14}
CODES |= {"LSTM": 16, "MAX_POOL_2D": 17, "MUL": 18, "RESHAPE": 22, "SOFTMAX": 25, "PAD": 34}
CODES |= {"SPACE_TO_DEPTH": 26, "GATHER": 36, "TOPK_V2": 48, "CAST": 53, "PRELU": 54, "ARG_MAX": 56}
CODES |= {"TRANSPOSE_CONV": 67, "PACK": 83, "FLOOR_DIV": 90, "FLOOR_MOD": 95, "MIRROR_PAD": 100}
CODES |= {"SPLIT_V": 102, "GATHER_ND": 107, "NMS": 121, "DENSIFY": 124, "BATCH_MATMUL": 126}
CODES |= {"BROADCAST_TO": 130}
CUSTOM = 32


def flatbuffer(root, identifier):
    """A table is a dict by slot. Its values are NumPy scalars or arrays, texts, tables, or lists of
    tables."""
    out = bytearray(bytes(4) + identifier)

    def link(place, value):
        target = put(value)
        struct.pack_into("<I", out, place, target - place)

    def put_table(table):
        slots = max(table, default=-1) + 1
        vtable = len(out)
        places = [8 + 8 * slot if slot in table else 0 for slot in range(slots)]
        out.extend(struct.pack(f"<{2 + slots}H", 4 + 2 * slots, 8 + 8 * slots, *places))
        out.extend(bytes(-len(out) % 8))
        start = len(out)
        out.extend(struct.pack("<i", start - vtable).ljust(8 + 8 * slots, b"\0"))
        for slot, value in table.items():
            place = start + places[slot]
            if isinstance(value, np.generic):
                out[place : place + value.nbytes] = value.tobytes()
            else:
                link(place, value)
        return start

    def put(value):
        out.extend(bytes((4 - len(out)) % 8))
        if isinstance(value, dict):
            return put_table(value)
        start = len(out)
        items = np.frombuffer(value.encode(), "u1") if isinstance(value, str) else value
        is_list = isinstance(items, list)
        out.extend(struct.pack("<I", len(items)))
        out.extend(bytes(4 * len(items)) if is_list else items.tobytes() + b"\0")
        for i, table in enumerate(items if is_list else ()):
            link(start + 4 + 4 * i, table)
        return start

    link(0, root)
    return bytes(out)


def flex_map(values):
    """A FlexBuffers map whose numbers all have 4 bytes."""
    keys = sorted(values)
    out = bytearray(b"".join(key.encode() + b"\0" for key in keys))
    starts = np.cumsum([0] + [len(key) + 1 for key in keys])
    out += bytes(-len(out) % 4) + struct.pack("<I", len(keys))
    key_list = len(out)
    for start in starts[:-1]:
        out += struct.pack("<I", len(out) - start)
    out += struct.pack("<3I", len(out) - key_list, 4, len(keys))
    first_value = len(out)
    for key in keys:
        out += struct.pack("<f" if isinstance(values[key], float) else "<i", values[key])
    out += bytes({int: 1, float: 3, bool: 26}[type(values[key])] * 4 + 2 for key in keys)
    return bytes(out + bytes([len(out) - first_value, 9 * 4 + 2, 1]))


def as_bytes(data):
    return np.frombuffer(bytes(data), "u1")


class Lite:
    def __init__(self):
        self.tensors, self.operators, self.codes, self.buffers = [], [], [], [{}]
        self.inputs, self.metadata = [], []

    def buffer(self, data):
        self.buffers.append({0: as_bytes(data)})
        return I32(len(self.buffers) - 1)

    def tensor(self, shape, dtype="f4", scale=None, zero=0, axis=0, more=()):
        table = {0: I32(shape), 1: I8(TYPES[np.dtype(dtype).name]), 3: f"t{len(self.tensors)}"}
        if scale is not None:
            table[4] = {2: np.atleast_1d(F32(scale)), 3: np.int64([zero]), 6: I32(axis)}
        self.tensors.append(table | dict(more))
        return len(self.tensors) - 1

    def constant(self, array, shape=None, more=(), **quantisation):
        more = {2: self.buffer(array.tobytes()), **dict(more)}
        return self.tensor(shape or array.shape, array.dtype, more=more, **quantisation)

    def input(self, *arguments, **options):
        self.inputs.append(self.tensor(*arguments, **options))
        return self.inputs[-1]

    def add(self, name, inputs, outputs, options=None):
        """Inputs that are arrays become constants. A custom operator's options are bytes."""
        inputs = [one if isinstance(one, int) else self.constant(one) for one in inputs]
        self.codes.append({3: I32(CODES[name])} if name in CODES else {0: I8(CUSTOM), 1: name})
        table = {0: I32(len(self.codes) - 1), 1: I32(inputs), 2: np.atleast_1d(I32(outputs))}
        if options is not None:
            table |= {5: as_bytes(options)} if isinstance(options, bytes) else {4: options}
        self.operators.append(table)
        return outputs

    def conv(self, x, weights, output, stride=1):
        return self.add(
            "CONV_2D", [x, weights, -1], output, {0: I8(1), 1: I32(stride), 2: I32(stride)}
        )

    def describe(self, mean, std, labels):
        """TensorFlow Lite's own metadata, for a picture and one output."""
        picture = {3: {0: I8(2), 1: {0: I8(1)}}, 4: [{0: I8(1), 1: {0: F32(mean), 1: F32(std)}}]}
        subgraph = {2: [picture], 3: [{6: [{0: labels, 2: I8(2)}]}]}
        self.metadata = [
            {0: "TFLITE_METADATA", 1: self.buffer(flatbuffer({3: [subgraph]}, b"M001"))}
        ]

    def file(self, outputs, packed=None, level=None):
        """`packed` has texts by name, which are deflated at a level or else stored."""
        subgraph = {0: self.tensors, 1: I32(self.inputs), 2: I32(outputs), 3: self.operators}
        model = {0: I32(3), 1: self.codes, 2: [subgraph], 4: self.buffers, 6: self.metadata}
        file = io.BytesIO(flatbuffer(model, b"TFL3"))
        if packed:
            method = zipfile.ZIP_STORED if level is None else zipfile.ZIP_DEFLATED
            with zipfile.ZipFile(file, "a", method, compresslevel=level) as archive:
                for name, text in packed.items():
                    archive.writestr(name, text)
        return file.getvalue()


def classifier(classes=3, **quantisation):
    """Gives the model and its output. The logits are the means of the input's channels, in turn."""
    g = Lite()
    x = g.input((1, 4, 4, 3), **quantisation)
    weights = np.resize(np.eye(3, dtype=F32), (classes, 3))[:, None, None] * np.ones((4, 4, 1), F32)
    x = g.conv(x, weights / 16, g.tensor((1, 1, 1, classes)))
    x = g.add("RESHAPE", [x], g.tensor((1, classes)), {0: I32([1, -1])})
    return g, g.add("SOFTMAX", [x], g.tensor((1, classes)), {0: F32(1)})


def small_ssd(**options):
    """Of 16x8 pixels in 0..1. Both cells have one anchor, and a score for red and one for blue."""
    g = Lite()
    x = g.input((1, 8, 16, 3))
    offsets = g.conv(x, np.zeros((4, 8, 8, 3), F32), g.tensor((1, 1, 2, 4)), 8)
    offsets = g.add("ADD", [offsets, F32([0, 1, 0, 0])], g.tensor((1, 1, 2, 4)))
    colours = F32([[0, 0, 0], [1, 0, 0], [0, 0, 1]])[:, None, None] * np.ones((8, 8, 1), F32) / 16
    scores = g.add(
        "LOGISTIC", [g.conv(x, colours, g.tensor((1, 1, 2, 3)), 8)], g.tensor((1, 1, 2, 3))
    )
    rows = [
        g.add("RESHAPE", [one, I32([1, 2, -1])], g.tensor((1, 2, width)))
        for one, width in ((offsets, 4), (scores, 3))
    ]
    usual = {"y_scale": 10.0, "x_scale": 4.0, "h_scale": 5.0, "w_scale": 5.0, "num_classes": 2}
    usual |= {"max_detections": 4, "nms_score_threshold": 0.6, "nms_iou_threshold": 0.5}
    anchors = F32([[0.5, 0.25, 0.5, 0.25], [0.5, 0.75, 0.5, 0.25]])
    outputs = [g.tensor(()) for _ in range(4)]
    g.add("TFLite_Detection_PostProcess", [*rows, anchors], outputs, flex_map(usual | options))
    return g.file(outputs)


def sparse_sum(indices=(1, 0, 1)):
    """Adds a sparse FP16 constant of 2x4 to its input, which is stored in blocks of 1x2."""
    g = Lite()
    columns = {
        0: I8(1),
        2: I8(2),
        3: {0: np.uint16([0, 1, 3])},
        4: I8(3),
        5: {0: np.uint8(indices)},
    }
    sparsity = {0: I32([0, 1, 2]), 1: I32([1]), 2: [{1: I32(2)}, columns, {1: I32(2)}]}
    stored = g.constant(np.arange(1, 7, dtype="f2"), (2, 4), {6: sparsity})
    dense = g.add(
        "DEQUANTIZE", [g.add("DENSIFY", [stored], g.tensor((2, 4), "f2"))], g.tensor((2, 4))
    )
    return g.file([g.add("ADD", [g.input((2, 4)), dense], g.tensor((2, 4)))])


def end_to_end():
    """As YOLO26's export, for 16x8 pixels: the best 3 pairs of cell and class, of 8 cells and 2
    classes. A red cell is class 0, and a blue one class 1."""
    g = Lite()
    x = g.input((1, 8, 16, 3))

    def add(name, *inputs, shape=(), options=None, dtype="f4"):
        return g.add(name, inputs, g.tensor(shape, dtype), options)

    def rows(colours, bias):
        weights = F32(colours)[:, None, None] * np.ones((4, 4, 1), F32)
        cells = add("ADD", g.conv(x, weights, g.tensor(()), 4), F32(bias))
        return add("RESHAPE", cells, I32([8, -1]))

    centres = F32([[4 * (cell % 4) + 2, 4 * (cell // 4) + 2] * 2 for cell in range(8)])
    boxes = add("ADD", add("MUL", rows([[0, 1e-3, 0]] * 4, [0.5]), F32([-4, -4, 4, 4])), centres)
    scores = add("LOGISTIC", rows([[0.5, 0, 0], [0, 0, 0.4]], [-4]))
    flat = add("RESHAPE", scores, I32([1, -1]))
    best, places = g.add("TOPK_V2", [flat, I32([3])], [g.tensor(()), g.tensor((), "i4")])
    cells = add("FLOOR_DIV", places, I32([2]), dtype="i4")
    classes = add("CAST", add("FLOOR_MOD", places, I32([2]), dtype="i4"))
    columns = [add("RESHAPE", one, I32([1, 3, 1])) for one in (best, classes)]
    found = add("CONCATENATION", add("GATHER", boxes, cells), *columns, options={0: I32(2)})
    return g.file([found])


def every_operator():
    """Small valid files for the operators that only TensorFlow Lite has, as seeds for fuzzing."""
    window = {0: I8(0), 1: I32(2), 2: I32(2)}
    filters, pairs = np.ones((4, 2, 2, 4), F32), I32([[0, 0], [1, 2], [1, 0], [0, 0]])
    calls = {
        "DEPTHWISE_CONV_2D": ([filters[:1], F32([1] * 4)], window),
        "MAX_POOL_2D": ([], window | {3: I32(3), 4: I32(3)}),
        "Convolution2DTransposeBias": ([filters, F32([1] * 4)], I32([1, 2, 2]).tobytes()),
        "FULLY_CONNECTED": ([np.ones((2, 4), F32), F32([1, 2])], {2: I8(1)}),
        "BATCH_MATMUL": ([np.ones((1, 4, 4, 4), F32)], {0: I8(1)}),
        "LOCAL_RESPONSE_NORMALIZATION": ([], {0: I32(1), 1: F32(1), 2: F32(1), 3: F32(0.5)}),
        "PRELU": ([F32([1] * 4)], None),
        "PAD": ([pairs], None),
        "MIRROR_PAD": ([pairs], {0: I8(1)}),
        "SPLIT_V": ([I32([-1]), I32([3])], None),
        "DEPTH_TO_SPACE": ([], {0: I32(2)}),
        "SPACE_TO_DEPTH": ([], {0: I32(2)}),
        "BROADCAST_TO": ([I32([2, 4, 4, 4])], None),
        "GATHER": ([I32([[1, 0]])], {0: I32(2), 1: I32(1)}),
        "GATHER_ND": ([I32([[0, 1]])], None),
        "ARG_MAX": ([I32([3])], None),
        "PACK": ([np.ones((1, 4, 4, 4), F32)], None),
    }
    for name, (inputs, options) in calls.items():
        g = Lite()
        x = g.conv(g.input((1, 4, 4, 3)), np.ones((4, 1, 1, 3), "f2"), g.tensor((1, 4, 4, 4)))
        yield g.file([g.add(name, [x, *inputs], g.tensor(()), options)])
    g = Lite()
    inputs = [I32([1, 8, 7, 4]), filters[..., :3], g.input((1, 4, 4, 3))]
    yield g.file([g.add("TRANSPOSE_CONV", inputs, g.tensor(()), window)])
    yield end_to_end()

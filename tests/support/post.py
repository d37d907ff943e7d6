"""post.h, with NumPy arrays."""

import numpy as np

from support.engine import Buffer
from support.library import Handle, assign, call, constant, create, out, struct

TYPE_NAMES = {"float32": "F32", "float16": "F16", "int32": "I32"}


def poisoned(shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.full(size, 0xA5, "u1").view(dtype).reshape(shape)


def priors(kind, **fields):
    count = out("size_t")
    arguments = struct(kind, **fields)
    call("priors_" + kind, arguments, struct("output"), count)
    found = poisoned((count[0], 4), "f4")
    call("priors_" + kind, arguments, struct("output", data=found, size=found.nbytes), count)
    return found


class Post(Handle):
    kind = "post"

    def __init__(self, device):
        self.device = device
        self.handle = create("post_create", device)

    def bind(self, arguments, arrays):
        """Copies the arrays to the device. They start off 16 bytes, which they may."""
        buffers = {
            name: Buffer(self.device, array, skew=0 if name == "workspace" else array.itemsize)
            for name, array in arrays.items()
        }
        assign(arguments, **{name: (one.address, one.size) for name, one in buffers.items()})
        return buffers

    def decode(self, kind, inputs, outputs, **fields):
        arguments = struct(
            kind.rstrip("s") + "_decode",
            type=TYPE_NAMES[next(iter(inputs.values())).dtype.name],
            **fields,
        )
        buffers = self.bind(arguments, inputs | {k: poisoned(v, "f4") for k, v in outputs.items()})
        call("decode_" + kind, self.handle, arguments, None)
        return [buffers[name].read() for name in outputs]

    def compact(self, rows, threshold, **fields):
        batch, count, columns = rows.shape
        arguments = struct(
            "compaction",
            type=TYPE_NAMES[rows.dtype.name],
            batch=batch,
            row_count=count,
            column_count=columns,
            threshold=threshold,
            **fields,
        )
        size, room = out("size_t"), fields.get("capacity", count)
        call("compact_workspace_size", self.handle, arguments, size)
        outputs = {
            "counts": poisoned(batch, "i4"),
            "truncated": poisoned(batch, "i4"),
            "indices": poisoned((batch, room), "i4"),
            "kept": poisoned((batch, room, columns), rows.dtype),
        }
        buffers = self.bind(
            arguments, {"rows": rows, "workspace": poisoned(size[0], "u1"), **outputs}
        )
        call("compact", self.handle, arguments, None)
        return {name: buffers[name].read() for name in outputs}

    def prepare_nms(self, boxes, scores, preset="DEFAULT", extras=(), inputs=None, **fields):
        options = struct("nms_options", constant("NMS_" + preset), **fields)
        batch, count, classes = scores.shape
        if options.scores_by_class:
            count, classes = classes, count
        assign(
            options,
            type=TYPE_NAMES[scores.dtype.name],
            batch=batch,
            box_count=count,
            class_count=classes,
        )
        size, rows = out("size_t"), out("size_t")
        call("nms_sizes", self.handle, options, size, rows)
        shape = (batch, rows[0])
        class_type = next(k for k, v in TYPE_NAMES.items() if constant(v) == options.class_type)
        optional = {
            "ssd_rows": ((*shape, 7), scores.dtype),
            "onnx_rows": ((batch * rows[0], 3), "i8"),
        }
        outputs = {
            "counts": poisoned(batch, "i4"),
            "truncated": poisoned(batch, "i4"),
            "kept_boxes": poisoned((*shape, 4), scores.dtype),
            "kept_scores": poisoned(shape, scores.dtype),
            "kept_classes": poisoned(shape, class_type),
            "kept_indices": poisoned(shape, "i4"),
        } | {name: poisoned(*optional[name]) for name in extras}
        arrays = struct("nms_arrays")
        given = {"boxes": boxes, "scores": scores, "workspace": poisoned(size[0], "u1")}
        buffers = self.bind(arrays, given | (inputs or {}) | outputs)
        arrays.buffers = buffers
        return options, arrays, {name: buffers[name] for name in outputs}

    def nms(self, *arguments, **fields):
        options, arrays, outputs = self.prepare_nms(*arguments, **fields)
        call("nms", self.handle, options, arrays, None)
        return {name.removeprefix("kept_"): buffer.read() for name, buffer in outputs.items()}

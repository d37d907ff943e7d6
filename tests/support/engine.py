"""besra.h, with NumPy arrays."""

import numpy as np

from support.library import (
    BesraError,
    Handle,
    array_of,
    bytes_at,
    call,
    constant,
    create,
    out,
    query,
    struct,
)

TYPES = ["f4", "f2", "i4", "i8", "u1", "i1", "?"]
DETECTION = np.dtype([("box", "f4", 4), ("score", "f4"), ("class_id", "i4"), ("index", "i4")])


def info_of(owner, kind):
    """It keeps its owner alive, since its strings are the owner's."""
    info = query(f"{kind}_get_info", f"{kind}_info", owner.handle)
    info.owner = owner
    return info


class Buffer(Handle):
    """A copy of an array in a device's memory, `skew` bytes into its allocation."""

    kind = "buffer"

    def __init__(self, device, array, memory="MEMORY_DEVICE", skew=0):
        array = np.ascontiguousarray(array)
        self.shape, self.dtype, self.size, self.skew = array.shape, array.dtype, array.nbytes, skew
        self.handle = create("buffer_create", device, constant(memory), max(self.size + skew, 1))
        self.address = call("buffer_data", self.handle) + skew
        call("buffer_write", self.handle, skew, array.ctypes.data, self.size)

    def read(self):
        array = np.empty(self.shape, self.dtype)
        call("buffer_read", self.handle, self.skew, array.ctypes.data, self.size)
        return array


class Model(Handle):
    kind = "model"

    def __init__(self, path, **options):
        self.handle = create("model_load", path, struct("model_options", **options))

    @property
    def info(self):
        return info_of(self, "model")

    def class_names(self):
        classes = range(self.info.class_count)
        return [call("model_class_name", self.handle, i).decode() for i in classes]


class Results(Handle):
    kind = "results"

    def __init__(self):
        self.handle = create("results_create")

    def frames(self):
        found = []
        for frame in range(call("results_frame_count", self.handle)):
            count = out("size_t")
            first = call("results_detections", self.handle, frame, count)
            data = bytes_at(first, count[0] * DETECTION.itemsize)
            found.append(np.frombuffer(data, DETECTION))
        return found

    def keypoints(self, frame):
        view = query("results_field", "field_view", self.handle, frame, constant("FIELD_KEYPOINTS"))
        if not view.rank:
            return None
        return np.frombuffer(bytes_at(view.data, view.size), "f4").reshape(shape_of(view))

    def truncated(self, frame=0):
        return bool(call("results_truncated", self.handle, frame))


def frame_of(pixels, **fields):
    if not isinstance(pixels, np.ndarray):
        return pixels
    pixels = np.ascontiguousarray(pixels)
    sizes = {"height": pixels.shape[0], "width": pixels.shape[1], "size": pixels.nbytes}
    return struct("frame", **{"data": pixels, **sizes, **fields})


class Engine(Handle):
    kind = "engine"

    def __init__(self, model, device="cpu", **options):
        self.model, self.results, self.in_flight = model, Results(), []
        self.handle = create(
            "engine_create", model.handle, device, struct("engine_options", **options)
        )

    @property
    def info(self):
        return info_of(self, "engine")

    def set(self, **options):
        call("engine_set_detect_options", self.handle, struct("detect_options", **options))
        return self

    def submit(self, *pictures):
        frames = [frame_of(picture) for picture in pictures]
        call("engine_submit", self.handle, array_of(frames), len(frames))
        self.in_flight.append(frames)

    def wait(self):
        call("engine_wait", self.handle, self.results.handle)
        self.in_flight.pop(0)
        return self.results.frames()

    def detect(self, *pictures):
        frames = [frame_of(picture) for picture in pictures]
        call("engine_detect", self.handle, array_of(frames), len(frames), self.results.handle)
        return self.results.frames()

    def profile(self, *pictures):
        """Milliseconds for preprocessing, each layer, and what follows the network."""
        frames = [frame_of(picture) for picture in pictures]
        times = np.zeros(self.info.layer_count + 2)
        call("engine_profile", self.handle, array_of(frames), len(frames), times, len(times))
        return times

    def ports(self, role):
        count = getattr(self.info, role + "_count")
        return [query("engine_get_" + role, "tensor_info", self.handle, i) for i in range(count)]

    def output_shapes(self):
        return [shape_of(port) for port in self.ports("output")]

    def layers(self):
        count = self.info.layer_count
        layers = [query("engine_get_layer", "layer_info", self.handle, i) for i in range(count)]
        for layer in layers:
            layer.engine = self  # Its strings live as long as the engine.
        return layers

    def run(self, *tensors, allow_non_finite=False):
        ports = self.ports("input")
        inputs = [np.asarray(x, TYPES[port.type], "C") for x, port in zip(tensors, ports)]
        outputs = [None if port.is_variable else poisoned(port) for port in self.ports("output")]
        given, taken = ([tensor_of(array) for array in arrays] for arrays in (inputs, outputs))
        try:
            call(
                "engine_run", self.handle, array_of(given), len(given), array_of(taken), len(taken)
            )
        except BesraError as error:
            if not (allow_non_finite and str(error).startswith("NUMERIC")):
                raise
        for i, port in enumerate(self.ports("output")):
            if port.is_variable:
                data = bytes_at(port.data, port.size)
                outputs[i] = np.frombuffer(data, TYPES[port.type]).reshape(shape_of(port))
        return outputs


def shape_of(port):
    return tuple(port.dims[: port.rank])


def poisoned(port):
    return np.full(port.size, 255, "u1").view(TYPES[port.type]).reshape(shape_of(port))


def tensor_of(array):
    return struct("tensor") if array is None else struct("tensor", data=array, size=array.nbytes)


def shaped_for(*tensors):
    """The engine options that bind a model's symbolic axes to these inputs."""
    dims = [np.array(tensor.shape, "i8") for tensor in tensors]
    shapes = array_of([struct("input_shape", dims=axes, rank=len(axes)) for axes in dims])
    return {"input_shapes": shapes, "input_shape_count": len(dims)}

"""The Python package with PyTorch's, CuPy's and other DLPack arrays."""

import besra
import numpy as np
import pytest
import torch
from besra import _pictures
from besra._options import Options
from numpy.testing import assert_array_equal
from support.binding import OnlyDlpack, found_in, random_boxes
from support.library import struct_type
from support.program import PICTURE, number_of, numbered_picture

SLOW_CYCLES = 40_000_000


class Library:
    """Moves NumPy arrays into a library and back."""

    def __init__(self, name, device):
        self.name, self.device = name, device
        self.cupy = pytest.importorskip("cupy") if name == "cupy" else None

    def of_tensor(self, tensor):
        if self.cupy:
            return self.cupy.from_dlpack(tensor)
        return tensor if self.name == "torch" else OnlyDlpack(tensor)

    def __call__(self, array):
        return self.of_tensor(torch.from_numpy(array).to(self.device))

    def back(self, array):
        if self.name == "torch":
            assert array.device.type == self.device
            return array.cpu().numpy()
        assert isinstance(array, self.cupy.ndarray if self.cupy else np.ndarray)
        return array.get() if self.cupy else array


@pytest.fixture(params=["torch-cpu", "other-cpu", "torch-cuda", "cupy-cuda", "other-cuda"])
def library(request):
    name, device = request.param.split("-")
    return Library(name, request.getfixturevalue("gpu") if device == "cuda" else device)


@pytest.fixture(params=["torch", "cupy", "other"])
def on_a_side_stream(request, gpu):
    """A library whose current stream is not ordered with the default one."""
    library, stream = Library(request.param, gpu), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        if library.cupy:
            with library.cupy.cuda.ExternalStream(stream.cuda_stream):
                yield library
        else:
            yield library
    torch.cuda.synchronize()


def test_pictures_pass_without_a_copy(library, spotter):
    detector = besra.Detector(spotter, device=library.device, batch=2)
    expected = detector(PICTURE)
    wide = torch.zeros(320, 700, 3, dtype=torch.uint8, device=library.device)
    wide[:, 31:671] = torch.from_numpy(PICTURE)
    crop = wide[:, 31:671]
    for tensor, is_copied in [
        (crop, False),
        (crop.contiguous(), False),
        (crop.permute(2, 0, 1), False),
        (crop.permute(2, 0, 1).contiguous(), True),
    ]:
        picture = library.of_tensor(tensor)
        frame = struct_type("besra_frame")(_pictures.frame_of(picture, Options({}, {})).struct)
        assert (frame.data != tensor.data_ptr()) == is_copied
        for result in [detector(picture), *detector.stream(iter([picture, PICTURE, picture]))]:
            assert found_in(result) == found_in(expected) != []
            assert_array_equal(result.plot(), expected.plot())


def test_alpha_and_deep_samples(library, spotter):
    detector = besra.Detector(spotter, device=library.device)
    for alpha in 0, 255, np.arange(640) % 256:
        rgba = np.dstack([PICTURE, np.broadcast_to(alpha, PICTURE.shape[:2])]).astype("u1")
        assert found_in(detector(library(rgba))) == found_in(detector(rgba))
        assert_array_equal(detector(library(rgba)).plot(), detector(rgba).plot())
    assert found_in(detector(library(PICTURE.astype("u2") * 257))) == found_in(detector(PICTURE))


@pytest.mark.parametrize("count", [0, 1, 3000])
def test_batched_nms_equals_torchvisions(library, count):
    torchvision = pytest.importorskip("torchvision")
    rng = np.random.default_rng(count)
    boxes, scores = random_boxes(count), rng.permutation(count).astype("f4")
    classes = rng.choice([-5, 0, 1, 2, 70000], count)
    tensors = [torch.from_numpy(array) for array in (boxes, scores, classes)]
    found = besra.batched_nms(*map(library, (boxes, scores.astype("f8"), classes)), 0.4)
    assert library.back(found).dtype == np.int64
    assert_array_equal(library.back(found), torchvision.ops.batched_nms(*tensors, 0.4))
    found = besra.nms(boxes=library(boxes), scores=library(scores), iou_threshold=0.4)
    assert_array_equal(library.back(found), torchvision.ops.nms(*tensors[:2], 0.4))


def every_step(put, x, priors):
    """`put` moves an array to where the steps are to run. The priors stay on the host."""
    boxes, scores = random_boxes(2, 30).astype(x.dtype), x.reshape(2, 30, -1)
    heads = [put(x), put(x[:, :, :2].copy())]
    return [
        besra.decode_scores(put(x), "softmax"),
        besra.decode_ssd(put(boxes / 64), priors),
        *besra.decode_yolo(heads, class_count=3, strides=[8, 16], box="offsets"),
        *besra.decode_centernet(put(x), put(x[:, :2].copy())),
        *vars(besra.compact(put(scores), 1.5)).values(),
        *list(vars(besra.multiclass_nms(put(boxes), put(scores), logits=True)).values())[:6],
    ]


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_every_step_gives_numpys_bits(library, dtype):
    x = np.random.default_rng(0).normal(size=(2, 8, 5, 6)).astype(dtype)
    priors = random_boxes(30, seed=1)
    for found, expected in zip(every_step(library, x, priors), every_step(np.copy, x, priors)):
        assert_array_equal(library.back(found), expected)


def test_tensors_with_gradients_gaps_and_bfloat16(device):
    torch.manual_seed(0)
    logits = torch.randn(5, 8, device=device).bfloat16().requires_grad_()[:, ::2]
    torch.testing.assert_close(besra.decode_scores(logits), logits.float().sigmoid())


def test_a_network(library, spotter):
    x = np.random.default_rng(0).random((1, 3, 32, 64), "f4")
    network = besra.Network(spotter, device=library.device)
    assert_array_equal(library.back(network(library(x))[0]), network(x)[0])


def test_a_network_whose_shapes_depend_on_data(library, tmp_path):
    onnx = pytest.importorskip("onnx")
    text = """<ir_version: 8, opset_import: ["": 17]>
        g (float[2,3] x) => (int64[2,N] places, float[2,3] y) {
            y = Relu(x)
            places = NonZero(y)
        }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    x = np.float32([[1, -1, 2], [0, 3, -3]])
    places, y = besra.Network(tmp_path / "m.onnx", device=library.device)(library(x))
    assert_array_equal(library.back(places), np.nonzero(x > 0))
    assert_array_equal(library.back(y), x.clip(0))


def write_late(tensor, content):
    """Queues the write behind some 20 ms of other work."""
    torch.cuda._sleep(SLOW_CYCLES)
    tensor.copy_(content)


def test_a_detector_waits_for_the_pictures_stream(on_a_side_stream, spotter):
    detector = besra.Detector(spotter, device="cuda")
    pictures = [torch.from_numpy(numbered_picture(number)).cuda() for number in range(4)]
    buffer = torch.zeros_like(pictures[0])
    given = on_a_side_stream.of_tensor(buffer)
    detector(given)
    for number, picture in enumerate(pictures):
        write_late(buffer, picture)
        assert not torch.cuda.current_stream().query()
        assert number_of(detector(given).to_dict()) == number


def test_steps_run_in_order_on_the_arrays_stream(on_a_side_stream):
    library, buffer = on_a_side_stream, torch.zeros(64, 8, device="cuda")
    given = library.of_tensor(buffer)
    besra.decode_scores(given)
    for _ in range(3):
        logits = torch.randn_like(buffer)
        write_late(buffer, logits)
        scores = besra.decode_scores(given)
        assert library.name == "other" or not torch.cuda.current_stream().query()
        assert_array_equal(library.back(scores), besra.decode_scores(logits.cpu().numpy()))


def test_nms_is_captured_in_a_cuda_graph(gpu):
    boxes, scores = torch.from_numpy(random_boxes(2, 500)).cuda(), torch.rand(2, 500, 4).cuda()
    besra.multiclass_nms(boxes, scores)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = besra.multiclass_nms(boxes, scores)
    scores.uniform_()
    graph.replay()
    assert torch.equal(found.indices.cpu(), besra.multiclass_nms(boxes.cpu(), scores.cpu()).indices)


def test_gpu_memory_never_reaches_the_cpus_code(gpu, spotter):
    with pytest.raises(ValueError, match="on cuda:0, and the detector on cpu"):
        besra.Detector(spotter, device="cpu")(torch.from_numpy(PICTURE).cuda())
    with pytest.raises(ValueError, match="on cuda:0; expected it on cpu"):
        besra.nms(torch.rand(3, 4), torch.rand(3).cuda(), 0.5)


def test_supervision(spotter):
    supervision = pytest.importorskip("supervision")
    detector = besra.Detector(spotter, device="cpu", names=["red", "green", "blue"])
    result = detector(PICTURE)
    detections = result.to_supervision()
    assert_array_equal(detections.xyxy, result.boxes)
    assert_array_equal(detections.confidence, result.scores)
    assert detections[detections.class_id == 2]["class_name"].tolist() == ["blue"]
    assert (supervision.LabelAnnotator().annotate(PICTURE.copy(), detections) != PICTURE).any()
    assert len(detector(PICTURE, conf=1).to_supervision()) == 0

"""Whole networks with seeded weights, exported by PyTorch."""

import functools
import json

import numpy as np
import onnx
import onnxruntime
import pytest
import timm
import torch
import torchvision
from networks import RetinaHeads, YoloV8, export, seeded
from PIL import Image
from support.boxes import unmatched
from support.engine import Engine, Model
from support.library import BesraError
from support.models import relative_error
from support.pictures import after_nms, assert_same_boxes, picture
from support.places import besra
from torch import nn
from torchvision.models import detection, segmentation


def two_pictures(height, width):
    return torch.cat([picture(height, width, seed)[1] for seed in (0, 1)])


def enliven(head, bias):
    """torchvision starts its heads so small that they would see nothing."""
    layers = [module for module in head.modules() if isinstance(module, nn.Conv2d)]
    for layer in layers:
        nn.init.normal_(layer.weight, 0, 0.8 * layer.weight[0].numel() ** -0.5)
    nn.init.constant_(head.classification_head.cls_logits.bias, bias)


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("networks")


@functools.cache
def exported_whole(name, folder):
    torch.manual_seed(0)
    options = {"weights_backbone": None, "num_classes": 7}
    if name == "ssdlite":
        model = detection.ssdlite320_mobilenet_v3_large(**options | {"num_classes": 91})
        for layer in model.head.classification_head.module_list:
            nn.init.normal_(layer[1].weight, 0, 0.1)
    else:
        model = getattr(detection, name + "_resnet50_fpn")(min_size=224, max_size=400, **options)
        enliven(model.head, -1.0)
    path = export(
        seeded(model, two_pictures(200, 300)), picture(200, 300)[1], folder / f"{name}.onnx"
    )
    return path, onnxruntime.InferenceSession(path).run(
        None, {"images": picture(200, 300)[1].numpy()}
    )


@pytest.mark.parametrize("name", ["retinanet", "fcos", "ssdlite"])
def test_torchvision_with_its_nms(device, folder, name):
    path, (boxes, scores, labels) = exported_whole(name, folder)
    pixels, tensor = picture(200, 300)
    least = {"retinanet": 0.05, "fcos": 0.2, "ssdlite": 0.001}[name]  # As torchvision sets it.
    model = Model(path)
    assert (model.info.head[:11], model.info.class_count) == (
        b"torchvision",
        90 if name == "ssdlite" else 7,
    )
    ours = Engine(model, device, precision="PRECISION_FP32").run(tensor)
    assert [(one.dtype, one.shape) for one in ours] == [
        (one.dtype, one.shape) for one in (boxes, scores, labels)
    ]
    np.testing.assert_allclose(ours[1], scores, atol=1e-3)
    engine = Engine(model, device, batch=2).set(score_threshold=least)
    found = engine.detect(picture(200, 300, 1)[0], pixels)
    assert_same_boxes(found[1], np.column_stack([labels - (name == "ssdlite"), scores, boxes]))
    assert b"CPU" not in model.info.nms
    stricter = engine.set(score_threshold=least, iou_threshold=0.1).detect(pixels)[0]
    for class_id in set(stricter["class_id"]):
        kept = torch.tensor(stricter["box"][stricter["class_id"] == class_id])
        assert torchvision.ops.box_iou(kept, kept).triu(1).nan_to_num().max() <= 0.101


def test_faster_rcnn(device, tmp_path):
    torch.manual_seed(0)
    sizes = {"min_size": 160, "max_size": 240, "rpn_post_nms_top_n_test": 40, "rpn_score_thresh": 0}
    network = detection.fasterrcnn_mobilenet_v3_large_fpn(
        weights_backbone=None, num_classes=5, **sizes
    )
    nn.init.normal_(network.roi_heads.box_predictor.cls_score.weight, 0, 1)
    seeded(network, two_pictures(200, 300))
    path = export(network, picture(200, 300, 1)[1], tmp_path / "m.onnx")
    model = Model(path)
    assert (model.info.head[:11], model.info.class_count) == (b"faster-rcnn", 4)
    pixels, tensor = picture(200, 300)
    boxes, labels, scores = onnxruntime.InferenceSession(path).run(None, {"images": tensor.numpy()})
    wanted = np.column_stack([labels - 1, scores, boxes])
    engine = Engine(model, device, precision="PRECISION_FP32").set(score_threshold=0.05)
    assert_same_boxes(engine.detect(pixels)[0], wanted, least=8)
    with pytest.raises(BesraError, match="drops scores up to 0.05 by itself"):
        engine.set(score_threshold=0)


@pytest.mark.parametrize(
    "kind, message", [("v2", "convolutions"), ("mask", "Loop"), ("keypoint", "Loop")]
)
def test_the_other_two_stage_detectors_are_refused(kind, message, tmp_path):
    backbone = nn.Conv2d(3, 4, 8, 8)
    anchors = detection.rpn.AnchorGenerator(((16,),), ((1,),))
    options = {"num_classes": 2, "min_size": 32, "max_size": 32, "rpn_anchor_generator": anchors}
    if kind == "v2":
        options["box_head"] = detection.faster_rcnn.FastRCNNConvFCHead((4, 7, 7), [4], [1024])
    kinds = {"mask": detection.MaskRCNN, "keypoint": detection.KeypointRCNN}
    network = kinds.get(kind, detection.FasterRCNN)(backbone, box_detections_per_img=2, **options)
    pixels, tensor = picture(32, 32)
    path = export(network.eval(), tensor, tmp_path / "m.onnx")
    with pytest.raises(BesraError, match=message):
        Engine(Model(path)).detect(pixels)


@pytest.mark.parametrize("names", [None, 90, 91])
def test_torchvisions_ssd_has_cocos_own_ids(folder, names, tmp_path):
    path, (_, _, labels) = exported_whole("ssdlite", folder)
    Image.fromarray(picture(200, 300)[0]).save(tmp_path / "1.png")
    listed = torchvision.models._meta._COCO_CATEGORIES
    flags = ["--conf", 0.001, "--format", "coco", "--device", "cpu"]
    if names:
        (tmp_path / "names.txt").write_text("\n".join(listed[-names:]))
        flags += ["--names", tmp_path / "names.txt"]
    found = json.loads(besra("detect", "-m", path, tmp_path / "1.png", *flags).stdout)
    assert [one["category_id"] for one in found[:10]] == labels[:10].tolist()


@pytest.mark.parametrize("name", ["resnet50", "lraspp"])
def test_other_tasks_through_the_command_line(device, tmp_path, name):
    torch.manual_seed(0)
    model = (
        torchvision.models.resnet50()
        if name == "resnet50"
        else segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)
    )
    batch = two_pictures(128, 160)
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "n", 2: "h", 3: "w"}}}
    path = export(seeded(model, batch), batch[:1, :, :96], tmp_path / "model.onnx", **axes)
    np.save(tmp_path / "x.npy", batch)
    besra(
        "run",
        "-m",
        path,
        "--device",
        device,
        "--input",
        f"x={tmp_path}/x.npy",
        "--output-dir",
        tmp_path,
    )
    (wanted,) = onnxruntime.InferenceSession(path).run(None, {"x": batch.numpy()})
    assert relative_error(wanted[0], wanted[1]) > 0.02, "the output must depend on the input"
    assert relative_error(np.load(tmp_path / "output0.npy"), wanted) < (
        1e-4 if device == "cpu" else 5e-3
    )


@functools.cache
def retina_heads(folder):
    torch.manual_seed(0)
    model = RetinaHeads(81)
    enliven(model.whole.head, -3.0)
    pixels, tensor = picture(400, 600)
    normal = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])(tensor)
    path = export(
        seeded(model, normal), normal, folder / "heads.onnx", output_names=["logits", "offsets"]
    )
    with torch.no_grad():
        maps = list(model.whole.backbone(normal).values())
        logits, offsets = model.whole.head(maps).values()
        (anchors,) = model.whole.anchor_generator(
            detection.image_list.ImageList(normal, [(400, 600)]), maps
        )
    return (
        path,
        pixels,
        normal,
        model.whole.box_coder.decode_single(offsets[0], anchors),
        logits[0].sigmoid(),
        anchors,
    )


def test_retinanet_as_heads_only(device, folder):
    path, pixels, _, boxes, scores, _ = retina_heads(folder)
    threshold = float(scores.flatten().topk(200).values[-1])
    (found,) = Engine(Model(path), device).set(score_threshold=threshold).detect(pixels)
    assert_same_boxes(found, after_nms(boxes, scores, threshold, 0.5, (400, 600)))


def with_batched_nms(source, anchors, class_type, path):
    """As in the user's report: in the default domain, with every output declared as a scalar."""
    model = onnx.load(source)
    graph, node = model.graph, onnx.helper.make_node
    centres, sizes = (anchors[:, :2] + anchors[:, 2:]) / 2, anchors[:, 2:] - anchors[:, :2]
    constants = {
        "centres": centres,
        "sizes": sizes,
        "reach": sizes / 2,
        "halves": np.int64([2, 2]),
        "axis": np.int64([2]),
    }
    graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items()
    )
    names = ["num_detections", "nmsed_boxes", "nmsed_scores", "nmsed_classes"]
    attributes = dict(
        shareLocation=1,
        numClasses=81,
        backgroundLabelId=80,
        topK=1000,
        keepTopK=100,
        scoreThreshold=0.05,
        iouThreshold=0.5,
        isNormalized=0,
        clipBoxes=0,
    )
    graph.node.extend(
        [
            node("Sigmoid", ["logits"], ["scores"]),
            node("Split", ["offsets", "halves"], ["shift", "growth"], axis=2),
            node("Mul", ["shift", "sizes"], ["moved"]),
            node("Add", ["moved", "centres"], ["centre"]),
            node("Exp", ["growth"], ["factor"]),
            node("Mul", ["factor", "reach"], ["half"]),
            node("Sub", ["centre", "half"], ["low"]),
            node("Add", ["centre", "half"], ["high"]),
            node("Concat", ["low", "high"], ["corners"], axis=2),
            node("Unsqueeze", ["corners", "axis"], ["boxes"]),
            node("BatchedNMS_TRT", ["boxes", "scores"], names, "batched_nms", **attributes),
        ]
    )
    del graph.output[:]
    types = [onnx.TensorProto.INT32, onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT, class_type]
    graph.output.extend(onnx.helper.make_tensor_value_info(*pair, []) for pair in zip(names, types))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    "declared, dtype", [(onnx.TensorProto.INT32, "i4"), (onnx.TensorProto.FLOAT, "f4")]
)
def test_retinanet_with_an_appended_plugin(device, folder, tmp_path, declared, dtype):
    path, pixels, normal, boxes, scores, anchors = retina_heads(folder)
    as_imagenet = {
        "resize": "RESIZE_LETTERBOX_TOP_LEFT",
        "channel_order": "CHANNELS_RGB",
        "mean": np.array([123.675, 116.28, 103.53], "f4"),
        "std": np.array([58.395, 57.12, 57.375], "f4"),
    }
    path = with_batched_nms(path, anchors, declared, tmp_path / "nms.onnx")
    engine = Engine(Model(path, **as_imagenet), device)
    assert engine.output_shapes() == [(1,), (1, 100, 4), (1, 100), (1, 100)]
    count, corners, best, classes = engine.run(normal)
    assert (count.dtype, count[0], classes.dtype) == ("i4", 100, dtype)
    (found,) = engine.detect(pixels)
    assert len(found) == 100
    assert_same_boxes(
        found, np.column_stack([classes[0], best[0], corners[0].clip(0, [600, 400] * 2)])
    )
    top = int(scores[:, :80].max(1).values.argmax())
    assert (
        unmatched(
            [[scores[top, :80].argmax(), scores[top, :80].max(), *boxes[top]]],
            np.column_stack([classes[0], best[0], corners[0]]),
            0,
        )
        == []
    )


def test_a_type_that_cannot_hold_the_classes(folder, tmp_path):
    path, *_, anchors = retina_heads(folder)
    with pytest.raises(
        BesraError, match="`batched_nms`.*`nmsed_classes`.*UINT8.*INT32, INT64, FLOAT"
    ):
        Model(with_batched_nms(path, anchors, onnx.TensorProto.UINT8, tmp_path / "nms.onnx"))


class EndToEnd(YoloV8):
    """The best boxes by their best class, then the best pairs of box and class among those."""

    def forward(self, x):
        low, high, scores = self.corners_and_scores(x)
        boxes, scores = (
            torch.cat([torch.cat([low, high], 1) * self.strides, scores], 1)
            .transpose(1, 2)
            .split([4, 80], 2)
        )
        rows = scores.amax(2).topk(300).indices[..., None]
        best, pairs = scores.gather(1, rows.repeat(1, 1, 80)).flatten(1).topk(300)
        boxes = boxes.gather(1, rows.repeat(1, 1, 4)).gather(
            1, (pairs // 80)[..., None].repeat(1, 1, 4)
        )
        return torch.cat([boxes, best[..., None], (pairs % 80)[..., None].float()], 2)


@pytest.mark.parametrize("kind", [YoloV8, EndToEnd])
def test_yolov8_and_its_end_to_end_form(device, tmp_path, kind):
    torch.manual_seed(0)
    pixels, tensor = picture(160, 160)
    network = seeded(kind(8, 160), two_pictures(160, 160))
    for level in network.classes:
        level[-1].weight.data *= 6
    model = Model(export(network, tensor, tmp_path / "model.onnx"))
    with torch.no_grad():
        output = network(tensor)[0]
    assert (
        relative_error(np.sort(Engine(model, device).run(tensor)[0][0], 0), np.sort(output, 0))
        < 0.05
    )
    if kind is EndToEnd:
        wanted = torch.cat([output[:, [5, 4]], output[:, :4].clip(0, 160)], 1).tolist()
    else:
        scores = output[4:].T * (output[4:] == output[4:].amax(0)).T
        wanted = after_nms(
            torchvision.ops.box_convert(output[:4].T, "cxcywh", "xyxy"),
            scores,
            0.25,
            0.7,
            (160, 160),
        )
    engine = Engine(model, device, batch=2)
    assert not engine.info.detects_on_host
    assert not [layer for layer in engine.layers() if layer.op.startswith((b"softmax", b"binary"))]
    assert not [
        layer for layer in engine.layers() if layer.op == b"copy" and b"/neck" in layer.name
    ]
    assert_same_boxes(engine.detect(pixels // 2, pixels)[1], wanted)


class Deformable(torch.autograd.Function):
    """Exported under any of the operator's names."""

    @staticmethod
    def forward(_, name, x, offsets, mask, weights, bias):
        return torchvision.ops.deform_conv2d(x, offsets, weights, bias, padding=1, mask=mask)

    @staticmethod
    def symbolic(g, name, x, offsets, mask, weights, bias):
        if name == "DeformConv":
            node = g.op(name, x, weights, offsets, bias, mask, pads_i=[1] * 4, offset_group_i=2)
        else:
            pairs = {"stride_i": [1, 1], "padding_i": [1, 1], "dilation_i": [1, 1]}
            node = g.op(
                name, x, offsets, mask, weights, bias, groups_i=1, deform_groups_i=2, **pairs
            )
        return node.setType(x.type())


class CenterNet(nn.Module):
    """Raises its maps as DLA-34 does: a deformable convolution, then a depthwise transposed one."""

    def __init__(self, name):
        super().__init__()
        trunk = torchvision.models.resnet18()
        self.name, self.fine = (
            name,
            nn.Sequential(trunk.conv1, trunk.bn1, trunk.relu, trunk.maxpool, trunk.layer1),
        )
        self.coarse = nn.Sequential(trunk.layer2, nn.Conv2d(128, 64, 1))
        self.steer, self.deformed = nn.Conv2d(64, 54, 3, padding=1), nn.Conv2d(64, 64, 3)
        self.up = nn.Sequential(
            nn.BatchNorm2d(64), nn.ReLU(), nn.ConvTranspose2d(64, 64, 4, 2, 1, groups=64)
        )
        self.heads = nn.ModuleList(nn.Conv2d(64, fields, 1) for fields in (5, 2, 2))
        self.heads[0].weight.data *= 3
        self.heads[1].bias.data += 10

    def forward(self, x):
        fine = self.fine(x)
        coarse = self.coarse(fine)
        offsets, mask = self.steer(coarse).split([36, 18], 1)
        coarse = Deformable.apply(
            self.name, coarse, 4 * offsets, mask.sigmoid(), *self.deformed.parameters()
        )
        joined = fine + self.up(coarse)
        return [head(joined) for head in self.heads]


@pytest.mark.parametrize(
    "name", ["DeformConv", "mmcv::MMCVModulatedDeformConv2d", "trt::ModulatedDeformConv2d"]
)
def test_centernet_with_deformable_convolutions(device, tmp_path, name):
    torch.manual_seed(0)
    pixels, tensor = picture(128, 160)
    mean, std = torch.tensor([[0.408, 0.447, 0.470], [0.289, 0.274, 0.278]])[:, :, None, None]
    normal = (tensor.flip(1) - mean) / std
    network = seeded(CenterNet(name), normal)
    path = export(network, normal, tmp_path / "model.onnx", opset_version=19)
    engine = Engine(Model(path, head="centernet"), device)
    with torch.no_grad():
        heat, sizes, offsets = outputs = network(normal)
    for got, want in zip(engine.run(normal), outputs, strict=True):
        assert relative_error(got, want.numpy()) < (1e-4 if device == "cpu" else 5e-3)
    wanted = []
    for _, c, y, x in torch.nonzero(heat == nn.functional.max_pool2d(heat, 3, 1, 1)):
        centre, reach = offsets[0, :, y, x] + torch.tensor([x, y]), sizes[0, :, y, x] / 2
        box = np.clip(4 * torch.cat([centre - reach, centre + reach]).numpy(), 0, [160, 128] * 2)
        wanted.append([c, heat[0, c, y, x].sigmoid(), *box])
    assert_same_boxes(engine.detect(pixels)[0], wanted)


def test_weights_that_a_batch_norm_standardises(device, tmp_path):
    torch.manual_seed(0)
    model = timm.layers.ScaledStdConv2d(3, 8, 3).eval().requires_grad_(False)
    tensor = torch.rand(1, 3, 12, 10)
    path = export(model, tensor, tmp_path / "standardised.onnx")
    assert b"training_mode" in path.read_bytes()
    (found,) = Engine(Model(path), device, precision="PRECISION_FP32").run(tensor)
    assert relative_error(found, model(tensor).numpy()) < 1e-4


def test_a_picture_without_a_batch_is_refused_with_advice(tmp_path):
    axes = {"input_names": ["x"], "dynamic_axes": {"x": [1, 2]}}
    path = export(nn.Conv2d(3, 4, 3), torch.rand(3, 8, 8), tmp_path / "chw.onnx", **axes)
    with pytest.raises(BesraError, match=r"one tensor of \[1, 3, H, W\]"):
        Engine(Model(path), "cpu")

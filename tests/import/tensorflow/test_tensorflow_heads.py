"""Seeded SSDs in each form that TensorFlow's exporters give, against NumPy."""

import json

import numpy as np
import pytest
from PIL import Image
from support.boxes import rows_of, unmatched
from support.engine import Engine, Model, shaped_for
from support.frozen import Graph, Tensor, resized
from support.frozen_ssd import CLASSES, HEIGHT, PICTURE, SHAPES, WIDTH, Ssd, assert_finds
from support.library import BesraError, constant
from support.places import besra

VARIANTS = {
    "2018": {},
    "2019": {"fused": True, "clips_first": False, "upsampling": "op"},
    "8-bit": {"stored": "bytes", "upsampling": "ones"},
    "fake-quantised": {"stored": "fake"},
    "softmax": {"softmax": True, "logit_scale": 0.7, "scales": (8.0, 9.0, 4.0, 6.5)},
    "aligned-corners": {"resize": (("align_corners", True),)},
    "few-in-all": {"total": 9},
    "few-of-a-class": {"per_class": 4, "threshold": 0.05},
    "boxes-outside": {"drift": 25},
}


def detect(graph, path, device="cpu", **options):
    model = Model(graph.save(path), **options)
    return Engine(model, device, precision="PRECISION_FP32").detect(PICTURE)[0]


@pytest.mark.parametrize("variant", VARIANTS)
def test_frozen_graph(variant, device, tmp_path):
    ssd = Ssd(**VARIANTS[variant])
    assert_finds(detect(ssd.frozen(), tmp_path / "ssd.pb", device), ssd.expected())


def test_every_kernel_family_and_a_partial_batch(target, tmp_path):
    ssd = Ssd(iou=1.0, total=1000, per_class=1000)
    engine = target.engine(Model(ssd.frozen().save(tmp_path / "ssd.pb")), batch=3)
    flipped, found = engine.detect(PICTURE[::-1], PICTURE)
    assert unmatched(ssd.expected(), rows_of(found), 0.32, target.within(1e-4, 0.01), 0.98) == []
    assert unmatched(ssd.expected(), rows_of(flipped), 0.32, 0.01, 0.98) != []


@pytest.mark.parametrize("upsampling", ["stacks", "ones", "op"])
def test_no_layout_change_is_left(upsampling, tmp_path):
    model = Model(Ssd(upsampling=upsampling).frozen().save(tmp_path / "ssd.pb"))
    layers = Engine(model).layers()
    others = [(one.op.split()[0], one.name) for one in layers if not one.op.startswith(b"conv")]
    assert [op for op, _ in others] == [b"upsample", b"binary", b"copy"] and others[2][
        1
    ] == b"priors"


def test_settings_come_from_the_graph(tmp_path):
    path = Ssd(threshold=0.125, iou=0.75).frozen().save(tmp_path / "ssd.pb")
    info = (model := Model(path)).info
    assert (info.width, info.height, info.class_count, info.warnings) == (WIDTH, HEIGHT, 3, None)
    assert (info.score_threshold, info.iou_threshold) == (0.125, 0.75)
    assert [*info.mean, *info.std] == pytest.approx([127.5] * 6)
    with pytest.raises(BesraError, match="exported for an input of 48x32, and cannot take 64x64"):
        Engine(model, width=64, height=64)


@pytest.mark.parametrize("aligned", [False, True])
def test_a_letterbox_in_the_loop(aligned, tmp_path):
    ssd = Ssd(clips_first=False)
    g = ssd.g

    def fit(image):
        sides = g.add("Slice", g.add("Shape", image), [0], [2])
        sides = g.add("Cast", sides, DstT=np.dtype("f4"))
        scale = g.add("Min", g.add("RealDiv", [32.0, 32.0], sides), 0)
        size = g.add("Cast", g.add("Round", g.add("Mul", sides, scale)), DstT=np.dtype("i4"))
        image = g.add("ResizeBilinear", g.add("ExpandDims", image, 0), size, align_corners=aligned)
        image = g.add("Squeeze", image)
        missing = g.add("Sub", (32, 32, 3), g.add("Shape", image))
        return g.add("Pad", image, g.add("Pack", (0, 0, 0), missing, axis=1))

    def preprocess():
        picture = g.placeholder(PICTURE[None], dims=(-1, -1, -1, 3))
        x = g.map_over([g.combine("Sub", g.combine("RealDiv", picture, 100.0), 1.0)], fit)
        x.value = np.pad(
            resized(PICTURE[None], 24, 32, 0, aligned) / 100 - 1, [(0, 0), (0, 8), (0, 0), (0, 0)]
        )
        return x

    ssd.preprocess = preprocess
    model = Model(ssd.frozen().save(tmp_path / "ssd.pb"))
    assert (model.info.resize, model.info.pad_value) == (constant("RESIZE_LETTERBOX_TOP_LEFT"), 100)
    wanted = np.array(ssd.expected())
    wanted[:, 3::2] = np.minimum(wanted[:, 3::2] * 32 / 24, len(PICTURE))
    assert_finds(Engine(model).detect(PICTURE)[0], wanted)


def test_slight_arithmetic_after_a_resize_stays_in_the_network(tmp_path):
    ssd = Ssd(clips_first=False)
    g = ssd.g

    def preprocess():
        picture = g.placeholder(PICTURE[None] / np.float32(255), dims=(-1, -1, -1, 3))
        x = g.add("ResizeBilinear", picture, (HEIGHT, WIDTH))
        x.value = resized(picture.value, HEIGHT, WIDTH)
        return g.combine("Sub", g.combine("Mul", x, 2.0), 1.0)

    ssd.preprocess = preprocess
    unit = {"mean": np.zeros(3, "f4"), "std": np.full(3, 255, "f4")}
    model = Model(ssd.frozen().save(tmp_path / "ssd.pb"), **unit)
    assert_finds(Engine(model).detect(PICTURE)[0], np.array(ssd.expected()))


def test_run_gives_the_outputs_of_the_graph(device, tmp_path):
    ssd, pictures = Ssd(total=60, threshold=0.42), np.stack([PICTURE[::-1], PICTURE])
    model = Model(ssd.frozen().save(tmp_path / "ssd.pb"))
    engine = Engine(model, device, precision="PRECISION_FP32", **shaped_for(pictures))
    boxes, scores, classes, count = (output[1] for output in engine.run(pictures))
    wanted = np.array(ssd.expected())
    assert 3 < count == len(wanted) < 60 == len(boxes)
    rows = np.c_[classes - 1, scores, boxes[:, [1, 0, 3, 2]] * (PICTURE.shape[1::-1] * 2)]
    assert rows[: len(wanted)] == pytest.approx(wanted, abs=1e-3)
    assert not rows[len(wanted) :].any()


def run_program(folder, device, given, names):
    np.save(folder / "input.npy", given)
    chosen = [word for name in names for word in ("--output", name)]
    common = "-m", folder / "ssd.pb", "--device", device, "--precision", "fp32"
    name = "" if given.dtype == "u1" else "Preprocessor/sub="
    besra("run", *common, "--input", f"{name}{folder}/input.npy", "--output-dir", folder, *chosen)
    return [np.load(folder / f"output{i}.npy") for i in range(len(names))]


def test_remove_nms_with_raw_tensors(device, tmp_path):
    ssd = Ssd()
    ssd.frozen().save(tmp_path / "ssd.pb")
    names = [
        "offsets",
        "logits",
        "anchors",
        "concat:0",
        "concat_1",
        "corners",
        "BoxPredictor_1/Class",
    ]
    wanted = [ssd.offsets.value, ssd.logits.value, ssd.anchors] * 2 + [ssd.predicted[1][1].value]
    for found, right in zip(run_program(tmp_path, device, PICTURE[None], names), wanted):
        assert found == pytest.approx(right, abs=2e-4) and found.shape == right.shape
    normalised = resized(PICTURE[None], HEIGHT, WIDTH) / np.float32(127.5) - 1
    logits, _ = run_program(tmp_path, device, normalised, ["logits", "num_detections"])
    assert logits == pytest.approx(ssd.logits.value, abs=2e-4)


def test_remove_nms_with_a_flag(device, tmp_path):
    ssd = Ssd(iou=1.0, threshold=0, per_class=9999, total=9999)
    Ssd().frozen().save(tmp_path / "ssd.pb"), ssd.frozen()
    Image.fromarray(PICTURE).save(tmp_path / "picture.png")
    flags = (
        "--no-nms",
        "--conf",
        0,
        "--max-det",
        0,
        "--precision",
        "fp32",
        "--format",
        "jsonl",
        "--device",
    )
    done = besra("detect", "-m", tmp_path / "ssd.pb", tmp_path / "picture.png", *flags, device)
    found = np.array(rows_of(json.loads(done.stdout)["detections"]))
    wanted = np.array(ssd.expected())
    assert len(found) == CLASSES * len(ssd.anchors)
    apart = np.abs((wanted[:, None] - found) * [1, 100, 1, 1, 1, 1]).max(2)
    assert apart.min(1).max() < 0.1


@pytest.mark.parametrize("variant", ["2018", "2019", "softmax", "boxes-outside"])
def test_remove_nms_and_redo_it_with_post_h(variant, post, tmp_path):
    ssd = Ssd(**VARIANTS[variant])
    model = Model(ssd.frozen().save(tmp_path / "ssd.pb"))
    engine = Engine(model, post.device, precision="PRECISION_FP32")
    picture = PICTURE[:HEIGHT, :WIDTH]  # The two ways of resizing differ in their last bits.
    names = ["offsets", "logits", "priors"]
    offsets, logits, priors = run_program(tmp_path, post.device, picture[None], names)
    count, (y, x, height, width) = len(priors), ssd.scales
    (boxes,) = post.decode(
        "ssd",
        {"offsets": offsets, "priors": priors},
        {"boxes": offsets.shape},
        batch=1,
        prior_count=count,
        code="SSD_TF_CENTRE",
        variance=(1 / x, 1 / y, 1 / width, 1 / height),
        clip=ssd.clips_first,
    )
    function = "SCORES_SOFTMAX" if ssd.softmax else "SCORES_SIGMOID"
    sizes = {"row_count": count, "class_count": 1 + CLASSES}
    (scores,) = post.decode(
        "scores", {"logits": logits}, {"scores": logits.shape}, function=function, **sizes
    )
    rules = {"score_threshold": ssd.threshold, "iou_threshold": ssd.iou, "max_detections": 100}
    kept = post.nms(boxes, scores, background_class=0, skip_outside=1, clip=1, **rules)
    found = engine.detect(picture)[0]
    assert len(found) == kept["counts"][0] > 8
    rows = slice(len(found))
    assert (found["score"] == kept["scores"][0, rows]).all()
    assert (found["class_id"] == kept["classes"][0, rows] - 1).all()
    assert (found["box"] == kept["boxes"][0, rows] * np.float32([WIDTH, HEIGHT] * 2)).all()


@pytest.mark.parametrize("nms", ["fast", "regular", None])
def test_lite_export(nms, device, tmp_path):
    ssd = Ssd(clips_first=False, iou=0.6, total=20 if nms else 300)
    ssd.scales = (8.0, 9.0, 4.0, 6.0) if nms else ssd.scales
    ssd.per_class = 300
    g = ssd.bare()
    ends = ssd.offsets, ssd.score(), g.constant(ssd.centres, "anchors")
    if nms:
        settings = dict(zip(["y_scale", "x_scale", "h_scale", "w_scale"], ssd.scales))
        settings |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.6, "max_detections": 20}
        settings |= {"num_classes": CLASSES, "use_regular_nms": nms == "regular"}
        g.add("TFLite_Detection_PostProcess", *ends, max_classes_per_detection=1, **settings)
    found = detect(g, tmp_path / "tflite_graph.pb", device)
    assert_finds(found, ssd.expected(agnostic=nms == "fast"), score=2e-3, overlap=0.99)


@pytest.mark.parametrize(
    "prefix, head, y_first",
    [("BoxPredictor", "ssd", True), ("m", "ssd", False), ("m", "ssd-yx", True)]
    + [("BoxPredictor", "ssd-xy", False)],
)
def test_raw_outputs_with_priors(prefix, head, y_first, tmp_path):
    ssd = Ssd(clips_first=False, softmax=not y_first, per_class=300, total=300)
    ssd.threshold, ssd.iou = (0.3, 0.6) if y_first else (0.5, 0.45)
    g = ssd.bare(prefix)
    g.add("Identity", ssd.logits, name="scores")
    if prefix != "BoxPredictor":
        with pytest.raises(BesraError, match="`head=ssd-xy` for an SSD from Caffe.*`head=ssd-yx`"):
            detect(g, tmp_path / "ssd.pb")
    with pytest.raises(BesraError, match="offsets from 240 priors .* `priors_path"):
        detect(g, tmp_path / "ssd.pb", head=head)
    np.save(tmp_path / "priors.npy", ssd.centres[:, [1, 0, 3, 2]])
    found = detect(g, tmp_path / "ssd.pb", head=head, priors_path=tmp_path / "priors.npy")
    assert_finds(found, ssd.expected(y_first), 3, 2e-3, 0.99)
    np.save(tmp_path / "priors.npy", ssd.centres[2:])
    with pytest.raises(BesraError, match="238 priors were given; expected 240"):
        detect(g, tmp_path / "ssd.pb", head=head, priors_path=tmp_path / "priors.npy")


def test_a_graph_that_was_cut_before_its_nms(tmp_path):
    ssd = Ssd(clips_first=False, iou=0.6, per_class=300, total=300)
    ssd.network(ssd.preprocess())
    ssd.score(), ssd.decode()
    assert_finds(detect(ssd.g, tmp_path / "ssd.pb"), ssd.expected())


def opencv_text_for(ssd, **changes):
    """It restates the layers, and leaves their constants to the frozen graph."""
    text, picture = Graph(), Tensor("normalized_input_image_tensor")
    for name, op, inputs, attributes in ssd.g.nodes:
        if op not in ("Const", "Identity", "Reshape", "ConcatV2"):
            text.nodes.append((name, op, inputs, dict(attributes)))
    for _, _, _, attributes in [n for n in text.nodes if n[1] == "Conv2D"][-4:-2]:
        attributes["loc_pred_transposed"] = True
    text.scope = "head/"
    flat = [[text.add("Flatten", x) for x in maps] for maps in ssd.predicted]
    offsets, logits = (text.add("ConcatV2", *parts, -1) for parts in flat)
    fixed = {"flip": False, "clip": False, "variance": np.float32([0.1, 0.1, 0.2, 0.2])}
    priors = []
    for level, x in enumerate(ssd.maps):
        heights, widths = np.float32(SHAPES * (1 + level / 2) * (HEIGHT, WIDTH)).T
        priors.append(text.add("PriorBox", x, picture, width=widths, height=heights, **fixed))
    settings = {"num_classes": 1 + CLASSES, "code_type": "CENTER_SIZE", "keep_top_k": ssd.total}
    settings |= {"nms_threshold": ssd.iou, "confidence_threshold": ssd.threshold} | changes
    ends = offsets, text.add("Sigmoid", logits), text.add("ConcatV2", *priors, -1)
    text.add("DetectionOutput", *ends, **settings)
    return text


def test_a_text_graph_of_an_open_size_must_be_told_it(tmp_path):
    ssd = Ssd(clips_first=False, fused=True, upsampling="op", total=30)
    g = ssd.bare()
    del g.nodes[0][3]["shape"]
    opencv_text_for(ssd).save(tmp_path / "ssd.pbtxt")
    with pytest.raises(BesraError, match="its input size.* give "):
        detect(g, tmp_path / "ssd.pb")
    found = detect(g, tmp_path / "ssd.pb", width=WIDTH, height=HEIGHT)
    assert_finds(found, ssd.expected(), 30, 2e-3, 0.99)


def test_opencv_text_graph(device, tmp_path):
    ssd = Ssd(clips_first=False, fused=True, upsampling="op", total=30)
    g = ssd.bare()
    text = opencv_text_for(ssd)
    text.save(tmp_path / "another_name.pbtxt")
    (tmp_path / "label_map.pbtxt").write_text("item { id: 1 name: 'kite' }")
    assert_finds(detect(g, tmp_path / "ssd.pb", device), ssd.expected(), 30, 2e-3, 0.99)
    found = detect(text, tmp_path / "another_name.pbtxt", device)
    assert_finds(found, ssd.expected(), 30, 2e-3, 0.99)

    opencv_text_for(ssd, keep_top_k=5).save(tmp_path / "a_third.pbtxt")
    with pytest.raises(BesraError, match="both .*a_third.pbtxt and .*another_name.pbtxt fit"):
        detect(g, tmp_path / "ssd.pb")
    assert len(detect(g, tmp_path / "a_third.pb")) == 5
    assert len(detect(text, tmp_path / "text.pbtxt", weights_path=tmp_path / "ssd.pb")) == 30


@pytest.mark.parametrize(
    "change, message",
    [
        ({"code_type": "CORNER"}, "`code_type` is `CORNER`"),
        ({"share_location": False}, "expected share_location"),
        ({"num_classes": 7}, "has 7 for num_classes, and 4 scores"),
        ({"eta": 0.5}, "has the attribute `eta`"),
    ],
)
def test_opencv_settings_are_honoured_or_refused(change, message, tmp_path):
    ssd = Ssd(upsampling="op")
    g = ssd.bare()
    opencv_text_for(ssd, **change).save(tmp_path / "ssd.pbtxt")
    with pytest.raises(BesraError, match=message):
        detect(g, tmp_path / "ssd.pb")


def change_first(graph, op, change):
    at = next(i for i, node in enumerate(graph.nodes) if node[1] == op)
    graph.nodes[at] = change(*graph.nodes[at])


@pytest.mark.parametrize(
    "op, new_op, input, value, message",
    [
        ("Exp", "Relu", None, None, "decodes `concat` in a way that Besra does not"),
        ("NonMaxSuppressionV2", None, 3, 0.9, "has boxes or settings of its own"),
        ("NonMaxSuppressionV2", "NonMaxSuppressionV5", 4, 0.5, "is a soft NMS"),
        ("Minimum", None, 1, 0.5, "clips boxes to a window that is not the picture"),
        ("Slice", None, 1, (0, 0, 0), "column 3 of its scores goes through NMS 0 times"),
        ("ResizeBilinear", "ResizeBicubic", None, None, "does not compute ResizeBicubic"),
    ],
)
def test_other_heads_are_refused(op, new_op, input, value, message, tmp_path):
    g = Ssd().frozen()
    given = [] if value is None else [g.constant(value).name] * (1 + (input == 4))

    def change(name, _, inputs, attributes):
        changed = inputs if input is None else inputs[:input] + given + inputs[input + 1 :]
        return name, new_op or op, changed, attributes

    change_first(g, op, change)
    with pytest.raises(BesraError, match=message):
        detect(g, tmp_path / "ssd.pb")

"""Calibrating, the calibration file, and INT8 engines."""

import json

import numpy as np
import pytest
from PIL import Image
from support import models
from support.boxes import rows_of, unmatched
from support.engine import Engine, Model
from support.library import BesraError
from support.places import besra


def conv(filters, size=1, stride=1, activation="leaky"):
    keys = f"size={size}\nstride={stride}\npad=1\nactivation={activation}"
    return f"[convolutional]\nfilters={filters}\n{keys}\n"


HEAD = "[yolo]\nmask=0,1\nanchors=10,14,23,27\nclasses=3\nnum=2\n"
BRANCHES = [
    "[net]\nwidth=64\nheight=48\nchannels=3\n",
    conv(32, 3, 2, "mish"),
    conv(32, 3),  # 1
    conv(16, activation="swish"),
    conv(32, 3),
    "[shortcut]\nfrom=1\nactivation=linear\n",  # 4
    "[route]\nlayers=4\ngroups=2\ngroup_id=1\n",
    conv(24),
    "[route]\nlayers=4,6\n",  # 7
    "[maxpool]\nsize=2\nstride=2\n",
    conv(48, 3),  # 9
    "[upsample]\nstride=2\n",
    "[route]\nlayers=-1,7\n",
    conv(16, activation="linear"),  # 12
    HEAD,
]


def write_pictures(folder, count=8, top=256):
    folder.mkdir()
    for i, coarse in enumerate(np.random.default_rng(0).integers(0, top, (count, 6, 8, 3), "u1")):
        Image.fromarray(coarse).resize((64, 48)).save(folder / f"{i}.png")
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("int8")
    random, arrays = np.random.default_rng(1), []
    shapes = [
        (32, 3, 9),
        (32, 32, 9),
        (16, 32, 1),
        (32, 16, 9),
        (24, 16, 1),
        (48, 56, 9),
        (16, 104, 1),
    ]
    for filters, channels, taps in shapes:
        weights = random.normal(0, (2 / channels / taps) ** 0.5, (filters, channels, taps))
        arrays += [random.normal(0, 0.1, filters), weights]
    models.write_model(folder, "".join(BRANCHES), *arrays)
    arrays[-1][0, 0, 0] += 1e-3
    models.write_model(folder, "".join(BRANCHES), *arrays, name="retrained")
    write_pictures(folder / "pictures")
    calibrate(folder, folder / "all.int8", "--agreement", 0, "--device", "cpu")
    return folder


def calibrate(folder, output, *flags, **options):
    given = ["-m", folder / "model.cfg", "--images", folder / "pictures", "-o", output]
    return besra("calibrate", *given, *flags, **options)


def in_int8(model, calibration, device="cpu", **options):
    return Engine(
        model, device, precision="PRECISION_INT8", calibration_path=calibration, **options
    )


def tensor_of(folder, batch=1):
    pictures = [np.asarray(Image.open(folder / f"pictures/{i}.png")) for i in range(batch)]
    return np.float32(pictures).transpose(0, 3, 1, 2) / 255


def layers_in(path, device):
    """Whether each layer is INT8 on that kind of device, and its scale and zero point there."""
    rows = [line.split() for line in path.read_text().splitlines()]
    rows = [row for row in rows if row[0] in ("int8", "cpu", "gpu", "float")]
    if device == "cpu":
        return {row[2]: (row[0] in ("int8", "cpu"), float(row[3]), int(row[4])) for row in rows}
    return {row[2]: (row[0] in ("int8", "gpu"), float(row[1]), 0) for row in rows}


def without_zero_points(path, folder):
    """The GPU's part of a calibration, as a file of version 1, which the CPU follows too."""
    lines = path.read_text().replace("calibration 2", "calibration 1").splitlines()[:4]
    layers = layers_in(path, "gpu").items()
    lines += [f"int8 {scale} {name}" for name, (is_int8, scale, _) in layers if is_int8]
    (folder / "symmetric.int8").write_text("\n".join([*lines, "end"]))
    return folder / "symmetric.int8"


def test_maps_stay_in_int8_between_layers(folder, target, tmp_path):
    model, x = Model(folder / "model.cfg"), tensor_of(folder, 3)
    engine = in_int8(model, folder / "all.int8", target.device, batch=3)
    ops = [layer.op.decode() for layer in engine.layers()]
    on_gpu = target.device != "cpu"
    assert sum(op.startswith("conv int8") for op in ops) == 7 - on_gpu
    assert "quantise" not in ops
    assert engine.info.int8_flops == engine.info.flops - on_gpu * 3 * 2 * 32 * 27 * 32 * 24
    found = engine.run(x)[0]
    exact = Engine(model, batch=3).run(x)[0]
    on_cpu = in_int8(model, without_zero_points(folder / "all.int8", tmp_path), batch=3).run(x)[0]
    # One number that rounds the other way changes later roundings, so a GPU has noise of its own.
    noise = models.relative_error(on_cpu, exact)
    # Zero points take some of it away, though the first layer joins in.
    assert 1e-3 < models.relative_error(found, exact) < min((1.1 if on_gpu else 0.9) * noise, 0.05)
    assert not on_gpu or models.relative_error(found, on_cpu) < noise


def test_scales_agree_across_concats_and_residuals(folder):
    layers = layers_in(folder / "all.int8", "gpu").items()
    steps = {name: step for name, (is_int8, step, _) in layers if is_int8}
    assert list(steps) == [f"layer{i}.conv" for i in (1, 2, 3, 6, 9, 12)]
    assert len({steps[f"layer{i}.conv"] for i in (2, 6, 9, 12)}) == 1
    assert len(set(steps.values())) == 3


def test_the_arithmetic(tmp_path, target):
    """Whole sums of rounded inputs and of weights with a step for each filter."""
    random = np.random.default_rng(2)
    weights = random.normal(0, 1, (16, 16)) * np.logspace(-2, 0, 16)[:, None]
    bias = random.normal(0, 0.1, 16)
    sections = [BRANCHES[0], conv(16, activation="linear"), conv(16, activation="linear"), HEAD]
    spread = np.eye(3)[np.arange(16) % 3] * np.where(np.arange(16) % 2, 1, -1)[:, None]
    cfg = models.write_model(tmp_path, "".join(sections), np.zeros(16), spread, bias, weights)
    write_pictures(tmp_path / "pictures")
    calibrate(tmp_path, tmp_path / "own.int8", "--agreement", 0, "--device", "cpu")
    text = (tmp_path / "own.int8").read_text()
    (tmp_path / "own.int8").write_text(text.replace("\ncpu ", "\nfloat "))  # The first layer.
    _, step, zero = layers_in(tmp_path / "own.int8", target.device)["layer1.conv"]
    assert 0.9 / 127 < step < 1.02 / 127

    steps = random.integers(-140, 140, (1, 3, 48, 64))
    x = (steps + random.uniform(-0.3, 0.3, steps.shape)) * step
    inputs = np.einsum("fc,nchw->nfhw", spread, steps).clip(-128 - zero, 127 - zero)
    weight_steps = np.abs(weights).max(1) / 127
    sums = np.einsum("fc,nchw->nfhw", np.rint(weights / weight_steps[:, None]), inputs)
    scales = (weight_steps * step)[:, None, None]
    expected = (sums + np.rint(bias[:, None, None] / scales)) * scales
    found = in_int8(Model(cfg), tmp_path / "own.int8", target.device).run(x)[0]
    np.testing.assert_allclose(found, expected, 1e-6 if target.device == "cpu" else 1e-3, 1e-6)


def test_layers_are_kept_out_until_the_agreement_is_met(folder, tmp_path, device):
    def measured(agreement):
        flags = ["--agreement", agreement, "--json", "--device", device]
        return json.loads(calibrate(folder, tmp_path / "some.int8", *flags).stdout)

    every = measured(0)
    eligible = 7 if device == "cpu" else 6
    assert (every["images"], every["held_out"], every["int8_layers"]) == (8, 2, eligible)
    some = measured(wanted := every["agreement"] + 0.2 * (1 - every["agreement"]))
    assert some["agreement"] >= wanted and 0.1 <= some["int8_share"] < every["int8_share"]
    chosen = [is_int8 for is_int8, _, _ in layers_in(tmp_path / "some.int8", device).values()]
    assert sum(chosen) == some["int8_layers"] < eligible
    info = in_int8(Model(folder / "model.cfg"), tmp_path / "some.int8").info
    assert info.int8_flops / info.flops == pytest.approx(some["int8_share"], abs=1e-5)


def test_a_harmless_layer_is_not_kept_out_for_its_rank(tmp_path):
    """Only the held-out pictures have blue, which layer 1 clips. The others rank layer 2 first, as
    it has the least work."""
    stem, mix = np.zeros((16, 3)), np.zeros((16, 16, 9))
    copy, head = np.eye(16), np.zeros((16, 16, 25))
    stem[0, 0], stem[1, 2] = 1, 50
    mix[0, :2, 4] = 1, 1 / 100
    head[4, 0, 12] = 8
    bias = [0, 0, 0, 0, -4, 5, -9, -9] + [-9] * 8
    shapes = [(1, 8), (3, 1), (1, 1), (5, 1)]
    sections = [BRANCHES[0], *(conv(16, *shape, "linear") for shape in shapes), HEAD]
    none = np.zeros(16)
    models.write_model(tmp_path, "".join(sections), none, stem, none, mix, none, copy, bias, head)
    for i, path in enumerate(sorted(write_pictures(tmp_path / "pictures").iterdir())):
        gains = (0.5, 0, 1) if i % 4 == 3 else (1, 0, 0)
        Image.fromarray(np.uint8(np.asarray(Image.open(path)) * gains)).save(path)
    calibrate(tmp_path, tmp_path / "some.int8", "--device", "cpu")
    chosen = [is_int8 for is_int8, _, _ in layers_in(tmp_path / "some.int8", "gpu").values()]
    assert chosen[1:] == [False, True, True]


def test_a_collapse_is_refused_and_the_old_file_stays(folder, tmp_path):
    (path := tmp_path / "kept.int8").write_text("earlier")
    assert (
        "agrees with FP32 by only 0."
        in calibrate(folder, path, "--agreement", 1, "--overwrite", expect=1).stderr
    )
    assert [one.read_text() for one in tmp_path.iterdir()] == ["earlier"]


def test_black_pictures_are_refused(tmp_path, spotter):
    write_pictures(tmp_path / "pictures", top=1)
    said = calibrate(tmp_path, tmp_path / "black.int8", expect=1).stderr
    assert "finds no object in the 2 pictures" in said and "agreement is 0" in said
    assert not (tmp_path / "black.int8").exists()


def test_bad_pictures_and_outputs_are_named(folder, tmp_path):
    model = ["calibrate", "-m", folder / "model.cfg", "--images", tmp_path / "few"]
    write_pictures(tmp_path / "few", 3)
    assert "there are 3 pictures" in besra(*model, "-o", tmp_path / "out", expect=1).stderr
    (tmp_path / "few/cut.png").write_bytes((tmp_path / "few/0.png").read_bytes()[:99])
    assert "cut.png" in besra(*model, "-o", tmp_path / "out", expect=1).stderr
    assert "-o is missing" in besra(*model, expect=2).stderr
    assert "input" in besra(*model, "-o", folder / "model.weights", expect=1).stderr


def test_a_calibration_for_something_else_is_refused(folder):
    with pytest.raises(BesraError, match=r"all.int8: was made for model.cfg, .*/retrained.cfg"):
        in_int8(Model(folder / "retrained.cfg"), folder / "all.int8")
    with pytest.raises(BesraError, match="`rgb mean 0,0,0 std 255,255,255`, and they are now `bgr"):
        in_int8(Model(folder / "model.cfg", channel_order="CHANNELS_BGR"), folder / "all.int8")
    with pytest.raises(BesraError, match="needs a calibration"):
        Engine(Model(folder / "model.cfg"), precision="PRECISION_INT8")
    with pytest.raises(BesraError, match="add `precision=int8`"):
        Engine(Model(folder / "model.cfg"), calibration_path=folder / "all.int8")


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("calibration 2", "calibration 3", "is of version `3`"),
        ("besra-calibration", "TRT-8601-EntropyCalibration2", "begins with `TRT"),
        ("end\n", "", "has no `end` line"),
        ("end\n", "end\nint8 1 layer1\n", "nothing after `end`"),
        ("int8 0.", "int8 -0.", "line 7: .* a scale above 0"),
        (" -128\n", " -129\n", "line 6: .* a zero point from -128 to 127"),
        (" -128\n", " 0.5\n", "line 6: .* a zero point"),
        (" -128\n", "\n", "line 6: .* a zero point"),
        ("weights ", "weights x", "16 hexadecimal digits"),
        ("layer12", "layer99", "has no layer `layer99.conv`"),
    ],
)
def test_a_damaged_file_is_refused(folder, tmp_path, old, new, message):
    (tmp_path / "bad").write_text((folder / "all.int8").read_text().replace(old, new, 1))
    with pytest.raises(BesraError, match=message):
        in_int8(Model(folder / "model.cfg"), tmp_path / "bad")


VERSION_1 = """besra-calibration 1
model model.cfg
weights 683383906f051e06
pixels rgb mean 0,0,0 std 255,255,255
# A comment.
int8 0.02 layer1.conv
float 0.03 layer2.conv
int8 2.5e-2 l%61yer3.conv
end
"""


@pytest.mark.parametrize("encoding, newline", [("utf-8", "\n"), ("utf-8-sig", " \r\n\r\n")])
def test_files_of_version_1_open_however_they_were_saved(folder, tmp_path, encoding, newline):
    (tmp_path / "stored").write_bytes(VERSION_1.replace("\n", newline).encode(encoding))
    engine = in_int8(Model(folder / "model.cfg"), tmp_path / "stored", width=96, height=32)
    assert [one.name for one in engine.layers() if b"int8" in one.op] == [b"layer1", b"layer4"]


def test_the_commands_take_it(folder):
    flags = [
        "-m",
        folder / "model.cfg",
        "--precision",
        "int8",
        "--calibration",
        folder / "all.int8",
    ]
    flags += ["--device", "cpu"]
    besra("detect", *flags, folder / "pictures/0.png")
    assert "in INT8        100" in besra("inspect", *flags).stdout
    assert json.loads(besra("bench", *flags, "--runs", 1, "--json").stdout)["precision"] == "int8"
    compare = ["compare", *flags, folder / "pictures", "--json", "--tolerance", 1e-3]
    assert json.loads(besra(*compare).stdout)["first_diverging_layer"]["name"] == "layer0"


def test_a_trained_model_keeps_its_boxes(data, tmp_path, device):
    cfg, path = data / "darknet/yolo-fastest-1.1.cfg", tmp_path / "fastest.int8"
    pictures = ["--images", data / "coco/images", "--max-images", 12]
    besra("calibrate", "-m", cfg, *pictures, "-o", path, "--device", device)
    model, dog = Model(cfg), np.asarray(Image.open(data / "images/dog.jpg"))
    engines = [in_int8(model, path, device), Engine(model)]
    # Its INT8 layers lie alone between depthwise ones, which does not pay on a GPU.
    assert (engines[0].info.int8_flops > 0.3 * engines[0].info.flops) == (device == "cpu")
    kept = [rows_of(one.detect(dog)[0]) for one in engines]
    # NMS may keep another of an object's boxes.
    offered = [rows_of(one.set(skip_nms=1).detect(dog)[0]) for one in engines]
    assert max(row[1] for row in kept[1]) > 0.6
    assert unmatched(kept[0], offered[1], 0.45, 0.1, 0.8) == []
    assert unmatched(kept[1], offered[0], 0.45, 0.1, 0.8) == []

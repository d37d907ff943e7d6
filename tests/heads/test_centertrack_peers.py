"""CenterTrack with seeded weights, against PyTorch and the authors' decode and association, as they
are written here."""

import besra as binding
import numpy as np
import pytest
import torch
from networks import export
from support.engine import Engine, Model, frame_of
from support.library import BesraError
from support.places import BUILD, execute
from support.program import detect
from support.references import field
from support.videos import encode
from torch import nn
from torch.nn import functional

HEIGHT, WIDTH, STRIDE, STEPS = 64, 96, 4, 6
FLAT = {"hm": 3, "reg": 2, "wh": 2, "tracking": 2}
SOLID = FLAT | {"dep": 1, "rot": 8, "dim": 3, "amodel_offset": 2, "nuscenes_att": 8, "velocity": 3}
MEAN = torch.tensor([0.40789655, 0.44719303, 0.47026116])[:, None, None]
STD = torch.tensor([0.2886383, 0.27408165, 0.27809834])[:, None, None]
FOCAL_LENGTH = 700
CAMERA = np.float32([[FOCAL_LENGTH, 0, 48, 0], [0, FOCAL_LENGTH, 32, 0], [0, 0, 1, 0]])
SCENE = np.random.default_rng(0).integers(0, 256, (8, 16, 3), "u1").repeat(8, 0).repeat(8, 1)
FRAMES = [np.ascontiguousarray(SCENE[:, 4 * i : 4 * i + WIDTH]) for i in range(STEPS)]


class Network(nn.Module):
    def __init__(self, heads):
        super().__init__()
        torch.manual_seed(0)
        self.stems = nn.ModuleList(nn.Conv2d(channels, 16, 7, padding=3) for channels in (3, 3, 1))
        self.body = nn.Conv2d(16, 16, STRIDE, STRIDE)
        self.heads = nn.ModuleDict({name: nn.Conv2d(16, count, 1) for name, count in heads.items()})
        self.requires_grad_(False)
        self.heads["hm"].weight *= 16
        self.heads["hm"].bias -= 4
        self.heads["tracking"].weight *= 12
        self.heads["wh"].bias += 3

    def forward(self, *inputs):
        x = self.body(sum(stem(one).relu() for stem, one in zip(self.stems, inputs)))
        return [head(x) for head in self.heads.values()]


def inputs_of(frame, previous):
    planes = [
        torch.tensor(one[..., ::-1].copy()).permute(2, 0, 1) / 255 for one in (frame, previous)
    ]
    return *(((one - MEAN) / STD)[None] for one in planes), torch.zeros(1, 1, HEIGHT, WIDTH)


def exported(heads, folder):
    network = Network(heads)
    names = {"input_names": ["x", "pre_img", "pre_hm"], "output_names": list(heads)}
    return network, export(network, inputs_of(*FRAMES[:2]), folder / "m.onnx", **names)


def decoded(network, frame, previous):
    maps = {n: m[0] for n, m in zip(network.heads, network(*inputs_of(frame, previous)))}
    heat = maps["hm"].sigmoid()
    scores, places = (heat * (heat == functional.max_pool2d(heat, 3, 1, 1))).flatten().topk(100)
    found = []
    for score, place in zip(scores.tolist(), places.tolist()):
        class_id, y, x = np.unravel_index(place, heat.shape)
        one = {name: values[:, y, x].numpy() for name, values in maps.items()}
        one |= {"score": score, "class": class_id, "point": STRIDE * np.float32([x, y])}
        found.append(one | {"area": STRIDE**2 * one["wh"].prod()})
    return [one for one in found if one["score"] > 0.1]


def tracked(network):
    """The class and the id of each frame's detections above 0.3."""
    tracks, count = [], 0
    for frame, previous in zip(FRAMES, [FRAMES[0], *FRAMES]):
        free, tracks = tracks, []
        found = decoded(network, frame, previous)
        for one in found:
            was = one["point"] + STRIDE * one["tracking"]
            distances = [((was - track["point"]) ** 2).sum() for track in free]
            near = [
                (distance, i)
                for i, (distance, track) in enumerate(zip(distances, free))
                if track["class"] == one["class"] and distance <= min(track["area"], one["area"])
            ]
            if near:
                one["id"] = free.pop(min(near)[1])["id"]
            elif one["score"] > 0.3:
                one["id"] = count = count + 1
            tracks += [one] * ("id" in one)
        yield [(one["class"], one["id"]) for one in found if one["score"] > 0.3]


def test_a_batch_with_previous_frames(device, tmp_path):
    network, path = exported(SOLID, tmp_path)
    engine = Engine(Model(path, camera=CAMERA), device, batch=3, precision="PRECISION_FP32")
    assert engine.info.takes_previous_frame
    batch = engine.detect(frame_of(FRAMES[1], previous=frame_of(FRAMES[0])), FRAMES[1])
    for frame, previous in enumerate(FRAMES[:2]):
        wanted = [one for one in decoded(network, FRAMES[1], previous) if one["score"] > 0.3]
        maps = {name: np.array([one[name] for one in wanted]) for name in wanted[0]}
        np.testing.assert_allclose(batch[frame]["score"], maps["score"], atol=1e-3)
        was = maps["point"] + STRIDE * maps["tracking"]
        motions = np.hstack([maps["point"], was, STRIDE * maps["wh"]])
        np.testing.assert_allclose(field(engine, "MOTIONS", frame), motions, atol=0.01)
        centres = maps["point"] + STRIDE * (maps["reg"] + maps["amodel_offset"])
        depths = np.exp(-maps["dep"])
        places = (centres - CAMERA[:2, 2]) * depths / FOCAL_LENGTH + [0, 0.5] * maps["dim"][:, :1]
        solids = field(engine, "BOXES_3D", frame)[:, :6]
        np.testing.assert_allclose(solids, np.hstack([maps["dim"], places, depths]), atol=3e-4)
    with pytest.raises(BesraError, match="previous of frame 0: it is 96x32; expected the frame's"):
        engine.detect(frame_of(FRAMES[1], previous=frame_of(FRAMES[0][:32])))
    with pytest.raises(BesraError, match="remove `tiles`"):
        Engine(Model(path, task="detect"), device, tile_width=32, tile_height=32)


@pytest.mark.parametrize("heads", [FLAT, SOLID], ids=["2d", "3d"])
def test_tracks_of_the_program_and_of_python(device, tmp_path, heads):
    network, path = exported(heads, tmp_path)
    video = tmp_path / "pan.mkv"
    encode(FRAMES, "-c:v", "png", video)
    wanted = list(tracked(network))
    first, last = ({track for _, track in one} for one in (wanted[0], wanted[-1]))
    assert first & last and last - first
    lines = detect("-m", path, video, video, "--track", "--device", device, "--precision=fp32")
    found = [[(one["class_id"], one["track_id"]) for one in line["detections"]] for line in lines]
    assert found == wanted * 2
    detector = binding.Detector(path, device=device, precision="fp32")
    results = detector.stream(video, track=True)
    assert [list(zip(one.class_ids, one.track_ids)) for one in results] == wanted
    flags = "--zone=all=-9,-9,999,-9,999,999,-9,999", "--device", device, "--precision=fp32"
    counted = detector.stream(video, places={"all": [(-9, -9), (999, -9), (999, 999), (-9, 999)]})
    *lines, _ = detect("-m", path, video, *flags)
    assert [one.occupancy for one in counted][: len(lines)] == [line["occupancy"] for line in lines]


def test_the_gstreamer_element_refuses_to_track(tmp_path):
    if not (BUILD / "drive_gstreamer").exists():
        pytest.skip("needs the GStreamer element")
    _, path = exported(FLAT, tmp_path)
    pipeline = f"fakesrc ! besradetect name=detect model={path} track=true ! fakesink name=sink"
    places = {"GST_PLUGIN_PATH": str(BUILD / "gstreamer"), "GST_REGISTRY": str(tmp_path / "list")}
    system = execute("pkg-config", "--variable=pluginsdir", "gstreamer-1.0").stdout.strip()
    (tmp_path / "libgstcoreelements.so").symlink_to(f"{system}/libgstcoreelements.so")
    places["GST_PLUGIN_SYSTEM_PATH"] = str(tmp_path)
    done = execute(BUILD / "drive_gstreamer", pipeline, "play", env=places, timeout=60)
    assert "CenterTrack needs the previous frame" in done.stderr

"""The trained models of data/tasks, against their expected.json and within its tolerances."""

import json
import lzma

import numpy as np
from PIL import Image

from support.boxes import iou
from support.engine import TYPES, Engine, Model, shape_of
from support.library import bytes_at, call, constant, query

MAPS = {"semantic": "CLASS_MAP", "depth": "DEPTH", "matte": "ALPHA"}


def field(engine, name, frame=0):
    """A field of the last results, or None."""
    handle = engine.results.handle
    view = query("results_field", "field_view", handle, frame, constant("FIELD_" + name))
    if not view.rank:
        return None
    return np.frombuffer(bytes_at(view.data, view.size), TYPES[view.type]).reshape(shape_of(view))


def masks_of(engine, height, width, frame=0):
    """Each detection's mask over the whole picture."""
    windows, bits = field(engine, "MASK_WINDOWS", frame), field(engine, "MASK_BITS", frame)
    masks = np.zeros((len(windows), height, width), bool)
    for mask, (x, y, columns, rows, start) in zip(masks, windows):
        stride = (columns + 31) // 32 * 4
        lines = bits[start : start + rows * stride].reshape(rows, stride)
        mask[y : y + rows, x : x + columns] = np.unpackbits(lines, 1, columns, "little")
    return masks


def mask_iou(a, b):
    return (a & b).sum() / max((a | b).sum(), 1) if a.any() or b.any() else 1


def decoded_rle(rle):
    """COCO's compressed run lengths."""
    runs, number, shift = [], 0, 0
    for code in (ord(character) - 48 for character in rle["counts"]):
        number |= (code & 31) << shift
        shift += 5
        if not code & 32:
            number -= (code & 16) << shift - 4
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            number = shift = 0
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(rle["size"][::-1]).T


def options_of(flags):
    """The model options for a reference's command-line flags."""
    given = {flag.removeprefix("--"): text for flag, text in zip(flags[::2], flags[1::2])}
    options = {key: np.array(given.pop(key).split(","), "f4") for key in {"mean", "std"} & {*given}}
    if "resize" in given:
        options["resize"] = "RESIZE_" + given.pop("resize").upper().replace("-", "_")
    if "channels" in given:
        options["channel_order"] = "CHANNELS_" + given.pop("channels").upper()
    return options | given


def unpacked(data, reference, folder):
    """The path of a reference's model, which is written to `folder` if it is stored packed."""
    if "stored_as" not in reference:
        return data / reference["model"]
    path = folder / reference["stored_as"].removesuffix(".xz")
    path.write_bytes(lzma.decompress((data / "tasks" / reference["stored_as"]).read_bytes()))
    return path


def observed(engine, pixels):
    """The detections of one picture, with their fields."""
    (rows,) = engine.detect(pixels)
    found = [{key: row[key] for key in ("class_id", "score", "box")} for row in rows]
    fields = {"keypoints": field(engine, "KEYPOINTS"), "obb": field(engine, "ORIENTED_BOXES")}
    if field(engine, "MASK_WINDOWS") is not None:
        fields["mask"] = masks_of(engine, *pixels.shape[:2])
    for key, values in fields.items():
        for one, value in zip(found, [] if values is None else values):
            one[key] = value
    return found


def agree(ours, theirs, tolerance, size):
    box = np.clip(theirs["box"], 0, size * 2)
    if ours["class_id"] != theirs["class_id"] or iou(ours["box"], box) < 0.5:
        return False
    checks = [
        abs(ours["score"] - theirs["score"]) <= tolerance["score"],
        np.abs(ours["box"] - box).max() <= tolerance.get("box_px", np.inf),
        iou(ours["box"], box) >= tolerance.get("box_iou", 0),
    ]
    if "mask" in theirs:
        checks.append(mask_iou(ours["mask"], decoded_rle(theirs["mask"])) >= tolerance["mask_iou"])
    if "obb" in theirs:
        apart = np.abs(ours["obb"] - theirs["obb"])
        checks += [apart[:4].max() <= tolerance["obb_px"], apart[4] <= tolerance["angle_rad"]]
    if "keypoints" in theirs:
        points = np.array(theirs["keypoints"])
        apart = np.abs(ours["keypoints"][:, :2].clip(0, size) - points[:, :2].clip(0, size))
        checks.append((apart[points[:, 2] >= 0.5] <= tolerance["keypoint_px"]).all())
        apart = np.abs(ours["keypoints"][:, 2] - points[:, 2])
        checks.append(apart.max() <= tolerance.get("keypoint_score", 0))
    return all(checks)


def unmatched_detections(found, wanted, reference, size):
    """Those near the threshold may be missing or extra."""
    tolerance = reference["tolerance"]
    sure = reference["thresholds"]["score"] + tolerance["score"]
    left, missing = list(found), []
    for theirs in wanted:
        alike = [i for i, ours in enumerate(left) if agree(ours, theirs, tolerance, size)]
        if alike:
            del left[alike[0]]
        elif theirs["score"] > sure:
            missing.append(theirs)
    extra = [ours for ours in left if ours["score"] > sure]
    return [(one["class_id"], one["score"], one["box"]) for one in max(missing, extra, key=len)]


def assert_classes(scores, wanted, tolerance):
    assert scores.argmax() == wanted[0]["class_id"]
    for one in wanted:
        assert abs(scores[one["class_id"]] - one["score"]) <= tolerance["score"]


def assert_map(found, wanted, reference):
    tolerance = reference["tolerance"]
    assert found.shape == wanted.shape
    if reference["task"] == "semantic":
        assert (found == wanted).mean() >= tolerance["equal_pixels"]
        return
    wanted = wanted * reference.get("map_scale", 1.0)
    span = np.ptp(wanted) if reference["task"] == "depth" else 255
    assert np.abs(found - wanted).mean() / span <= tolerance["mean_abs"]


def assert_reference(data, name, device, folder, **options):
    """Runs the model of data/tasks/NAME.expected.json with its flags and `options`."""
    reference = json.loads((data / "tasks" / f"{name}.expected.json").read_text())
    task = reference["task"]
    model = Model(unpacked(data, reference, folder), **options_of(reference["flags"]) | options)
    assert call("task_name", model.info.task) == task.encode()
    engine = Engine(model, device)
    unmatched = []
    for result in reference["results"]:
        pixels = np.asarray(Image.open(data / result["image"]).convert("RGB"))
        found = observed(engine, pixels)
        if task == "classify":
            assert_classes(field(engine, "CLASS_SCORES"), result["classes"], reference["tolerance"])
        elif task in MAPS:
            wanted = np.asarray(Image.open(data / "tasks" / result["map"]))
            assert_map(field(engine, MAPS[task]), wanted, reference)
        else:
            size = pixels.shape[1::-1]
            unmatched += unmatched_detections(found, result["detections"], reference, size)
    assert len(unmatched) <= reference["tolerance"].get("unmatched", 0), unmatched

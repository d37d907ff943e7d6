"""besra probe, on trained models whose preprocessing is known."""

import json
import shutil

import pytest
from PIL import Image
from support.places import besra
from support.program import detect, write_numbered

SMALL = ["--size", "320x320"]
YUNET = "onnx/yunet-s-dynamic.onnx"
FASTEST = "darknet/yolo-fastest-1.1.cfg"
UNIT = ["--channels", "rgb", "--mean", "0,0,0", "--std", "255,255,255"]


@pytest.fixture
def probe(tmp_path):
    def run(*arguments, **options):
        return besra(
            "probe", "--device", "cpu", "--threads", 1, *arguments, cwd=tmp_path, **options
        )

    return run


def outcome(done):
    """The report, and each trial's verdict by its order, green mean and green deviation."""
    report = json.loads(done.stdout)
    trials = report["trials"]
    return report, {
        (t["channels"], round(t["mean"][1]), round(t["std"][1])): t["verdict"] for t in trials
    }


def test_it_overrules_wrong_settings(probe, data, tmp_path):
    wrong = tmp_path / "wrong.besra"
    wrong.write_text("version = 1\nmean = 0, 0, 0\nstd = 1, 1, 1\nconf = 0.4\n")
    given = ["--settings", wrong, "--channels", "rgb", "--size", "256x256", "--max-images", 16]
    given += ["--interpolation", "area"]
    done = probe("-m", data / FASTEST, data / "coco/images", *given, "--json", "--write", expect=1)
    report, verdicts = outcome(done)
    assert (verdicts["rgb", 0, 255], verdicts["rgb", 0, 1]) == ("chosen", "broken")
    assert report["settings"].splitlines() == [
        "version = 2",
        "resize = stretch",
        "channels = rgb",
        "mean = 0, 0, 0",
        "std = 255, 255, 255",
        "size = 256x256",
        "interpolation = area",
        "conf = 0.4",
    ]
    assert "std = 1," in wrong.read_text() and "std = 255" in done.stderr
    sheets = [(tmp_path / trial["sheet"]).read_bytes() for trial in report["trials"]]
    assert len(set(sheets)) == len(sheets)
    assert Image.open(tmp_path / report["trials"][0]["sheet"]).size == (1600, 960)


@pytest.mark.parametrize(
    ("model", "options", "right"),
    [(YUNET, SMALL, ("bgr", 0, 1)), (FASTEST, ["--size", "192x192"], ("rgb", 0, 255))],
)
def test_it_cannot_tell_from_a_few_pictures(probe, data, model, options, right):
    done = probe("-m", data / model, data / "images", *options, "--max-images", 3, "--json")
    report, verdicts = outcome(done)
    assert report["doubt"] and report["settings"] is None
    assert verdicts[right] == "possible" and "chosen" not in verdicts.values()
    assert len(verdicts) >= 10


def test_grey_pictures_do_not_show_the_channel_order(probe, data, tmp_path):
    (tmp_path / "grey").mkdir()
    for path in sorted((data / "coco/images").iterdir())[:16]:
        Image.open(path).convert("L").save(tmp_path / "grey" / path.name)
    report, verdicts = outcome(probe("-m", data / FASTEST, "grey", *UNIT[2:], "--json"))
    assert list(verdicts.values()) == ["possible", "possible"]
    assert "equally well" in report["doubt"]


def test_frames_of_one_scene_count_once(probe, data, tmp_path):
    dog = Image.open(data / "images/dog.jpg")
    for number in range(10):
        dog.crop((number, number, 760, 570)).save(tmp_path / f"frame{number}.jpg")
    report, _ = outcome(probe("-m", data / FASTEST, ".", *UNIT[2:], "--json"))
    assert (report["pictures"], report["repeated"]) == (1, 9) and report["doubt"]


def test_writing_the_settings(probe, spotter, tmp_path):
    write_numbered(tmp_path / "a.png", 3)
    (tmp_path / "my.names").write_text("r\ng\nb\n")
    settings = spotter.with_suffix(".besra")
    said = probe("-m", spotter, "a.png", "--write", expect=1)
    assert "Cannot tell" in said.stdout and not settings.exists()
    job = ["-m", spotter, "a.png", "--channels", "bgr", *UNIT[2:], "--write"]
    probe(*job, "--names", "my.names")
    assert detect("-m", spotter, tmp_path / "a.png")[0]["detections"][0]["label"] == "b"
    probe(*job, "--resize", "letterbox")
    assert {"resize = letterbox", "names = my.names"} < set(settings.read_text().splitlines())
    changed = settings.read_text() + "conf = 0.9\n"
    settings.write_text(changed)
    probe(*job, "--overwrite", expect=1)
    assert settings.read_text() == changed


def test_an_unknown_resize_is_never_guessed(probe, data, tmp_path):
    model = shutil.copy(data / "heads/yolo-nas-boxes-scores/model.onnx", tmp_path)
    picture = write_numbered(tmp_path / "a.png", 3)
    assert "besra probe" in besra("detect", "-m", model, picture, expect=1).stderr
    assert "Add --resize" in probe("-m", model, picture, *UNIT, "--write", expect=1).stdout
    assert not (tmp_path / "model.besra").exists()
    probe("-m", model, picture, *UNIT, "--resize", "letterbox", "--write")
    assert detect("-m", model, picture)[0]["width"] == 64


def test_sheets_replace_no_picture_and_become_no_input(probe, spotter, tmp_path):
    original = write_numbered(tmp_path / "in/a.png", 3)
    for _ in range(2):
        report, _ = outcome(probe("-m", spotter, "in", *UNIT, "--save", "in", "--json"))
        assert (report["pictures"], report["repeated"]) == (1, 0)
    (tmp_path / "in/01.jpg").unlink()
    shutil.copy(original, tmp_path / "in/01.jpg")
    probe("-m", spotter, "in", *UNIT, "--save", "in", "--overwrite", expect=1)
    assert (tmp_path / "in/01.jpg").read_bytes() == original.read_bytes()


def test_a_broken_picture_is_reported(probe, spotter, tmp_path):
    write_numbered(tmp_path / "a.png", 3)
    (tmp_path / "b.png").touch()
    done = probe("-m", spotter, "a.png", "b.png", *UNIT, expect=1)
    assert "b.png: is empty" in done.stderr and "Tried on 1 picture." in done.stdout
    assert "no picture to try" in probe("-m", spotter, "b.png", expect=1).stderr

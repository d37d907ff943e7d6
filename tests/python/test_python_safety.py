"""From Python too, nothing is lost, leaked or silently wrong."""

import io
import os
import socket
import traceback

import besra
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from support.binding import OnlyDlpack, found_in
from support.program import PICTURE, detect, write_numbered


@pytest.fixture
def detector(spotter):
    return besra.Detector(spotter, device="cpu")


def seen_in(detector, picture, **options):
    """The pixels that the network was given."""
    return detector(picture, conf=1, **options).plot()


def test_save_replaces_only_what_besra_wrote(detector, tmp_path):
    result, path = detector(PICTURE), tmp_path / "drawn.png"
    result.save(path)
    result.save(path)
    edited = write_numbered(path, 1).read_bytes()
    with pytest.raises(FileExistsError, match="overwrite"):
        result.save(path)
    assert path.read_bytes() == edited
    result.save(path, overwrite=True)
    assert_array_equal(besra.read_image(path), result.plot())


def test_save_never_replaces_its_input_or_the_model(spotter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photo = write_numbered(tmp_path / "photo.png", 1)
    weights = spotter.with_suffix(".weights").rename(tmp_path / "weights.png")
    before = photo.read_bytes(), weights.read_bytes()
    detector = besra.Detector(spotter, weights=weights.name, device="cpu")
    results = detector(photo.name), detector(Image.open(photo)), next(detector.stream(photo.name))
    monkeypatch.chdir("/")
    for result in results:
        for path in photo, weights:
            with pytest.raises(besra.ExistsError):
                result.save(path, overwrite=True)
    assert (photo.read_bytes(), weights.read_bytes()) == before


def test_alpha_is_laid_over_white_as_in_a_file(detector):
    rgba = np.random.default_rng(0).integers(0, 256, (32, 64, 4), "u1")
    image = Image.fromarray(rgba)
    for variant in image, image.convert("LA"), image.quantize(16):
        file = io.BytesIO()
        variant.save(file, "PNG")
        assert_array_equal(seen_in(detector, variant), besra.read_image(file.getvalue()))
        assert_array_equal(seen_in(detector, Image.open(file)), besra.read_image(file.getvalue()))
    for array in rgba, rgba.transpose(2, 0, 1), OnlyDlpack(rgba):
        assert_array_equal(seen_in(detector, array), seen_in(detector, image))
    bgra = rgba[..., [2, 1, 0, 3]]
    assert_array_equal(seen_in(detector, bgra, pixels="bgr"), seen_in(detector, image))
    assert_array_equal(seen_in(detector, bgra, pixels="bgrx"), rgba[..., :3])


def test_what_is_transparent_is_not_detected(detector):
    rgba = np.dstack([PICTURE, np.full(PICTURE.shape[:2], 255, "u1")])
    rgba[:, :320, 3] = 0
    shown = PICTURE.copy()
    shown[:, :320] = 255
    assert found_in(detector(rgba)) == found_in(detector(shown)) != found_in(detector(PICTURE))


def test_a_sliver_of_16_bits_needs_its_range(detector, spotter, tmp_path):
    samples = np.arange(0, 4096, 2, "u2").reshape(32, 64)
    path = tmp_path / "deep.png"
    Image.fromarray(samples).save(path)
    ranged = besra.Detector(spotter, device="cpu", sample_range="0,4095")
    for picture in samples, samples.astype(">u2"), Image.fromarray(samples), Image.open(path), path:
        for call in detector, lambda one: detector([one] * 2):
            with pytest.raises(besra.BesraError, match="sample_range"):
                call(picture)
        for found in seen_in(detector, picture, sample_range=(0, 4095)), seen_in(ranged, picture):
            assert np.abs(found[..., 0] - samples / 4095 * 255).max() <= 1
    assert next(ranged.stream(tmp_path / "deep.png")).width == 64


@pytest.mark.parametrize("name", ["12-bits-in-16.png", "thermal.png", "black-under-alpha.png"])
def test_a_pil_image_gives_what_its_file_does(detector, data, name):
    def outcome(picture, **options):
        try:
            return seen_in(detector, picture, **options).tobytes()
        except besra.BesraError as error:
            return type(error)

    path = data / "faults" / name
    assert outcome(Image.open(path)) == outcome(path)
    assert outcome(Image.open(path), sample_range="auto") == outcome(path, sample_range="auto")
    assert isinstance(outcome(path, sample_range="auto"), bytes)


@pytest.mark.parametrize("orientation", [3, 6])
def test_a_pil_tiff_is_turned_once(detector, tmp_path, orientation):
    pixels = np.random.default_rng(0).integers(0, 256, (32, 64, 3), "u1")
    Image.fromarray(pixels).save(tmp_path / "a.tif", tiffinfo={0x0112: orientation})
    upright = seen_in(detector, tmp_path / "a.tif")
    assert np.array_equal(seen_in(detector, Image.open(tmp_path / "a.tif")), upright)


@pytest.mark.parametrize(
    "form", ["http://user:{}@{}/a.jpg", "rtsp://{1}/live?jwt={0}", "user:{}@{}/live"]
)
def test_no_secret_is_shown(detector, spotter, form, monkeypatch, recwarn, capsys):
    monkeypatch.setenv("no_proxy", "*")
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        address = form.format("hunter" + "2", f"127.0.0.1:{refusing.getsockname()[1]}")
        for call in (
            besra.read_image,
            besra.Detector,
            lambda one: besra.Detector(spotter, weights=one),
            lambda one: besra.evaluate(detector, labels=one),
            detector,
            lambda one: detector([one]),
            lambda one: next(detector.stream(one, reconnect=0)),
            lambda one: next(detector.stream(iter([one]), orientation=1)),
        ):
            with pytest.raises(besra.BesraError) as caught:
                call(address)
            said = "".join(traceback.format_exception(caught.type, caught.value, caught.tb))
            assert "hunter2" not in said and "127.0.0.1" in said
    assert "hunter2" not in str([capsys.readouterr(), *map(str, recwarn)])


def test_names_stay_text_and_stay_apart(spotter, tmp_path):
    detector = besra.Detector(spotter, device="cpu", names=["\x1b[2Jred", "green", "blue"])
    for name in b"a\xe8\x1b[31m.png", b"a\xe9\x1b[31m.png":
        write_numbered(tmp_path / "photos" / os.fsdecode(name), 1)
    results = list(detector.stream(tmp_path / "photos"))
    sources = [line["source"] for line in detect("-m", spotter, tmp_path / "photos")]
    assert [one.to_dict()["source"] for one in results] == sources and len(set(sources)) == 2
    assert results[0].labels == ["\x1b[2Jred"] and os.path.exists(results[0].source)
    with pytest.raises(besra.FileError) as caught:
        detector(results[0].source + "x")
    assert (repr(results[0]) + str(caught.value)).isprintable()

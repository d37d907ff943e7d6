"""Writes small seeds for each fuzz target, fuzz_NAME, into FOLDER/NAME/.

python3 tests/fuzz/seeds.py FOLDER
"""

import io
import sys
import tempfile
from pathlib import Path

import numpy as np

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS), str(TESTS / "networks")]

SEEDS = {}


def seeds(function):
    """Registers a function, named as its target, that takes an empty folder and yields bytes."""
    SEEDS[function.__name__] = function
    return function


@seeds
def darknet(folder):
    from support.models import write_spotter

    cfg = write_spotter(folder, 32, 16)
    yield cfg.read_bytes() + b"\0" + cfg.with_suffix(".weights").read_bytes()
    layers = [
        "[convolutional]\nbatch_normalize=1\nfilters=12\nsize=3\npad=1\nactivation=mish",
        "[maxpool]\nsize=2\nstride=2\n[upsample]\nstride=2\n[shortcut]\nfrom=-3",
        "[route]\nlayers=-1,0\ngroups=2\ngroup_id=1\n[reorg]\nstride=1",
        "[region]\nclasses=1\nnum=2\nanchors=1,1,2,2\nsoftmax=1\n",
    ]
    yield "\n".join(["[net]\nwidth=8\nheight=8\nchannels=3", *layers]).encode()


@seeds
def tracks(folder):
    yield "".join(f"{i},-1,10,{3 * i},9.5,12,0.9,-1\n" for i in range(1, 9)).encode()
    found = '"detections":[{"box":[10,%d,20,%d],"score":0.9,"class_id":%d,"label":"a"}]}\n'
    line = '{"source":"a","frame":%d,"time":0.%d,"width":99,"height":99,' + found
    yield "".join(line % (i, i, 3 * i, 3 * i + 12, i % 2) for i in range(8)).encode()
    yield b'{"gate": [[0, 9.5], [64, 9]], "yard": [[0, 0], [99, 0], [0, 99]]}'


@seeds
def caffe(folder):
    from caffe_files import caffemodel
    from support.caffe_cases import CASES, OLD_SYNTAX, small_ssd

    for case in [*CASES.values(), small_ssd()]:
        yield case.text.encode() + b"\0" + caffemodel(case.blobs)
    yield OLD_SYNTAX.text.encode() + b"\0" + caffemodel(OLD_SYNTAX.blobs, is_old=True)


@seeds
def tflite(folder):
    from support.lite_files import classifier, every_operator, small_ssd, sparse_sum

    yield from (small_ssd(), small_ssd(use_regular_nms=True), sparse_sum(), *every_operator())
    g, output = classifier(dtype="u1", scale=1 / 128, zero=128)
    g.describe([1, 2, 3], [50], "labels.txt")
    yield g.file([output], {"labels.txt": "red\ngreen\nblue" + "".join(map(str, range(99)))}, 9)
    metadata = {"task": "classify", "kpt_shape": [1, 2], "names": {0: "a", 1: "b", 2: "a"}}
    yield g.file([output], {"temp_meta.txt": repr(metadata)}, 9)


@seeds
def onnx(folder):
    from support.onnx_cases import CASES
    from support.onnx_detectors import with_nms, yolov8

    yield from (case.file() for case in CASES)
    yield yolov8(metadata={"task": "detect", "stride": "32", "names": "{0: 'a', 3: '\\u00e9'}"})
    yield with_nms()


@seeds
def tensorflow(folder):
    from support.frozen_ssd import Ssd

    ssd = Ssd()
    ssd.frozen()
    yield ssd.g.binary()
    yield Ssd().bare().text().encode()
    yield b"item { id: 1 name: 'a' display_name: \"b\\303\\251\" }\nitem { id: 3 name: 'c' }\n"


@seeds
def safetensors(folder):
    from support.detr import write_detr

    tensors = {"weight": np.ones((2, 3)), "bias": np.ones(2)}
    whole = (write_detr(folder, tensors) / "model.safetensors").read_bytes()
    yield whole
    yield whole.replace(b'"F32", "shape": [2]', b'"F16", "shape": [4]')


@seeds
def json(folder):
    yield rb'{"a": [1, -2.5e3, true, null, NaN, {"b": "\u00e9\ud83d\udc26\n"}], "c": {}}'


@seeds
def yaml(folder):
    from support.onnx_detectors import PADDLE_CONFIG

    yield PADDLE_CONFIG.encode()
    yield b"---\na: !!tuple\n  - - {b: [1, 'it''s',\n  2], c: ~}\n  - d: true # note\n"


@seeds
def npy(folder):
    arrays = [np.ones((2, 4), "f4"), np.ones((2, 3), "f8", order="F"), np.ones(3, ">i8")]
    for array, version in zip(arrays, [(1, 0), (2, 0), (3, 0)]):
        file = io.BytesIO()
        np.lib.format.write_array(file, array, version)
        yield file.getvalue()


@seeds
def settings(folder):
    yield b"version = 1\nhead = ssd # SSD\nsize = 32x24\nresize = stretch\nchannels = 'bgr'\n"
    yield b"version=1\r\nmean = [1, 2, 3]\nstd = 4 5 6\npad = 0\nanchors = 1,2\nnames = a.txt"


@seeds
def names(folder):
    yield "\ufeffcat\r\n\r\nd\u00f6g\r\n  bird ".encode()
    yield b"item { id: 1 name: 'a' }\nitem { id: 3 name: 'c' }\n"


@seeds
def calibration(folder):
    head = (
        b"besra-calibration 1\nmodel a%20b.cfg\nweights 683383906f051e06\npixels rgb mean 0,0,0\n"
    )
    yield head + b"# A comment\nint8 0.016855314 layer1.conv\nfloat 3.9e-2 %2Fa%zz\nend\n"
    yield head.replace(b" 1", b" 2") + b"cpu 0.02 a 0.01 -128\ngpu 1 %00 2e-3 7\nend\n"


@seeds
def tuning(folder):
    yield b"besra-tuning 1\nwgmma_64x64_1/patch/roomy 1\nmma_64x32_1 12\nmax_pool_2x2 1\n"


@seeds
def jpeg_scan(folder):
    from support.picture_files import photo, saved

    yield saved(photo(64, 64), "JPEG", quality=30)
    yield saved(photo(72, 66), "JPEG", quality=90, optimize=True, subsampling=0)
    # One restart interval, of all 16 MCUs.
    yield saved(photo(64, 64), "JPEG").replace(b"\xff\xda", b"\xff\xdd\0\4\0\x10\xff\xda", 1)


@seeds
def picture(folder):
    from PIL import Image, ImageCms
    from support.picture_files import photo, png16, saved, tiff

    pixels = photo(12, 8)
    frames = {"save_all": True, "append_images": [Image.fromarray(pixels[::-1])]}
    yield from (saved(pixels, kind) for kind in ("JPEG", "PNG", "WEBP", "BMP", "GIF", "PPM"))
    yield from (saved(pixels, kind, **frames) for kind in ("PNG", "WEBP", "GIF", "TIFF"))
    yield saved(pixels, "JPEG", progressive=True)
    yield saved(pixels, "TIFF", compression="tiff_adobe_deflate")
    yield png16(pixels * np.uint16(16), sBIT=b"\x0c" * 3)
    yield tiff(np.float32(pixels / 255), ">", planar=True, tile=16)
    yield b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 2\nMAXVAL 255\nTUPLTYPE GRAYSCALE_ALPHA\nENDHDR\nab"
    yield ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def write_seeds(target, folder):
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for number, seed in enumerate(SEEDS[target](Path(scratch))):
            (folder / str(number)).write_bytes(seed)


if __name__ == "__main__":
    for name in SEEDS:
        write_seeds(name, Path(sys.argv[1], name))

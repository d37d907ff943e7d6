"""Layers that the CPU runs together, and the number of threads, change no bit."""

import ctypes

import numpy as np
import pytest
from support.engine import Engine, Model


def random_light_cfg(random):
    """Layers that are bound by memory, on maps too large for a cache."""
    width, height = random.integers(150, 230, 2)
    sections, channels = [f"[net]\nwidth={width}\nheight={height}\nchannels=3\n"], 3

    def conv(filters, size, stride=1, groups=1):
        activation = random.choice(["leaky", "linear", "swish", "relu"])
        keys = f"size={size}\nstride={stride}\ngroups={groups}\npad={random.choice([0, 1, 1])}"
        sections.append(f"[convolutional]\nfilters={filters}\n{keys}\nactivation={activation}\n")
        return filters

    channels = conv(random.integers(8, 40), random.choice([3, 6]), random.choice([1, 2]))
    for kind in random.integers(0, 5, 7):
        if kind == 0:
            sections.append(
                f"[maxpool]\nsize={random.integers(2, 4)}\nstride={random.integers(1, 3)}\n"
            )
        elif kind == 1:
            conv(channels, random.choice([3, 3, 5]), random.choice([1, 1, 2]), channels)
        elif kind == 2:
            conv(random.integers(20, 70), 1), conv(channels, 1)
            sections.append("[shortcut]\nfrom=-3\nactivation=linear\n")
        elif kind == 3:
            conv(16, 1), conv(16, 1)
            sections.append("[route]\nlayers=-3,-1\n")
            channels += 16
        else:
            channels = conv(random.integers(4, 70), 1)
    return "".join(sections), len(sections) - 1


def is_chained(engine):
    return any(layer.kernel.endswith(b"_chained") for layer in engine.layers())


def test_chains_give_the_bits_of_single_layers(tmp_path):
    chained = 0
    for seed in range(12):
        random = np.random.default_rng(seed)
        text, count = random_light_cfg(random)
        (tmp_path / "light.cfg").write_text(text)
        model, batch = Model(tmp_path / "light.cfg", random_weights=1), 1 + seed % 2
        # A convolution that reads a shortcut's sum is left to be fused with it.
        kinds = text.split("[")[2:] + [""]
        kept = [i for i in range(count) if not kinds[i + 1].startswith("shortcut")]
        names = (ctypes.c_char_p * len(kept))(*(b"%d" % i for i in kept))
        apart = Engine(
            model, batch=batch, outputs=np.frombuffer(names, "u1"), output_count=len(kept)
        )
        assert not is_chained(apart)
        x = random.random((batch, 3, apart.info.height, apart.info.width), "f4")
        expected = apart.run(x)[-1]
        assert expected.std() > 0
        for threads in 1, 2, 7:
            engine = Engine(model, batch=batch, threads=threads)
            chained += is_chained(engine)
            np.testing.assert_array_equal(engine.run(x)[0], expected, f"seed {seed}")
    assert chained > 24


@pytest.mark.parametrize(
    "name",
    ["darknet/yolo-fastest-1.1.cfg", "onnx/yolov5n-fp16.onnx", "onnx/yolo11n-320-int8.onnx"],
)
def test_threads_change_no_bit(data, name):
    model = Model(data / name)
    picture = np.random.default_rng(0).integers(0, 256, (300, 400, 3), "u1")
    alone, *others = (
        Engine(model, threads=threads).set(score_threshold=0.001).detect(picture)[0]
        for threads in (1, 2, 5, 16)
    )
    assert len(alone) > 0
    assert all(other.tobytes() == alone.tobytes() for other in others)

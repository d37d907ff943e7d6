"""A quantised TFLite file runs in INT8 by its own scales and zero points."""

import numpy as np
import pytest
from support.engine import Engine, Model, shaped_for
from support.lite_files import Lite


@pytest.mark.parametrize("dtype, zeros", [("i1", (-20, 33)), ("u1", (108, 161))])
def test_levels_are_the_files_own(tmp_path, dtype, zeros):
    random, limits, g = np.random.default_rng(0), np.iinfo(dtype), Lite()
    shape, scales = (1, 5, 6, 96), (0.02, 0.0913)
    weights = random.integers(-127, 128, (2, 96, 1, 1, 96)).astype("i1")
    weights[..., 0] = 127
    x = g.input(shape, dtype, scale=scales[0], zero=zeros[0])
    inner = g.tensor(shape, dtype, scale=scales[1], zero=zeros[1])
    g.conv(x, g.constant(weights[0], scale=0.003), inner)
    output = g.conv(inner, g.constant(weights[1], scale=0.003), g.tensor(shape, dtype, scale=1))
    (tmp_path / "model.tflite").write_bytes(g.file([output]))

    levels = random.integers(limits.min, limits.max + 1, shape).astype(dtype)
    first, second = weights[:, :, 0, 0].transpose(0, 2, 1) * 0.003
    steps = np.rint((levels.astype("f8") - zeros[0]) * scales[0] @ first / scales[1])
    expected = steps.clip(limits.min - zeros[1], limits.max - zeros[1]) * scales[1] @ second
    model = Model(tmp_path / "model.tflite")
    engine = Engine(model, precision="PRECISION_INT8", **shaped_for(levels))
    assert engine.info.int8_flops == engine.info.flops
    if dtype == "u1":  # The output's range starts at 0, which stands for a ReLU.
        expected = expected.clip(0, 255)
    np.testing.assert_allclose(engine.run(levels)[0], expected, 1e-5, 1e-4)

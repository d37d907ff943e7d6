"""Full-size networks against PyTorch."""

import functools

import pytest
import torch
from darknet_torch import Darknet
from support.engine import Model
from support.models import relative_error


@functools.cache
def reference(cfg, folder):
    """Weights, two inputs, and the heads' inputs for them."""
    module, weights = Darknet(cfg).eval(), folder / f"{cfg.stem}.weights"
    info = Model(cfg, random_weights=1).info
    generator = torch.Generator().manual_seed(1)
    coarse = torch.rand(2, 3, 20, 20, generator=generator)
    pictures = torch.nn.functional.interpolate(coarse, (info.height, info.width), mode="bilinear")
    pictures = 0.7 * pictures + 0.3 * torch.rand(pictures.shape, generator=generator)
    module.seed(pictures, weights)
    with torch.no_grad():
        return weights, pictures.numpy(), [head.numpy() for head in module(pictures)]


@pytest.mark.parametrize("name", ["yolov4", "yolov4-csp", "yolov7"])
def test_heads(data, target, tmp_path_factory, name):
    if target.kernels == "portable" and name != "yolov7":
        pytest.skip("the portable kernels are slow, so they run one large network")
    cfg = data / f"darknet/cfg/{name}.cfg"
    weights, pictures, expected = reference(cfg, tmp_path_factory.getbasetemp())
    found = target.engine(Model(cfg, weights_path=weights)).run(pictures[:1])
    for got, want in zip(found, expected, strict=True):
        assert relative_error(want[1], want[0]) > 0.1, "the output must depend on the input"
        assert relative_error(got[0], want[0]) < target.within(1e-4, 5e-3)

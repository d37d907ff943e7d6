"""A Darknet cfg as a PyTorch module: the peer of the benchmarks, and the oracle of the peer tests.

It covers the layers of YOLOv3 to YOLOv7, and gives the input of each head.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

Section = dict[str, str]
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda x: x,
    "leaky": lambda x: functional.leaky_relu(x, 0.1),
    "relu": functional.relu,
    "mish": functional.mish,
    "swish": functional.silu,
    "logistic": torch.sigmoid,
}


def read_cfg(path: Path) -> list[Section]:
    sections: list[Section] = []
    for raw in path.read_text().splitlines():
        line = raw.split("#")[0].replace(" ", "")
        if line.startswith("["):
            sections.append({"type": line.strip("[]")})
        elif line:
            key, value = line.split("=", 1)
            sections[-1].setdefault(key, value)
    return sections


def sources(section: Section, key: str, index: int) -> list[int]:
    return [n if n >= 0 else index + n for n in map(int, section[key].split(","))]


def max_pool(x: Tensor, size: int, stride: int) -> Tensor:
    if size % 2:
        return functional.max_pool2d(x, size, stride, size // 2)
    if size != stride:
        x = functional.pad(x, ((size - 1) // 2, size // 2) * 2, value=-float("inf"))
    return functional.max_pool2d(x, size, stride, ceil_mode=size == stride)


class Darknet(nn.Module):  # type: ignore[misc,unused-ignore]
    """Batch norm is taken as folded into each convolution's weights and bias."""

    def __init__(self, cfg: Path) -> None:
        super().__init__()
        net, *self.sections = read_cfg(cfg)
        self.convs = nn.ModuleDict()
        self.widths: list[int] = []
        width = int(net["channels"])
        for index, section in enumerate(self.sections):
            if section["type"] == "convolutional":
                size, filters = int(section["size"]), int(section["filters"])
                self.convs[str(index)] = nn.Conv2d(
                    width,
                    filters,
                    size,
                    int(section.get("stride", 1)),
                    size // 2 * int(section.get("pad", 0)),
                    groups=int(section.get("groups", 1)),
                )
                width = filters
            elif section["type"] == "route":
                parts = sources(section, "layers", index)
                width = sum(self.widths[i] for i in parts) // int(section.get("groups", 1))
            self.widths.append(width)

    def route(self, section: Section, index: int, outputs: list[Tensor]) -> Tensor:
        groups, group = int(section.get("groups", 1)), int(section.get("group_id", 0))
        parts = []
        for source in sources(section, "layers", index):
            width = self.widths[source] // groups
            parts.append(
                outputs[source][:, group * width : (group + 1) * width]
                if groups > 1
                else outputs[source]
            )
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]

    def forward(self, x: Tensor) -> list[Tensor]:
        outputs: list[Tensor] = []
        heads = []
        for index, section in enumerate(self.sections):
            kind = section["type"]
            if kind == "convolutional":
                x = ACTIVATIONS[section["activation"]](self.convs[str(index)](x))
            elif kind == "route":
                x = self.route(section, index, outputs)
            elif kind == "shortcut":
                x = ACTIVATIONS[section["activation"]](
                    x + outputs[sources(section, "from", index)[0]]
                )
            elif kind == "maxpool":
                x = max_pool(x, int(section["size"]), int(section["stride"]))
            elif kind == "upsample":
                x = functional.interpolate(x, scale_factor=int(section["stride"]))
            elif kind == "yolo":
                heads.append(x)
            elif kind != "dropout":
                raise ValueError(f"layer {index}: [{kind}] is not covered")
            outputs.append(x)
        return heads

    def seed(self, sample: Tensor, weights_path: Path | None = None) -> None:
        """Makes up weights, with batch norms that have the sample's own statistics. Each layer's
        output then varies with the input, however deep it lies. Larger gains would amplify the
        rounding of any FP16 run, PyTorch's too, up to the tests' tolerance."""
        generator = torch.Generator().manual_seed(0)
        stored: list[Tensor] = []

        def uniform(count: int, low: float, high: float) -> Tensor:
            return low + (high - low) * torch.rand(count, generator=generator)

        def fill(index: int, conv: nn.Conv2d, x: Tensor) -> None:
            kernel = torch.randn(conv.weight.shape, generator=generator)
            kernel -= kernel.mean((1, 2, 3), keepdim=True)
            kernel /= kernel[0].numel() ** 0.5
            shift, scale = uniform(len(kernel), 0.8, 1.8), torch.ones(len(kernel))
            stored.append(shift.clone())
            if self.sections[index].get("batch_normalize") == "1":
                raw = functional.conv2d(x, kernel, None, conv.stride, conv.padding, 1, conv.groups)
                mean, variance = raw.mean((0, 2, 3)), raw.var((0, 2, 3))
                is_branch = self.sections[index + 1]["type"] == "shortcut"
                gain = uniform(len(kernel), 0.3, 0.6) * (0.3 if is_branch else 1)
                stored.extend([gain, mean, variance])
                scale = gain / (variance + 1e-5).sqrt()
                shift -= mean * scale
            stored.append(kernel)
            conv.weight.data = kernel * scale[:, None, None, None]
            conv.bias = nn.Parameter(shift)

        indices = {conv: int(index) for index, conv in self.convs.items()}
        hooks = [
            conv.register_forward_pre_hook(lambda conv, given: fill(indices[conv], conv, given[0]))
            for conv in indices
        ]
        with torch.no_grad():
            self(sample)
        for hook in hooks:
            hook.remove()
        if weights_path:
            header = np.array([0, 2, 5, 0, 0], "i4").tobytes()
            weights_path.write_bytes(header + b"".join(part.numpy().tobytes() for part in stored))

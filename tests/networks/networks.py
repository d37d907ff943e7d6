"""Detectors in PyTorch with seeded weights, and their export to ONNX."""

import warnings
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import Tensor, nn

CLASSES, BINS = 80, 16


def seeded(model: nn.Module, sample: Any) -> nn.Module:
    """Gives batch norms the sample's own statistics, so that the output depends on the input."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1
            nn.init.uniform_(module.weight, 0.3, 0.6)
            nn.init.uniform_(module.bias, 0.5, 1)
    model.eval()
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.train()
    with torch.no_grad():
        model(sample)
    return model.eval()


def export(model: nn.Module, sample: Any, path: Path, **options: Any) -> Path:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            sample if isinstance(sample, tuple) else (sample,),
            path,
            **{"opset_version": 17, "dynamo": False, **options},
        )
    return path


def conv(channels: int, filters: int, size: int = 1, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(channels, filters, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(filters), nn.SiLU())


class SplitBlock(nn.Module):
    """Half of the channels go through a chain of blocks, and every stage is joined at the end."""

    def __init__(self, channels: int, filters: int, depth: int, adds: bool) -> None:
        super().__init__()
        part = filters // 2
        self.first, self.last = conv(channels, filters), conv((2 + depth) * part, filters)
        self.blocks = nn.ModuleList(
            nn.Sequential(conv(part, part, 3), conv(part, part, 3)) for _ in range(depth)
        )
        self.adds = adds

    def forward(self, x: Tensor) -> Any:
        halves = self.first(x).chunk(2, 1)
        parts = [halves[0], halves[1]]
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]) if self.adds else block(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Pyramid(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.last = conv(channels, channels // 2), conv(2 * channels, channels)

    def forward(self, x: Tensor) -> Any:
        parts = [self.first(x)]
        for _ in range(3):
            parts.append(nn.functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.last(torch.cat(parts, 1))


class YoloV8(nn.Module):
    """A width of 32 gives the shapes of YOLOv8-s. Its output is [B, 4 + classes, cells]."""

    points: Tensor
    strides: Tensor

    def __init__(self, width: int, side: int) -> None:
        super().__init__()
        w = width

        def stage(channels: int, depth: int) -> list[nn.Module]:
            return [
                conv(channels, 2 * channels, 3, 2),
                SplitBlock(2 * channels, 2 * channels, depth, True),
            ]

        def branch(channels: int, hidden: int, fields: int) -> nn.Module:
            return nn.Sequential(
                conv(channels, hidden, 3), conv(hidden, hidden, 3), nn.Conv2d(hidden, fields, 1)
            )

        self.fine = nn.Sequential(conv(3, w, 3, 2), *stage(w, 1), *stage(2 * w, 2))
        self.middle = nn.Sequential(*stage(4 * w, 2))
        self.coarse = nn.Sequential(*stage(8 * w, 1), Pyramid(16 * w))
        joins = [(24, 8), (12, 4), (12, 8), (24, 16)]
        self.neck = nn.ModuleList(SplitBlock(a * w, b * w, 1, False) for a, b in joins)
        self.down = nn.ModuleList(conv(n * w, n * w, 3, 2) for n in (4, 8))
        self.boxes = nn.ModuleList(branch(n * w, 4 * BINS, 4 * BINS) for n in (4, 8, 16))
        self.classes = nn.ModuleList(
            branch(n * w, max(4 * w, CLASSES), CLASSES) for n in (4, 8, 16)
        )
        for level in self.classes:
            nn.init.constant_(list(level.parameters())[-1], -2.0)
        self.mean = nn.Conv2d(BINS, 1, 1, bias=False)
        self.mean.weight.data = torch.arange(float(BINS)).view(1, BINS, 1, 1)
        cells = [
            (x + 0.5, y + 0.5, s)
            for s in (8, 16, 32)
            for y in range(side // s)
            for x in range(side // s)
        ]
        self.register_buffer("points", torch.tensor(cells).T[None, :2].clone())
        self.register_buffer("strides", torch.tensor(cells).T[None, 2:].clone())

    def corners_and_scores(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        def join(low: Tensor, high: Tensor) -> Tensor:
            return torch.cat([nn.functional.interpolate(low, scale_factor=2.0), high], 1)

        fine = self.fine(x)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = self.neck[0](join(coarse, middle))
        maps = [self.neck[1](join(middle, fine))]
        for down, block, other in zip(self.down, [self.neck[2], self.neck[3]], [middle, coarse]):
            maps.append(block(torch.cat([down(maps[-1]), other], 1)))
        levels = [
            torch.cat([box(m), kind(m)], 1).flatten(2)
            for box, kind, m in zip(self.boxes, self.classes, maps)
        ]
        fields = torch.cat(levels, 2).split([4 * BINS, CLASSES], 1)
        bins = fields[0].reshape(x.shape[0], 4, BINS, -1).transpose(1, 2).softmax(1)
        sides = self.mean(bins).reshape(x.shape[0], 4, -1).chunk(2, 1)
        return self.points - sides[0], self.points + sides[1], fields[1].sigmoid()

    def forward(self, x: Tensor) -> Tensor:
        low, high, scores = self.corners_and_scores(x)
        return torch.cat([torch.cat([(low + high) / 2, high - low], 1) * self.strides, scores], 1)


class RetinaHeads(nn.Module):
    """torchvision's RetinaNet-R50 without its transform and its NMS: logits, then offsets."""

    def __init__(self, classes: int = CLASSES) -> None:
        super().__init__()
        self.whole = torchvision.models.detection.retinanet_resnet50_fpn(
            weights_backbone=None, num_classes=classes
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.whole.head(list(self.whole.backbone(x).values()))
        return outputs["cls_logits"], outputs["bbox_regression"]

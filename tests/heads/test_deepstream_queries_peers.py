"""Transformers' detectors with the last nodes that DeepStream-Yolo's exporters add."""

import functools

import pytest
import torch
import torchvision
from networks import export
from support.engine import Model
from support.toy_heads import CLASSES, HEIGHT, SIDES, UNIT, WIDTH, best_class, check
from torch import nn

QUERIES, DEPTH = 80, 16
TO_CORNERS = torch.tensor([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])


class Queries(nn.Module):
    """It picks its queries with TopK and lets them attend, as RT-DETR does."""

    def __init__(self, finish):
        super().__init__()
        torch.manual_seed(0)
        self.stem, self.finish = nn.Conv2d(3, DEPTH, 4, 4), finish
        self.boxes, self.classes = nn.Linear(DEPTH, 4), nn.Linear(DEPTH, CLASSES)
        self.requires_grad_(False)

    def heads(self, x):
        tokens = 4 * self.stem(x - 0.5).flatten(2).transpose(1, 2)
        order = tokens[..., 0].topk(QUERIES).indices
        queries = tokens.gather(1, order[..., None].expand(-1, -1, DEPTH))
        queries = queries + (queries @ queries.transpose(1, 2)).softmax(2) @ queries
        return self.boxes(queries).sigmoid(), self.classes(queries)

    def forward(self, x):
        return self.finish(*self.heads(x))


def as_rows(boxes, logits, sides=SIDES):
    scores, labels = logits.sigmoid().max(2, keepdim=True)
    return torch.cat([boxes @ TO_CORNERS * sides.repeat(2), scores, labels.float()], 2)


def as_three_outputs(boxes, logits):
    boxes = boxes.clone()
    boxes[:, :, [0, 2]] *= WIDTH
    boxes[:, :, [1, 3]] *= HEIGHT
    scores, labels = logits.max(2, keepdim=True)
    return boxes, scores, labels.float()


@pytest.mark.parametrize("finish", [as_rows, as_three_outputs])
def test_rt_detr(device, tmp_path, finish):
    network = Queries(finish)
    boxes, logits = network.heads(UNIT)
    boxes = torchvision.ops.box_convert(boxes[0], "cxcywh", "xyxy") * SIDES.repeat(2)
    path = export(network, UNIT, tmp_path / "m.onnx")
    check(device, path, "rt-detr", boxes, best_class(logits[0].sigmoid()), 1)


def test_boxes_in_other_units_are_refused(tmp_path):
    network = Queries(functools.partial(as_rows, sides=2 * SIDES))
    assert not Model(export(network, UNIT, tmp_path / "m.onnx")).info.head


def test_a_detr_that_samples_in_its_encoder_is_not_taken_for_rt_detr(tmp_path):
    class Deformable(Queries):
        def heads(self, x):
            places = x[:, :2].permute(0, 2, 3, 1)
            return super().heads(nn.functional.grid_sample(x, places, align_corners=False))

    def head_of(kind):
        return Model(export(kind(as_rows), UNIT, tmp_path / "m.onnx")).info.head

    assert head_of(Queries).startswith(b"rt-detr")
    assert head_of(Deformable) is None

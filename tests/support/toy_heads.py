"""Heads on a network of one layer, for writing an export's last nodes in PyTorch."""

import torch
from torch import nn

from support.engine import Engine, Model
from support.pictures import after_nms, assert_same_boxes, picture

HEIGHT, WIDTH, CLASSES = 128, 192, 5
PIXELS, UNIT = picture(HEIGHT, WIDTH)
SIDES = torch.tensor([WIDTH, HEIGHT])
IMAGENET = (UNIT - torch.tensor([[[0.485]], [[0.456]], [[0.406]]])) / torch.tensor(
    [[[0.229]], [[0.224]], [[0.225]]]
)


class Toy(nn.Module):
    """For each stride, a map of each of so many fields. `finish` turns the list of levels into the
    outputs. A level is a tuple of maps, or with one number of fields the map itself."""

    def __init__(self, fields, strides, finish, gain=4):
        super().__init__()
        torch.manual_seed(0)
        self.strides, self.finish, self.is_single = strides, finish, isinstance(fields, int)
        counts = [fields] if self.is_single else fields
        self.levels = nn.ModuleList(
            nn.ModuleList(nn.Conv2d(3, count, 3, padding=1) for count in counts) for _ in strides
        )
        self.requires_grad_(False)
        for convs in self.levels:
            for conv in convs:
                conv.weight -= conv.weight.mean((2, 3), keepdim=True)
                conv.weight *= gain

    def maps(self, x):
        levels = []
        for convs, stride in zip(self.levels, self.strides):
            pooled = nn.functional.avg_pool2d(x, stride)
            maps = tuple(conv(pooled) for conv in convs)
            levels.append(maps[0] if self.is_single else maps)
        return levels

    def forward(self, x):
        return self.finish(self.maps(x))


def rows(x, anchors=1):
    return x.flatten(2).transpose(1, 2).reshape(1, -1, x.shape[1] // anchors)


def cells(stride):
    lines, columns = torch.arange(HEIGHT // stride), torch.arange(WIDTH // stride)
    return torch.cartesian_prod(lines, columns).flip(1)


def corners(centres, sizes):
    return torch.cat([centres - sizes / 2, centres + sizes / 2], -1)


def best_class(scores):
    return scores * (scores == scores.amax(1, keepdim=True))


def check(device, path, kind, boxes, scores, iou, **options):
    """Returns the engine, and what it found."""
    model = Model(path, **options)
    assert model.info.head, model.info.head_problem
    assert model.info.head.decode().split(":")[0] == kind
    threshold = float(scores.flatten().topk(60).values[-1])
    engine = Engine(model, device).set(score_threshold=threshold)
    (found,) = engine.detect(PIXELS)
    assert_same_boxes(found, after_nms(boxes, scores, threshold, iou, (HEIGHT, WIDTH)))
    return engine, found

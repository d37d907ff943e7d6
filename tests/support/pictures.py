"""Pictures and expected boxes for networks written in PyTorch."""

import torch
import torchvision
from torch import nn

from support.boxes import rows_of, unmatched


def picture(height, width, seed=0):
    """Bytes for Besra, and the same in 0..1 for PyTorch."""
    generator = torch.Generator().manual_seed(seed)
    smooth = nn.functional.interpolate(
        torch.rand(1, 3, 9, 9, generator=generator), (height, width), mode="bilinear"
    )
    pixels = (200 * smooth + 55 * torch.rand(smooth.shape, generator=generator)).byte()
    return pixels[0].permute(1, 2, 0).numpy(), pixels / 255


def assert_same_boxes(found, wanted, least=3):
    """The best few on either side; further down, near-ties decide NMS."""
    above = sorted(row[1] for row in wanted)[-least - 1]
    assert unmatched(wanted, rows_of(found), above, 0.02, 0.97) == []
    assert unmatched(rows_of(found), wanted, above + 0.02, 0.02, 0.97) == []


def after_nms(boxes, scores, threshold, iou, size):
    rows, classes = torch.nonzero(scores > threshold, as_tuple=True)
    kept = torchvision.ops.batched_nms(boxes[rows], scores[rows, classes], classes, iou)
    clipped = torchvision.ops.clip_boxes_to_image(boxes[rows], size)
    return torch.cat([classes[:, None], scores[rows, classes, None], clipped], 1)[kept].tolist()

"""The transformers library's detectors with seeded weights, and the forms of their exports."""

from typing import Any

import torch
import transformers
from torch import Tensor, nn


def rt_detr_r18(version: str = "", **options: Any) -> Any:
    backbone = transformers.RTDetrResNetConfig(
        depths=[2, 2, 2, 2],
        hidden_sizes=[64, 128, 256, 512],
        layer_type="basic",
        out_indices=[2, 3, 4],
    )
    usual = {"encoder_in_channels": [128, 256, 512], "hidden_expansion": 0.5, "decoder_layers": 3}
    config = getattr(transformers, f"RTDetr{version}Config")
    return config(backbone_config=backbone, **{"num_labels": 80, **usual, **options})


def d_fine_nano(**options: Any) -> Any:
    backbone = transformers.HGNetV2Config(
        stem_channels=[3, 16, 16],
        stage_in_channels=[16, 64, 256, 512],
        stage_mid_channels=[16, 32, 64, 128],
        stage_out_channels=[64, 256, 512, 1024],
        stage_num_blocks=[1, 1, 2, 1],
        stage_numb_of_layers=[3, 3, 3, 3],
        hidden_sizes=[128, 256, 512, 1024],
        use_learnable_affine_block=True,
        out_indices=[3, 4],
    )
    return transformers.DFineConfig(
        backbone_config=backbone,
        encoder_in_channels=[512, 1024],
        feat_strides=[16, 32],
        encoder_hidden_dim=128,
        encoder_ffn_dim=512,
        encode_proj_layers=[1],
        hidden_expansion=0.34,
        depth_mult=0.5,
        d_model=128,
        decoder_in_channels=[128, 128],
        decoder_ffn_dim=512,
        num_feature_levels=2,
        decoder_n_points=[6, 6],
        decoder_layers=3,
        **{"num_labels": 80, **options},
    )


def rf_detr(side: int, depth: int = 12, **options: Any) -> Any:
    """A depth of 12 and a side of 384 give the shapes of RF-DETR Nano."""
    stages = [depth * i // 4 for i in range(1, 5)]
    backbone = transformers.RfDetrDinov2Config(
        hidden_size=384,
        num_attention_heads=6,
        num_hidden_layers=depth,
        patch_size=16,
        image_size=side,
        num_windows=2,
        out_indices=stages,
    )
    usual = {"num_labels": 91, "decoder_layers": 2, "group_detr": 1}
    return transformers.RfDetrConfig(backbone_config=backbone, **{**usual, **options})


def detr(**options: Any) -> Any:
    """With a backbone a quarter as wide as ResNet-50's, and one block in each stage."""
    backbone = transformers.ResNetConfig(
        embedding_size=16, hidden_sizes=[64, 128, 256, 512], depths=[1, 1, 1, 1], out_indices=[4]
    )
    usual = {"num_labels": 11, "encoder_layers": 2, "decoder_layers": 2, "num_queries": 30}
    return transformers.DetrConfig(backbone_config=backbone, **{**usual, **options})


def seeded(config: Any, sample: Tensor) -> nn.Module:
    torch.manual_seed(0)
    return with_seeded_weights(transformers.AutoModelForObjectDetection.from_config(config), sample)


def with_seeded_weights(model: nn.Module, sample: Tensor) -> nn.Module:
    """Libraries start many layers at or near zero, which would hide their faults."""
    model.eval()

    def take_statistics(norm: Any, given: Any) -> None:
        norm.running_mean.copy_(given[0].mean((0, 2, 3)))
        norm.running_var.copy_(given[0].var((0, 2, 3)) + 0.01)

    hooks = []
    for name, module in model.named_modules():
        weight: Any = getattr(module, "weight", None)
        bias: Any = getattr(module, "bias", None)
        if hasattr(module, "running_var"):
            nn.init.uniform_(weight, 0.3, 0.6)
            nn.init.uniform_(bias, 0.5, 1)
            hooks.append(module.register_forward_pre_hook(take_statistics))
        elif isinstance(module, nn.LayerNorm):
            nn.init.uniform_(weight, 0.8, 1.2)
            nn.init.uniform_(bias, -0.2, 0.2)
        elif isinstance(module, nn.Linear | nn.Conv2d) and not name.endswith("dfl.conv"):
            gain = 0.3 if "bbox" in name or "offsets" in name else 1.0
            nn.init.normal_(weight, 0, gain * weight[0].numel() ** -0.5)
            if bias is not None and "offsets" not in name:
                nn.init.normal_(bias, -2.0 if "class" in name else 0, 0.1)
        elif isinstance(module, nn.Embedding):
            nn.init.normal_(weight, 0, 1)
            # RF-DETR pairs these with its proposals by rank, which near ties would shuffle.
            if name.endswith(("query_feat", "reference_point_embed", "refpoint_embed")):
                weight.data[1:] = weight.data[0].clone()
    with torch.no_grad():
        model(sample)
    for hook in hooks:
        hook.remove()
    return model


def without_resized_positions(model: Any) -> Any:
    """RF-DETR's table is of the right size already, and the exporter lacks its kind of resizing."""
    table = model.model.backbone.backbone.embeddings
    table.interpolate_pos_encoding = lambda *_: table.position_embeddings
    return model


class Plain(nn.Module):
    """As the library's own exports: logits, then centres and sizes in 0..1."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.eval()

    def forward(self, pixels: Tensor, mask: Tensor | None = None) -> Any:
        outputs = self.model(pixels, mask)
        return outputs.logits, outputs.pred_boxes


class WithSizes(Plain):
    """As RT-DETR's and D-FINE's authors export: the best pairs, scaled to the sizes passed in."""

    def forward(self, pixels: Tensor, sizes: Any = None) -> Any:
        logits, centred = super().forward(pixels)
        reach = centred[..., 2:] / 2
        corners = torch.cat([centred[..., :2] - reach, centred[..., :2] + reach], -1)
        corners = corners * sizes.repeat(1, 2).unsqueeze(1)
        scores, pairs = logits.sigmoid().flatten(1).topk(logits.shape[1])
        rows = pairs // logits.shape[2]
        chosen = corners.gather(1, rows.unsqueeze(-1).repeat(1, 1, 4))
        return pairs - rows * logits.shape[2], chosen, scores


class Joined(Plain):
    """As Ultralytics exports RT-DETR: [B, queries, 4 + classes], or the best pairs as [B, K, 6]."""

    def __init__(self, model: nn.Module, keeps_best: bool) -> None:
        super().__init__(model)
        self.keeps_best = keeps_best

    def forward(self, pixels: Tensor, mask: Tensor | None = None) -> Any:
        logits, boxes = super().forward(pixels)
        if not self.keeps_best:
            return torch.cat([boxes, logits.sigmoid()], -1)
        scores, pairs = logits.sigmoid().flatten(1).topk(logits.shape[1])
        rows = (pairs // logits.shape[2])[..., None]
        classes = pairs[..., None] - rows * logits.shape[2]
        return torch.cat([boxes.gather(1, rows.expand(-1, -1, 4)), scores[..., None], classes], -1)

"""The presets against the implementations that they are named for."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torchvision
from support.headers import ffi
from support.library import call
from support.plain_nms import crowd


def random_boxes(seed, batch):
    rng = np.random.default_rng(seed)
    count = int(rng.choice([1, 40, 700, 3000]))
    return (
        rng,
        count,
        crowd(rng, (batch, count), rng.choice([60, 400])),
        float(rng.choice([0.25, 0.5, 0.75])),
    )


def test_torchvision(post):
    for seed in range(40):
        rng, count, boxes, iou = random_boxes(seed, 1)
        scores = (rng.permutation(count) / count - 0.5).astype("f4")
        classes = rng.integers(0, 5, count).astype("i4")
        given = torch.from_numpy(boxes[0]), torch.from_numpy(scores)
        for ids, expected in (
            ({}, torchvision.ops.nms(*given, iou)),
            (
                {"class_ids": classes},
                torchvision.ops.batched_nms(*given, torch.from_numpy(classes), iou),
            ),
        ):
            found = post.nms(
                boxes, scores[None, :, None], "TORCHVISION", inputs=ids, iou_threshold=iou
            )
            assert found["indices"][0, : found["counts"][0]].tolist() == expected.tolist()


def onnx_nms(feeds, centre):
    types = {
        name: onnx.helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in feeds.items()
    }
    node = onnx.helper.make_node(
        "NonMaxSuppression", list(feeds), ["rows"], center_point_box=centre
    )
    inputs = [onnx.helper.make_tensor_value_info(name, kind, None) for name, kind in types.items()]
    graph = onnx.helper.make_graph(
        [node], "nms", inputs, [onnx.helper.make_tensor_value_info("rows", 7, None)]
    )
    model = onnx.helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", 11)], ir_version=8
    )
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0]


def test_onnx_runtime(post):
    for seed in range(40):
        rng, count, boxes, iou = random_boxes(seed, 2)
        centre, most = seed % 2, int(rng.choice([1, 10, 5000]))
        if not centre:
            boxes[:, ::7] = boxes[:, ::7, [2, 1, 0, 3]]
        scores = (rng.integers(0, 64, (2, 3, count)) / 64).astype("f4")
        feeds = {
            "boxes": boxes,
            "scores": scores,
            "most": np.int64([most]),
            "iou": np.float32([iou]),
            "least": np.float32([0.25]),
        }
        found = post.nms(
            boxes,
            scores,
            "ONNX",
            ["onnx_rows"],
            iou_threshold=iou,
            score_threshold=0.25,
            score_inclusive=0,
            max_per_class=most,
            box_format=centre,
        )
        assert (
            found["onnx_rows"][: found["counts"].sum()].tolist() == onnx_nms(feeds, centre).tolist()
        )


def test_a_call_is_captured_in_pytorchs_graph(post):
    if post.device == "cpu" or not torch.cuda.is_available():
        pytest.skip("needs a GPU, and PyTorch built for it")
    rng = np.random.default_rng(0)
    boxes, (first, second) = crowd(rng, (2, 900)), rng.random((2, 2, 900, 4), "f4")
    options, arrays, outputs = post.prepare_nms(boxes, first, top_k_per_class=500)
    scores, graph = torch.from_numpy(first).cuda(), torch.cuda.CUDAGraph()
    arrays.scores.data = ffi.cast("void *", scores.data_ptr())
    with torch.cuda.graph(graph):
        call("nms", post.handle, options, arrays, torch.cuda.current_stream().cuda_stream)
    for values in first, second, first:
        scores.copy_(torch.from_numpy(values))
        graph.replay()
        assert (
            outputs["kept_indices"].read()
            == post.nms(boxes, values, top_k_per_class=500)["indices"]
        ).all()

"""Besra shares the GPU's primary context with PyTorch."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from support.engine import Engine, Model


def test_engines_are_made_while_another_thread_synchronises(data, gpu):
    model = Model(data / "onnx/yolox-nano.onnx")
    pixels = np.random.default_rng(0).integers(0, 256, (300, 400, 3), "u1")
    (wanted,) = Engine(model, gpu).set(score_threshold=0.001).detect(pixels)
    started, finished = threading.Event(), threading.Event()

    def synchronise():
        total, rounds = torch.zeros(1, dtype=torch.int64, device="cuda"), 0
        started.set()
        while not finished.is_set():
            total += 1
            torch.cuda.synchronize()
            rounds += 1
        return total.item(), rounds

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(synchronise)
        try:
            assert started.wait(60)
            for number in range(20):
                engine = Engine(model, gpu, in_flight=2)
                engine.set(score_threshold=0.5, max_detections=number + 1).detect(pixels)
                (found,) = engine.set(score_threshold=0.001).detect(pixels)
                assert found.tobytes() == wanted.tobytes()
            Engine(model, gpu, tuning_folder="").detect(pixels)
        finally:
            finished.set()
    total, rounds = other.result()
    assert total == rounds > 20

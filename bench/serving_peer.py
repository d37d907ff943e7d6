"""YOLOX-nano behind LitServe and ONNX Runtime, for serving.py. /detect takes a form.

python serving_peer.py MODEL PORT WORKERS THREADS
"""

import os
import sys
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cv2
import litserve
import numpy as np
import onnxruntime
from fastapi import UploadFile

SIDE, PAD_VALUE, STRIDES = 416, 114, (8, 16, 32)
SCORE_THRESHOLD, IOU_THRESHOLD = 0.3, 0.45


class Detector(litserve.LitAPI):  # type: ignore[misc, unused-ignore]
    def setup(self, device: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(sys.argv[4])
        cv2.setNumThreads(1)
        self.session = onnxruntime.InferenceSession(sys.argv[1], options)
        cells = [(x, y, s) for s in STRIDES for y in range(SIDE // s) for x in range(SIDE // s)]
        self.cells = np.array(cells, "f4")

    def decode_request(self, request: UploadFile) -> Any:
        picture: Any = cv2.imdecode(np.frombuffer(request.file.read(), "u1"), cv2.IMREAD_COLOR)
        scale = SIDE / max(picture.shape[:2])
        height, width = (int(side * scale) for side in picture.shape[:2])
        padded = np.full((SIDE, SIDE, 3), PAD_VALUE, "u1")
        padded[:height, :width] = cv2.resize(picture, (width, height))
        return cv2.dnn.blobFromImage(padded), scale

    def predict(self, given: Any) -> Any:
        tensor, scale = given
        return self.session.run(None, {"images": tensor})[0][0], scale

    def encode_response(self, output: Any) -> Any:
        rows, scale = output
        is_object = rows[:, 4] > SCORE_THRESHOLD
        rows, cells = rows[is_object], self.cells[is_object]
        ids, scores = rows[:, 5:].argmax(1), rows[:, 4] * rows[:, 5:].max(1)
        sizes = np.exp(rows[:, 2:4]) * cells[:, 2:] / scale
        corners = (rows[:, :2] + cells[:, :2]) * cells[:, 2:] / scale - sizes / 2
        boxes = np.hstack([corners, sizes]).tolist()
        kept = cv2.dnn.NMSBoxesBatched(boxes, scores, ids, SCORE_THRESHOLD, IOU_THRESHOLD)
        found = [
            {"class_id": int(ids[i]), "score": float(scores[i]), "box": boxes[i]} for i in kept
        ]
        return {"detections": found}


if __name__ == "__main__":
    detector = Detector(api_path="/detect")
    server = litserve.LitServer(
        detector, accelerator="cpu", workers_per_device=int(sys.argv[3]), timeout=False
    )
    server.run(
        host="127.0.0.1", port=int(sys.argv[2]), generate_client_file=False, log_level="error"
    )

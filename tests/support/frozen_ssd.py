"""A small seeded SSD in the forms that TensorFlow's exporters give it, and its right boxes."""

from dataclasses import dataclass

import numpy as np

from support.boxes import rows_of, unmatched
from support.frozen import F, Graph, Tensor, resized
from support.plain_nms import overlaps

HEIGHT, WIDTH, CLASSES = 32, 48, 3
SHAPES = np.array([[0.3, 0.2], [0.5, 0.7]])  # Height and width on the first level.
PICTURE = resized(np.random.RandomState(1).rand(1, 12, 16, 3) * 255, 75, 101)[0].astype("u1")


@dataclass
class Ssd:
    stored: str = "float"
    fused: bool = False
    upsampling: str = "stacks"
    softmax: bool = False
    logit_scale: float = 1.0
    scales: tuple = (10.0, 10.0, 5.0, 5.0)
    threshold: float = 0.3
    iou: float = 0.4
    per_class: int = 100
    total: int = 100
    clips_first: bool = True  # As the Object Detection API did until 2018.
    resize: tuple = ()
    drift: float = 0  # Added to every offset in x.

    def __post_init__(self):
        self.g = Graph()

    def layer(self, x, filters, size=3, stride=1, name=None):
        g, channels = self.g, x.value.shape[3]
        weights = g.weights(size, size, channels, filters or 1, stored=self.stored)
        x = g.batch_norm(g.conv(x, weights, stride, depthwise=not filters), self.fused)
        return g.add("Relu6", x, gives=np.clip(x.value, 0, 6), name=name)

    def upsample(self, x):
        g, (_, h, w, c) = self.g, x.value.shape
        value = x.value.repeat(2, 1).repeat(2, 2)
        if self.upsampling == "op":
            return g.add("ResizeNearestNeighbor", x, value.shape[1:3], gives=value)
        if self.upsampling == "ones":
            x = g.add("Mul", g.reshape(x, -1, h, 1, w, 1, c), np.ones((1, 1, 2, 1, 2, 1)))
        else:
            x = g.add("Pack", *[g.add("Pack", x, x, axis=3)] * 2, axis=2)
        return g.add("Reshape", x, (-1, 2 * h, 2 * w, c), gives=value)

    def predict(self, x, name, bias):
        g = self.g
        x = g.conv(x, g.weights(3, 3, x.value.shape[3], 2 * len(bias), stored=self.stored))
        bias = np.tile(F(bias), 2)
        return g.add("BiasAdd", x, bias, gives=x.value + bias, name=name)

    def network(self, x, prefix="BoxPredictor"):
        """Sets the maps, offsets, logits and anchors."""
        g = self.g
        fine = self.layer(self.layer(self.layer(x, 8, stride=2), 0, stride=2), 16, 1)
        coarse = self.layer(fine, 16, stride=2, name="FeatureExtractor/MobilenetV1/Relu6")
        self.maps = [g.combine("Add", fine, self.upsample(coarse)), coarse]
        heads = {"Box": [0, self.drift, 0, 0], "Class": [0.5] + [-1.5] * CLASSES}
        self.predicted = [
            [self.predict(x, f"{prefix}_{i}/{kind}", bias) for i, x in enumerate(self.maps)]
            for kind, bias in heads.items()
        ]
        self.offsets, self.logits = (
            g.concat([g.reshape(x, -1, x.value.size // 4, 4) for x in maps], 1, name)
            for maps, name in zip(self.predicted, ["concat", "concat_1"])
        )
        self.centres = F(
            [
                [(row + 0.5) / x.value.shape[1], (column + 0.5) / x.value.shape[2], *shape]
                for level, x in enumerate(self.maps)
                for row, column in np.ndindex(x.value.shape[1:3])
                for shape in SHAPES * (1 + level / 2)
            ]
        )
        middles, halves = self.centres[:, :2], self.centres[:, 2:] / 2
        self.anchors = np.hstack([middles - halves, middles + halves])

    def preprocess(self):
        g, resize = self.g, dict(self.resize)
        picture = g.placeholder(PICTURE[None], "image_tensor", (-1, -1, -1, 3))

        def stretch(image):
            image = g.add(
                "ResizeBilinear", g.add("ExpandDims", image, 0), (HEIGHT, WIDTH), **resize
            )
            return g.add("Squeeze", image, squeeze_dims=[0])

        x = g.map_over([g.add("Cast", picture, DstT=np.dtype("f4"))], stretch)
        x.value = resized(PICTURE[None], HEIGHT, WIDTH, aligned="align_corners" in resize)
        x = g.combine("Mul", 2 / 255, x)
        return g.add("Sub", x, 1.0, gives=x.value - 1, name="Preprocessor/sub")

    def decode(self):
        g = self.g

        def columns(x):
            return g.parts(
                "Unpack", g.add("Transpose", g.add("Reshape", x, (-1, 4)), (1, 0)), num=4
            )

        anchors, offsets = columns(g.constant(self.anchors, "corners")), columns(self.offsets)
        moves = [g.combine("RealDiv", one, scale) for one, scale in zip(offsets, self.scales)]
        lows, highs = [], []
        for axis in range(2):
            size = g.combine("Sub", anchors[2 + axis], anchors[axis])
            middle = g.combine("Add", anchors[axis], g.combine("RealDiv", size, 2.0))
            middle = g.combine("Add", g.combine("Mul", moves[axis], size), middle)
            half = g.combine("RealDiv", g.combine("Mul", g.add("Exp", moves[2 + axis]), size), 2.0)
            lows.append(g.combine("Sub", middle, half))
            highs.append(g.combine("Add", middle, half))
        boxes = g.add("Transpose", g.add("Pack", *lows, *highs), (1, 0))
        return g.add("Reshape", boxes, (-1, len(self.anchors), 4))

    def score(self):
        logits = self.g.combine("RealDiv", self.logits, self.logit_scale)
        return self.g.add("Softmax" if self.softmax else "Sigmoid", logits)

    def keep_over(self, tested, least, *tensors):
        rows = self.g.add(
            "Reshape", self.g.add("Where", self.g.add("Greater", tested, least)), [-1]
        )
        return [self.g.add("Gather", tensor, rows) for tensor in tensors]

    def suppress_class(self, boxes, scores):
        g = self.g
        if not self.clips_first:
            limits = self.per_class, self.iou, self.threshold
            return g.add("Gather", scores, g.add("NonMaxSuppressionV3", boxes, scores, *limits))
        boxes, scores = self.keep_over(scores, self.threshold, boxes, scores)
        sides = g.parts("Split", 1, boxes, num_split=4)
        sides = [g.add("Maximum", g.add("Minimum", side, 1.0), 0.0) for side in sides]
        area = g.add("Mul", g.add("Sub", sides[2], sides[0]), g.add("Sub", sides[3], sides[1]))
        boxes, scores = self.keep_over(area, 0.0, g.add("ConcatV2", *sides, 1), scores)
        limit = g.add("Minimum", self.per_class, g.add("Size", scores))
        return g.add("Gather", scores, g.add("NonMaxSuppressionV2", boxes, scores, limit, self.iou))

    def suppress(self, boxes, scores):
        g = self.g
        columns = [g.add("Slice", scores, (0, i), (-1, 1)) for i in range(CLASSES)]
        kept = [self.suppress_class(boxes, g.add("Reshape", one, [-1])) for one in columns]
        kept = g.add("ConcatV2", *kept, 0)
        order = Tensor(g.add("TopKV2", kept, g.add("Size", kept)).name + ":1")
        best = g.add("Range", 0, g.add("Minimum", self.total, g.add("Size", kept)), 1)
        return g.add("Gather", g.add("Gather", kept, order), best)

    def frozen(self):
        """As export_inference_graph.py writes it."""
        self.network(self.preprocess())
        scores = self.g.add("Slice", self.score(), (0, 0, 1), (-1, -1, -1))
        kept = self.g.map_over([self.decode(), scores], self.suppress)
        self.g.add("Identity", kept, name="detection_scores")
        return self.g

    def bare(self, prefix="BoxPredictor"):
        """From a picture that is resized and normalised to the raw tensors."""
        x = resized(PICTURE[None], HEIGHT, WIDTH, 0.5).round() / F(127.5) - 1
        self.network(self.g.placeholder(x, "normalized_input_image_tensor"), prefix)
        return self.g

    def scores(self):
        powers = np.exp(self.logits.value[0] / F(self.logit_scale))
        return (powers / (powers.sum(1, keepdims=True) if self.softmax else 1 + powers))[:, 1:]

    def boxes(self, y_first=True):
        """[N,4] with x first, in 0..1."""
        moves = self.offsets.value[0] / F(self.scales)
        moves = moves if y_first else moves[:, [1, 0, 3, 2]]
        middles = self.centres[:, :2] + moves[:, :2] * self.centres[:, 2:]
        halves = self.centres[:, 2:] * np.exp(moves[:, 2:]) / 2
        return np.hstack([middles - halves, middles + halves])[:, [1, 0, 3, 2]]

    def expected(self, y_first=True, agnostic=False):
        """Rows of class, score and corners in the picture's pixels."""
        boxes, scores, kept = self.boxes(y_first), self.scores(), []
        clipped = boxes.clip(0, 1)
        compared = clipped if self.clips_first else boxes
        if agnostic:
            scores = scores * (scores == scores.max(1, keepdims=True))
        for pair in np.argsort(-scores, None)[: (scores > self.threshold).sum()]:
            box, kind = divmod(pair, CLASSES)
            rivals = [other for other, its in kept if agnostic or its == kind]
            is_beaten = (overlaps(compared[box], compared[rivals]) > self.iou).any()
            is_outside = (clipped[box, :2] == clipped[box, 2:]).any()
            if not is_beaten and not is_outside and len(rivals) < self.per_class:
                kept.append((box, kind))
        size = PICTURE.shape[1::-1] * 2
        return [[kind, scores[box, kind], *clipped[box] * size] for box, kind in kept][: self.total]


def assert_finds(found, wanted, least=8, score=1e-4, overlap=0.999):
    assert len(found) == len(wanted) >= least
    assert unmatched(wanted, rows_of(found), 0, score, overlap) == []

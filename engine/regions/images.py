"""An image in, and boxes with phrases out."""

import math
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from engine.clip import Clip, Event, RegionEvent
from engine.errors import EventcapError
from engine.kernels.regions import align_words
from engine.model.vocabulary import Words
from engine.options import SearchOptions
from engine.pipeline_base import BasePipeline
from engine.regions.choosing import chosen, require_applicable
from engine.regions.engines import VsaEngine
from engine.regions.inputs import ImageReader
from engine.regions.rows import BOX, FEATURES, SCORE, box_of, overlaps
from engine.search.records import Caption
from engine.windows import Rows

# A detector gives some things twice. Of two boxes that overlap more, the less confident goes.
_MOST_OVERLAP, _MOST_WITH_ONE_PHRASE = 0.7, 0.3


def phrases(scores: np.ndarray, words: Words, beta: float) -> list[tuple[int, Words]]:
    """Runs of words with their region, from the (words, regions) dot products."""
    runs = groupby(zip(align_words(scores, beta), words, strict=True), key=lambda pair: pair[0])
    return [(region, tuple(word for _, word in run)) for region, run in runs]


def _distinct(
    rows: np.ndarray, captions: Sequence[Caption], sure: np.ndarray, apart: bool
) -> list[int]:
    """The detections, the most confident first, without those that repeat one of the others."""
    shared, kept = overlaps(rows[:, BOX], rows[:, BOX]).tolist(), list[int]()

    def repeats(one: int, other: int) -> bool:
        alike = captions[one].words == captions[other].words
        most = 0 if apart else _MOST_WITH_ONE_PHRASE if alike else _MOST_OVERLAP
        return bool(shared[one][other] > most)

    for at in (1 + np.argsort(-sure[1:], kind="stable")).tolist():
        if not any(repeats(at, other) for other in kept):
            kept.append(at)
    return kept


class ImagePipeline(BasePipeline):
    engine: VsaEngine
    reader = ImageReader

    def _events(
        self, rows: np.ndarray, captions: Sequence[Caption], options: SearchOptions
    ) -> list[Event]:
        sure = rows[:, SCORE] * np.array([each.confidence for each in captions])
        boxes, decode = rows[:, BOX].tolist(), self.model.vocabulary.decode
        events = [
            RegionEvent(0.0, 0.0, decode(captions[at].words), float(sure[at]), (box_of(boxes[at]),))
            for at in (0, *_distinct(rows, captions, sure, options.no_overlaps))
        ]
        return chosen(events, options)

    def caption(self, clips: Sequence[Clip | Rows], options: SearchOptions) -> list[list[Event]]:
        """For each image, its sentence and then its boxes' phrases."""
        require_applicable(options, self.model.manifest.kind)
        self._begin()
        images = np.concatenate([clip.features for clip in clips if isinstance(clip, Clip)])
        captions, count = self.engine.caption(images[..., FEATURES], options.beam), images.shape[1]
        return [
            self._events(rows, captions[at * count : (at + 1) * count], options)
            for at, rows in enumerate(images)
        ]

    def describe(
        self, clip: Clip, segments: Sequence[tuple[float, float]], beam: int
    ) -> list[Event]:
        raise EventcapError("this model describes still images, which have no segments")

    def locate(
        self, clip: Clip, sentence: str, words: Words, top_k: int, windows: bool = True
    ) -> list[Event]:
        """One event, with a box for each phrase. Its confidence rises with the image's score."""
        assert self.model.manifest.alignment
        self._begin()
        regions = self.engine.region_vectors(clip.features[..., FEATURES])[0]
        scores = self.engine.word_vectors([words])[0, : len(words)] @ regions.T
        boxes = tuple(
            box_of(clip.features[0, region, BOX].tolist(), phrase=self.model.vocabulary.decode(run))
            for region, run in phrases(scores, words, self.model.manifest.alignment.beta)
        )
        confidence = (1 + math.tanh(float(scores.max(1).mean()) / 2)) / 2  # the logistic function
        return [RegionEvent(0.0, 0.0, sentence, confidence, boxes)]

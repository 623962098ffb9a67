"""An image in, and boxes with phrases out."""

import math
from collections.abc import Sequence
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from engine.base.errors import InvalidArgument
from engine.base.events import Box, Event, RegionEvent
from engine.base.options import SearchOptions
from engine.extraction.clip import Clip, Rows
from engine.kernels.regions import align_words
from engine.kinds.base import Kind, Segments, Tensors, golden_sentences
from engine.kinds.regions.options import filter_events, require_applicable
from engine.kinds.regions.rows import BOX, FEATURES, SCORE, box_of, overlaps
from engine.kinds.vsa.model_runner import GraphVsaRunner, VsaModelRunner
from engine.kinds.vsa.reader import ImageReader
from engine.model.layout import Axes, Layout
from engine.model.manifest import Manifest, RegionSpec
from engine.model.vocabulary import Words
from engine.search.interface import Caption

if TYPE_CHECKING:
    from engine.kinds.queries import Query

_LEAST_SCORE = 0.5  # below this the detector itself thinks that nothing is there
_LEAST_TO_NAME = 0.8  # below this its class is too often wrong for a phrase to repeat it
# Of two boxes that overlap by more than this, the less confident is the same thing again.
_MOST_OVERLAP, _MOST_WITH_ONE_PHRASE = 0.7, 0.3


def candidates(rows: np.ndarray, regions: RegionSpec | None = None) -> list[int]:
    """Of (regions, row), those that can take a phrase: the whole image, and each thing once."""
    least = _LEAST_TO_NAME if regions and regions.labels else _LEAST_SCORE
    sure = [
        at
        for at in np.argsort(-rows[:, SCORE], kind="stable").tolist()
        if at and rows[at, SCORE] >= least
    ]
    repeats, kept = (
        (overlaps(rows[sure, BOX], rows[sure, BOX]) > _MOST_OVERLAP).tolist(),
        list[int](),
    )
    for at, own in enumerate(repeats):
        if not any(own[other] for other in kept):
            kept.append(at)
    return [0, *(sure[at] for at in kept)]


def word_regions(products: np.ndarray, among: list[int], beta: float) -> list[int]:
    """Each word's region by the chain energy, from the (words, regions) dot products."""
    return [among[each] for each in align_words(products[:, among], beta)]


def phrases(regions: Sequence[int], words: Words) -> list[tuple[int, Words]]:
    """The runs of words that share a region."""
    runs = groupby(zip(regions, words, strict=True), key=lambda pair: pair[0])
    return [(region, tuple(word for _, word in run)) for region, run in runs]


def _without_stutter(phrase: Caption) -> Caption:
    """A thing that fills its box can win the article's place too, as in "keyboard keyboard"."""
    return phrase._replace(words=tuple(word for word, _ in groupby(phrase.words)))


def _distinct(
    rows: np.ndarray, captions: Sequence[Caption], sure: np.ndarray, apart: bool
) -> list[int]:
    """The detections, the most confident first, without those that repeat one of the others."""
    shared, kept = overlaps(rows[:, BOX], rows[:, BOX]).tolist(), list[int]()

    def repeats(one: int, other: int) -> bool:
        alike = captions[one].words == captions[other].words
        return bool(shared[one][other] > (0 if apart else _MOST_WITH_ONE_PHRASE if alike else 1))

    for at in (1 + np.argsort(-sure[1:], kind="stable")).tolist():
        if not any(repeats(at, other) for other in kept):
            kept.append(at)
    return kept


def _axes(manifest: Manifest) -> Axes:
    assert manifest.regions
    regions = manifest.regions.count, manifest.regions.count
    return {
        "batch": (1, 2),
        "images": (1, 64),
        "sentences": (16, 64),
        "regions": regions,
        "boxes_each": regions,
    }


class VsaKind(Kind[VsaModelRunner]):
    layout = Layout(
        graphs=("regions", "words", "step"),
        pretrained=("detector", "region_backbone"),
        step=GraphVsaRunner.step,
        in_int8=("step",),
        on_host=("features", "region_vectors", "word_vectors", "first_h", "first_context"),
        axes=_axes,
        parts=("regions", "alignment"),
        takes="image",
    )
    reader = ImageReader
    fits = "products"
    on_graphs = GraphVsaRunner

    @staticmethod
    def reference(module: Any, manifest: Manifest) -> VsaModelRunner:
        from engine.kinds.vsa.reference import ReferenceVsa

        return ReferenceVsa(module, manifest)

    @staticmethod
    def run_golden(
        model_runner: VsaModelRunner, inputs: Tensors, beams: int
    ) -> tuple[list[Caption], np.ndarray]:
        captions = model_runner.caption(inputs["features"], beams)
        words = model_runner.word_vectors(golden_sentences(captions, inputs)[:4])
        return captions, words @ model_runner.region_vectors(inputs["features"])[0].T

    @staticmethod
    def check_options(options: SearchOptions, name: str) -> None:
        if not options.windows:
            raise InvalidArgument(
                "--no-windows is for videos, and this model describes still images"
            )
        require_applicable(options, name)

    def takes_rows(self, options: SearchOptions) -> bool:
        return False

    def _events(
        self, rows: np.ndarray, captions: Sequence[Caption], options: SearchOptions
    ) -> list[Event]:
        sure = rows[:, SCORE] * np.array([each.confidence for each in captions])
        boxes, decode = rows[:, BOX].tolist(), self.model.vocabulary.decode
        captions = [captions[0], *map(_without_stutter, captions[1:])]
        events = [
            RegionEvent(0.0, 0.0, decode(captions[at].words), float(sure[at]), (box_of(boxes[at]),))
            for at in (0, *_distinct(rows, captions, sure, options.no_overlaps))
        ]
        return filter_events(events, options)

    def caption(self, clips: Sequence[Clip | Rows], options: SearchOptions) -> list[list[Event]]:
        """For each image, its sentence and then its boxes' phrases."""
        return list(self.scheduler.run_batched(self._caption_now, clips, options))

    def _caption_now(
        self, clips: Sequence[Clip | Rows], options: SearchOptions
    ) -> list[list[Event]]:
        self.notes.flush()
        stills = (clip.features[0] for clip in clips if isinstance(clip, Clip))
        images = [rows[candidates(rows, self.model.manifest.regions)] for rows in stills]
        captions = iter(
            self.model_runner.caption([rows[:, FEATURES] for rows in images], options.beam)
        )
        return [self._events(rows, list(islice(captions, len(rows))), options) for rows in images]

    def describe(self, clip: Clip, segments: Segments, beam: int) -> list[Event]:
        raise InvalidArgument("this model describes still images, which have no segments")

    def _aligned(self, rows: np.ndarray, words: Words) -> tuple[list[int], float]:
        """Each word's region, and a confidence that rises with the image's score."""
        assert self.model.manifest.alignment
        self.notes.flush()
        regions = self.model_runner.region_vectors(rows[None, :, FEATURES])[0]
        scores = self.model_runner.word_vectors([words])[0, : len(words)] @ regions.T
        among = candidates(rows, self.model.manifest.regions)
        confidence = (1 + math.tanh(float(scores.max(1).mean()) / 2)) / 2  # the logistic function
        return word_regions(scores, among, self.model.manifest.alignment.beta), confidence

    def locate(
        self, clip: Clip, sentence: str, words: Words, top_k: int, windows: bool = True
    ) -> list[Event]:
        """One event, with a box for each phrase."""
        regions, confidence = self._aligned(rows := clip.features[0], words)
        boxes = tuple(
            box_of(rows[region, BOX].tolist(), phrase=self.model.vocabulary.decode(run))
            for region, run in phrases(regions, words)
        )
        return [RegionEvent(0.0, 0.0, sentence, confidence, boxes)]

    def find(
        self, clip: Clip, query: "Query", top_k: int, min_confidence: float, windows: bool = True
    ) -> list[Event]:
        """The alignment ranks images, but only the text tower can tell that a thing is absent."""
        if query.direction is None:
            return super().find(clip, query, top_k, min_confidence, windows)
        from engine.kinds.vsa.hits import confidence_in, phrase_boxes

        self.notes.flush()
        rows, manifest = clip.features[0], self.model.manifest
        confidence = confidence_in(query, rows[candidates(rows, manifest.regions)], manifest)
        boxes: tuple[Box, ...] = (box_of(rows[0, BOX].tolist(), phrase=query.text),)
        if query.words and not query.is_negated:
            regions, own = self._aligned(rows, query.words)
            boxes = phrase_boxes(query.text, self.model.vocabulary, rows, regions)
            if query.localizer_weight > 0:  # the text tower may not know a word that was taught
                confidence = max(confidence, own)
        if confidence < min_confidence:
            return []
        return [RegionEvent(0.0, 0.0, query.text, confidence, boxes)]

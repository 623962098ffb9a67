"""How good a contender's events, sentences and features are."""

from collections.abc import Mapping, Sequence
from functools import cache
from statistics import fmean

import numpy as np
from safetensors.numpy import load_file

from benchmarks.natural.likeness import likeness
from benchmarks.results import F1, LIKENESS, MIOU
from engine import Captioner, Event
from engine.captioner import pipeline_of
from engine.extraction.clip import Clip
from engine.kinds.queries import UnreadableSentence
from engine.model.folder import STARTER, WEIGHTS
from training.recipes.starter.msrvtt import Captions
from training.recipes.starter.stitched import Plan, events_of
from training.scoring.captions import cider, has_java
from training.scoring.events import one_to_one_f1, tiou
from training.scoring.files import Videos


def segments(events: Sequence[Event]) -> list[tuple[float, float]]:
    return [(each.start, each.end) for each in events]


def event_quality(
    found: Mapping[str, Sequence[Event]], plan: Plan, captions: Captions
) -> dict[str, float]:
    """F1, and how the event that best overlaps each piece describes it, by its clip's captions."""
    truth = {name: events_of(plan[name]) for name in found}
    quality = {F1: one_to_one_f1({name: segments(found[name]) for name in found}, truth).f1}
    said, references = {}, {}
    for name, events in found.items():
        for piece, segment in zip(plan[name], truth[name], strict=True):
            overlaps = [tiou(each, segment) for each in segments(events)]
            said[f"{name} {segment}"] = events[overlaps.index(max(overlaps))].sentence
            references[f"{name} {segment}"] = captions[piece.clip]
    firsts = [own[0] for own in references.values()]
    quality[LIKENESS] = float(likeness(list(said.values()), firsts).mean())
    return quality | ({"CIDEr": cider(said, references)} if has_java() else {})


class QualityScorer:
    """Scores features by the starter model's results on them, against the references."""

    def __init__(self, references: Videos, threads: int) -> None:
        self._references, self._captioner = references, Captioner(None, "ort", threads=threads)
        self._query = cache(pipeline_of(self._captioner).query)
        self._cache: dict[tuple[str, bytes], tuple[list[Event], np.ndarray, list[float]]] = {}

    def _locate(self, clip: Clip, sentence: str) -> list[Event]:
        """A sentence that is refused counts as a miss."""
        try:
            return self._captioner.locate(clip, self._query(sentence))
        except UnreadableSentence:
            return []

    def _score_video(self, name: str, clip: Clip) -> tuple[list[Event], np.ndarray, list[float]]:
        """The events, and each reference's sentence likeness and localization tIoU."""
        if (key := (name, clip.features.tobytes())) not in self._cache:
            own, last = self._references[name], clip.duration - 1  # a few begin after the end
            asked = [(min(each.segment[0], last), each.segment[1]) for each in own]
            said = [each.sentence for each in self._captioner.describe(clip, asked)]
            places = (self._locate(clip, each.sentence) for each in own)
            self._cache[key] = (
                self._captioner.caption(clip),
                likeness(said, [each.sentence for each in own]),
                [
                    tiou(each.segment, segments(found)[0]) if found else 0.0
                    for each, found in zip(own, places, strict=True)
                ],
            )
        return self._cache[key]

    def __call__(self, clips: Mapping[str, Clip]) -> dict[str, float]:
        events, alike, overlaps = zip(
            *(self._score_video(*each) for each in clips.items()), strict=True
        )
        truth = {name: [each.segment for each in self._references[name]] for name in clips}
        return {
            F1: one_to_one_f1(dict(zip(clips, map(segments, events), strict=True)), truth).f1,
            LIKENESS: float(np.concatenate(alike).mean()),
            MIOU: 100 * float(np.concatenate(overlaps).mean()),
        }


def centred_cosine(found: np.ndarray, wanted: np.ndarray) -> float:
    """The rows' mean cosine, times 100, after subtracting the model's feature mean."""
    mean = load_file(STARTER / WEIGHTS)["feature_mean"]
    a, b = found - mean, wanted - mean
    return 100 * float(np.mean((a * b).sum(1) / np.sqrt((a * a).sum(1) * (b * b).sum(1))))


def assert_alike(found: Sequence[Sequence[Event]], wanted: Sequence[Sequence[Event]]) -> None:
    """For int8, where rounding changes words: much the same segments, about as confidently."""
    ours, theirs = (
        {str(at): segments(own) for at, own in enumerate(each)} for each in (found, wanted)
    )
    assert one_to_one_f1(ours, theirs).f1 >= 70, (found, wanted)
    sure, as_sure = (
        fmean(event.confidence for own in each for event in own) for each in (found, wanted)
    )
    assert abs(sure / as_sure - 1) < 0.2, (found, wanted)

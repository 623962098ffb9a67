"""What a confidence is worth, and what the fast settings cost."""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise

import numpy as np

from engine.base.events import Event
from engine.base.options import SearchOptions
from engine.kinds.ecsl.kind import EcslKind
from training.recipes.starter.calibration import is_correct
from training.recipes.starter.dataset import Captioned
from training.recipes.starter.eval_clips import EvalClips, Settings
from training.recipes.starter.msrvtt import Captions
from training.recipes.starter.report import described, found_events
from training.scoring.captions import cider_of_each, has_java
from training.scoring.events import one_to_one_f1
from training.scoring.files import segments_of

_BANDS = (0, 0.2, 0.4, 0.6, 0.8, 1.001)
_RESAMPLES = 2000


def reliability_lines(events: Mapping[str, Event], references: Captions) -> Iterator[str]:
    confidence = np.array([each.confidence for each in events.values()])
    right = np.array([is_correct(each.sentence, references[name]) for name, each in events.items()])
    for low, high in pairwise(_BANDS):
        if (band := (low <= confidence) & (confidence < high)).any():
            share = f"{right[band].mean():.0%} of {band.sum()}"
            yield f"  confidence {low:.1f} to {high:.1f}: {share} sentences are right"


def blank_lines(pipeline: EcslKind, what: str, pictures: np.ndarray) -> Iterator[str]:
    """Each picture's features are held for ten seconds."""
    stills = {str(at): np.tile(row, (10, 1)) for at, row in enumerate(pictures)}
    confidence = [each.confidence for each in described(pipeline, stills).values()]
    median, most = np.median(confidence), max(confidence)
    yield f"{len(stills)} {what}: confidence {median:.2f} at the median, {most:.2f} at most"


def card_lines(pipeline: EcslKind, cards: Captioned) -> Iterator[str]:
    stills = {str(at): np.tile(row, (10, 1)) for at, row in enumerate(cards.features)}
    events = described(pipeline, stills).values()
    named = sum(each.sentence.startswith(("a title", "the screen is")) for each in events)
    yield f"{len(stills)} new title cards and blank pictures: {named} are named as such"


def _paired(score: Callable[[np.ndarray], float], ours: np.ndarray, exact: np.ndarray) -> str:
    """The rows are videos. The interval is a 95% bootstrap over them."""
    draws = np.random.default_rng(0).integers(len(ours), size=(_RESAMPLES, len(ours)))
    low, high = np.percentile(
        [score(ours[each]) - score(exact[each]) for each in draws], (2.5, 97.5)
    )
    gap = score(ours) - score(exact)
    return f"{score(ours):.1f} against {score(exact):.1f}: {gap:+.1f} ({low:+.1f} to {high:+.1f})"


def _f1(rows: np.ndarray) -> float:
    precision, recall = rows.mean(0)
    return float(2 * precision * recall / (precision + recall or 1))


def cost_lines(
    footage: EvalClips, ours: EcslKind, exact: EcslKind, settings: Settings
) -> Iterator[str]:
    both = (ours, settings), (exact, Settings("fp32", every_frame=True))
    yield f"{settings} against {both[1][1]}"
    if has_java():
        sentences = (
            {name: each.sentence for name, each in described(pipeline, footage.clips(own)).items()}
            for pipeline, own in both
        )
        scores = (cider_of_each(each, footage.captions) for each in sentences)
        yield f"  CIDEr {_paired(lambda rows: float(rows.mean()), *scores)}"
    events = segments_of(footage.references[0].videos)
    found = (
        segments_of(found_events(each, footage.stitched(own), SearchOptions()))
        for each, own in both
    )
    shares = (
        np.array([one_to_one_f1(each, {name: own})[:2] for name, own in events.items()])
        for each in found
    )
    yield f"  F1 {_paired(_f1, *shares)}"

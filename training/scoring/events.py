"""Event detection scores: F1 with one-to-one matching, and the equal-parts baseline."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

THRESHOLDS = (0.3, 0.5, 0.7, 0.9)

Segment = tuple[float, float]
Segments = Mapping[str, Sequence[Segment]]


class Detection(NamedTuple):
    """In percent, averaged over videos and thresholds."""

    precision: float
    recall: float
    f1: float


def tiou(a: Segment, b: Segment) -> float:
    """As the ActivityNet Captions evaluator defines it."""
    overlap = max(0.0, min(a[1], b[1]) - max(a[0], b[0]))
    enclosing = max(a[1], b[1]) - min(a[0], b[0])
    return overlap / (min(enclosing, a[1] - a[0] + b[1] - b[0]) + 1e-8)


def _matched_overlaps(found: Sequence[Segment], events: Sequence[Segment]) -> list[float]:
    pairs = [(tiou(a, b), i, j) for i, a in enumerate(found) for j, b in enumerate(events)]
    overlaps, used_found, used_events = [], set(), set()
    for overlap, i, j in sorted(pairs, key=lambda pair: -pair[0]):
        if i not in used_found and j not in used_events:
            overlaps.append(overlap)
            used_found.add(i)
            used_events.add(j)
    return overlaps


def one_to_one_f1(predictions: Segments, references: Segments) -> Detection:
    """Matches best overlap first and each event once, so repeating a right answer gains nothing."""
    shares = []
    for video, events in references.items():
        found = predictions.get(video, ())
        overlaps = _matched_overlaps(found, events)
        hits = sum(overlap > threshold for overlap in overlaps for threshold in THRESHOLDS) / len(
            THRESHOLDS
        )
        shares.append((hits / max(len(found), 1), hits / max(len(events), 1)))
    precision, recall = (100 * np.mean(shares, axis=0)).tolist()
    return Detection(precision, recall, 2 * precision * recall / (precision + recall or 1))


def equal_parts(duration: float, length: float) -> list[Segment]:
    count = max(round(duration / length), 1)
    return [(duration * part / count, duration * (part + 1) / count) for part in range(count)]


def best_equal_parts(durations: Mapping[str, float], references: Segments) -> Segments:
    """Equal parts of the whole number of seconds that scores best on these very references."""
    longest = int(max(abs(end - start) for events in references.values() for start, end in events))
    step = longest // 1000 + 1  # or times in milliseconds would take hours
    candidates = (
        {video: equal_parts(duration, length) for video, duration in durations.items()}
        for length in range(step, longest + step + 1, step)
    )
    return max(candidates, key=lambda parts: one_to_one_f1(parts, references).f1)

"""Joins the places where a sentence is seen, said and written into one ranked list."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import replace

from engine.base.events import Event
from engine.timed_text.lines import SEEN


def as_seen(hits: Iterable[Event]) -> list[Event]:
    return [replace(each, evidence=SEEN) for each in hits]


def merged(
    seen: Sequence[Event], in_text: Iterable[Event], top_k: int, min_confidence: float
) -> list[Event]:
    """The best first, and one hit of a kind for each place. The picture's keep their order."""
    kept: list[Event] = []
    for hit in sorted(in_text, key=lambda each: (-each.confidence, each.start, each.end)):
        if len(kept) == top_k or hit.confidence < min_confidence:
            break
        alike = (each for each in kept if each.evidence == hit.evidence)
        if not any(each.start < hit.end and hit.start < each.end for each in alike):
            kept.append(hit)
    return list(heapq.merge(kept, seen, key=lambda each: -each.confidence))[:top_k]

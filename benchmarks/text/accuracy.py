"""Scores the lectures' chapters, and searches for what they do and do not say."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks.text.lectures import SCRIPTS
from engine import Event

_NEAR = 2.0  # seconds

Mark = tuple[str, bool, str]  # what is measured, whether it is right, and the case


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))


def chapter_marks(video: Path, events: Sequence[Event]) -> Iterator[Mark]:
    """A slide is right if one event alone begins in it, on time and under its heading."""
    truth = json.loads(video.with_suffix(".json").read_text())
    slides, starts = SCRIPTS[truth["script"]]["slides"], truth["starts"]
    for slide, start, end in zip(slides, starts, starts[1:], strict=False):
        own = [each for each in events if start - _NEAR <= each.start < end - _NEAR]
        is_right = [(e.sentence, abs(e.start - start) <= _NEAR) for e in own] == [(slide[1], True)]
        yield "slides that are one chapter", is_right, f"{slide[1]}: {own}"


def search_marks(video: Path, locate: Callable[[str], list[Event]]) -> Iterator[Mark]:
    """`locate` gives a sentence's hits, the best first. Absent phrases must have none in text."""
    truth = json.loads(video.with_suffix(".json").read_text())
    script, starts = SCRIPTS[truth["script"]], truth["starts"]

    def is_found(text: str, evidence: str, start: float) -> bool:
        hits = [each for each in locate(text) if each.evidence == evidence]
        return any(abs(each.start - start) <= _NEAR for each in hits[:1])

    def is_absent(text: str) -> bool:
        return all(each.evidence == "seen" for each in locate(text))

    for phrase, start in truth["phrases"]:
        yield "spoken phrases found", is_found(phrase, "said", start), phrase
    for slide, start in zip(script["slides"], starts, strict=False):
        yield "small print found", is_found(slide[3], "written", start), slide[3]
    for phrase in script["absent"]:
        yield "near misses not found", is_absent(phrase), phrase
    own = _plain(str(script["slides"]))
    for other in (each for each in SCRIPTS.values() if each is not script):
        for slide in other["slides"]:
            for phrase in (*re.findall(r"\[(.*?)]", slide[4])[:1], slide[3]):
                if _plain(phrase) not in own:
                    yield "other lectures' phrases not found", is_absent(phrase), phrase


def report(marks: Sequence[tuple[str, Mark]]) -> None:
    """Each mark comes with its video's name."""
    for name, (measure, is_right, case) in marks:
        if not is_right:
            print(f"wrong  {name}  {measure}: {case}")
    right = Counter(measure for _, (measure, is_right, _) in marks if is_right)
    for measure, count in Counter(measure for _, (measure, _, _) in marks).items():
        print(f"{measure}: {right[measure]} of {count}, {100 * right[measure] / count:.1f}%")

"""Tells the subtitles that eventcap wrote, which describe the picture, from those of speech.

Most are known by their words, whichever release wrote them. The rest are marked as they are
written.
"""

import json
import math
import re
from collections.abc import Callable, Collection
from functools import cache
from itertools import pairwise
from statistics import median

from engine.model.folder import STARTER, VOCABULARY
from engine.timed_text.lines import Track

MARK = "\N{WORD JOINER}"  # ends a cue. It is invisible, and survives an editor or a muxer.
_PLAIN = re.compile(r"[a-z0-9' ]+")  # as models write
_DESCRIBES = re.compile(r"^(?:an?|the|two|three|some|several|many|people|someone) | (?:is|are) ")
_SPOKEN = frozenset("i i'm i'll i've my we we're our you you're your".split())  # noqa: SIM905
_MOST = 0.8  # of the cues, so that a file is still ours after a few corrections
_SLOWEST_SPEECH = 1.0  # words a second


@cache
def _starter_words() -> frozenset[str]:
    words = json.loads((STARTER / VOCABULARY).read_bytes())["words"]
    first = (STARTER.parent / "graphs/migrations/first_starter_words.txt").read_text("utf-8")
    return frozenset({*words, *first.split()} - _SPOKEN)


def _has_our_words(sentence: str, vocabulary: Collection[str]) -> bool:
    words = sentence.split()
    return len(words) > 2 and all(each in _starter_words() or each in vocabulary for each in words)


def is_caption(sentence: str, vocabulary: Collection[str] = ()) -> bool:
    """Whether it is worded as a starter model, or one with this vocabulary, describes a scene."""
    return _has_our_words(sentence, vocabulary) and bool(_DESCRIBES.search(sentence))


def _is_slow(cues: Track) -> bool:
    """Events far outlast their words."""
    return median(len(c.text.split()) / (c.end - c.start) for c in cues) < _SLOWEST_SPEECH


def _is_another_models(cues: Track) -> bool:
    """Events follow each other from the start without a gap."""
    texts = [each.text for each in cues]
    return (
        all(_PLAIN.fullmatch(each) and _SPOKEN.isdisjoint(each.split()) for each in texts)
        and cues[0].start == 0
        and all(abs(after.start - before.end) < 0.002 for before, after in pairwise(cues))
        and _is_slow(cues)
    )


def _is_on_the_grid(cues: Track, duration: Callable[[], float]) -> bool:
    """The first releases gave times in equal parts of the duration, of about a second."""
    times = {time for each in cues for time in (each.start, each.end)}
    if not (odd := [each for each in times if round(each * 1000) % 100]) or max(times) > 128:
        return False
    step = (seconds := duration()) / max(math.ceil(seconds - 0.5), 1)
    return any(each < seconds - 0.5 for each in odd) and all(
        0 <= round(each / step) * step - each + 1e-6 < 0.0011 for each in times
    )


def is_own(cues: Track, vocabulary: Collection[str], duration: Callable[[], float]) -> bool:
    """`vocabulary` is the loaded model's, and `duration` gives the video's by its header."""
    texts = [each.text for each in cues]
    return bool(cues) and (
        any(each.endswith(MARK) for each in texts)
        or sum(is_caption(each, vocabulary) for each in texts) >= _MOST * len(texts)
        or (all(_has_our_words(each, vocabulary) for each in texts) and _is_slow(cues))
        or (len(texts) > 1 and len(set(texts)) == 1)  # a sentence's hits
        or _is_another_models(cues)
        or _is_on_the_grid(cues, duration)
    )

"""Finds a typed phrase in timed text, despite small errors of recognition."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from engine.base.events import Event
from engine.timed_text.lines import SAID, WRITTEN, Line, Track
from engine.timed_text.tokens import (
    FUNCTION_WORDS,
    NEGATIONS,
    Token,
    sound,
    stem,
    tokenize,
)

_VOWELS = str.maketrans("eiou", "aaaa")
_PAUSE = 4.0  # seconds of silence that no phrase runs over
_LONGEST = 64  # tokens of a phrase
# Confidences. Whoever types one or two everyday words more likely means the picture.
_EXACT, _INFLECTED, _NEAREST, _FARTHEST, _SCATTERED, _EVERYDAY = 1.0, 0.97, 0.95, 0.6, 0.7, 0.85


class _Placed(NamedTuple):
    token: Token
    line: int


def _distance(one: str, other: str) -> float:
    """Between sounds. Another vowel is half an error."""
    flat = one.translate(_VOWELS), other.translate(_VOWELS)
    return (Levenshtein.distance(one, other) + Levenshtein.distance(*flat)) / 2


def _numbers(words: Sequence[str]) -> str:
    return "".join(each for each in words if each.isdecimal())


def _follows(before: Line, line: Line) -> bool:
    """On the screen, a phrase wraps only from one line to another that is shown with it."""
    return line.start < before.end + (0 if line.layout else _PAUSE)


def _runs(track: Track) -> Iterator[list[_Placed]]:
    run: list[_Placed] = []
    for at, line in enumerate(track):
        if at and not _follows(track[at - 1], line):
            yield run
            run = []
        run += [_Placed(each, at) for each in tokenize(line.text)]
    yield run


def _times(line: Line, token: Token) -> tuple[float, float]:
    if not line.words:
        return line.start, line.end
    places = [each.at for each in line.words]
    first, last = (line.words[max(bisect_right(places, at) - 1, 0)] for at in token[1:])
    return first.start, last.end


class Phrase:
    """`everyday` holds the words that the model of the picture knows."""

    def __init__(self, sentence: str, everyday: Collection[str] = ()) -> None:
        self.sentence, words = sentence, [each.text for each in tokenize(sentence)]
        self.words = words if len(words) <= _LONGEST else []
        self.content = [each for each in self.words if each not in FUNCTION_WORDS] or self.words
        self._sounds = [sound(each) for each in self.words]
        self._sound = "".join(self._sounds)
        # Characters of a script without spaces, digits and negations mean nothing out of order.
        self.is_literal = any(
            len(each) == 1 or each.isdecimal() or each in NEGATIONS for each in self.content
        )
        is_everyday = len(self.content) < 3 and all(each in everyday for each in sentence.split())
        self._ceiling = _EVERYDAY if is_everyday else 1.0
        # Each further word makes it less likely that a like phrase is another one.
        rate, length = (0.125, 0.2, 0.25)[min(len(self.content), 3) - 1], len(self._sound)
        self._allowed = rate * length if length > 4 else 0.0

    def _keeps_each_word(self, heard: str) -> bool:
        """Errors are spread thinly. If they take up most of one word, that is another word."""
        ends, errors = list(accumulate(map(len, self._sounds))), [0.0] * len(self.words)
        for operation, at, other in Levenshtein.editops(self._sound, heard):
            pair = self._sound[at : at + 1] + heard[other : other + 1]
            is_vowel = operation == "replace" and pair.translate(_VOWELS) == "aa"
            errors[min(bisect_right(ends, at), len(ends) - 1)] += 0.5 if is_vowel else 1
        share = 0.5 if len(self.content) > 2 else 0.4
        return all(
            word not in self.content or count <= share * len(own)
            for word, own, count in zip(self.words, self._sounds, errors, strict=True)
        )

    def _likeness(self, words: list[str]) -> float:
        """The confidence that these words are the phrase, or 0."""
        if _numbers(words) != _numbers(self.words) or (
            NEGATIONS.intersection(words) != NEGATIONS.intersection(self.words)
        ):
            return 0.0
        if words == self.words:
            return _EXACT
        is_respaced = "".join(words) == "".join(self.words) and len(self._sound) > 3
        if is_respaced or list(map(stem, words)) == list(map(stem, self.words)):
            return _INFLECTED
        errors = _distance(self._sound, heard := "".join(map(sound, words)))
        if not self._allowed or errors > self._allowed or not self._keeps_each_word(heard):
            return 0.0
        return _NEAREST - (_NEAREST - _FARTHEST) * errors / self._allowed

    def _in_order(self, words: list[str]) -> Iterator[tuple[float, int, int]]:
        """A recognizer also splits and joins words, so stretches are compared without spaces."""
        sounds = list(map(sound, words))
        joined, starts = "".join(sounds), [0, *accumulate(map(len, sounds))]
        count, most = len(self.words), int(2 * self._allowed) + 2
        for length in range(1 if count < 12 else count - 6, count + 3):
            stretches = [joined[a:b] for a, b in zip(starts, starts[length:], strict=False)]
            for _, _, at in process.extract(
                self._sound, stretches, scorer=Levenshtein.distance, score_cutoff=most, limit=None
            ):
                if likeness := self._likeness(words[at : at + length]):
                    yield likeness, at, at + length

    def _scattered(self, words: list[str]) -> Iterator[tuple[float, int, int]]:
        """All its content words close together, as "Lisbon budget" in "the budget for Lisbon"."""
        wanted, last = set(map(stem, self.content)), dict[str, int]()
        for at, word in enumerate(words if len(wanted) > 1 and not self.is_literal else ()):
            if stem(word) in wanted:
                last[stem(word)] = at
                first = min(last.values())
                is_close = len(last) == len(wanted) and at - first < 2 * len(wanted) + 2
                if is_close and NEGATIONS.isdisjoint(words[max(first - 2, 0) : at]):
                    yield _SCATTERED, first, at + 1

    def _hit(self, track: Track, placed: Sequence[_Placed], confidence: float) -> Event | None:
        lines = track[placed[0].line : placed[-1].line + 1]
        text, confidence = " ".join(each.text for each in lines), min(confidence, self._ceiling)
        if lines[0].layout:
            start, end = max(each.start for each in lines), min(each.end for each in lines)
            if end <= start:
                return None
            shown = {"speech": "", "screen_text": text, "evidence": WRITTEN}
        else:
            start, end = (
                _times(lines[0], placed[0].token)[0],
                _times(lines[-1], placed[-1].token)[1],
            )
            shown = {"speech": text, "screen_text": "", "evidence": SAID}
        return Event(start, max(end, start + 0.1), self.sentence, confidence, **shown)

    def find(self, track: Track) -> Iterator[Event]:
        """Its places, which may overlap. Each holds the lines that it was found in."""
        for run in _runs(track) if self.words else ():
            words = [each.token.text for each in run]
            for confidence, first, stop in (*self._in_order(words), *self._scattered(words)):
                if hit := self._hit(track, run[first:stop], confidence):
                    yield hit

"""Finds a typed phrase in timed text, despite small errors of recognition."""

import math
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from engine.base.events import Event
from engine.timed_text.lines import SAID, WRITTEN, Line, Track, Word
from engine.timed_text.tokens import (
    FUNCTION_WORDS,
    NEGATIONS,
    Token,
    sound,
    stem,
    tokenize,
)

_ALIKE = str.maketrans("eioudbgnv", "aaaatpkmf")  # one for another is half an error
_UNSURE, _LIKELY_ERROR = 0.7, 0.5  # below this confidence in a word, an error counts this much
_MOST_OF_A_WORD = 0.25
_OPPOSITES = "il", "im", "in", "ir", "un", "non", "dis"
_PAUSE = 4.0  # seconds of silence that no phrase runs over
_LONGEST = 64  # tokens of a phrase
# Confidences. Whoever types one everyday word more likely means the picture.
_EXACT, _INFLECTED, _NEAREST, _FARTHEST, _SCATTERED, _EVERYDAY = 1.0, 0.999, 0.95, 0.6, 0.7, 0.85


class _Placed(NamedTuple):
    token: Token
    line: int
    word: Word  # with its times. Of a subtitle or a line on the screen, they are the line's.


def _numbers(words: Sequence[str]) -> str:
    return "".join(each for each in words if each.isdecimal())


def _is_opposite(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    return long.endswith(short) and long[: -len(short)] in _OPPOSITES


def _follows(before: Line, line: Line) -> bool:
    """On the screen, a phrase wraps only from one line to another that is shown with it."""
    return line.start < before.end + (0 if line.layout else _PAUSE)


def _word(line: Line, token: Token) -> Word:
    if not line.words:
        return Word(0, line.start, line.end)
    first, last = (
        line.words[max(bisect_right(line.words, at, key=lambda each: each.at) - 1, 0)]
        for at in (token.at, token.last)
    )
    return first._replace(end=last.end)


def _runs(track: Track) -> Iterator[list[_Placed]]:
    run: list[_Placed] = []
    for at, line in enumerate(track):
        if at and not _follows(track[at - 1], line):
            yield run
            run = []
        run += [_Placed(each, at, _word(line, each)) for each in tokenize(line.text)]
    yield run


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
        is_everyday = len(self.content) == 1 and all(each in everyday for each in sentence.split())
        self._ceiling = _EVERYDAY if is_everyday else 1.0
        # Each further word makes it less likely that a like phrase is another one.
        rate, length = (0.125, 0.2, 0.25)[min(len(self.content), 3) - 1], len(self._sound)
        self._allowed = rate * length if length > 4 else 0.0

    def _errors(self, heard: Sequence[_Placed], is_typed: bool) -> list[float]:
        """For each of its words. Subtitles may spell a sound otherwise, but have no misreadings."""
        sounds = [sound(each.token.text) for each in heard]
        other, errors = "".join(sounds), [0.0] * len(self.words)
        own_ends, other_ends = (list(accumulate(map(len, s))) for s in (self._sounds, sounds))
        for edit in Levenshtein.editops(self._sound, other):
            operation, at, there = edit.tag, edit.src_pos, edit.dest_pos
            is_alike = (
                operation == "replace"
                and len({*(self._sound[at] + other[there]).translate(_ALIKE)}) == 1
            )
            word = heard[min(bisect_right(other_ends, there), len(heard) - 1)].word
            cost = (0.5 if is_alike else 1) * (_LIKELY_ERROR if word.confidence < _UNSURE else 1)
            cost = math.inf if is_typed and not is_alike else cost
            errors[min(bisect_right(own_ends, at), len(errors) - 1)] += cost
        return errors

    def _likeness(self, heard: Sequence[_Placed], is_typed: bool) -> float:
        """The confidence that these words are the phrase, or 0."""
        words = [each.token.text for each in heard]
        if _numbers(words) != _numbers(self.words) or (
            NEGATIONS.intersection(words) != NEGATIONS.intersection(self.words)
        ):
            return 0.0
        if words == self.words:
            return _EXACT
        joined = "".join(self.words)
        is_respaced = "".join(words) == joined and len(joined) > (2 if joined.isdecimal() else 3)
        if is_respaced or list(map(stem, words)) == list(map(stem, self.words)):
            return _INFLECTED
        if any(
            _is_opposite(own, other)
            for own in self.content
            for other in words
            if other not in self.words
        ):
            return 0.0
        errors = self._errors(heard, is_typed)
        # Errors of recognition are spread thinly. Many in one word make it another word.
        is_another = any(
            word in self.content and count > _MOST_OF_A_WORD * len(own)
            for word, own, count in zip(self.words, self._sounds, errors, strict=True)
        )
        if is_another or not self._allowed or sum(errors) > self._allowed:
            return 0.0
        return _NEAREST - (_NEAREST - _FARTHEST) * sum(errors) / self._allowed

    def _in_order(self, run: list[_Placed], is_typed: bool) -> Iterator[tuple[float, int, int]]:
        """A recognizer also splits and joins words, so stretches are compared without spaces."""
        sounds = [sound(each.token.text) for each in run]
        joined, starts = "".join(sounds), [0, *accumulate(map(len, sounds))]
        count, most = len(self.words), int(1.5 * self._allowed) + 2
        for length in range(1 if count < 12 else count - 6, count + 3):
            stretches = [joined[a:b] for a, b in zip(starts, starts[length:], strict=False)]
            for _, _, at in process.extract(
                self._sound, stretches, scorer=Levenshtein.distance, score_cutoff=most, limit=None
            ):
                if likeness := self._likeness(run[at : at + length], is_typed):
                    before = (
                        e.token.text for e in run[max(at - 2, 0) : at] if e.line == run[at].line
                    )
                    is_denied = not NEGATIONS.isdisjoint(before)  # "not an empty room"
                    yield min(likeness, _FARTHEST) if is_denied else likeness, at, at + length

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
            shown: dict[str, Any] = {"speech": "", "screen_text": text, "evidence": WRITTEN}
        else:
            start, end = placed[0].word.start, placed[-1].word.end
            shown = {"speech": text, "screen_text": "", "evidence": SAID}
        return Event(start, max(end, start + 0.1), self.sentence, confidence, **shown)

    def find(self, track: Track) -> Iterator[Event]:
        """Its places, which may overlap. Each holds the lines that it was found in."""
        is_typed = not any(each.words or each.layout for each in track)
        for run in _runs(track) if self.words else ():
            words = [each.token.text for each in run]
            for confidence, first, stop in (
                *self._in_order(run, is_typed),
                *self._scattered(words),
            ):
                if hit := self._hit(track, run[first:stop], confidence):
                    yield hit

"""Queries of many kinds, each with pictures that show it and pictures that do not."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from training.recipes.matching.concepts import WORDS, Concepts, listed
from training.recipes.starter.sources import has_exact_embedding

_WORDS, _PHRASES, _PEOPLES = 400, 250, 500  # sentences of each kind, which all must be embedded
_SUBJECT = re.compile(r"(.{5,30}?) (?:is|are) (\w+ing\b)?")
_OF_SOMEONE = re.compile(r"(?:a|an|two|the) (?:\w+ )?(?:wo)?(?:man|men|person|people|boy|girl)\b")
_DEED = re.compile(
    r"\b(?:is|are) (\w+ing)\b|\b((?:holding|wearing|carrying|with|at|on|in|near) (?:an?|the) \w+)"
    r"(?= (?:is|are|in|on|at|and|with|near|beside|\w+ing)\b|$)"
)
_WATCHED = listed("a_person a_person someone a_man a_woman people")
_RARE, _WATCHED_FRAMES = 0.02, 6
_ALWAYS_SAID = listed(
    "lying running jumping dancing riding climbing swimming eating sleeping falling"
)
_OFTEN_UNSAID = 0.2  # a concept that is said this often beside the others may well be there


class Example(NamedTuple):
    sentence: str
    pictures: Sequence[int]  # it is judged on the likeliest of them
    kind: str  # of sentence
    truth: str  # "present", "near" if only a part of it is wrong, or "other"


def _shuffled(texts: Sequence[str], count: int) -> list[str]:
    return sorted(set(texts), key=lambda each: zlib.crc32(each.encode()))[:count]


def clip_of(picture: str) -> str | None:
    """The MSR-VTT clip that it is a frame of."""
    found = re.search(r"_(video\d+)-shot", picture)
    return found[1] if found else None


def templates() -> Iterator[str]:
    subjects, actions, settings, coloured = map(listed, WORDS["templates"].values())
    yield from map(" ".join, product(subjects, actions, settings))
    for pattern, colour in product(coloured, listed(WORDS["rivals"]["colour"])):
        yield pattern.replace("*", colour).replace("a orange", "an orange")


def common_words(concepts: Concepts, captions: Sequence[str]) -> list[str]:
    """As one would type them: "a dog", "dogs", "water". Common ones are the likelier."""
    counts = Counter(term for each in captions for term in concepts.terms(each))
    text, typed = " ".join(captions), dict[str, float]()
    for term, count in counts.items():
        if count >= 8 and (concepts.is_thing(concepts.nouns[term]) or concepts.is_action(term)):
            article = next((a for a in ("a", "an") if text.count(f" {a} {term} ") > count / 20), "")
            chance = (zlib.crc32(term.encode()) + 1) / 2**32
            typed[f"{article} {term}".strip()] = chance / count**0.7
    return sorted(typed, key=typed.__getitem__)[:_WORDS]


def short_phrases(captions: Sequence[str]) -> list[str]:
    """The beginnings of captions: "an old truck", "a woman sitting"."""
    found = (_SUBJECT.match(each) for each in captions)
    return _shuffled([f"{m[1]} {m[2] or ''}".strip() for m in found if m], _PHRASES)


def deeds(captions: Sequence[str]) -> list[str]:
    """One thing that is said of someone: "falling", "at the door"."""
    found = (m for each in captions if _OF_SOMEONE.match(each) for m in _DEED.finditer(each))
    return [deed for deed, count in Counter(m[1] or m[2] for m in found).items() if count >= 3]


def peoples_captions(
    names: Sequence[str], of_clip: Mapping[str, Sequence[str]]
) -> dict[str, list[int]]:
    """One caption for each of some MSR-VTT clips, with the clip's frames."""
    frames: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        if clip := clip_of(name):
            frames.setdefault(clip, []).append(at)
    most_seen = sorted(frames, key=lambda clip: -len(frames[clip]))[:_PEOPLES]
    return {of_clip[clip][0]: frames[clip] for clip in most_seen}


class Examples:
    """`labels` are (pictures, concepts), from the pictures' `captions`."""

    def __init__(
        self, concepts: Concepts, captions: Mapping[str, Sequence[str]], labels: np.ndarray
    ) -> None:
        self._concepts, self._captions = concepts, captions
        self._labels, self._random = np.ascontiguousarray(labels.T), np.random.default_rng(0)
        self._groups = {
            concepts.index[word]: [concepts.index[each] for each in listed(line)]
            for line in WORDS["rivals"].values()
            for word in listed(line)
        }

    def _some(self, among: np.ndarray, count: int) -> list[int]:
        found = np.flatnonzero(among)
        return self._random.choice(found, min(count, len(found)), replace=False).tolist()

    def _ids(self, sentence: str) -> list[int]:
        concepts = self._concepts
        return sorted({concepts.index[concepts.nouns[each]] for each in concepts.terms(sentence)})

    def _wrong_in_one(self, ids: Sequence[int], count: int) -> Iterator[int]:
        """Pictures with all but one of the concepts, where that one is likely to be false."""
        rows = self._labels[ids]
        nearly = rows.sum(0) == len(ids) - 1
        for at in self._random.permutation(len(ids))[:3]:
            lacking = nearly & ~rows[at]
            if self._concepts.is_agent(name := self._concepts.names[ids[at]]):
                # Captions name whoever is there, though a "player" may be a man or a woman.
                kind = "person" if "person" in self._concepts.implied_by([name]) else name
                nobody = ~self._labels[self._concepts.index[kind]]
                yield from self._some(lacking & nobody, count)
            if ids[at] in self._groups and name not in _ALWAYS_SAID:
                lacking &= self._labels[self._groups[ids[at]]].any(0)
            elif name not in _ALWAYS_SAID and rows.all(0).sum() > _OFTEN_UNSAID * lacking.sum():
                continue
            yield from self._some(lacking, count)

    def _by_labels(self, sentence: str, kind: str, count: int) -> Iterator[Example]:
        if not (ids := self._ids(sentence)):
            return
        said = self._labels[ids].sum(0)
        near = list(self._wrong_in_one(ids, (count + 2) // 3)) if len(ids) > 1 else []
        if len(ids) == 1 and (own := self._some(said > 0, 2)):
            # A single word's setting is whatever else its own pictures show.
            for picture in own:
                shared = self._labels[self._labels[:, picture]].sum(0)
                near += self._some((shared >= 3) & (said == 0), 1)
        for truth, pictures in (
            ("present", self._some(said == len(ids), count)),
            ("near", near),
            ("other", self._some(said <= (len(ids) - 1) // 2, count)),
        ):
            yield from (Example(sentence, [each], kind, truth) for each in pictures)

    def _watched(self, sentence: str, count: int) -> Iterator[Example]:
        """A camera sees people all day, and one frame that seems to show the rest is a false alarm.
        So a false example is the likeliest of several pictures."""
        rows = self._labels[self._ids(sentence)]
        person = self._labels[self._concepts.index["person"]]
        rarest = rows[rows.sum(1).argmin()]
        if len(rows) < 2 or rarest[person].mean() > _RARE:
            return  # what is common often goes unsaid
        others = rows.sum(0) == len(rows) - 1
        for picture in self._some(rows.sum(0) == len(rows), count):
            frames = self._some(others & ~rarest, _WATCHED_FRAMES)
            yield Example(sentence, [picture], "alert", "present")
            yield from [Example(sentence, frames, "alert", "near")] * bool(frames)

    def __call__(
        self, everyday: Sequence[str], of_clip: Mapping[str, Sequence[str]]
    ) -> Iterator[Example]:
        captions = [each for own in self._captions.values() for each in own]
        for sentence in common_words(self._concepts, captions):
            yield from self._by_labels(sentence, "word", 8)
        for sentence in short_phrases(captions):
            yield from self._by_labels(sentence, "phrase", 4)
        for sentence in templates():
            if self._labels[self._ids(sentence)].all(0).sum() > 1:  # or it would only be false
                yield from self._by_labels(sentence, "template", 12)
        for sentence in everyday:
            yield from self._by_labels(sentence, "everyday", 1)
        for picture, (name, own) in enumerate(self._captions.items()):
            for sentence in (each for at, each in enumerate(own) if has_exact_embedding(name, at)):
                yield Example(sentence, [picture], "caption", "present")
                others = self._by_labels(sentence, "caption", 1)
                yield from (each for each in others if each.truth != "present")
        for deed in deeds(captions):
            who = _WATCHED[zlib.crc32(deed.encode()) % len(_WATCHED)]
            yield from self._watched(f"{who} {deed}", 8)
        clips = peoples_captions(list(self._captions), of_clip)
        every = list(clips.values())
        for at, (sentence, frames) in enumerate(clips.items()):
            yield Example(sentence, frames, "person's", "present")
            for step in range(1, 5):
                yield Example(sentence, every[(at + step) % len(every)], "person's", "other")

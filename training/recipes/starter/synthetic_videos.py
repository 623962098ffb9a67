"""Endless made-up videos. We lay out their events ourselves, so no person's time is ever read.

Most resemble continuous footage: the events of one story or recipe share a setting, differ little,
are of uneven lengths and often blend into each other. The rest are unrelated clips with hard cuts.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from engine.graphs.pretrained import SIGLIP
from engine.model.manifest import BackboneSpec
from training.recipes.starter.corpus import Corpus, Passage
from training.recipes.starter.synthetic_frames import FrameSynthesizer, ModalityGap, RealClip
from training.recipes.starter.word_vectors import WordVectors, unit

_FRAMES = (8, 12, 16)  # of every video of a step
_SHORTEST = 2  # frames of an event
_CARD_SHARE = 0.12  # of the stories and recipes, that get a title card or a blank
_BLENDED_SHARE = 0.4
_SAMENESS = 0.4, 0.95  # of the events of a story or a recipe
_OWN = 0.5, 2.0  # how much of what such an event shows is its own, where its video's subject is 1
_SHAKE = 0.5  # the noise on real frames, which are few


class Scene(NamedTuple):
    frames: np.ndarray  # (frames, width), centred
    sentences: Sequence[str]  # any one of which describes it
    is_card: bool = False


@dataclass(frozen=True)
class Mix:
    """The share of the videos of each sort."""

    stories: float = 0.5
    recipes: float = 0.07
    clips: float = 0.43
    real: float = 0.08  # of the clips


def _lengths(frames: int, count: int, random: np.random.Generator) -> np.ndarray:
    return _SHORTEST + random.multinomial(frames - _SHORTEST * count, random.dirichlet([1] * count))


def _blended(scenes: Sequence[Scene]) -> list[Scene]:
    """Each frame takes in its neighbours, as in a pan or a dissolve."""
    around = np.pad(np.concatenate([each.frames for each in scenes]), ((1, 1), (0, 0)), "edge")
    frames = around[:-2] + 2 * around[1:-1] + around[2:]
    parts = np.split(frames, np.cumsum([len(each.frames) for each in scenes[:-1]], dtype=int))
    return [each._replace(frames=part) for each, part in zip(scenes, parts, strict=True)]


class SyntheticVideos:
    fps = 1.0
    backbone: BackboneSpec | None = SIGLIP

    def __init__(
        self,
        corpus: Corpus,
        vectors: WordVectors,
        clips: Sequence[RealClip],
        cards: Sequence[RealClip],
    ) -> None:
        self.corpus, self.vectors, self.mix = corpus, vectors, Mix()
        self._real, self._cards = list(clips), list(cards)
        self._stories, self._recipes = (
            [(own, vectors(own)) for own in passages]
            for passages in (corpus.stories, corpus.recipes)
        )
        self.clips = [(own, self._meaning(own)) for own in corpus.clips]
        self.stand_ins = self._stand_ins(ModalityGap())
        told = [unit(own + unit(own.mean(0))) for _, own in (*self._stories, *self._recipes)]
        self.meanings = np.concatenate([*told, [own for _, own in self.clips]])
        self.feature_mean = self.stand_ins.feature_mean
        self.sentences: Sequence[str] = [
            *corpus.sentences,
            *(sentence for each in cards for sentence in each.sentences),
        ]

    def _meaning(self, sentences: Sequence[str]) -> np.ndarray:
        return unit(self.vectors(sentences).mean(0))

    def _stand_ins(self, gap: ModalityGap) -> FrameSynthesizer:
        meanings = np.stack([self._meaning(each.sentences) for each in self._real])
        return FrameSynthesizer([each.features for each in self._real], meanings, gap)

    def as_noisy_as_footage(self) -> "SyntheticVideos":
        """For a teacher that labels the frames themselves, and so is not misled by their noise."""
        noisy = copy(self)
        noisy.stand_ins = self._stand_ins(ModalityGap(scatter=0.5, least_noise=0.5, most_noise=1.0))
        noisy.mix = replace(self.mix, real=0.25)
        return noisy

    def _shown(self, real: RealClip, frames: int, random: np.random.Generator) -> Scene:
        rows = np.sort(random.integers(len(real.features), size=frames))
        shake = random.uniform(0, _SHAKE) * self.stand_ins.stray(1, random)
        seen = unit(self.stand_ins.centred(real.features[rows]) + shake)
        return Scene(seen, real.sentences)

    def _clip(self, frames: int, random: np.random.Generator) -> Scene:
        if random.random() < self.mix.real:
            return self._shown(self._real[random.integers(len(self._real))], frames, random)
        captions, meaning = self.clips[random.integers(len(self.clips))]
        (seen,) = self.stand_ins.frames(meaning[None], [frames], 0, random)
        return Scene(seen, captions)

    def _joined(self, frames: int, random: np.random.Generator) -> list[Scene]:
        count = 1 if random.random() < 0.35 else int(random.integers(2, min(frames // 3, 5) + 1))
        return [self._clip(length, random) for length in _lengths(frames, count, random)]

    def _told(
        self, passage: Passage, meanings: np.ndarray, frames: int, random: np.random.Generator
    ) -> list[Scene]:
        has_card = random.random() < _CARD_SHARE
        count = min(len(passage), frames // _SHORTEST - 1, 1 if random.random() < 0.1 else 6)
        told = (first := random.integers(len(passage) - count + 1)) + np.arange(count)
        lengths, subject = _lengths(frames, count + has_card, random), unit(meanings.mean(0))
        shown = unit(subject + random.uniform(*_OWN) * meanings[told])
        sameness = random.uniform(*_SAMENESS)
        seen = self.stand_ins.frames(shown, lengths[:count].tolist(), sameness, random)
        scenes = [Scene(seen[at], [passage[first + at]]) for at in range(count)]
        if random.random() < _BLENDED_SHARE:
            scenes = _blended(scenes)
        if has_card:
            card = self._shown(self._cards[random.integers(len(self._cards))], lengths[-1], random)
            # SigLIP reads, so a real title also looks like its subject.
            read = random.random() * self.stand_ins.signal(subject) * ("title" in card.sentences[0])
            scenes.append(card._replace(frames=card.frames + read, is_card=True))
        return scenes

    def _video(self, frames: int, random: np.random.Generator) -> list[Scene]:
        draw = random.random() * (self.mix.clips + self.mix.stories + self.mix.recipes)
        if draw < self.mix.clips:
            return self._joined(frames, random)
        passages = self._stories if draw < self.mix.clips + self.mix.stories else self._recipes
        return self._told(*passages[random.integers(len(passages))], frames, random)

    def videos(self, count: int, random: np.random.Generator) -> list[list[Scene]]:
        """All have the same number of frames."""
        frames = random.choice(_FRAMES)
        return [self._video(frames, random) for _ in range(count)]

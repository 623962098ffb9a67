"""The starter's training text, one passage for each video. Nothing here reads a time."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.annotations.reading import read_json
from engine.base.errors import EventcapError
from engine.kernels.ops import split_words
from training.recipes.starter.rewriting import from_instruction, from_story, instruction_verbs

_COUNTED = 6

Passage = list[str]


@dataclass(frozen=True)
class Corpus:
    clips: list[Passage]  # each sentence describes the whole of one short clip
    stories: list[Passage]  # each describes one event of a longer video
    recipes: list[Passage]  # and here one step

    @property
    def sentences(self) -> list[str]:
        """With few of each clip's captions, so that their words do not crowd out all others."""
        passages = (*(own[:_COUNTED] for own in self.clips), *self.stories, *self.recipes)
        return [each for own in passages for each in own]


def read_paragraphs(activitynet: Path, left_out: Collection[str]) -> list[Passage]:
    """As people wrote them, but for case and punctuation."""
    try:
        return [
            [" ".join(split_words(each)) for each in own["sentences"]]
            for name, own in read_json(activitynet).items()
            if name not in left_out
        ]
    except (AttributeError, KeyError, TypeError) as error:
        raise EventcapError(f"{activitynet}: not ActivityNet Captions' own file") from error


def sample_of(paragraphs: Iterable[Passage], count: int = 12_000) -> list[str]:
    """Distinct sentences, drawn at random, and the same on every call."""
    distinct = list(dict.fromkeys(each for own in paragraphs for each in own))
    return [distinct[at] for at in np.random.RandomState(0).permutation(len(distinct))[:count]]


def read_recipes(youcook2: Path, left_out: Collection[str]) -> list[Passage]:
    """Of the training split. ActivityNet writes `v_` before the same YouTube ids."""
    try:
        written = [
            [step["sentence"] for step in own["annotations"]]
            for name, own in read_json(youcook2)["database"].items()
            if own["subset"] == "training" and f"v_{name}" not in left_out
        ]
    except (AttributeError, KeyError, TypeError) as error:
        raise EventcapError(f"{youcook2}: not YouCook2's own file") from error
    verbs = instruction_verbs(step for steps in written for step in steps)
    recipes = [
        [each for step in steps for each in from_instruction(step, verbs)] for steps in written
    ]
    return [each for each in recipes if each]


def plain_captions(captions: Iterable[str]) -> Passage:
    return [" ".join(words) for each in captions if (words := split_words(each))]


def gather(
    clips: Iterable[Iterable[str]], paragraphs: Iterable[Passage], recipes: list[Passage]
) -> Corpus:
    stories = [story for each in paragraphs if (story := from_story(each))]
    return Corpus([plain_captions(each) for each in clips], stories, recipes)

"""Reads the starter's training text. Nothing here reads a time."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from engine.annotations.reading import read_json
from engine.base.errors import EventcapError
from engine.base.text_files import read_text
from engine.kernels.ops import split_words
from training.recipes.starter.rewriting import from_instruction, instruction_verbs

_HERE = Path(__file__).parent
# What a picture cannot show: the topic of someone's speech, and what a video is for.
_INVISIBLE = re.compile(
    r"\b(?:about|explain\w*|discuss\w*|describ\w+|review\w*|tell\w*|say\w*|how to|video|clip"
    r"|tutorial|advertise\w*|commercial|trailer|music|song|hear\w*|voice|narrat\w+|comment\w*)\b"
)

Passage = list[str]


def plain(sentence: str) -> str:
    return " ".join(split_words(sentence))


def visible(captions: Iterable[str]) -> Passage:
    """Those that say only what a picture can show, without case and punctuation."""
    return [each for each in map(plain, captions) if each and not _INVISIBLE.search(each)]


def read_model_captions() -> dict[str, Passage]:
    """Two model-written captions for each picture, by `SET/FILE`."""
    rows = (
        (path.stem, line.split("\t"))
        for path in sorted((_HERE / "captions").glob("*.tsv"))
        for line in read_text(path).splitlines()
    )
    return {f"{folder}/{name}": captions for folder, (name, *captions) in rows}


def read_everyday() -> Passage:
    """Model-written sentences on common subjects that the pictures hardly show."""
    files = sorted((_HERE / "everyday").glob("*.txt"))
    return [line for path in files for line in read_text(path).splitlines()]


def read_flickr8k(folder: Path) -> Passage:
    """The captions of the training and development splits."""
    test = set(read_text(folder / "Flickr_8k.testImages.txt").split())
    rows = (line.partition("\t") for line in read_text(folder / "Flickr8k.token.txt").splitlines())
    return visible(caption for name, _, caption in rows if name.partition("#")[0] not in test)


def read_paragraphs(activitynet: Path, left_out: Collection[str]) -> list[Passage]:
    """As people wrote them, but for case and punctuation."""
    try:
        return [
            [plain(each) for each in own["sentences"]]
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

"""What people call the detector's classes."""

from collections.abc import Iterable, Sequence

from engine.kernels.ops import split_words
from engine.model.vocabulary import Vocabulary
from training.data.lexicon import concept_of

_UNUSED = "N/A"  # DETR's name for a gap in COCO's numbering
_PHRASES = {
    "broccoli": "some broccoli",
    "dining table": "a table",
    "eye glasses": "a pair of glasses",
    "hair drier": "a hair dryer",
    "mouse": "a computer mouse",
    "remote": "a remote control",
    "scissors": "a pair of scissors",
    "skis": "a pair of skis",
    "sports ball": "a ball",
}
# Hardly anyone calls a person a person.
PEOPLE = "man men woman women boy boys girl girls child children kid kids guy lady people player"
_SYNONYMS = {
    "airplane": "plane jet",
    "bicycle": "bike",
    "cat": "kitten",
    "couch": "sofa",
    "cup": "mug",
    "dog": "puppy",
    "donut": "doughnut",
    "hair drier": "dryer",
    "person": f"{PEOPLE} baby toddler",
    "refrigerator": "fridge",
    "tv": "television monitor",
}


def with_article(words: str) -> str:
    return f"{'an' if words[0] in 'aeiou' else 'a'} {words}"


def plain_phrases(labels: Sequence[str]) -> dict[int, str]:
    """For each class that has a name, the phrase that says no more than that."""
    named = {at: " ".join(split_words(each)) for at, each in enumerate(labels) if each != _UNUSED}
    return {at: _PHRASES.get(each) or with_article(each) for at, each in named.items() if each}


def with_words(vocabulary: Vocabulary, phrases: Iterable[str]) -> Vocabulary:
    words = (*vocabulary.words, *(word for each in phrases for word in each.split()))
    return Vocabulary(tuple(dict.fromkeys(words)), vocabulary.concepts)


def stems(word: str) -> tuple[str | None, ...]:
    return word, concept_of(word), word.removesuffix("s")


def classes_named(words: Iterable[str], labels: Sequence[str]) -> list[set[int]]:
    """For each word, the classes whose name ends with it, or that it is a synonym of."""
    classes: dict[str | None, set[int]] = {}
    for at in plain_phrases(labels):
        for name in (split_words(labels[at])[-1], *_SYNONYMS.get(labels[at], "").split()):
            classes.setdefault(name, set()).add(at)
    return [{at for stem in stems(word) for at in classes.get(stem, ())} for word in words]

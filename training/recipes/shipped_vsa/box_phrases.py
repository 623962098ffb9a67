"""What the shipped model is taught to write on a box. No detector and no person's box is used.

A box is one of Flickr8k's anchors, with a class as if the detector had given it. On any box, the
class alone gets its plain name. A detail is added only where the box shows it: who a person is and
what they wear, from the sentences aligned to it; and a thing's colour, from its pixels. Since
the plain name is always a rival, the model gives a detail only when it is sure of it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from engine.kinds.regions.rows import BOX, FEATURES
from engine.model.vocabulary import Vocabulary, Words, pad_words
from training.models.vsa import Vsa
from training.recipes.shipped_vsa.colours import COLOURS
from training.recipes.vsa.labels import plain_phrases, with_article
from training.recipes.vsa.phrases import with_class

_SUBJECTS = {"guy": "man", "lady": "woman", "kid": "child", "toddler": "child", "puppy": "dog"}
_SUBJECTS |= {each: each for each in ("man", "woman", "boy", "girl", "child", "baby", "dog")}
_WORN = "|".join((*COLOURS, "pink", "purple", "gray"))
_GARMENTS = r"(?:t )?(?:shirt|tshirt|jacket|coat|dress|top|sweater|sweatshirt|jersey|uniform|suit)"
_COAT = "(?:black|white|brown)"
_MENTION = re.compile(
    rf"(?:(?P<coat>{_COAT}(?: and {_COAT})?) )?\b(?P<subject>{'|'.join(_SUBJECTS)})\b"
    rf"(?: (?:dressed in|in|wearing|with) (?:an? )?(?P<worn>{_WORN})"
    rf"(?: {_GARMENTS}| is| \w+ing| on| in|$))?"
)
_LEAST_MENTIONS = 2  # of an image's five sentences

# Things that fill their box, so that its colour is theirs, with the colours that they come in.
_PAINTED = "car, bus, truck, train, fire hydrant, suitcase, backpack, handbag, umbrella, couch"
_COLOURED = {
    **dict.fromkeys(_PAINTED.split(", "), COLOURS),
    **dict.fromkeys(("cat", "horse", "cow", "bear", "teddy bear"), ("black", "white", "brown")),
    **dict.fromkeys(("refrigerator", "microwave", "oven"), ("black", "white")),
    "toilet": ("white",),
}
_MENTIONED, _UNMENTIONED, _IN_COLOUR = 0.3, 0.12, 0.3  # shares. The rest are plain names
_MOST_MIXED = 0.35

Taught = tuple[int, int, str, str]  # an image, a region, its class and its phrase


def mentions(sentences: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The class and phrase of each person or dog that an image's sentences agree on."""
    details = defaultdict(list)
    for found in (each for sentence in sentences for each in _MENTION.finditer(sentence)):
        subject = _SUBJECTS[found["subject"]]
        coat = found["coat"] and " and ".join(sorted(found["coat"].split(" and ")))
        details[subject].append(coat if subject == "dog" else found["worn"])
    for subject, own in details.items():
        if len(own) >= _LEAST_MENTIONS:
            detail = max(counts := Counter(filter(None, own)), key=counts.__getitem__, default=None)
            if subject == "dog":
                yield "dog", f"a {detail} dog" if detail else "a dog"
            else:
                yield "person", f"a {subject} in {detail}" if detail else f"a {subject}"


def all_phrases(labels: Sequence[str]) -> list[str]:
    """Enough of them to hold every word."""
    return [*plain_phrases(labels).values(), *_SUBJECTS.values(), *_WORN.split("|"), "an in and"]


class BoxPhrases:
    """`rows` is (images, regions, row), and `colours` has the same first two axes."""

    def __init__(
        self,
        model: Vsa,
        vocabulary: Vocabulary,
        labels: Sequence[str],
        rows: np.ndarray,
        sentences: Sequence[Sequence[str]],
        colours: Sequence[Sequence[str | None]],
    ) -> None:
        self._vocabulary, self._labels, self._rows = vocabulary, labels, rows
        self._plain = {labels[at]: each for at, each in plain_phrases(labels).items()}
        self._uncoloured = [each for each in self._plain if each not in _COLOURED]
        self._mentioned, self._unmentioned = list[Taught](), list[Taught]()
        for image, own in enumerate(sentences):
            for label, phrase in mentions(own):
                best_first = 1 + np.argsort(-self._fit(model, image, phrase), kind="stable")
                self._mentioned.append((image, int(best_first[0]), label, phrase))
                self._unmentioned += [
                    (image, int(region), label, self._plain[label])
                    for region in best_first[len(best_first) // 2 :]
                ]
        self._by_colour = defaultdict(list)
        for image, own_colours in enumerate(colours):
            for region, colour in enumerate(own_colours[1:], 1):
                self._by_colour[colour].append((image, region))

    @torch.no_grad()
    def _fit(self, model: Vsa, image: int, phrase: str) -> np.ndarray:
        """Of the phrase to each box. The smallest can hardly be right, and so do not compete."""
        words = self._vocabulary.encode(phrase)
        vector = model.brnn(torch.from_numpy(pad_words([words], len(words))))[0].sum(0)
        regions = model.region_vectors(torch.from_numpy(self._rows[None, image, :, FEATURES]))
        areas = np.diff(self._rows[image, 1:, BOX].reshape(-1, 2, 2), axis=1).prod((1, 2))
        return np.where(areas > 0.02, (regions[0, 1:] @ vector).numpy(), -np.inf)

    def _in_colour(self, random: np.random.Generator) -> Taught:
        label = list(_COLOURED)[random.integers(len(_COLOURED))]
        # By the square root of their number, so that the rare colours are learned too.
        weights = np.sqrt([len(each) for each in self._by_colour.values()])
        colour = list(self._by_colour)[random.choice(len(weights), p=weights / weights.sum())]
        image, region = self._by_colour[colour][random.integers(len(self._by_colour[colour]))]
        is_named = colour in _COLOURED[label]
        phrase = with_article(f"{colour} {label}") if is_named else self._plain[label]
        return image, region, label, phrase

    def _one(self, random: np.random.Generator) -> Taught:
        share = random.random()
        for own, limit in ((self._mentioned, _MENTIONED), (self._unmentioned, _UNMENTIONED)):
            if (share := share - limit) < 0:
                return own[random.integers(len(own))]
        if share < _IN_COLOUR:
            return self._in_colour(random)
        label = self._uncoloured[random.integers(len(self._uncoloured))]
        image, region = random.integers((0, 1), self._rows.shape[:2]).tolist()
        return image, region, label, self._plain[label]

    def draw(self, count: int, random: np.random.Generator) -> tuple[np.ndarray, list[Words]]:
        """Boxes' features with their classes, and their phrases."""
        images, regions, labels, phrases = zip(
            *(self._one(random) for _ in range(count)), strict=True
        )
        features = self._rows[images, regions, FEATURES]
        # Some of another box, since there are few pictures and a detector's boxes are not anchors.
        others = random.integers((0, 1), self._rows.shape[:2], (count, 2))
        share = _MOST_MIXED * random.random((count, 1), np.float32)
        features += share * (self._rows[others[:, 0], others[:, 1], FEATURES] - features)
        classes = np.array([self._labels.index(each) for each in labels])
        visual = features.shape[1] - len(self._labels)
        return with_class(features, visual, classes), list(map(self._vocabulary.encode, phrases))

"""Judges whether an image shows a query, and gives each of the query's words a box."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from engine.base.events import Box
from engine.kernels.abi import UNKNOWN
from engine.kernels.ops import split_words
from engine.kinds.queries import Query
from engine.kinds.regions.rows import BOX, FEATURES, SCORE, box_of
from engine.model.manifest import Manifest
from engine.model.vocabulary import Vocabulary

_ARTICLES = "a", "an", "the"


def confidence_in(query: Query, rows: np.ndarray, manifest: Manifest) -> float:
    """`rows` are the whole image, and the boxes that the detector is sure of.

    Its boxes count for a class's bare name, since the whole image's features miss small things.
    """
    features, classes = np.hsplit(rows[:, FEATURES], [manifest.embedding_width])
    confidence = float(query.match(features[:1])[0])
    name = " ".join(each for each in split_words(query.text) if each not in _ARTICLES)
    for at, label in enumerate((manifest.regions and manifest.regions.labels) or ()):
        if name in (label, f"{label}s", f"{label}es"):
            confidence = max(confidence, float(rows[classes[:, at] > 0, SCORE].max(initial=0)))
    return confidence


def phrase_boxes(
    sentence: str, vocabulary: Vocabulary, rows: np.ndarray, regions: Sequence[int]
) -> tuple[Box, ...]:
    """`regions` are those of its known words. Any other word goes with the one before it."""
    known = np.array(vocabulary.encode(sentence)) != UNKNOWN
    places = (known.cumsum() - 1).clip(0, len(regions) - 1)
    runs = groupby(zip(places, split_words(sentence), strict=True), lambda pair: regions[pair[0]])
    return tuple(
        box_of(rows[region, BOX].tolist(), phrase=" ".join(word for _, word in run))
        for region, run in runs
    )

"""SODA_c (Fujita et al., 2020): how well the predictions tell the references' story, in order."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from training.scoring.captions import Meteor, ptb_tokenize
from training.scoring.events import tiou
from training.scoring.files import Timed, Videos


def best_ordered_matching(pair_scores: np.ndarray) -> float:
    """The largest sum over pairs that are one to one and keep the order of rows and of columns."""
    best = np.zeros(pair_scores.shape[1] + 1)
    for row in pair_scores:
        best[1:] = np.maximum.accumulate(np.maximum(best[1:], best[:-1] + row))
    return float(best[-1])


def _f_measure(
    found: list[Timed], events: list[Timed], tokens: dict[str, str], meteor: Meteor
) -> float:
    # By start alone: events that start together keep their order.
    found, events = (sorted(each, key=lambda timed: timed.segment[0]) for each in (found, events))
    pair_scores = np.array([tiou(a.segment, b.segment) for a in found for b in events]).reshape(
        len(found), len(events)
    )
    # METEOR is not symmetric, and published figures give it the reference as its hypothesis.
    pairs = [
        (tokens[events[j].sentence], tokens[found[i].sentence])
        for i, j in np.argwhere(pair_scores > 0)
    ]
    if not pairs:
        return 0.0
    pair_scores[pair_scores > 0] *= meteor.score(pairs)[1]
    # The harmonic mean of the sum over the predictions' count and over the events'.
    return 2 * best_ordered_matching(pair_scores) / (len(found) + len(events))


def soda_c(
    predictions: Videos, references: Sequence[Videos], meteor: Meteor, best_file: bool = False
) -> float:
    """In percent, over the videos that the predictions name.

    A video's events in all files make one story, or with `best_file` it takes its best file.
    """
    stories = {
        name: own if best_file else [list(chain(*own))]
        for name in predictions
        if (own := [file[name] for file in references if name in file])
    }
    timed = (each for name, own in stories.items() for each in chain(predictions[name], *own))
    sentences = sorted({each.sentence for each in timed})
    tokens = dict(zip(sentences, ptb_tokenize(sentences), strict=True))
    scores = [
        max(_f_measure(predictions[name], story, tokens, meteor) for story in own)
        for name, own in stories.items()
    ]
    return 100 * float(np.mean(scores or 0))

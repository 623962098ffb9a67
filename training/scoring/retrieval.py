"""Recall at K and the median rank, for finding sentences by an image and images by a sentence."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Retrieval:
    """Recalls are percentages."""

    recall_at_1: float
    recall_at_5: float
    recall_at_10: float
    median_rank: float
    chance_at_10: float


def retrieval(scores: np.ndarray, right: np.ndarray) -> Retrieval:
    """Both are (queries, candidates). A query's rank is its best right one's, after any ties."""
    best = np.where(right, scores, -np.inf).max(1, keepdims=True)
    ranks, count = 1 + (~(scores < best) & ~right).sum(1), scores.shape[1]
    drawn = min(10, count)
    misses = [
        math.comb(count - int(each), drawn) / math.comb(count, drawn) for each in right.sum(1)
    ]
    at_1, at_5, at_10 = (100 * float((ranks <= k).mean()) for k in (1, 5, 10))
    return Retrieval(at_1, at_5, at_10, float(np.median(ranks)), 100 * (1 - float(np.mean(misses))))

"""The calls of csrc/locate.h for a cache's compact copy, over NumPy arrays."""

from typing import Any

import numpy as np

from engine.kernels.abi import call


def record_bytes(width: int) -> int:
    return width + 4


def compact(features: np.ndarray) -> np.ndarray:
    frames, width = features.shape
    records = np.empty((frames, record_bytes(width)), np.int8)
    count = call("compact", np.ascontiguousarray(features, np.float32), frames, width, records)
    return records[:count].copy()


def scan(records: np.ndarray, starts: np.ndarray, query: Any, width: int) -> np.ndarray:
    """Scores each video for an `ec_query`. `starts` ends with the number of records."""
    assert records.shape == (starts[-1], record_bytes(width))
    scores = np.empty(len(starts) - 1, np.float32)
    call("scan", records, starts.astype(np.int32), len(scores), width, query, scores)
    return scores

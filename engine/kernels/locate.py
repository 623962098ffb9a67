"""The calls of csrc/locate.h, over NumPy arrays."""

import numpy as np

from engine.base.constants import EC
from engine.kernels.abi import call


def query_direction(features: np.ndarray, statistics: np.ndarray, rest: float) -> np.ndarray:
    direction = np.array(features, np.float32)
    statistics = np.ascontiguousarray(statistics, np.float32).reshape(-1, len(direction))
    call("direction", direction, len(direction), statistics, len(statistics), rest)
    return direction


def record_bytes(width: int) -> int:
    return width + 4


def compact(features: np.ndarray) -> np.ndarray:
    frames, width = features.shape
    records = np.empty((-(-frames // EC.COMPACT_FRAMES), record_bytes(width)), np.int8)
    call("compact", np.ascontiguousarray(features, np.float32), frames, width, records)
    return records


def scan(
    records: np.ndarray, starts: np.ndarray, direction: np.ndarray, picture: bool
) -> np.ndarray:
    """Estimates each video's best confidence. `starts` ends with the number of records."""
    assert records.shape == (starts[-1], record_bytes(len(direction)))
    confidences = np.empty(len(starts) - 1, np.float32)
    starts, direction = starts.astype(np.int32), direction.astype(np.float32)
    call("scan", records, starts, len(confidences), len(direction), direction, picture, confidences)
    return confidences

"""What typical sentences and frames are like, by which a search puts every query on one scale."""

import json

import numpy as np

_TAKEN_OFF = 0.75  # of the mean sentence; all of it finds the right video less often
_AXES = 8


def statistics_json(sentences: np.ndarray, frames: np.ndarray) -> str:
    """A file of engine/graphs/embedding_stats. See ec_direction in csrc/search.h."""
    frame = frames.mean(axis=0, dtype=np.float64)
    frame /= np.linalg.norm(frame)
    others = frames - np.outer(frames @ frame, frame)
    variances, axes = np.linalg.eigh(others.T @ others / len(others))
    rest = variances[:-_AXES].mean()
    widest = (axes[:, -_AXES:] * np.sqrt(variances[-_AXES:] - rest)).T
    rows = np.vstack([_TAKEN_OFF * sentences.mean(axis=0), frame, widest])
    return json.dumps([float(f"{rest:.4g}"), *rows.round(5).tolist()], separators=(",", ":")) + "\n"

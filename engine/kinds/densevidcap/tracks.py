"""Tracks, as their definition reads. csrc/regions/tracks.cc is the fast search.

The paper's search does worse than chance on real video. Its diversity pays a cell for being unlike
the earlier sequences, whether or not it shows anything, and that outweighs its informativeness. So
the later sequences take a clip's least typical cells, while random cells average out to the clip.
It must also take a cell from frames that lack its thing. Here a track earns only the words that it
shows and its frames still lack, and it ends where its thing is lost.

A word's strength is its probability squared, so that one sure word outweighs many faint ones.
"""

import math

import numpy as np

from engine.kernels.regions import Lexical
from engine.kinds.densevidcap.sequences import typical
from engine.model.manifest import Tracking

_PULL, _BRIEF = 0.5, 4  # as in tracks.cc


def _follow(seed: int, cosines: np.ndarray, gains: np.ndarray, least: float) -> dict[int, int]:
    """The region in each frame of a run. The arrays are (frames, regions)."""
    pull = _PULL / max(gains.max(), 1e-30)
    best = (cosines + pull * gains).argmax(1).tolist()
    start, region = divmod(seed, cosines.shape[1])
    track = {start: region}
    for frames in (range(start - 1, -1, -1), range(start + 1, len(cosines))):
        for frame in frames:
            if least and cosines[frame, best[frame]] < least:
                break
            track[frame] = best[frame]
    return dict(sorted(track.items()))


def _connected(region: int, allowed: np.ndarray) -> list[int]:
    """`region`, and the allowed cells that it reaches through their sides."""
    columns, found = math.isqrt(len(allowed)), [region]
    for each in found:
        found += [
            other
            for other in np.flatnonzero(allowed).tolist()
            if other not in found and math.dist(divmod(each, columns), divmod(other, columns)) == 1
        ]
    return found


def plain_tracks(lexical: Lexical, regions: int, count: int, tracking: Tracking) -> np.ndarray:
    """(tracks, frames, regions): true at each track's cells."""
    lexical = typical(lexical, tracking.typicality)
    strengths = np.square(lexical.probabilities).reshape(
        -1, regions, lexical.probabilities.shape[1]
    )
    cosines = lexical.similarities.reshape(-1, *strengths.shape[:2])
    taken, found = np.zeros(strengths.shape[:2], bool), list[np.ndarray]()
    while len(found) < count:
        said = (1 - tracking.repeat) * (strengths * taken[..., None]).max(1, keepdims=True)
        added = (strengths - said).clip(0)
        gains = added.sum(2) * ~taken
        tracks = (_follow(*each, gains, tracking.least_cosine) for each in enumerate(cosines))
        cells = max(
            ((list(each), list(each.values())) for each in tracks),
            key=lambda each: gains[each].sum(dtype=float) / len(each[0]) ** 0.5,
        )
        frames = max(len(cells[0]), min(len(gains), _BRIEF))
        if found and gains[cells].sum() < tracking.least_gain * frames:
            break
        shown, members = strengths[..., added[cells].sum(0).argmax()], np.zeros_like(taken)
        for frame, region in zip(*cells, strict=True):
            least = (1 - tracking.growth) * max(shown[cells].mean(), shown[frame, region])
            allowed = (shown[frame] >= least) & ~taken[frame] & (tracking.growth > 0)
            members[frame, _connected(region, allowed)] = True
        found.append(members)
        taken |= members
    return np.array(found)

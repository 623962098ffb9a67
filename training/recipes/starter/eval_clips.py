"""Held-out clips, and videos made of them, with the features that each setting would give them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice, pairwise

import numpy as np

from engine.kernels.frame_selector import replay
from training.recipes.starter import stitched
from training.recipes.starter.features import FeatureCache
from training.recipes.starter.msrvtt import Msrvtt
from training.scoring.files import References, Timed, read_references

_TUNE_VIDEOS = 100
_UNCUT_VIDEOS = 30
_HALF_TRANSITION = 2  # seconds on each side of a boundary

Features = dict[str, np.ndarray]


@dataclass(frozen=True)
class Settings:
    precision: str
    every_frame: bool

    def __str__(self) -> str:
        return f"{self.precision}, {'every frame' if self.every_frame else 'the quick effort'}"


def _dissolve(old: np.ndarray, new: np.ndarray, share: float) -> np.ndarray:
    return ((1 - share) * old + share * new).round().astype(np.uint8)


def _pan(old: np.ndarray, new: np.ndarray, share: float) -> np.ndarray:
    moved = round(share * old.shape[1])
    return np.concatenate([old[:, moved:], new[:, :moved]], axis=1)


TRANSITIONS: dict[str, Callable[[np.ndarray, np.ndarray, float], np.ndarray]] = {
    "dissolves": _dissolve,
    "pans": _pan,
}


def _shared(pictures: np.ndarray, features: np.ndarray) -> np.ndarray:
    """What the extractor gives. The backbone sees one frame at a time, so no more need be run."""
    return replay(pictures, features, "quick")[0]


class EvalClips:
    def __init__(self, data: Msrvtt, split: str, cache: FeatureCache) -> None:
        self.data, self.split, self._cache = data, split, cache
        self.captions = data.held_out(split)
        if split == "val":
            folder = data.folder / "stitched"
            self.plan = stitched.read_plan(folder / "plan.json")
            self.references = [read_references(folder / f"ref_{n}.json") for n in (1, 2)]
        else:
            self.plan = stitched.random_plan(cache.held_out(split, "int8"), _TUNE_VIDEOS)
            self.references = [self._planned(caption) for caption in range(2)]

    def _planned(self, caption: int) -> References:
        videos = {
            name: [
                Timed(segment, self.captions[piece.clip][caption])
                for segment, piece in zip(stitched.events_of(pieces), pieces, strict=True)
            ]
            for name, pieces in self.plan.items()
        }
        return References(videos, {name: own[-1].segment[1] for name, own in videos.items()})

    @cached_property
    def _pictures(self) -> Features:
        return {clip: self.data.frames(clip) for clip in self.captions}

    def _videos(self, plan: Mapping[str, Sequence[stitched.Piece]], settings: Settings) -> Features:
        features = self._cache.held_out(self.split, settings.precision)
        videos = {name: stitched.stitch(pieces, features) for name, pieces in plan.items()}
        if settings.every_frame:
            return videos
        return {
            name: _shared(stitched.stitch(plan[name], self._pictures), own)
            for name, own in videos.items()
        }

    def clips(self, settings: Settings) -> Features:
        lengths = self._cache.held_out(self.split, settings.precision).items()
        return self._videos({c: [stitched.Piece(c, 0, len(own))] for c, own in lengths}, settings)

    def stitched(self, settings: Settings) -> Features:
        return self._videos(self.plan, settings)

    def _in_transition(self, name: str, kind: str) -> Iterator[tuple[int, np.ndarray]]:
        pieces, half = self.plan[name], _HALF_TRANSITION
        for (old, new), (_, cut) in zip(pairwise(pieces), stitched.events_of(pieces), strict=False):
            before, after = self._pictures[old.clip], self._pictures[new.clip]
            for offset in range(-half, half):
                both = (
                    before[min(old.end + offset, len(before) - 1)],
                    after[max(new.start + offset, 0)],
                )
                yield (
                    int(cut) + offset,
                    TRANSITIONS[kind](*both, (offset + half + 0.5) / (2 * half)),
                )

    def uncut(self, kind: str, settings: Settings) -> Features:
        """The first stitched videos, with a slow transition in the place of each cut."""
        features, videos = self._cache.held_out(self.split, settings.precision), {}
        for name, pieces in islice(self.plan.items(), _UNCUT_VIDEOS):
            own, pictures = (stitched.stitch(pieces, each) for each in (features, self._pictures))
            changed = dict(self._in_transition(name, kind))
            kept = f"{kind}-{settings.precision}/{name}"
            pictures[list(changed)] = list(changed.values())
            own[list(changed)] = self._cache.pictures(
                kept, partial(list, changed.values()), settings.precision
            )
            videos[name] = own if settings.every_frame else _shared(pictures, own)
        return videos

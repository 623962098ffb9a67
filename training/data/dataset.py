"""A training set of annotated videos, whose features are in a folder or in one file."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PureWindowsPath

import numpy as np

from engine.base.console import progress_bar
from engine.base.errors import EventcapError
from engine.extraction.clip import warn_of_damage
from engine.extraction.datasets import CacheSet, FeatureSet, FolderSet, matching_id, open_set
from engine.extraction.index import FeatureIndex, read_index
from engine.model.manifest import BackboneSpec
from training.data.protocols import Example

_log = logging.getLogger("eventcap")


def by_store_id(
    annotations: Mapping[str, Sequence[str]], store: FeatureSet, skip_missing: bool = False
) -> dict[str, list[str]]:
    """The same sentences under the store's ids, where `a` and `a.mp4` are one video."""
    known, missing = set(store.ids), []
    videos: dict[str, list[str]] = {}
    named_by: dict[str, str] = {}
    for video, own in annotations.items():
        if (found := matching_id(video, known)) is None:
            missing.append(video)
        else:
            first = named_by.setdefault(found, video)
            if PureWindowsPath(first).parent != PureWindowsPath(video).parent:
                raise EventcapError(f"{store.path}: {found!r} could be {first!r} or {video!r}")
            videos.setdefault(found, []).extend(own)
    if missing:
        more = f" and {len(missing) - 1} more" * (len(missing) > 1)
        problem = f"{store.path}: no features for the video {missing[0]!r}{more}"
        if not videos:
            raise EventcapError(
                problem + f"; its ids look like {min(known)!r}" if known else problem
            )
        if not skip_missing:
            raise EventcapError(f"{problem}; --skip-missing trains without them")
        _log.warning("%s; leaving them out", problem)
    return videos


def _own_index(store: FeatureSet, videos: Iterable[str]) -> FeatureIndex | None:
    if isinstance(store, CacheSet):
        return store.made_by
    if not isinstance(store, FolderSet) or not (index := read_index(store.path)):
        return None
    for path in (path for video in videos for path in store.files(video)):
        if path.suffix != ".npy" or path.stem not in index.videos:
            raise EventcapError(f"{path}: not made by engine.features, as the folder's others were")
        warn_of_damage(path, index.videos[path.stem].damage)
    return index


class AnnotatedVideos:
    """Validates every video's features up front, and then loads them on demand."""

    def __init__(
        self,
        annotations: Mapping[str, Sequence[str]],
        folder: Path | FeatureSet,
        batch: int,
        fps: float | None = None,
        *,
        width: int | None = None,
    ) -> None:
        self.store = store = open_set(folder) if isinstance(folder, Path) else folder
        self._videos = list(by_store_id(annotations, store).items())
        self._batch = min(batch, len(self._videos))
        self.sentences: Sequence[str] = [each for _, own in self._videos for each in own]
        self.streams = store.streams

        index = _own_index(store, (video for video, _ in self._videos))
        self.backbone: BackboneSpec | None = index.backbone if index else None
        self.fps = fps if fps is not None else index.fps if index else 1.0
        if index and self.fps != index.fps:
            raise EventcapError(f"{store.path}: these features were made at {index.fps:g} a second")

        width = width or store.read(self._videos[0][0]).shape[1]
        total = np.zeros(width)
        self.rows: dict[str, int] = {}
        for video, _ in progress_bar(self._videos, "checking features", "video"):
            features = store.read(video, width)
            total += features.mean(axis=0, dtype=np.float64)
            self.rows[video] = len(features)
        self.feature_mean = (total / len(self._videos)).astype(np.float32)

    def __len__(self) -> int:
        return len(self._videos)

    def examples(self, indices: Sequence[int]) -> list[Example]:
        chosen = (self._videos[at] for at in indices)
        return [Example(self.store.read(video), sentences) for video, sentences in chosen]

    def sample(self, step: int, random: np.random.Generator) -> list[Example]:
        return self.examples(random.choice(len(self), self._batch, replace=False).tolist())

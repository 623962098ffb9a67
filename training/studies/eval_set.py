"""A study's evaluation set, the only place where it reads timestamps."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from engine.extraction.clip import Clip
from engine.extraction.datasets import FeatureSet
from training.data.dataset import by_store_id
from training.scoring.files import References, read_references


class EvalSet:
    def __init__(
        self, paths: Sequence[Path], store: FeatureSet, width: int, skip_missing: bool
    ) -> None:
        self._store, self._width = store, width
        self.references: list[References] = []
        for path in paths:
            own = read_references(path)
            names = by_store_id({name: [name] for name in own.videos}, store, skip_missing)
            self.references.append(
                References(
                    {video: own.videos[name] for video, (name, *_) in names.items()},
                    {video: own.durations[name] for video, (name, *_) in names.items()},
                )
            )
        self.durations = {k: v for each in self.references for k, v in each.durations.items()}
        for video in self.durations:  # a fault should not wait until the training is done
            store.read(video, width)

    def clips(self, most_frames: int) -> Iterator[tuple[str, Clip]]:
        """Averaged down as a whole, as in training."""
        for video, duration in self.durations.items():
            yield video, Clip(self._store.read(video, self._width), duration).pooled(most_frames)

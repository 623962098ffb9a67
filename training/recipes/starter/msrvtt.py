"""The starter model's data folder. The package's docstring gives its layout."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.annotations.reading import read_annotations, read_json
from engine.base.errors import EventcapError
from engine.graphs.pretrained import SIGLIP
from engine.kernels.ops import resize
from engine.media.files.video import VideoReader

_TUNE_EVERY = 11

Captions = dict[str, list[str]]


@dataclass(frozen=True)
class Msrvtt:
    folder: Path
    train: Captions  # real clips
    tune: Captions  # those of `train` that are set aside, to choose settings on
    val: Captions
    text_only: Captions

    def video(self, clip: str) -> Path:
        return self.folder / "clips" / f"{clip}.mp4"

    def frames(self, clip: str, fps: float = 1.0) -> np.ndarray:
        """As the backbone sees them."""
        with VideoReader(self.video(clip), fps) as video:
            return np.stack([resize(frame, SIGLIP.size) for frame in video])

    def held_out(self, split: str) -> Captions:
        return self.val if split == "val" else self.tune

    @property
    def fit(self) -> Captions:
        """The real clips that the model is trained on."""
        return {clip: captions for clip, captions in self.train.items() if clip not in self.tune}

    @property
    def sentences(self) -> list[str]:
        """All that the model is trained on."""
        return [each for own in (self.fit | self.text_only).values() for each in own]


def read_msrvtt(folder: Path) -> Msrvtt:
    clips = read_json(folder / "clips.json")
    try:
        train, val = (
            {clip: entry["captions"] for clip, entry in clips.items() if entry["split"] == split}
            for split in ("train", "val")
        )
    except (AttributeError, KeyError, TypeError) as error:
        raise EventcapError(
            f"{folder / 'clips.json'}: each clip needs a split and captions"
        ) from error
    tune = dict(list(train.items())[::_TUNE_EVERY])
    return Msrvtt(folder, train, tune, val, read_annotations(folder / "text_only.json"))

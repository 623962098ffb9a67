"""Our part of MSR-VTT: stills of the training and validation clips, and whole test clips."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from engine.annotations.reading import read_annotations
from engine.base.errors import EventcapError
from engine.base.text_files import read_json
from engine.devices.cpu import CpuDevice
from engine.graphs.pretrained import SIGLIP, Pretrained
from engine.kernels.ops import resize
from engine.kinds.densevidcap.windows import evenly
from engine.kinds.regions.rows import BOX, grid
from engine.media.files.video import VideoReader
from engine.runners.base import evaluate
from engine.runners.ort import OrtRunner
from training.recipes.starter.embeddings import ShardedStore, read_picture
from training.recipes.starter.features import WIDTH

CELLS = 16
FRAMES = 4  # of a clip that is scored
_FIRST_VALIDATION, _FIRST_TEST = 6513, 7010  # the official split
_SHOT = re.compile(r"_(video(\d+))-shot(\d+)_?(\d*)")


class MsrvttFrames:
    """A frame's embeddings are (1 + CELLS, width): the whole picture's, and then its cells'."""

    def __init__(self, folder: Path, pairs: Path, work: Path, threads: int) -> None:
        self.pairs, self._folder = pairs, folder
        self._store = ShardedStore(work / "cells", threads)
        self.sentences = read_annotations(folder / "text_only.json")
        shots = sorted(
            (int(found[2]), int(found[3]), int(found[4] or 0), path.relative_to(pairs).as_posix())
            for path in pairs.glob("*/*.jpg")
            if (found := _SHOT.search(path.parent.name)) and found[1] in self.sentences
        )
        self._stills: dict[int, list[str]] = {}  # in the order of time
        for clip, *_, file in shots:
            self._stills.setdefault(clip, []).extend([f"{file}#0", f"{file}#1"])
        if not self._stills:
            raise EventcapError(f"{pairs}: holds no *_videoN-shotN/*.jpg of a training clip")

    @cached_property
    def _runner(self) -> OrtRunner:
        return OrtRunner(Pretrained("int8", SIGLIP, None, None, None), CpuDevice(), "int8", 1)

    def _embedded(self, pictures: Sequence[np.ndarray]) -> np.ndarray:
        pixels = np.stack([resize(each, SIGLIP.size) for each in pictures])
        inputs = {"pixels": pixels, "boxes": np.tile(grid(CELLS)[:, BOX], (len(pixels), 1, 1))}
        outputs = {"features": (len(pixels), WIDTH), "regions": (len(pixels), CELLS, WIDTH)}
        whole, cells = evaluate(self._runner, "region_backbone", inputs, outputs)
        return np.concatenate([whole[:, None], cells], 1)

    def _embed(
        self, clips: dict[str, list[str]], read: Callable[[str], np.ndarray]
    ) -> dict[str, np.ndarray]:
        names = [name for own in clips.values() for name in own]
        rows = self._store(names, lambda shard: self._embedded(list(map(read, shard))))
        cuts = np.cumsum(list(map(len, clips.values())))[:-1]
        return dict(zip(clips, np.split(rows, cuts), strict=True))

    def training_stills(self) -> dict[str, list[str]]:
        """One of each clip, a quarter of the way through its stills."""
        clips = (each for each in self._stills.items() if each[0] < _FIRST_VALIDATION)
        return {f"video{clip}": [own[len(own) // 4]] for clip, own in clips}

    def read_still(self, name: str) -> np.ndarray:
        return read_picture(self.pairs, name)

    def training(self) -> dict[str, np.ndarray]:
        return self._embed(self.training_stills(), self.read_still)

    def validation(self) -> tuple[dict[str, np.ndarray], list[list[str]]]:
        """Each clip's frames, and the clips' sentences."""
        clips = {
            f"video{clip}": [own[at] for at in evenly(len(own), FRAMES)]
            for clip, own in self._stills.items()
            if _FIRST_VALIDATION <= clip < _FIRST_TEST
        }
        return self._embed(clips, self.read_still), [self.sentences[each] for each in clips]

    def test(self) -> tuple[dict[str, np.ndarray], list[list[str]]]:
        """Likewise. clips.json's own division of the official test clips plays no part."""
        stored = read_json(self._folder / "clips.json")

        def read(name: str) -> np.ndarray:
            file, _, at = name.partition("#")
            with VideoReader(self._folder / "clips" / file, 1) as video:
                frames = list(video)
            return frames[(2 * int(at) + 1) * len(frames) // (2 * FRAMES)]

        clips = {clip: [f"{clip}.mp4#{at}" for at in range(FRAMES)] for clip in stored}
        return self._embed(clips, read), [each["captions"] for each in stored.values()]

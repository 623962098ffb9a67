"""The hyperparameters of `densevidcap`. Each field is a flag."""

import math
from dataclasses import dataclass
from typing import Any

from engine.base.errors import EventcapError
from engine.model.manifest import MOST_CELLS, MOST_SEQUENCES, Manifest
from training.recipes.regions.config import RegionConfig
from training.run.config import setting


@dataclass(frozen=True, kw_only=True)
class DenseVidCapConfig(RegionConfig):
    detects = False
    grid: int = setting(4, "cells along each side of a frame", 2, 10)
    max_frames: int = setting(30, "most frames of a region sequence", 1, 256)
    concepts: int = setting(1000, "most verbs and nouns in the lexical model", 1)
    lexical_steps: int = setting(400, "updates of the multi-instance loss", 1)
    sequences: int = setting(5, "region sequences to find in a video", 1, MOST_SEQUENCES)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_frames * self.grid**2 > MOST_CELLS:
            raise EventcapError(f"max_frames times the grid's cells must be at most {MOST_CELLS}")

    @property
    def regions(self) -> int:
        return self.grid**2

    @property
    def frames(self) -> int:
        return self.max_frames

    @classmethod
    def for_fine_tuning(cls, start: Manifest) -> dict[str, Any]:
        assert start.regions and start.sequences
        own = {"grid": max(math.isqrt(start.regions.count), 2), "sequences": start.sequences.count}
        return super().for_fine_tuning(start) | own | {"max_frames": start.sizes.max_frames}

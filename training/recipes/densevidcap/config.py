"""The hyperparameters of `densevidcap`. Each field is a flag."""

import math
from dataclasses import asdict, dataclass, fields
from typing import Any

from engine.base.errors import EventcapError
from engine.model.manifest import MOST_CELLS, MOST_SEQUENCES, Manifest, Sequences, Tracking
from training.recipes.regions.config import RegionConfig
from training.run.config import choice, setting


@dataclass(frozen=True, kw_only=True)
class DenseVidCapConfig(RegionConfig):
    detects = False
    grid: int = setting(4, "cells along each side of a frame", 2, 10)
    max_frames: int = setting(30, "most frames of a region sequence", 1, 256)
    concepts: int = setting(1000, "most verbs and nouns in the lexical model", 1)
    lexical_steps: int = setting(400, "updates of the multi-instance loss", 1)
    sequences: int = setting(5, "region sequences to find in a video", 1, MOST_SEQUENCES)
    search: str = choice("follow things, or use the paper's three gains", "tracks", "paper")
    # These suit sentences about whole clips, and were chosen on MSR-VTT's validation set.
    contrast: float = setting(0, "share of its frame's mean that is taken from a cell", 0, 0.99)
    least_cosine: float = setting(0, "at which a track ends; with 0 it never does", 0, 0.99)
    growth: float = setting(0, "how much weaker a neighbouring cell may be, and join", 0, 0.99)
    least_gain: float = setting(0, "that a further track must add in a frame", 0, 0.99)
    repeat: float = setting(0.4, "share of a word that still counts for a later track", 0, 0.99)
    typicality: float = setting(0.5, "how much tracks favour the whole video's words", 0, 0.99)
    consensus: float = setting(0, "how much to favour sentences that agree with their video's")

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

    @property
    def wanted(self) -> Sequences:
        tracking = Tracking(*(getattr(self, each.name) for each in fields(Tracking)))
        return Sequences(self.sequences, tracking=tracking if self.search == "tracks" else None)

    @classmethod
    def for_fine_tuning(cls, start: Manifest) -> dict[str, Any]:
        assert start.regions and start.sequences
        own: dict[str, Any] = {
            "grid": max(math.isqrt(start.regions.count), 2),
            "sequences": start.sequences.count,
        }
        own |= asdict(tracking) if (tracking := start.sequences.tracking) else {"search": "paper"}
        return super().for_fine_tuning(start) | own | {"max_frames": start.sizes.max_frames}

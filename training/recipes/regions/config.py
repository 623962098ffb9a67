"""The hyperparameters that `vsa` and `densevidcap` share."""

from dataclasses import dataclass
from typing import ClassVar

from training.run.config import Settings, setting


@dataclass(frozen=True, kw_only=True)
class RegionConfig(Settings):
    detects: ClassVar[bool]  # whether its regions are boxes in an image, or a grid on each frame
    width: int = setting(256, "of every hidden layer; a multiple of 8", 8)
    batch: int = setting(64, "images or videos in a step, for each process", 2)
    dropout: float = setting(0.3, "on features and hidden states", 0, 0.99)
    captioner_steps: int = setting(600, "updates of the captioner", 1)

    @property
    def regions(self) -> int:
        raise NotImplementedError

    @property
    def frames(self) -> int:
        return 1

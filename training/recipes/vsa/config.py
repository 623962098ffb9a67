"""The hyperparameters of `vsa`. Each field is a flag."""

from dataclasses import dataclass
from typing import Any

from engine.model.manifest import MOST_REGIONS, Manifest
from training.recipes.regions.config import RegionConfig
from training.run.config import choice, setting


@dataclass(frozen=True, kw_only=True)
class VsaConfig(RegionConfig):
    detects = True
    detections: int = setting(19, "boxes of an image, beside the whole", 1, MOST_REGIONS - 1)
    alignment_steps: int = setting(400, "updates of the ranking loss", 1)
    beta: float = setting(0.15, "of the chain energy; more gives longer phrases", 0, 1e6)
    captioner_batches: int = setting(1, "of images, in an update of the captioner", 1)
    phrases: int = setting(2, "of each image's boxes, in an update of the captioner")
    image: str = choice("when a new captioner sees it", "every-word", "first-word")

    @property
    def regions(self) -> int:
        return self.detections + 1

    @classmethod
    def for_fine_tuning(cls, start: Manifest) -> dict[str, Any]:
        assert start.regions and start.alignment
        own = {"detections": start.regions.count - 1, "beta": start.alignment.beta}
        if start.regions.labels:  # it knows every class already, and a long run forgets the rest
            own |= {"alignment_steps": 50, "captioner_steps": 100}
        return super().for_fine_tuning(start) | own

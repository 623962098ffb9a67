"""The hyperparameters of EC-SL. Each field is a flag."""

from dataclasses import dataclass
from typing import Any

from engine.model.manifest import Manifest
from training.run.config import Settings, choice, setting


@dataclass(frozen=True, kw_only=True)
class TrainConfig(Settings):
    concepts: int = setting(2186, "most verbs and nouns in the concept learner", 1)
    concept_type: str = choice("which of those concepts to keep", "both", "verbs", "nouns")
    isab: str = choice("off leaves only the ISAB's layer norms, as an ablation", "on", "off")
    max_frames: int = setting(128, "longer videos are averaged down to this many frames", 1)
    steps: int = setting(20_000, "parameter updates; with --from, 100 to 300 by the sentences", 1)
    warmup: float = setting(0.3, "share of the steps in which the localizer picks proposals", 0, 1)
    shortlist: int = setting(3, "without --from, proposals that the captioner picks from", 1, 15)
    sentences: int = setting(6, "most sentences of one video in a step", 1)
    guidance: float = setting(0.2, "share of the captioning loss that W^s distributes", 0, 1)
    localization_weight: float = setting(0.1, "of the localization loss")
    contrastive_weight: float = setting(1.0, "of the contrastive loss")
    mil_weight: float = setting(0.5, "of the concept learner's loss")
    probe_weight: float = setting(20.0, "without --from, of following a linear concept probe")
    rehearsal: float = setting(3.0, "with --from, the weight of keeping what that model knew")

    @classmethod
    def for_fine_tuning(cls, start: Manifest) -> dict[str, Any]:
        own = {"dropout": 0.2, "max_frames": start.sizes.max_frames}
        if start.sizes.copy_concepts:
            # Few weights train, so each has further to go. Decay would shrink the frozen rows.
            own |= {"learning_rate": 6e-3, "weight_decay": 0.0}
        return super().for_fine_tuning(start) | own

"""The starter model's settings."""

from dataclasses import dataclass

from engine.model.manifest import Tuning
from training.recipes.ecsl.config import TrainConfig
from training.run.config import setting


@dataclass(frozen=True, kw_only=True)
class StarterConfig(TrainConfig):
    """A batch is of sentences. What the three shares leave of it are model-captioned pictures."""

    everyday_share: float = setting(0.36, "of model-written sentences with no picture", 0, 1)
    clip_share: float = setting(0.04, "of frames with people's captions", 0, 1)
    text_share: float = setting(0.12, "of people's sentences with no picture", 0, 1)
    overlay_share: float = setting(0.15, "of all frames, that seem to have text on them", 0, 1)
    brevity: float = setting(0.35, "chance that a sentence loses its optional details", 0, 1)
    noise: float = setting(0.55, "on real pictures, in residuals of the text-to-frame map")
    spread: float = setting(0.9, "of a synthetic frame about its text, likewise")
    input_dropout: float = setting(0.2, "on both sides of LSTM 1", 0, 0.99)
    evidence_penalty: float = setting(0.3, "how much more a word loses for lacking evidence")


CONFIG = StarterConfig(
    width=256,
    words=3296,
    concepts=1000,
    steps=1000,
    batch=256,
    learning_rate=6e-3,
    weight_decay=0.2,
    dropout=0.25,
    localization_weight=0.1,
    contrastive_weight=0.2,
    mil_weight=0.05,
    probe_weight=0,
    shortlist=15,
    report_every=100,
)
TUNING = Tuning(
    min_words=4, length_penalty=0.5, change_penalty=2.8, event_penalty=0.8, feature_weight=3.0
)
PRECISION = "int8"

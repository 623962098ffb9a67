"""The hyperparameters that every kind of model has."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

from engine.base.errors import EventcapError
from engine.kernels.abi import MAX_WORDS
from engine.model.manifest import Manifest


def setting(default: float, help_text: str, minimum: float = 0, maximum: float = math.inf) -> Any:
    return field(default=default, metadata={"help": help_text, "least": minimum, "most": maximum})


def choice(help_text: str, *choices: str) -> Any:
    """A field with fixed choices, of which the first is the default."""
    return field(default=choices[0], metadata={"help": help_text, "choices": choices})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The base of each config. It validates the fields that `setting` and `choice` declare."""

    width: int = setting(512, "of every hidden layer; a multiple of 8", 8)
    learning_rate: float = setting(4e-3, "at its peak")
    weight_decay: float = setting(0.05, "on matrices")
    words: int = setting(6000, "most words that the vocabulary takes from the sentences", 1)
    max_words: int = setting(20, "most words in a sentence", 1, MAX_WORDS)
    batch: int = setting(16, "videos in a step, for each process", 2)
    dropout: float = setting(0.5, "on both LSTM outputs", 0, 0.99)
    seed: int = setting(0, "of the weights, batches and dropout", 0, 2**31)
    precision: str = choice("bf16 and fp16 are mixed precision, for a GPU", "fp32", "bf16", "fp16")
    report_every: int = setting(200, "steps between reports, validations and checkpoints", 1)

    def __post_init__(self) -> None:
        for each in fields(self):
            value, rule = getattr(self, each.name), each.metadata
            if "choices" in rule:
                fits, allowed = value in rule["choices"], f"one of {', '.join(rule['choices'])}"
            else:
                minimum, maximum = rule["least"], rule["most"]
                fits = minimum <= value <= maximum and value != math.inf
                allowed = (
                    f"{minimum} or more" if maximum == math.inf else f"from {minimum} to {maximum}"
                )
            if not fits:
                raise EventcapError(f"{each.name} must be {allowed}, not {value}")
        if self.width % 8:
            raise EventcapError(f"width must be a multiple of 8, not {self.width}")

    @property
    def all_steps(self) -> int:
        return sum(each for name, each in vars(self).items() if name.endswith("steps"))

    @classmethod
    def for_fine_tuning(cls, start: Manifest) -> dict[str, Any]:
        """The defaults that differ when fine-tuning `start`."""
        kept = {"width": start.sizes.width, "max_words": start.sizes.max_words}
        return kept | {"learning_rate": 3e-3, "report_every": 25}

"""The schema of a model's manifest.json."""

import re
from dataclasses import astuple, dataclass, field
from typing import Any

from engine.base import records
from engine.base.constants import EC
from engine.base.options import PRECISIONS
from engine.kernels.abi import FIRST_WORD, MAX_WORDS

FORMAT = 5
DETECTIONS = 100  # that DETR makes in each picture
MOST_REGIONS, MOST_SEQUENCES = DETECTIONS + 1, 64
MOST_CELLS = 4096  # of a window, every two of which are compared
ATTENTION_HEADS: int = EC.ATTENTION_HEADS
_LARGEST = EC.LARGEST_SETTING
JOINS = ("add", "concatenate")
RESEARCH_ONLY = "For research only, like the data that it learned from."  # the shipped models


@dataclass(frozen=True)
class Sizes:
    features: int
    vocabulary: int  # with the special tokens
    concepts: int
    width: int = 512
    inducing: int = 16  # concept features in the ISAB's induced set
    max_frames: int = 128  # a longer video is averaged down to this many
    max_words: int = 20
    copy_concepts: bool = False  # whether the captioner has the evidence head

    def __post_init__(self) -> None:
        if min(astuple(self)[:-1]) < 1 or self.vocabulary <= FIRST_WORD:
            raise ValueError("every size must be positive")
        if self.width % (2 * ATTENTION_HEADS):
            raise ValueError(f"the width must be a multiple of {2 * ATTENTION_HEADS}")
        if self.max_words > MAX_WORDS:
            raise ValueError(f"a sentence can have at most {MAX_WORDS} words")


@dataclass(frozen=True)
class Tuning:
    """The constants of the search that belong to a model. docs/model.md explains them."""

    min_words: int = 1
    no_repeat: int = 2
    length_penalty: float = 0.5
    change_penalty: float = 2.5
    event_penalty: float = 1.0
    feature_weight: float = 1.0

    def __post_init__(self) -> None:
        if min(astuple(self)) < 0 or self.min_words < 1:
            raise ValueError("min_words must be positive, and no search constant negative")
        if max(astuple(self)) > _LARGEST:
            raise ValueError(f"no search constant may be above {_LARGEST}")


@dataclass(frozen=True)
class Calibration:
    """The weights of a logistic regression that gives an event's confidence."""

    bias: float
    words: float  # of the mean log-probability of the sentence's tokens
    fit: float  # of the logarithm of the sentence's mean W^v over the event

    def __post_init__(self) -> None:
        if max(map(abs, astuple(self))) > _LARGEST:
            raise ValueError(f"no weight of the calibration may be beyond {_LARGEST}")


@dataclass(frozen=True)
class FineTuning:
    """What a model has learned since it was first trained, as token ids."""

    first_added: int  # this id and all later ones are words that it did not have
    taught: tuple[int, ...]  # the added words, verbs and nouns of the new sentences


@dataclass(frozen=True)
class BackboneSpec:
    """Pretrained weights that see pictures squashed to `size` squared.

    Their config.json names their family, which `graphs.pretrained` looks up.
    """

    name: str
    revision: str  # empty if it is not on the hub
    sha256: str  # of model.safetensors
    size: int
    preprocessing: str = "bicubic-squash"
    calibrated: bool | None = None  # of a detector: without this it runs in fp32 even in int8

    def __post_init__(self) -> None:
        if not re.fullmatch("[0-9a-f]{64}", self.sha256) or not 1 <= self.size <= 4096:
            raise ValueError("the backbone's sha256 or size is not valid")
        if self.preprocessing != "bicubic-squash":
            raise ValueError(f"unknown preprocessing {self.preprocessing!r}")


@dataclass(frozen=True)
class RegionSpec:
    """A picture's regions: the whole and a detector's boxes, or else the cells of a grid."""

    count: int
    detector: BackboneSpec | None = None
    # The detector's classes. A region's features then end with a column for each, which is 1 for
    # a box's likeliest class, and 0 otherwise. `Sizes.features` counts those columns.
    labels: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if not 2 <= self.count <= MOST_REGIONS:
            raise ValueError(f"a picture can have from 2 to {MOST_REGIONS} regions")

    @property
    def classes(self) -> int:
        return len(self.labels or ())


@dataclass(frozen=True)
class Alignment:
    word_width: int  # of the fixed word vectors
    beta: float  # what the chain energy gives two neighbouring words for sharing a region
    image_at_every_step: bool | None = None  # or else the captioner sees it at the first word only

    def __post_init__(self) -> None:
        if not (1 <= self.word_width <= _LARGEST and 0 <= self.beta <= _LARGEST):
            raise ValueError("word_width must be positive, and beta not negative")


@dataclass(frozen=True)
class Tracking:
    """The settings of the search that follows one thing. csrc/regions.h explains it."""

    contrast: float  # the share of its frame's mean that is taken from each cell's features
    least_cosine: float  # with a track's seed. Below it the thing is lost, and the track ends
    growth: float  # how much less clearly a neighbouring cell may show the thing, and still join
    least_gain: float  # that a further track must add in a frame, on average
    repeat: float = 0.0  # the share of a word that an earlier track has, which still counts
    typicality: float = 0.0  # how far a word's strength in a cell leans on that in its whole window

    def __post_init__(self) -> None:
        if not all(0 <= each < 1 for each in astuple(self)):
            raise ValueError("each setting of tracking must be at least 0, and below 1")


@dataclass(frozen=True)
class Sequences:
    """How many region sequences to find, and the weights of what each maximizes."""

    count: int = 5
    informativeness: float = 1.0
    coherence: float = 1.0
    diversity: float = 1.0
    threshold: float = 0.1  # a concept less likely than this does not count towards a match
    tracking: Tracking | None = None  # in place of the paper's search, which the weights are for
    checked: bool | None = None  # whether the text tower checks each sentence against its frames

    @property
    def weights(self) -> tuple[float, float, float]:
        return self.informativeness, self.coherence, self.diversity

    def __post_init__(self) -> None:
        if not 1 <= self.count <= MOST_SEQUENCES:
            raise ValueError(f"there can be from 1 to {MOST_SEQUENCES} region sequences")
        if not all(0 <= each <= _LARGEST for each in (*self.weights, self.threshold)):
            raise ValueError("no weight of the region sequences may be negative or huge")


@dataclass(frozen=True)
class Manifest:
    sizes: Sizes
    kind: str = "ec-sl"
    fps: float = 1.0  # feature rows a second
    precision: str = "fp32"  # to run in, unless the caller chooses
    backbone: BackboneSpec | None = None
    tuning: Tuning = Tuning()
    files: dict[str, str] = field(default_factory=dict)  # name to SHA-256
    streams: str | None = None  # how two streams of features (RGB and flow) are joined
    calibration: Calibration | None = None
    regions: RegionSpec | None = None
    alignment: Alignment | None = None
    sequences: Sequences | None = None
    fine_tuning: FineTuning | None = None
    terms: str | None = None  # of use, which export and fine-tuning pass on

    def __post_init__(self) -> None:
        if self.regions and self.regions.count * self.sizes.max_frames > MOST_CELLS:
            raise ValueError(
                f"max_frames times the regions of a frame must be at most {MOST_CELLS}"
            )
        if self.backbone and (grid := self.regions) and not grid.detector and grid.count**0.5 % 1:
            raise ValueError("the regions of a grid must be a square number")
        if self.regions and self.regions.classes >= self.sizes.features:
            raise ValueError("the features must be wider than the detector's labels")
        if self.precision not in PRECISIONS:
            raise ValueError(f"unknown precision {self.precision!r}")
        if self.streams not in (None, *JOINS):
            raise ValueError(f"streams must be {' or '.join(JOINS)}, not {self.streams!r}")
        if not 1e-9 <= self.fps <= 1000:
            raise ValueError("fps must be from 1e-9 to 1000")
        if (new := self.fine_tuning) and not (
            FIRST_WORD <= new.first_added <= self.sizes.vocabulary
            and all(FIRST_WORD <= each < self.sizes.vocabulary for each in new.taught)
        ):
            raise ValueError("fine_tuning names ids that are not words of the vocabulary")
        if self.tuning.min_words > self.sizes.max_words:
            raise ValueError("min_words is above max_words")

    @property
    def embedding_width(self) -> int:
        """Of the backbone's part of the features."""
        return self.sizes.features - (self.regions.classes if self.regions else 0)

    def key_fields(self) -> Any:
        """For cache keys. A model without the evidence head has the keys that format 4 gave it."""
        fields = records.plain(self)
        del fields["terms"]  # they change no result
        if not self.sizes.copy_concepts:
            del fields["sizes"]["copy_concepts"]
        return fields

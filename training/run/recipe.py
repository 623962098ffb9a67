"""The interface between a kind of model and the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Generic, NamedTuple, TypeVar

from torch import Tensor, nn

from training.data.protocols import TrainingSet, ValidationSet
from training.run.checkpoint import Trained
from training.run.config import Settings
from training.run.distributed import DistributedContext

S = TypeVar("S", bound=TrainingSet, covariant=True)
C = TypeVar("C", bound=Settings, covariant=True)


class Loss(NamedTuple):
    total: Tensor
    metrics: dict[str, Tensor]  # to log, each named `GROUP/NAME`


@dataclass(frozen=True)
class Stage:
    """A run of steps with one loss and a fresh optimizer, over the parameters that require grad."""

    name: str
    steps: int
    loss: Callable[[int], Loss]  # takes the global step, which seeds the batch
    trained: Trained  # a stage may add to the manifest
    validate: Callable[[], float] | None = None
    adapter: nn.Module | None = None  # trained beside the model, until `finalize` merges it in
    sgd: bool = False  # plain gradient descent, in place of Muon and AdamW


@dataclass(frozen=True)
class Recipe(ABC, Generic[S, C]):
    kind: ClassVar[str]
    dataset: S
    config: C
    start: Trained | None = None  # to fine-tune
    validation: ValidationSet | None = None
    notes: Sequence[str] = ()  # logged once training starts, so that an error stays one line

    @abstractmethod
    def init_model(self) -> Trained: ...

    @abstractmethod
    def stages(self, trained: Trained, dist: DistributedContext) -> Iterable[Stage]:
        """Consumed lazily: a stage is built once the last is done, and may depend only on the
        weights.
        """

    def finalize(self, trained: Trained) -> Trained:
        """Post-processes the last or the best weights, as by calibrating their confidence."""
        return trained

    def mismatch(self, saved: Trained) -> str | None:
        """Why a checkpoint with the same settings and data still belongs to another run, if it
        does.
        """
        return None

    def report(self, trained: Trained, run: Path) -> Iterable[str]:
        """Lines to print about the finished model."""
        return ()

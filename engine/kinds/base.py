"""The base class of the kinds of model. `registry` lists them, and `loading` opens one."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np

from engine.base.batching import BatchScheduler, OomBackoff
from engine.base.console import DeferredLog
from engine.base.errors import EventcapError, InvalidArgument
from engine.base.events import Event, Explanation
from engine.base.limits import LONGEST_SENTENCE
from engine.base.options import SearchOptions
from engine.extraction.clip import Clip, Rows
from engine.extraction.extractor import Backbone
from engine.extraction.sources import InputReader, Source
from engine.kernels.abi import PAD, UNKNOWN
from engine.kernels.ops import split_words
from engine.model.folder import ModelFolder
from engine.model.layout import Layout
from engine.model.manifest import Manifest
from engine.model.vocabulary import Words
from engine.search.interface import Caption

if TYPE_CHECKING:
    from engine.kinds.queries import Query, QueryEncoder

_log = logging.getLogger("eventcap")

VIDEOS_PER_BATCH = 32

Tensors = dict[str, np.ndarray]
Segments = Sequence[tuple[float, float]]


class AnyModelRunner(Protocol):
    manifest: Manifest
    description: str


E = TypeVar("E", bound=AnyModelRunner)


class Kind(ABC, Generic[E]):
    """The class describes a kind of model; an instance is a loaded model with a model runner `E`.

    Threads share it. `caption`, `stream` and `describe` acquire the scheduler themselves, and
    release it while decoding. For the other methods the caller must hold it.
    """

    layout: ClassVar[Layout]
    on_graphs: ClassVar[type[Any]]  # its model runner, made from a Runner and the manifest
    reader: ClassVar[type[InputReader]] = InputReader
    fits: ClassVar[str]  # the name under which its known answers keep what `run_golden` returns

    def __init__(self, model: ModelFolder, model_runner: E, backbone: Backbone) -> None:
        self.model, self.model_runner, self.notes = model, model_runner, DeferredLog()
        self.precision, self.effort = backbone.precision, backbone.effort
        self.read = self.reader(model.manifest, backbone)
        self._backbone = backbone
        self.concurrency = backbone.videos  # to read at once
        self.scheduler = BatchScheduler(VIDEOS_PER_BATCH)
        self._backoff = OomBackoff(VIDEOS_PER_BATCH, "videos")
        self._window = model.manifest.sizes.max_frames

    @cached_property
    def query_encoder(self) -> "QueryEncoder":
        from engine.kinds.queries import QueryEncoder

        return QueryEncoder(self.model, self._backbone, self.read.extractor, self.query)

    @staticmethod
    @abstractmethod
    def reference(module: Any, manifest: Manifest) -> E:
        """The oracle, which runs its PyTorch module as the equations are written."""

    @staticmethod
    @abstractmethod
    def run_golden(
        model_runner: E, inputs: Tensors, beams: int
    ) -> tuple[list[Caption], np.ndarray]:
        """Runs the golden inputs. Returns the captions, and the fit of `golden_sentences`."""

    @staticmethod
    @abstractmethod
    def check_options(options: SearchOptions, name: str) -> None:
        """Rejects options that do not apply to this kind, whose name is `name`."""

    def to_caption(self, source: Source) -> Source:
        """Lets a source that will only be captioned stay on the GPU."""
        return source

    @abstractmethod
    def takes_rows(self, options: SearchOptions) -> bool:
        """Whether it can search a video while that is still being decoded."""

    @abstractmethod
    def caption(
        self, clips: Sequence[Clip | Rows], options: SearchOptions
    ) -> list[list[Event]]: ...

    def stream(self, clip: Clip | Rows, options: SearchOptions) -> Generator[Event, None, None]:
        """The events of `caption`, each once it is final."""
        yield from self.caption([clip], options)[0]

    def check_live(self, options: SearchOptions) -> None:
        """Refuses what a session cannot do."""
        raise EventcapError(f"a {self.model.manifest.kind} model cannot follow live video")

    @abstractmethod
    def describe(self, clip: Clip, segments: Segments, beam: int) -> list[Event]: ...

    @abstractmethod
    def locate(
        self, clip: Clip, sentence: str, words: Words, top_k: int, windows: bool = True
    ) -> list[Event]:
        """The best hits first, using only the model's own vocabulary and no text tower."""

    def find(
        self, clip: Clip, query: "Query", top_k: int, min_confidence: float, windows: bool = True
    ) -> list[Event]:
        """Like `locate`, but a kind may also use the query's embedding."""
        found = self.locate(clip, query.text, query.words, top_k, windows)
        return [each for each in found if each.confidence >= min_confidence]

    def explain(self, clip: Clip, events: Sequence[Event]) -> list[Explanation]:
        """One for each event, or none if the model has no localizer."""
        return []

    def _known(self, sentence: str) -> Words:
        if not isinstance(sentence, str) or len(sentence) > LONGEST_SENTENCE:
            raise InvalidArgument(
                f"a sentence is text, with a limit of {LONGEST_SENTENCE:,} characters"
            )
        known = self.model.vocabulary.known(sentence)
        if not known:
            raise InvalidArgument(f"the model knows no word of {sentence!r}")
        return known

    def query(self, sentence: str) -> Words:
        """The words of a typed sentence that the model can use."""
        known, most = self._known(sentence), self.model.manifest.sizes.max_words
        words = zip(split_words(sentence), self.model.vocabulary.encode(sentence), strict=True)
        if unknown := [word for word, each in words if each == UNKNOWN]:
            _log.warning("leaving out words that the model does not know: %s", ", ".join(unknown))
        if len(known) > most:
            _log.warning("using only the sentence's first %d words", most)
        return known[:most]


def golden_sentences(captions: list[Caption], inputs: Tensors) -> list[Words]:
    """The golden sentences, or `captions` while the golden file is being written."""
    if "words" not in inputs:
        return [each.words for each in captions]
    return [tuple(row[row != PAD].tolist()) for row in inputs["words"]]

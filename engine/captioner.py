"""The Python interface."""

import os
import threading
from collections.abc import Iterable, Iterator

from engine.clip import Event
from engine.errors import EventcapError
from engine.inputs import Source
from engine.options import Runtime, SearchOptions, check_count
from engine.pipeline import Folder, Pipeline

_DEFAULTS = SearchOptions()


class Captioner:
    """Runs a model folder; with `model=None`, the starter model.

    A source is a video file, a features file, or a (frames, width) array. Features have no clock,
    so they take a `duration` in seconds, or else the model's frame rate. Bad input raises
    EventcapError. Threads may share a Captioner; their calls run one at a time.
    """

    def __init__(
        self,
        model: Folder | None = None,
        engine: str = "auto",
        precision: str | None = None,
        *,
        device: str | None = None,
        threads: int | None = None,
        backbone: Folder | None = None,
        every_frame: bool = False,
    ) -> None:
        self._pipeline = Pipeline(
            model, Runtime(engine, device, precision, threads, every_frame), backbone
        )
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"<Captioner of {self._pipeline.model.path}: {self._pipeline.engine.description}>"

    def caption(
        self, source: Source, *, duration: float | None = None, options: SearchOptions = _DEFAULTS
    ) -> list[Event]:
        """Finds the events and describes each."""
        with self._lock:
            return self._pipeline.caption([self._pipeline.read(source, duration)], options)[0]

    def stream(
        self, source: Source, *, duration: float | None = None, options: SearchOptions = _DEFAULTS
    ) -> Iterator[Event]:
        """The events of `caption`, each as soon as the rest of the video cannot change it."""
        events = self._pipeline.stream(source, options, duration)
        while True:
            with self._lock:  # not held while the caller has the event, so other calls can go on
                event = next(events, None)
            if event is None:
                return
            yield event

    def caption_many(
        self, sources: Iterable[Source], *, options: SearchOptions = _DEFAULTS
    ) -> list[list[Event]]:
        """Like `caption` for each source, but searched in batches, which is faster."""
        if isinstance(sources, str | os.PathLike):
            raise EventcapError("caption_many takes a list of sources; for one, use caption")
        with self._lock:
            return self._pipeline.caption([self._pipeline.read(each) for each in sources], options)

    def describe(
        self,
        source: Source,
        segments: Iterable[tuple[float, float]],
        duration: float | None = None,
        *,
        options: SearchOptions = _DEFAULTS,
    ) -> list[Event]:
        """One event for each (start, end) in seconds, in the order given."""
        try:
            segments = [(float(start), float(end)) for start, end in segments]
        except (TypeError, ValueError) as error:
            raise EventcapError("segments must be a list of (start, end) in seconds") from error
        with self._lock:
            return self._pipeline.describe(
                self._pipeline.read(source, duration), segments, options.beam
            )

    def locate(
        self, source: Source, sentence: str, *, duration: float | None = None, top_k: int = 1
    ) -> list[Event]:
        """Up to `top_k` separate places where the sentence fits, the best first."""
        check_count("top_k", top_k, 1)
        with self._lock:
            words = self._pipeline.query(sentence)
            return self._pipeline.locate(
                self._pipeline.read(source, duration), sentence, words, top_k
            )

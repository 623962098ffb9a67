"""Clips in, events out: the library behind both the Captioner class and the commands."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from engine.batch import in_groups
from engine.clip import Clip, Event, Explanation
from engine.engines import open_engine
from engine.errors import EventcapError
from engine.inputs import InputReader, Source
from engine.kernels.abi import UNKNOWN
from engine.kernels.host import Span, split_words, tag
from engine.model.folder import open_model
from engine.model.vocabulary import Words
from engine.options import Runtime, SearchOptions
from engine.search.dense import dense_search
from engine.search.given import caption_given
from engine.search.paper import paper_search
from engine.search.records import Caption

_log = logging.getLogger("eventcap")

VIDEOS_PER_BATCH = 32
_SEARCHES = {"dense": dense_search, "paper": paper_search}
_LOCATE_PROPOSALS = 32

Folder = str | os.PathLike[str]


class Pipeline:
    def __init__(
        self, model: Folder | None, runtime: Runtime, backbone: Folder | None = None
    ) -> None:
        self.model = open_model(model)
        opened = open_engine(self.model, runtime, None if backbone is None else Path(backbone))
        self.engine, self.precision = opened.engine, opened.precision
        self.every_frame = runtime.every_frame
        self.read = InputReader(self.model.manifest, opened.extractor)
        why = f" ({opened.passed_over})" if opened.passed_over else ""
        chosen = runtime.engine in ("auto", "trt") or runtime.device == "cuda"
        self._choice = f"running {self.engine.description}{why}" if chosen else ""
        self._said: set[str] = set()

    def _say_once(self, note: str) -> None:
        if note not in self._said:
            self._said.add(note)
            _log.info("%s", note)

    def _encode(self, clips: Sequence[Clip]) -> None:
        # Notes wait until now, so that a refused input gets its one line alone.
        if self._choice:
            self._say_once(self._choice)
        if any(clip.assumed for clip in clips):
            fps = self.model.manifest.fps
            self._say_once(f"features have no clock: taking {fps:g} a second (or give --duration)")
        self.engine.encode([clip.features for clip in clips])

    def _fitted(self, clip: Clip) -> Clip:
        most = self.model.manifest.sizes.max_frames
        if len(clip.features) > most:
            _log.info(
                "averaging %d frames down to %d: times are in steps of %.1f s",
                len(clip.features),
                most,
                clip.duration / most,
            )
        return clip.pooled(most)

    def _event(self, seconds: tuple[float, float], caption: Caption) -> Event:
        return Event(*seconds, self.model.vocabulary.decode(caption.words), caption.confidence)

    def caption(self, clips: Sequence[Clip], options: SearchOptions) -> list[list[Event]]:
        events: list[list[Event]] = []
        for at in range(0, len(clips), VIDEOS_PER_BATCH):
            batch = [self._fitted(clip) for clip in clips[at : at + VIDEOS_PER_BATCH]]
            self._encode(batch)
            found = _SEARCHES[options.search](
                self.engine, [len(clip.features) for clip in batch], options
            )
            for clip, own in zip(batch, found, strict=True):
                events.append([self._event(clip.seconds(span), caption) for span, caption in own])
        return [[e for e in own if e.confidence >= options.min_confidence] for own in events]

    def stream(
        self, source: Source | Clip, options: SearchOptions, duration: float | None = None
    ) -> Iterator[Event]:
        clip = source if isinstance(source, Clip) else self.read(source, duration)
        yield from self.caption([clip], options)[0]

    def explain(self, clip: Clip, events: Sequence[Event]) -> list[Explanation]:
        if not events:
            return []
        self._encode([self._fitted(clip)])
        sentences = [self.query(event.sentence) for event in events]
        (located,) = self.engine.localize([sentences])
        return [
            Explanation(
                0.0,
                clip.duration,
                tuple(curve.tolist()),
                tuple(
                    zip(self.model.vocabulary.decode(words).split(), weights.tolist(), strict=False)
                ),
            )
            for words, weights, curve in zip(
                sentences, located.word_weights, located.frame_weights, strict=True
            )
        ]

    def describe(
        self, clip: Clip, segments: Sequence[tuple[float, float]], beam: int
    ) -> list[Event]:
        spans, most = (
            [clip.span(start, end) for start, end in segments],
            self.model.manifest.sizes.max_frames,
        )
        captions: list[Caption] = []
        if len(clip.features) <= most:
            self._encode([clip])
            captions = caption_given(self.engine, [spans], beam)
        else:  # averaged down as a whole, a short segment would be lost among its neighbours
            for group in in_groups(spans, VIDEOS_PER_BATCH):
                parts = [
                    replace(clip, features=clip.features[slice(*span)]).pooled(most)
                    for span in group
                ]
                self._encode(parts)
                whole = [[Span(0, len(part.features))] for part in parts]
                captions += caption_given(self.engine, whole, beam)
        return [
            self._event((float(start), min(float(end), clip.duration)), caption)
            for (start, end), caption in zip(segments, captions, strict=True)
        ]

    def query(self, sentence: str) -> Words:
        """The words of a typed sentence that the localizer can use."""
        ids, most = self.model.vocabulary.encode(sentence), self.model.manifest.sizes.max_words
        known = tuple(each for each in ids if each != UNKNOWN)
        if not known:
            raise EventcapError(f"the model knows no word of {sentence!r}")
        if unknown := [
            word for word, each in zip(split_words(sentence), ids, strict=True) if each == UNKNOWN
        ]:
            _log.warning("leaving out words that the model does not know: %s", ", ".join(unknown))
        if len(known) > most:
            _log.warning("using only the sentence's first %d words", most)
        return known[:most]

    def locate(self, clip: Clip, sentence: str, words: Words, top_k: int) -> list[Event]:
        clip = self._fitted(clip)
        self._encode([clip])
        (curve,) = self.engine.localize([[words]])[0].frame_weights
        places: list[Span] = []
        for span in tag(curve, _LOCATE_PROPOSALS):
            if all(span.stop <= other.first or other.stop <= span.first for other in places):
                places.append(span)
        return [
            Event(*clip.seconds(span), sentence, float(curve[span.first : span.stop].mean()))
            for span in places[:top_k]
        ]

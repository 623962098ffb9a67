"""Gathers a video's timed text from its sources, through the cache if there is one."""

import logging
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple, Protocol

from engine.base.byte_source import ByteSource
from engine.base.errors import BadInput, EventcapError, first_line
from engine.base.storage import cache_key, require_file, require_writable
from engine.base.watch import stage
from engine.timed_text.lines import Line, TextOptions, TimedText, Track
from engine.timed_text.models import model_key
from engine.timed_text.sidecars import sidecars_of, stamp
from engine.timed_text.store import SCREEN, SIDECARS, SPEECH, TRACKS, Stored, TextStore

_log = logging.getLogger("eventcap")

# Raise one when its recognizer would give other lines, so that cached ones are made again.
_VERSIONS = {SPEECH: 1, SCREEN: 1}
_STAGES = {SPEECH: "speech", SCREEN: "screen text"}

File = Path | ByteSource


class Hashes(Protocol):
    def __call__(self, path: Path) -> str: ...
    def matches(self, path: Path, content: str) -> bool: ...


class Cache(NamedTuple):
    root: Path
    hashes: Hashes  # of files' content


class Recognizer(Protocol):
    def __call__(self, file: IO[bytes], name: object) -> tuple[list[Line], str | None]:
        """The lines, and a description of any damage that cut them short."""


def recognizer_keys(options: TextOptions) -> dict[str, str]:
    """By source, a key of all that decides the lines of each recognizer that is asked for."""
    asked = {SPEECH: (options.speech, options.language), SCREEN: (options.screen_text, None)}
    return {
        source: cache_key(version=_VERSIONS[source], model=model_key(name), language=language)
        for source, (name, language) in asked.items()
        if name
    }


@contextmanager
def _opened(video: File) -> Iterator[IO[bytes]]:
    """At its start, where a caller's file is also left."""
    if isinstance(video, ByteSource):
        video.file.seek(0)
        yield video.file
        video.file.seek(0)
        return
    require_file(video)
    try:
        file = video.open("rb")
    except OSError as error:
        raise BadInput(f"{video}: {first_line(error)}") from error
    with file:
        yield file


def _make_seekable(video: ByteSource) -> None:
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    weakref.finalize(video, copy.close)
    shutil.copyfileobj(video.file, copy)
    video.file = copy


class TextReader:
    """Threads may share it. `vocabulary` is the model's, by which its subtitles are known."""

    def __init__(
        self,
        options: TextOptions,
        vocabulary: Collection[str],
        threads: int,
        cache: Cache | None = None,
    ) -> None:
        options.require_extras()
        self.options, self._cache = options, cache
        self.store = TextStore(cache.root) if cache else None
        self._vocabulary, self._threads = vocabulary, threads
        self.keys = recognizer_keys(options)
        self._lock, self._loaded = threading.Lock(), dict[str, Recognizer]()

    def _recognizer(self, source: str) -> Recognizer:
        options = self.options
        with self._lock, stage("load"):
            if source == SPEECH and source not in self._loaded:
                from engine.timed_text.speech import Transcriber

                self._loaded[source] = Transcriber(options, self._threads)
            elif source not in self._loaded:
                from engine.timed_text.screen import ScreenReader

                self._loaded[source] = ScreenReader(options, self._threads)
            return self._loaded[source]

    def load(self) -> None:
        """Loads the recognizers now, and not for the first video that needs them."""
        for source in self.keys:
            self._recognizer(source)

    def is_at(self, video: Path, content: str) -> bool:
        with suppress(BadInput, OSError):
            return bool(self._cache and self._cache.hashes.matches(video, content))
        return False

    def _kept(self, content: str | None, source: str) -> Stored | None:
        return self.store.read(content, source) if self.store and content else None

    def _keep(self, video: File, content: str | None, source: str, stored: Stored) -> None:
        if self.store and isinstance(video, Path) and content and self.is_at(video, content):
            self.store.write(content, source, stored)

    def sidecars(self, video: Path, content: str | None) -> list[Track]:
        """They are always read from their files. The cache keeps them for when it is offline."""
        paths, tracks = sidecars_of(video), list[Track]()
        state, beside = stamp(paths), os.fsencode(os.path.abspath(video))
        if paths:
            from engine.timed_text.subtitle_files import read_sidecars

            tracks = read_sidecars(paths, video, self._vocabulary)
        kept = self._kept(content, SIDECARS)
        # A copy of the video in another folder says nothing of the sidecars in this one.
        if tracks or (kept.beside == beside or not kept.tracks if kept else paths):
            with suppress(EventcapError):  # the cache may be read-only
                if (stored := Stored(state, tracks, beside=beside)) != kept:
                    self._keep(video, content, SIDECARS, stored)
        return tracks

    def _tracks(self, video: File, content: str | None) -> list[Track]:
        if self.store and content and self.store.has_no_tracks(content):
            return []
        if kept := self._kept(content, TRACKS):
            return list(kept.tracks)
        from engine.timed_text.subtitle_tracks import read_tracks

        with _opened(video) as file:
            tracks = read_tracks(file, video, self._vocabulary)
        if tracks:
            with suppress(EventcapError):
                self._keep(video, content, TRACKS, Stored("", tracks))
        elif self.store and content:
            self.store.note_no_tracks(content)
        return tracks

    def _recognized(self, video: File, content: str | None, all_kept: bool, source: str) -> Track:
        key = self.keys.get(source)
        stored = self._kept(content, source) if key or all_kept else None
        if key and not (stored and stored.made_from == key):
            if self.store and content:
                require_writable(self.store.file(content, source))
            with _opened(video) as file, stage(_STAGES[source]):
                lines, damage = self._recognizer(source)(file, video)
            self._keep(video, content, source, stored := Stored(key, [lines], damage))
        if stored and stored.damage:
            _log.warning("%s: %s", video, stored.damage)
        return stored.tracks[0] if stored else ()

    def is_kept(self, video: Path, content: str) -> bool:
        """Whether the cache has all that is asked for. Its subtitles are brought up to date."""
        self.sidecars(video, content)
        self._tracks(video, content)
        kept = {source: self._kept(content, source) for source in self.keys}
        return all(own and own.made_from == self.keys[source] for source, own in kept.items())

    def __call__(self, video: object, all_kept: bool = False) -> TimedText | None:
        """None if it has no text and none is asked for. A search takes `all_kept` in the cache."""
        if isinstance(video, ByteSource) and self.keys and not video.file.seekable():
            _make_seekable(video)
        if not (
            isinstance(video, Path) or (isinstance(video, ByteSource) and video.file.seekable())
        ):
            if self.options.screen_text:
                _log.warning("text on the screen is read from a video file, and these are frames")
            return None
        # Only a path has neighbours. The name of bytes, such as an upload's, is just a label.
        content = self._cache.hashes(video) if self._cache and isinstance(video, Path) else None
        sidecars = self.sidecars(video, content) if isinstance(video, Path) else []
        subtitles = [*sidecars, *self._tracks(video, content)]
        recognized = partial(self._recognized, video, content, all_kept)
        text = TimedText(subtitles, recognized(SPEECH), recognized(SCREEN))
        return text if text.tracks or self.keys else None

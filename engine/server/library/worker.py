"""Captions kept uploads in the background, one at a time, the oldest first."""

import logging
import threading
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import msgspec

from engine.base.byte_source import ByteSource
from engine.base.errors import BadInput, Cancelled, EventcapError
from engine.base.events import Event
from engine.base.watch import Watch, use_watch
from engine.captioner import Captioner, pipeline_of
from engine.extraction.cache import FeatureCache
from engine.extraction.clip import Clip
from engine.extraction.fingerprints import open_binary
from engine.media.files.probe import probe
from engine.pipeline import Decoded
from engine.server.disclosure import Disclosure
from engine.server.library.keeper import Keeper
from engine.server.library.stored import VIDEO, Upload, model_key
from engine.server.uploads import Uploads
from engine.timed_text.store import SCREEN, SPEECH, TRACKS, Stored, TextStore

_MOST_ATTEMPTS = 3  # or a file that crashes the server would do so at every start
_RETRY_SECONDS = 10  # after a record could not be written


def _derived_bytes(clip: Clip, events: list[Event]) -> int:
    """With room for the compact copy and the index of its text."""
    text = len(msgspec.json.encode(clip.text.tracks)) if clip.text else 0
    cues = sum(each.nbytes for each in clip.cues or ())
    return clip.features.nbytes * 5 // 4 + cues + 4 * text + len(ascii(events))


class Worker:
    def __init__(
        self, captioner: Captioner, uploads: Uploads, keeper: Keeper, cache: FeatureCache
    ) -> None:
        self._captioner, self._uploads, self._cache = captioner, uploads, cache
        self._keeper, self._folder, self._is_stopping = keeper, keeper.folder, False
        self._watches, self.progress = dict[str, Watch](), dict[str, float]()  # by id
        self._thread = threading.Thread(target=self._run, name="kept uploads", daemon=True)

    def start(self, searchable: Collection[str]) -> None:
        """Does an upload again if a change of backbone has changed whether it is `searchable`."""
        for upload in self._folder.uploads().values():
            if upload.status == ("failed" if upload.content in searchable else "ready"):
                self._folder.write(replace(upload, status="queued", error=None))
        self._thread.start()

    def cancel(self, id_: str) -> None:
        if watch := self._watches.get(id_):
            watch.cancel()

    def stop(self) -> None:
        """The upload at work is queued again, for the next start."""
        with self._keeper.changed:
            self._is_stopping = True
            for id_ in self._watches:
                self.cancel(id_)
            self._keeper.changed.notify_all()
        self._thread.join()

    def _caption(self, upload: Upload) -> tuple[Clip, list[Event]]:
        # As bytes and not by its path, so that nothing of it reaches the operator's cache.
        with open_binary(self._folder.file(upload.content, VIDEO)) as file:
            source = ByteSource(file, upload.name)
            with self._uploads.budget.reserve(upload.pixels):
                clip = pipeline_of(self._captioner).read(source)
                return clip, self._captioner.caption(Decoded(clip, source))

    def _store(self, upload: Upload, clip: Clip, events: list[Event]) -> None:
        content, store, media = upload.content, self._cache.own, None
        with suppress(BadInput):
            media = probe(self._folder.file(content, VIDEO)) if clip.duration else None
        store.folder.mkdir(parents=True, exist_ok=True)
        store.write(content, content, clip, {}, media)
        if text := clip.text:
            kept = {TRACKS: text.subtitles, SPEECH: [text.speech], SCREEN: [text.screen]}
            for source, tracks in kept.items():
                if any(tracks):
                    TextStore(self._cache.root).write(content, source, Stored("", tracks))
        self._folder.write_events(upload, events)

    def _process(self, upload: Upload, watch: Watch) -> None:
        told, keeper = Disclosure(upload.name), self._keeper
        try:
            with use_watch(watch), told.collecting():
                clip, events = self._caption(upload)
            derived, warnings = _derived_bytes(clip, events), tuple(told.warnings[:8])
            with keeper.changed:
                if keeper.holds(upload):
                    keeper.require_room(derived - upload.derived)
                    self._store(upload, clip, events)
                    model = model_key(self._captioner)
                    done = replace(upload, derived=derived, duration=clip.duration, model=model)
                    self._folder.write(replace(done, status="ready", attempts=0, warnings=warnings))
        except Exception as error:
            with keeper.changed:
                if keeper.holds(upload) and isinstance(error, Cancelled):
                    self._folder.write(replace(upload, status="queued"))
                elif keeper.holds(upload):
                    cause = str(told.refusal(error))
                    self._folder.write(replace(upload, status="failed", error=cause))

    def _next(self) -> Upload | None:
        """Marks it as begun. None when the server stops."""
        while not self._is_stopping:
            uploads = reversed(self._folder.uploads().values())
            upload = next((own for own in uploads if own.status in ("queued", "captioning")), None)
            if upload is None:
                self._keeper.changed.wait()
            elif upload.attempts >= _MOST_ATTEMPTS:
                cause = f"the server stopped {upload.attempts} times while captioning it"
                self._folder.write(replace(upload, status="failed", error=cause))
            else:
                self._folder.write(
                    replace(upload, status="captioning", attempts=upload.attempts + 1)
                )
                return upload
        return None

    def _watch(self, id_: str) -> Watch:
        def note(done: float, total: float | None) -> None:
            self._uploads.check_length(max(done, total or 0))
            self.progress = {id_: done / total} if total else {}

        self._watches = {id_: Watch(note)}
        return self._watches[id_]

    def _run(self) -> None:
        while True:
            try:
                with self._keeper.changed:
                    if (upload := self._next()) is None:
                        return
                    watch = self._watch(upload.id)
                self._process(upload, watch)
            except EventcapError as error:
                logging.getLogger("eventcap").error("error: %s", str(error))
                with self._keeper.changed:
                    self._keeper.changed.wait_for(lambda: self._is_stopping, _RETRY_SECONDS)

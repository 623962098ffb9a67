"""The text of an archive's videos, which need not be online."""

import logging
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from engine.base.events import Event
from engine.base.options import Ranking
from engine.extraction.archive import Archive
from engine.extraction.fingerprints import is_content_hash
from engine.timed_text.lines import TimedText
from engine.timed_text.reader import TextReader
from engine.timed_text.sidecars import listing, sidecars_of, stamp
from engine.timed_text.store import SCREEN, SIDECARS, SOURCES, SPEECH, TRACKS

if TYPE_CHECKING:
    from engine.timed_text.phrases import Phrase

_log = logging.getLogger("eventcap")


class ArchiveText:
    """Opening it reads the sidecars that have been added, edited or removed since."""

    def __init__(self, archive: Archive, reader: TextReader) -> None:
        assert reader.store is not None
        self._archive, self._reader, self._store = archive, reader, reader.store
        for path, source in self._stale():
            if reader.is_at(path, source):
                reader.sidecars(path, source)

    @property
    def exists(self) -> bool:
        return self._store.folder.is_dir()

    def _stale(self) -> Iterator[tuple[Path, str]]:
        stamps, in_folder = dict[str, str](), cache(listing)
        if self.exists:
            from engine.timed_text.index import TextIndex

            stamps = TextIndex(self._store).sidecar_stamps()
        for source, (_, entry) in self._archive.videos.items():
            known = stamps.get(source, "")
            near = [each for each in entry.places if known or in_folder(each.rpartition(os.sep)[0])]
            states = {each: stamp(sidecars_of(each, in_folder)) for each in near}
            if near and is_content_hash(source) and not (known and known in states.values()):
                yield from ((Path(path), source) for path, own in states.items() if own != known)

    def of(self, source: str) -> TimedText | None:
        kept = {
            each: own.tracks if (own := self._store.read(source, each)) else () for each in SOURCES
        }
        speech, screen = (next(iter(kept[each]), ()) for each in (SPEECH, SCREEN))
        text = TimedText([*kept[SIDECARS], *kept[TRACKS]], speech, screen)
        return text if text.tracks else None

    def warn_of_missing(self) -> None:
        """A search of the cache alone opens no video."""
        videos, store = self._archive.videos, self._store
        kept = store.listed() if self._reader.options else {}
        for source in self._reader.keys:
            if count := sum((each, source) not in kept for each in videos):
                _log.warning(
                    "%d cached videos have no %s text yet; give the videos too", count, source
                )
        # Earlier releases read none.
        if count := sum(not is_content_hash(each) for each in videos):
            _log.info("the subtitles of %d cached videos are unread; give the videos once", count)

    def find(
        self, phrase: "Phrase", ranking: Ranking, among: set[str] | None = None
    ) -> dict[str, list[Event]]:
        """Hits by source, enough for the `ranking`."""
        from engine.timed_text.index import TextIndex

        return TextIndex(self._store).find(
            phrase, among or self._archive.videos, ranking.top_k, ranking.each
        )

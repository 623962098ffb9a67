"""Follows a feature cache while commands add to it, reading it again only when it has changed."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from engine.extraction.archive import Archive
from engine.extraction.archive_text import ArchiveText
from engine.extraction.cache import STORE_NAMES
from engine.extraction.fingerprints import short_id
from engine.extraction.index import ENTRIES
from engine.timed_text.reader import TextReader
from engine.timed_text.sidecars import settled_change

_SIDECAR_SECONDS = 30  # between looks for subtitle files that have been edited


class Snapshot:
    def __init__(self, archive: Archive, reader: TextReader) -> None:
        self.archive, self._reader = archive, reader
        self._text: tuple[float, ArchiveText] | None = None

    @property
    def text(self) -> ArchiveText:
        if self._text is None or time.monotonic() > self._text[0]:
            text = ArchiveText(self.archive, self._reader)
            self._text = time.monotonic() + _SIDECAR_SECONDS, text
        return self._text[1]

    @cached_property
    def sources(self) -> dict[str, str]:
        """By the id that `eventcap cache` shows. Of two with one id, the later takes its hash."""
        found: dict[str, str] = {}
        for source in self.archive.videos:
            found[source if short_id(source) in found else short_id(source)] = source
        return found

    def id_of(self, source: str) -> str:
        return source if source in self.sources else short_id(source)

    @cached_property
    def by_name(self) -> list[tuple[str, str]]:
        """Each one's file names in lower case, and its source."""
        return sorted(
            ("/".join(map(os.path.basename, entry.places)).casefold(), source)
            for source, (_, entry) in self.archive.videos.items()
        )


class Snapshots:
    def __init__(self, root: Path, open_archive: Callable[[], Archive], reader: TextReader) -> None:
        self._root, self._open_archive, self._reader = root, open_archive, reader
        self._lock = threading.Lock()
        self._newest: tuple[object, Snapshot] | None = None

    def _stamp(self) -> list[object]:
        """It changes once more when a change has settled, in case two fell within one tick."""
        stamp: list[object] = []
        for store in sorted(self._root.glob(STORE_NAMES)):
            with suppress(OSError):
                stamp += [store, store.stat().st_mtime_ns, settled_change(store)]
                stamp += [(own := (store / ENTRIES).stat()).st_ino, own.st_size, own.st_mtime_ns]
        return stamp

    def __call__(self) -> Snapshot:
        with self._lock:
            stamp = self._stamp()
            if self._newest is None or self._newest[0] != stamp:
                self._newest = stamp, Snapshot(self._open_archive(), self._reader)
            return self._newest[1]

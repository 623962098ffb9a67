"""The feature cache. A video is keyed by its content hash, and its paths are recorded."""

import logging
import os
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import msgspec

from engine.base.errors import BadInput, EventcapError
from engine.base.options import EFFORTS, PRECISIONS
from engine.base.storage import cache_key, locked, require_writable
from engine.extraction.clip import Clip, warn_of_damage
from engine.extraction.fingerprints import ContentHashes, is_content_hash
from engine.extraction.index import DamagedIndex, FeatureIndex, IndexEntry
from engine.extraction.locations import best_location, location_of
from engine.extraction.migrations import keys
from engine.extraction.migrations.caches import StampedEntries, was_default_effort
from engine.extraction.store import CacheStore, Extract
from engine.media.info import MediaInfo

_log = logging.getLogger("eventcap")

STORE_NAMES = "[0-9a-f]" * 32  # as a glob


def _media_of(video: Path, clip: Clip) -> MediaInfo | None:
    """None for a still image."""
    from engine.media.files.probe import probe

    with suppress(BadInput):
        return probe(video) if clip.duration else None
    return None


class StoredEntry(NamedTuple):
    """A video's features in one store."""

    store: CacheStore
    entry: IndexEntry


class CacheFolder:
    """Holds a store for each backbone, precision, effort and frame rate. It needs no model."""

    def __init__(self, root: Path) -> None:
        if os.path.exists(root) and not root.is_dir():
            raise EventcapError(f"{root}: --cache must be a folder")
        self.root, self.hashes = root, ContentHashes(root)
        self._stamped = StampedEntries(self.hashes)
        self._stores: dict[str, CacheStore] = {}

    def store(self, name: str, made_by: FeatureIndex | None = None) -> CacheStore:
        """`made_by` describes the store even if its header is damaged."""
        store = self._stores.setdefault(name, CacheStore(self.root / name, made_by))
        with suppress(DamagedIndex):
            header = store.index.header()  # refuses a newer format
            store.made_by = store.made_by or header
        return store

    def stores(self) -> list[CacheStore]:
        names = sorted(os.listdir(self.root)) if self.root.is_dir() else []
        return [self.store(name) for name in names if fnmatchcase(name, STORE_NAMES)]

    def lookup(self, video: Path, content: str) -> dict[CacheStore, IndexEntry]:
        """The video's entry in each store. Records this path in them."""
        stores = self.stores()
        found = {store: entry for store in stores if (entry := store.find(content))}
        for store in stores:
            if store not in found and (
                entry := self._stamped.migrate(store, video, content, not found)
            ):
                found[store] = entry
        here = location_of(video)
        for store, entry in found.items():
            store.update(entry, msgspec.structs.replace(entry, places=entry.places | here))
        return found

    def videos(self) -> dict[str, list[StoredEntry]]:
        """By source."""
        videos: dict[str, list[StoredEntry]] = {}
        for store in self.stores():
            for entry in store.entries():
                videos.setdefault(entry.source, []).append(StoredEntry(store, entry))
        return videos

    def find_location(self, video: list[StoredEntry]) -> tuple[Path, str]:
        """The video's path and state. If no path was recorded, its features' file stands in."""
        store, name, source = video[0].store, video[0].entry.name, video[0].entry.source
        places = {path: own for each in video for path, own in each.entry.places.items()}
        if not places:
            return store.file(name), "offline"
        if is_content_hash(source):
            return best_location(places, lambda path: self.hashes.matches(path, source))
        return best_location(places, lambda path: keys.stamp(path) == source)


class FeatureCache(CacheFolder):
    """A cache as one model uses it. `made_by` describes what `extract` gives."""

    def __init__(self, root: Path, made_by: FeatureIndex, extract: Extract) -> None:
        super().__init__(root)
        self.made_by, self._extract = made_by, extract
        for effort in EFFORTS:  # so that these are known even without their headers
            for precision in PRECISIONS:
                self._store_for(replace(made_by.at_effort(effort), precision=precision))
        self.own = self._store_for(made_by)

    def _store_for(self, made_by: FeatureIndex) -> CacheStore:
        names = cache_key(**made_by.header()), keys.store_name(made_by.header())
        there = [self.store(name, made_by) for name in names if os.path.isdir(self.root / name)]
        store = there[0] if there else self.store(names[0], made_by)
        try:
            store.index.header()
        except DamagedIndex as error:
            _log.warning("%s; writing it again", str(error))
            with suppress(EventcapError), locked(store.folder):  # it may be read-only
                store.index.write_header(made_by)
        return store

    def get(self, video: Path, with_cuts: bool = False) -> Clip | None:
        """`with_cuts` passes over features that were cached without them."""
        found = self.lookup(video, self.hashes(video))
        for store in sorted(found, key=lambda each: each is not self.own):
            entry = found[store]
            usable = store.made_by == self.made_by or was_default_effort(store, entry, self.made_by)
            if usable and (entry.cues or not with_cuts) and (clip := store.whole(entry)):
                warn_of_damage(video, clip.damage)
                if entry.media is None and os.access(store.folder, os.W_OK):
                    seen = store.find(entry.source) or entry  # with this path in it
                    store.update(seen, msgspec.structs.replace(seen, media=_media_of(video, clip)))
                return clip
        return None

    def add(self, video: Path) -> Clip:
        content = self.hashes(video)
        require_writable(self.own.file(content))
        clip = self._extract(video)
        media = _media_of(video, clip)
        with suppress(BadInput):
            if self.hashes(video) != content:
                _log.warning("%s: it changed while it was being read, so it is not cached", video)
                return clip
        with locked(self.own.folder):
            before = self.own.find(content)
            name, places = (before.name, before.places) if before else (content, {})
            self.own.write(name, content, clip, places | location_of(video), media)
        return clip

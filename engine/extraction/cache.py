"""The feature cache. It knows a video by its content, and its paths as places where it was seen."""

import json
import logging
import os
import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec
from safetensors import SafetensorError, safe_open

from engine.base.errors import BadInput, EventcapError
from engine.base.options import EFFORTS, PRECISIONS
from engine.base.storage import cache_key, locked, require_writable
from engine.extraction.clip import Clip, warn_of_damage
from engine.extraction.files import CACHED
from engine.extraction.fingerprints import ContentHashes, is_content_hash
from engine.extraction.index import READING, DamagedIndex, FeatureIndex, IndexEntry
from engine.extraction.locations import best_location, location_of
from engine.extraction.migrations import keys
from engine.extraction.migrations.features import upgrade_metadata
from engine.extraction.store import Extract, FeatureStore

_log = logging.getLogger("eventcap")


class CacheStore(FeatureStore):
    suffix = CACHED

    def names(self) -> set[str]:
        """Of the files, whatever the index says."""
        files = os.listdir(self.folder) if self.folder.is_dir() else []
        end = -len(CACHED)
        return {each[:end] for each in files if each[end:] == CACHED and each[0] != "."}

    def entry_in_file(self, name: str) -> IndexEntry | None:
        with suppress(OSError, SafetensorError, ValueError, KeyError, msgspec.ValidationError):
            with safe_open(self.file(name), "np") as file:
                about = file.metadata() or {}
            row = json.loads(about["entry"]) if "entry" in about else upgrade_metadata(name, about)
            return msgspec.convert(row, IndexEntry)
        return None

    def entries(self) -> list[IndexEntry]:
        """With one for each file that the index lacks. If it says nothing either, it is damaged."""
        names, indexed = self.names(), self.index.entries().copy()
        lost = sorted(names.difference(indexed))
        found = (self.entry_in_file(name) or IndexEntry(name, 0.0, name, "lost") for name in lost)
        return [*found, *indexed.values()]

    def find(self, source: str) -> IndexEntry | None:
        if entry := self.index.find(source):
            return entry if self.index.entries().get(entry.name) == entry else None
        return None if source in self.index.entries() else self.entry_in_file(source)

    @cached_property
    def old_file_names(self) -> list[str] | None:
        """Of the videos that it knows by their stamps, or None if it never had such."""
        if all(map(is_content_hash, self.names())):
            return None
        old = (e for e in self.index.entries().copy().values() if not is_content_hash(e.source))
        return list({os.path.basename(path) for entry in old for path in entry.places})


class StoredEntry(NamedTuple):
    """A video's features in one store."""

    store: CacheStore
    entry: IndexEntry


class CacheFolder:
    """Holds a store for each way of making features. It needs no model."""

    def __init__(self, root: Path) -> None:
        if os.path.exists(root) and not root.is_dir():
            raise EventcapError(f"{root}: --cache must be a folder")
        self.root, self.hashes = root, ContentHashes(root)
        self._stores: dict[str, CacheStore] = {}

    def store(self, name: str, made_by: FeatureIndex | None = None) -> CacheStore:
        """`made_by` is what the name stands for, which outlasts a damaged header."""
        store = self._stores.setdefault(name, CacheStore(self.root / name, made_by))
        with suppress(DamagedIndex):
            header = store.index.header()  # refuses a newer format
            store.made_by = store.made_by or header
        return store

    def stores(self) -> list[CacheStore]:
        names = sorted(os.listdir(self.root)) if self.root.is_dir() else []
        return [self.store(name) for name in names if re.fullmatch("[0-9a-f]{32}", name)]

    def _migrated(
        self, store: CacheStore, video: Path, content: str, maybe_renamed: bool
    ) -> IndexEntry | None:
        """The entry that knows the video by its stamp, which from now on knows its content."""
        if (names := store.old_file_names) is None:
            return None
        if (entry := store.find(keys.stamp(video))) is None and maybe_renamed:
            stamps = filter(store.index.entries().__contains__, keys.stamps(video, names))
            entry = next(filter(None, map(store.find, stamps)), None)
        if entry is None:
            return None
        # Different videos could share a stamp. The features are those of the first one seen.
        for first in map(Path, list(entry.places)[:1]):
            with suppress(BadInput):
                if keys.stamp(first) == entry.source and self.hashes(first) != content:
                    return None
        store.update(entry, migrated := store.upgraded(entry, video, content))
        return migrated

    def lookup(self, video: Path, content: str) -> dict[CacheStore, IndexEntry]:
        """The video's entries, which then know that it was seen here."""
        stores = self.stores()
        found = {store: entry for store in stores if (entry := store.find(content))}
        for store in stores:
            if store not in found and (entry := self._migrated(store, video, content, not found)):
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
        """Its path and state. If no path was ever kept, that of its features stands in."""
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

    def _usable(self, store: CacheStore, entry: IndexEntry) -> bool:
        if store.made_by == self.made_by:
            return True
        # The default effort of format 1 was the careful one.
        is_default = self.made_by.quick_rule and store.made_by == self.made_by.at_effort("careful")
        old = None if is_content_hash(entry.name) else store.entry_in_file(entry.name)
        return bool(is_default and old and old.reading is None)

    def get(self, video: Path) -> Clip | None:
        found = self.lookup(video, self.hashes(video))
        for store in sorted(found, key=lambda each: each is not self.own):
            entry = found[store]
            is_current = entry.reading == READING and self._usable(store, entry)
            if is_current and (clip := store.read(entry)):
                warn_of_damage(video, clip.damage)
                return clip
        return None

    def add(self, video: Path) -> Clip:
        content = self.hashes(video)
        require_writable(self.own.file(content))
        clip = self._extract(video)
        with suppress(BadInput):
            if self.hashes(video) != content:
                _log.warning("%s: it changed while it was being read, so it is not cached", video)
                return clip
        with locked(self.own.folder):
            before = self.own.find(content)
            name, places = (before.name, before.places) if before else (content, {})
            self.own.write(name, content, clip, places | location_of(video))
        return clip

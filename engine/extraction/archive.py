"""A feature cache as a library to search by itself, with its videos offline."""

import logging
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from engine.base.errors import BadInput
from engine.extraction.cache import FeatureCache, StoredEntry
from engine.extraction.clip import Clip
from engine.extraction.compact import Shard, shards
from engine.extraction.fingerprints import signature
from engine.extraction.index import IndexEntry
from engine.extraction.store import CacheStore
from engine.kernels.locate import scan

_log = logging.getLogger("eventcap")


class Archive:
    """A snapshot of the cache's videos, at any effort, precision and frame rate."""

    def __init__(self, cache: FeatureCache, width: int, threads: int) -> None:
        self._cache, self._width, self._threads = cache, width, threads
        own, stores = cache.made_by, cache.stores()
        usable = {
            store: made_by.fps == own.fps
            for store in stores
            if (made_by := store.made_by)
            and replace(made_by.backbone, name=own.backbone.name, revision=own.backbone.revision)
            == own.backbone
            and made_by.regions == own.regions
        }
        # Where several stores have a video the last one counts, so the most alike come last.
        stores.sort(key=lambda store: (store in usable, usable.get(store), store is cache.own))
        self._entries = {store: store.entries() for store in stores}
        self._stores = [store for store in stores if store in usable]
        self.videos: dict[str, tuple[CacheStore, IndexEntry]] = {
            entry.source: (store, entry) for store in self._stores for entry in self._entries[store]
        }

    @property
    def is_empty(self) -> bool:
        """Whether the cache holds no videos at all, not even of another backbone."""
        return not any(self._entries.values())

    def require_videos(self) -> None:
        """Raises if there are none, and logs those that are skipped or resampled."""
        if not self.videos:
            raise BadInput(
                f"{self._cache.root}: this cache holds no videos for this model's backbone"
            )
        fps = self._cache.made_by.fps
        for store, entries in self._entries.items():
            made_by = store.made_by
            if store not in self._stores:
                if count := sum(each.source not in self.videos for each in entries):
                    why = "another backbone or kind of model" if made_by else "an unknown backbone"
                    _log.warning("%s: leaving out %d cached with %s", store.folder, count, why)
            elif made_by and made_by.fps != fps:
                count = sum(self.videos[each.source][0] is store for each in entries)
                note = "resampling %d cached at %g frames a second to the model's %g"
                _log.log(logging.INFO if count else logging.DEBUG, note, count, made_by.fps, fps)

    def _read(self, store: CacheStore, entry: IndexEntry) -> Clip | None:
        if (clip := store.read(entry)) is None:
            name = next(iter(entry.places), store.file(entry.name))
            _log.warning("leaving out %s: its cached features are damaged or missing", name)
            return None
        fps, frames = self._cache.made_by.fps, len(clip.features)
        if store.made_by and store.made_by.fps != fps:  # the row in the middle of each new one
            count = max(round(clip.duration * fps), 1)
            rows = ((np.arange(count) + 0.5) * frames / count).astype(int)
            return replace(clip, features=clip.features[rows], cues=None)
        return clip

    def source_of(self, video: Path) -> str | None:
        """The video's key in `videos`, if it is known without hashing the file."""
        content = self._cache.hashes.known(signature(video))
        if content is None or content not in self.videos:
            return None
        self._cache.lookup(video, content)  # it may have moved with its folder
        return content

    def read(self, source: str) -> Clip | None:
        return self._read(*self.videos[source])

    def find_location(self, sources: Iterable[str]) -> dict[str, tuple[Path, bool]]:
        """Each one's path, and whether it is offline."""
        videos: dict[str, list[StoredEntry]] = {source: [] for source in sources}
        for store, entries in self._entries.items() if videos else ():
            for entry in entries:
                if entry.source in videos:
                    videos[entry.source].append(StoredEntry(store, entry))
        found = {source: self._cache.find_location(own) for source, own in videos.items()}
        return {source: (path, state != "online") for source, (path, state) in found.items()}

    def _features(
        self, store: CacheStore, entries: dict[str, IndexEntry], name: str
    ) -> np.ndarray | None:
        clip = self._read(store, entries[name])
        if clip and clip.cues:
            return np.concatenate([clip.features, clip.cues.brief_features])
        return clip.features if clip else None

    @cached_property
    def _shards(self) -> list[tuple[Shard, dict[str, IndexEntry]]]:
        """Each with its store's entries, by name."""
        found = []
        for store in self._stores:
            if entries := {each.name: each for each in self._entries[store]}:
                keys = {(name, each.checksum) for name, each in entries.items()}
                read, fps = partial(self._features, store, entries), self._cache.made_by.fps
                found += [(s, entries) for s in shards(store.folder, fps, keys, self._width, read)]
        return found

    def top_videos(self, query: Any, count: int, among: Collection[str]) -> list[str]:
        """The best candidates for an `ec_query` first, by a coarse scan of the compact copy."""

        def score(shard: Shard) -> np.ndarray:
            return scan(shard.records, shard.starts, query, self._width)

        if not among or not (parts := self._shards):
            return []
        with ThreadPoolExecutor(self._threads) as pool:
            confidences = np.concatenate(list(pool.map(score, (shard for shard, _ in parts))))
        firsts, best = np.cumsum([0, *(len(shard.keys) for shard, _ in parts)]), dict[str, None]()
        for at in np.argsort(-confidences, kind="stable").tolist():
            if len(best) == count:
                break
            part = int(np.searchsorted(firsts, at, "right")) - 1
            shard, entries = parts[part]
            entry = entries.get(shard.keys[at - firsts[part]][0])
            if entry and entry.source in among:
                best[entry.source] = None
        return list(best)

"""Caches up to feature format 4, which keyed a video by a stamp of its name, size and mtime."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from engine.base.errors import BadInput
from engine.extraction.fingerprints import ContentHashes, is_content_hash
from engine.extraction.index import FeatureIndex, IndexEntry
from engine.extraction.migrations import keys
from engine.extraction.store import CacheStore


def _stamped_file_names(store: CacheStore) -> list[str] | None:
    """None if the store never had entries keyed by a stamp."""
    if all(map(is_content_hash, store.names())):
        return None
    old = (e for e in store.index.entries().copy().values() if not is_content_hash(e.source))
    return list({os.path.basename(path) for entry in old for path in entry.places})


class StampedEntries:
    def __init__(self, hashes: ContentHashes) -> None:
        self._hashes, self._file_names = hashes, cache(_stamped_file_names)

    def migrate(
        self, store: CacheStore, video: Path, content: str, maybe_renamed: bool
    ) -> IndexEntry | None:
        """Finds the video's entry by its stamp, and keys it by `content` from now on."""
        if (names := self._file_names(store)) is None:
            return None
        if (entry := store.find(keys.stamp(video))) is None and maybe_renamed:
            stamps = filter(store.index.entries().__contains__, keys.stamps(video, names))
            entry = next(filter(None, map(store.find, stamps)), None)
        if entry is None:
            return None
        # Different videos could share a stamp. The features are those of the first one seen.
        for first in map(Path, list(entry.places)[:1]):
            with suppress(BadInput):
                if keys.stamp(first) == entry.source and self._hashes(first) != content:
                    return None
        store.update(entry, migrated := store.upgraded(entry, video, content))
        return migrated


def was_default_effort(store: CacheStore, entry: IndexEntry, wanted: FeatureIndex) -> bool:
    """Format 1's default effort was "careful", so its entries also serve the default, "quick"."""
    is_default = wanted.quick_rule and store.made_by == wanted.at_effort("careful")
    old = None if is_content_hash(entry.name) else store.entry_in_file(entry.name)
    return bool(is_default and old and old.reading is None)


def without_renamed(
    videos: Mapping[str, IndexEntry],
    find_location: Callable[[Iterable[str]], Mapping[str, tuple[Path, bool]]],
) -> list[str]:
    """A renamed video got a second entry with the same features. Drops the offline one."""
    twins: dict[str | None, list[str]] = {}
    for source, entry in videos.items():
        twins.setdefault(entry.checksum, []).append(source)
    groups = [own for own in twins.values() if len(own) > 1 and not all(map(is_content_hash, own))]
    places = find_location(source for own in groups for source in own)
    online = (own for own in groups if not all(places[source][1] for source in own))
    dead = {each for own in online for each in own if places[each][1] and not is_content_hash(each)}
    return [source for source in videos if source not in dead]

"""A folder of features that were all made in one way. Processes and machines may share it.

`engine.features` and training name its files for their videos, and a cache for their content.
"""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open

from engine.base.errors import BadInput, EventcapError
from engine.base.storage import digest, locked
from engine.extraction.clip import Clip, warn_of_damage
from engine.extraction.files import CACHED, cues_checksum, read_array, read_cues, write_features
from engine.extraction.fingerprints import ContentHashes, fingerprint, is_content_hash
from engine.extraction.index import INDEX, READING, FeatureIndex, IndexEntry, IndexFiles
from engine.extraction.migrations.features import upgrade_metadata
from engine.media.info import MediaInfo

Extract = Callable[[Path], Clip]


def _checksum(features: np.ndarray, duration: float) -> str:
    return digest(features.shape, float(duration), hashlib.sha256(features.data).hexdigest())


def is_cache(folder: Path) -> bool:
    """Whether it is a cache or one of a cache's stores, and not a folder of named features."""
    if any(folder.glob(f"*{CACHED}")):
        return True
    is_named = os.path.exists(folder / INDEX) or any(folder.glob("*.npy"))
    return not is_named and any(folder.glob(f"{'[0-9a-f]' * 32}/*{CACHED}"))


class FeatureStore:
    """`made_by` describes its features. It is None only for a cache's store that has lost that."""

    suffix = ".npy"

    def __init__(self, folder: Path, made_by: FeatureIndex | None) -> None:
        self.folder, self.made_by, self.index = folder, made_by, IndexFiles(folder)

    def file(self, name: str) -> Path:
        return self.folder / f"{name}{self.suffix}"

    def read(self, entry: IndexEntry) -> Clip | None:
        """None if the file is missing or damaged: then it is made again."""
        try:
            features = read_array(self.file(entry.name))
        except BadInput:
            return None
        assert isinstance(features, np.ndarray)
        if entry.checksum not in (None, _checksum(features, entry.duration)):
            return None
        cues = read_cues(self.file(entry.name), features, entry.cues)
        return Clip(features, entry.duration, start=entry.start, damage=entry.damage, cues=cues)

    def upgraded(self, entry: IndexEntry, video: Path, content: str) -> IndexEntry:
        """Upgrades an entry of format 4 or older."""
        from engine.extraction.migrations.videos import upgrade_entry

        # In a read-only folder the result cannot be saved, so damage is not looked for.
        fps = self.made_by.fps if self.made_by and os.access(self.folder, os.W_OK) else None
        return upgrade_entry(entry, video, content, fps)

    def _add_entry(self, entry: IndexEntry) -> None:
        if self.made_by:
            self.index.write_header(self.made_by)
        self.index.add(entry)

    def update(self, before: IndexEntry, after: IndexEntry) -> None:
        """Replaces an entry, unless another process has changed it or the folder is read-only."""
        if after != before:
            with suppress(OSError, EventcapError), locked(self.folder):
                is_same = self.index.entries().get(before.name, before) == before
                if is_same and self.file(before.name).exists():
                    self._add_entry(after)

    def whole(self, entry: IndexEntry) -> Clip | None:
        """Like `read`, for whoever has the video: None also if it is stale or has lost its cues."""
        clip = self.read(entry) if entry.reading == READING else None
        return clip if clip and (clip.cues or not entry.cues) else None

    def write(
        self,
        name: str,
        content: str,
        clip: Clip,
        places: dict[str, str | None],
        media: MediaInfo | None = None,
    ) -> None:
        """The caller holds the lock. The entry goes first: one without its file is redone."""
        duration, checksum = float(clip.duration), _checksum(clip.features, clip.duration)
        start, cues = float(clip.start), cues_checksum(clip.cues) if clip.cues else None
        entry = IndexEntry(
            name, duration, content, checksum, READING, start, clip.damage, places, cues, media
        )
        self._add_entry(entry)
        metadata = {"entry": json.dumps(msgspec.to_builtins(entry))}  # in case its line is lost
        write_features(self.file(name), clip.features, metadata, clip.cues)


class FeatureFolder(FeatureStore):
    """A NAME.npy for each video."""

    def __init__(self, folder: Path, made_by: FeatureIndex, extract: Extract) -> None:
        if os.path.exists(folder) and not folder.is_dir():
            raise EventcapError(f"{folder}: --output must be a folder")
        if is_cache(folder):
            raise EventcapError(
                f"{folder}: this is a cache, which only --cache adds to; give another folder "
                "(training can take it as --features, without the videos)"
            )
        super().__init__(folder, made_by)
        self._extract, self._hashes = extract, ContentHashes(folder)
        self._entries()

    def _entries(self) -> Mapping[str, IndexEntry]:
        if (index := self.index.get()) is None:
            return {}
        if self.made_by and index.regions != self.made_by.regions:
            raise EventcapError(
                f"{self.folder}: holds features for another kind of model, or of other regions; "
                "give another folder"
            )
        if index != self.made_by:
            raise EventcapError(
                f"{self.folder}: holds features of {index.backbone.name} in {index.precision} at "
                f"{index.fps:g} a second, made with --effort {index.effort}, which these would "
                "not match; give the same flags, or another --output"
            )
        return index.videos

    def _migrate(self, name: str, video: Path, content: str) -> IndexEntry | None:
        entry = self._entries().get(name)
        if entry and not is_content_hash(entry.source) and entry.source == fingerprint(video):
            self.update(entry, after := self.upgraded(entry, video, content))
            return after
        return entry

    def _holds(self, name: str, entry: IndexEntry | None, video: Path, content: str) -> bool:
        if not os.path.exists(self.file(name)):
            return False
        if entry is None or entry.source != content:
            raise BadInput(
                f"{video}: {self.file(name)} holds another video's features; rename or remove one"
            )
        if self.whole(entry) is None:
            return False
        warn_of_damage(video, entry.damage)
        return True

    def add(self, video: Path, name: str | None = None) -> Path:
        """`name` stands in for the video's stem."""
        name, content = (name or video.stem).replace("/", "-"), self._hashes(video)
        entry = self._migrate(name, video, content)
        if entry is None and os.path.exists(self.file(name)):  # another process has just made it
            entry = self._entries().get(name)
        if not self._holds(name, entry, video, content):
            clip = self._extract(video)
            if self._hashes(video) != content:
                raise BadInput(f"{video}: it changed while it was being read")
            with locked(self.folder):
                if not self._holds(name, self._entries().get(name), video, content):
                    self.write(name, content, clip, {os.path.abspath(video): None})
        return self.file(name)


class CacheStore(FeatureStore):
    suffix = CACHED

    def names(self) -> set[str]:
        """The stems of the files on disk, regardless of the index."""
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
        """The index's entries, plus recovered or placeholder ones for files that it lacks."""
        names, indexed = self.names(), self.index.entries().copy()
        lost = sorted(names.difference(indexed))
        found = (self.entry_in_file(name) or IndexEntry(name, 0.0, name, "lost") for name in lost)
        return [*found, *indexed.values()]

    def find(self, source: str) -> IndexEntry | None:
        if entry := self.index.find(source):
            return entry if self.index.entries().get(entry.name) == entry else None
        return None if source in self.index.entries() else self.entry_in_file(source)

"""The index of a feature folder or cache store.

`INDEX` records how the features were made. `ENTRIES` is an append-only log with a line for each
change to a video's entry, so an update takes constant time.
"""

import os
import threading
from collections import ChainMap
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from engine.base import records
from engine.base.errors import BadInput, first_line
from engine.base.json_lines import JsonLines
from engine.base.storage import atomic
from engine.extraction.migrations.features import upgrade_header, upgrade_line
from engine.kernels.frame_selector import QUICK_RULE
from engine.media.info import MediaInfo
from engine.model.manifest import BackboneSpec, RegionSpec

INDEX, ENTRIES = "eventcap-features.json", "eventcap-features.jsonl"
FORMAT = 6
READING = 2  # goes up when some video's frames or times change, so that its features are stale


class DamagedIndex(BadInput):
    pass


class IndexEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    """One video's record. New metadata goes in an optional field here, or a tensor in its file."""

    name: str  # the stem of the features' file
    duration: float
    source: str  # the video's content hash, or until the video is seen again an older key
    checksum: str | None = None  # of the features
    reading: int | None = None  # the READING that these features hold for
    start: float = 0.0  # of the picture
    damage: str | None = None
    # The paths where the video was seen, the first first, each with the identity of its folder.
    places: dict[str, str | None] = msgspec.field(default_factory=dict)
    cues: str | None = None  # their checksum, if the features have any
    media: MediaInfo | None = None  # for a timeline that refers to it while it is offline


@dataclass(frozen=True)
class FeatureIndex:
    backbone: BackboneSpec
    fps: float
    precision: str
    effort: str = "full"
    quick_rule: int | None = None  # its version, if the effort was "quick"
    regions: RegionSpec | None = None  # if the rows are those of regions
    videos: Mapping[str, IndexEntry] = field(default_factory=dict, compare=False)  # by name

    def at_effort(self, effort: str) -> "FeatureIndex":
        return replace(self, effort=effort, quick_rule=QUICK_RULE if effort == "quick" else None)

    def header(self) -> dict[str, Any]:
        stored = records.plain(replace(self, videos={}))
        del stored["videos"]
        return dict(stored)


def _entries(rows: list[Any]) -> list[IndexEntry]:
    """The newest for each name, in the order of their lines."""
    newest: dict[str, Any] = {}
    for row in rows:
        try:
            name = row[0] if isinstance(row, list) else row["name"]
            before = newest.pop(name, None)
            newest[name] = upgrade_line(row, before) if isinstance(row, list) else row
        except (LookupError, TypeError, ValueError):  # damaged, so the video is done again
            continue
    with suppress(msgspec.ValidationError):
        return msgspec.convert(list(newest.values()), list[IndexEntry])
    entries = []
    for row in newest.values():
        with suppress(msgspec.ValidationError):
            entries.append(msgspec.convert(row, IndexEntry))
    return entries


class IndexFiles:
    """Follows a folder's index, reading only what has been added since it last looked."""

    def __init__(self, folder: Path) -> None:
        self._path, self._log = folder / INDEX, JsonLines(folder / ENTRIES)
        self._header: FeatureIndex | None = None
        self._stamp: object = None
        self._version, self._lock = 0, threading.Lock()
        self._by_name, self._by_source = dict[str, IndexEntry](), dict[str, IndexEntry]()

    def header(self) -> FeatureIndex | None:
        """None if the folder's features came from elsewhere."""
        if not os.path.exists(self._path):
            return None
        try:
            with self._lock:
                status = self._path.stat()
                if (stamp := (status.st_ino, status.st_ctime_ns, status.st_size)) != self._stamp:
                    self._version, stored = records.versioned(self._path.read_bytes(), FORMAT)
                    self._header = records.parse(FeatureIndex, upgrade_header(stored))
                    self._stamp = stamp
        except (OSError, records.NewerFormat) as error:
            raise BadInput(f"{self._path}: cannot read it: {first_line(error)}") from error
        except (ValueError, TypeError) as error:
            raise DamagedIndex(f"{self._path}: cannot read it: {first_line(error)}") from error
        return self._header

    def entries(self) -> dict[str, IndexEntry]:
        with self._lock:
            rows, restart = self._log.read_new()
            if restart:
                self._by_name, self._by_source = {}, {}
            for entry in _entries(rows) if rows else ():
                self._by_name[entry.name] = self._by_source[entry.source] = entry
            return self._by_name

    def find(self, source: str) -> IndexEntry | None:
        self.entries()
        return self._by_source.get(source)

    def get(self) -> FeatureIndex | None:
        if (header := self.header()) is None:
            return None
        return replace(header, videos=ChainMap(self.entries(), header.videos))  # type: ignore[arg-type]

    def write_header(self, made_by: FeatureIndex) -> None:
        """Does nothing if a current header exists. Like other writes, it needs the lock."""
        try:
            header = self.header()
        except DamagedIndex:
            header = None
        if header is None or self._version < FORMAT:
            if header and header.videos:
                self._rewrite({**header.videos, **self.entries()}.values())
            with atomic(self._path) as scratch:
                scratch.write_text(records.dumps(made_by.header(), FORMAT))

    def add(self, entry: IndexEntry) -> None:
        self._log.append(msgspec.to_builtins(entry))

    def remove(self, names: Collection[str]) -> None:
        self._rewrite([each for each in self.entries().values() if each.name not in names])

    def _rewrite(self, entries: Collection[IndexEntry]) -> None:
        self._log.rewrite(map(msgspec.to_builtins, entries))


def read_index(folder: Path) -> FeatureIndex | None:
    return IndexFiles(folder).get()

"""Finished results, a file for each, so that a stopped job carries on.

A file is named for all that decides its result, so one that is stale is never found. A video
counts by its content. Features are quick to do again, so their files' signatures are enough.
"""

import json
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

from engine.base import records
from engine.base.errors import BadInput
from engine.base.events import Box, Event, Explanation, RegionEvent, View
from engine.base.storage import atomic, cache_key, digest
from engine.extraction.cache import CacheFolder
from engine.extraction.fingerprints import ContentHashes, signature
from engine.extraction.index import IndexEntry, read_index
from engine.extraction.migrations import keys
from engine.extraction.streams import stream_files
from engine.jobs.job import Job
from engine.model.folder import ModelFolder
from engine.output.results import Item, Result
from engine.timed_text.sidecars import sidecars_of

FORMAT = 4


def _event(stored: dict[str, Any]) -> Event:
    if "boxes" not in stored:
        return Event(**stored)
    boxes = tuple(Box(**each) for each in stored.pop("boxes"))
    return RegionEvent(**stored, boxes=boxes)


def write_record(path: Path, result: Result) -> None:
    body = asdict(result)
    record = {"format": FORMAT, "checksum": digest(json.dumps(body)), "result": body}
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(record) + "\n")


def read_record(path: Path) -> Result | None:
    """None if it is missing, damaged or from a later release: then the work is done again."""
    try:
        record = json.loads(path.read_bytes())
        body = record["result"]
        if record["format"] > FORMAT or record["checksum"] != digest(json.dumps(body)):
            return None
    except (OSError, ValueError, KeyError, TypeError):
        return None
    explanations = records.parse(tuple[Explanation, ...] | None, body["explanations"])  # type: ignore
    events = tuple(map(_event, body["events"]))
    said = None if body.get("transcript") is None else tuple(map(tuple, body["transcript"]))
    result = Result(body["duration"], events, explanations, body.get("damage"), said)
    if (views := body.get("views")) is None:
        return result
    return replace(result, views=tuple(tuple(View(*each) for each in own) for own in views))


class Journal:
    """Call `find` before processing an item, so that a change to its file meanwhile is noticed."""

    def __init__(self, folder: Path, job: Job, model: ModelFolder, items: Sequence[Item]) -> None:
        self._folder, self._manifest = folder / job.identity(model), model.manifest
        self._cache = CacheFolder(Path(job.cache)) if job.cache else None
        self._hashes = self._cache.hashes if self._cache else ContentHashes(folder)
        # A store or an index is shared by thousands of videos.
        self._signature, self._index = cache(signature), cache(read_index)
        self._places: set[Path] = set()
        names = os.listdir(self._folder) if self._folder.is_dir() else []
        self._prefixes = {name.partition(".")[0] for name in names}
        self._words = frozenset(model.vocabulary.words)
        self._subtitles = cache(self._read_subtitles)
        self._old = {} if job.text else self._old_places(folder, job, items)

    def _files(self, item: Item) -> list[Path]:
        if item.is_video or item.member is not None:
            return [item.path]
        return stream_files(item.path, self._manifest.streams)[1]

    def _entry(self, item: Item) -> IndexEntry | None:
        has_clock = item.is_video or item.member is not None or item.duration
        index = None if has_clock else self._index(item.path.parent)
        return index.videos.get(item.path.stem) if index else None

    def _old_places(self, folder: Path, job: Job, items: Sequence[Item]) -> dict[Item, list[Path]]:
        """Where result formats 1 and 2 would be. Videos that shared a name overwrote each other."""
        manifest, options = self._manifest.key_fields(), asdict(job.options)
        names = keys.journal_names(
            keys.EVENTS_VERSION, manifest, job.runtime, options, job.segments
        )
        folders = [folder / name for name in names if any((folder / name).glob("*.json"))]
        files = {}
        for item in items if folders else ():
            with suppress(BadInput):  # it is refused in its turn
                own = self._files(item), item.is_video, item.member
                entry = records.plain(self._entry(item))
                files[item] = keys.result_name(*own, entry, item.duration)
        counts = Counter(files.values())
        return {
            item: [each / name for each in folders]
            for item, name in files.items()
            if counts[name] == 1
        }

    def _read_subtitles(self, video: Path) -> str | None:
        """A digest of its sidecars' lines. Those that this very job writes have none."""
        if not (paths := sidecars_of(video)):
            return None
        from engine.timed_text.subtitle_files import read_sidecars

        tracks = read_sidecars(paths, video, self._words, quietly=True)
        return cache_key(tracks=[[each[:3] for each in own] for own in tracks]) if tracks else None

    def _prefix(self, item: Item) -> str:
        """The file name without the content hash, which would take reading the whole video."""
        if item.is_video:
            sample, subtitles = self._signature(item.path).sample, self._subtitles(item.path)
            return cache_key(sample=sample, duration=item.duration, subtitles=subtitles)
        entry = self._entry(item)
        return cache_key(
            files=[self._signature(each).key for each in self._files(item)],
            member=item.member,
            duration=item.duration,
            clock=entry and [entry.duration, entry.start, entry.damage],
        )

    def _place(self, item: Item) -> Path:
        content = f".{self._hashes(item.path)}" if item.is_video else ""
        return self._folder / f"{self._prefix(item)}{content}.json"

    def _migrated(self, item: Item) -> Result | None:
        is_plain = not (item.is_video and self._subtitles(item.path))
        for place in self._old.get(item, ()) if is_plain else ():
            if result := read_record(place):
                if item.is_video:
                    from engine.extraction.migrations.videos import find_damage

                    result = replace(result, damage=find_damage(item.path, self._manifest.fps))
                self.keep(item, result)
                place.unlink(missing_ok=True)
                return result
        return None

    def find(self, item: Item) -> Result | None:
        result = None
        if self._prefix(item) in self._prefixes:
            self._places.add(place := self._place(item))
            result = read_record(place)
        result = result or self._migrated(item)
        if result and self._cache and item.is_video:  # or the cache would not learn of a new path
            self._cache.lookup(item.path, self._hashes(item.path))
        return result

    def keep(self, item: Item, result: Result) -> None:
        with suppress(BadInput):  # it has been removed
            if not item.is_video or (
                signature(item.path) == self._signature(item.path)
                and self._read_subtitles(item.path) == self._subtitles(item.path)
            ):
                self._places.add(place := self._place(item))
                write_record(place, result)

    def forget(self) -> None:
        """Removes this run's results, and leaves those of others in the same folder."""
        for place in self._places:
            with suppress(OSError):
                place.unlink()

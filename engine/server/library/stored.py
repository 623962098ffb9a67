"""How kept uploads are stored, in a folder of their own below the cache.

    videos/CONTENT.video    the file as it was sent
    videos/CONTENT.json     its `Upload` record, written after the file and deleted before it
    videos/CONTENT.events   its events as JSON, written before the record says "ready"
    features/               an ordinary feature cache

Whatever has no record is the remains of a killed server. The operator's videos have no part in
this folder, so nothing that is deleted here is theirs, even if it has the same content.
"""

import json
import logging
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from engine.base import records
from engine.base.constants import EC
from engine.base.errors import EventcapError, first_line
from engine.base.events import Event, RegionEvent
from engine.base.storage import atomic, cache_key
from engine.captioner import Captioner, pipeline_of, writer_of
from engine.extraction.fingerprints import is_content_hash
from engine.timed_text.sidecars import settled_change

FOLDER, FORMAT = "eventcap-uploads", 1
RECORD, VIDEO, EVENTS = ".json", ".video", ".events"


@dataclass(frozen=True, kw_only=True)
class Upload:
    id: str
    content: str  # its hash, which names its files
    name: str
    time: float  # of its arrival, since 1970
    size: int  # in bytes, of the file
    pixels: int  # of its largest frame
    derived: int = 0  # in bytes, of its features, text and events
    status: Literal["queued", "captioning", "ready", "failed"] = "queued"
    attempts: int = 0  # at captioning it that the server did not outlive
    duration: float | None = None
    model: str | None = None  # the `model_key` of its events
    error: str | None = None
    warnings: tuple[str, ...] = ()


def model_key(captioner: Captioner) -> str:
    """Names what decides an upload's events: the model, and any writer with its settings."""
    manifest, writer = pipeline_of(captioner).manifest.key_fields(), writer_of(captioner)
    return cache_key(events=EC.EVENTS_VERSION, manifest=manifest, writer=writer and writer.identity)


class UploadFolder:
    """Any number of processes may read it. Only a `Keeper` writes."""

    def __init__(self, cache: Path) -> None:
        self.root = cache / FOLDER
        self.videos, self.features = self.root / "videos", self.root / "features"
        self._lock, self._uploads = threading.Lock(), dict[str, Upload]()
        self._changed: str | None = None

    def file(self, content: str, suffix: str) -> Path:
        return self.videos / f"{content}{suffix}"

    def contents(self, *suffixes: str) -> set[str]:
        names = map(os.path.splitext, os.listdir(self.videos) if self.videos.is_dir() else [])
        return {stem for stem, suffix in names if suffix in suffixes and is_content_hash(stem)}

    def read(self, content: str) -> Upload | None:
        file = self.file(content, RECORD)
        try:
            return records.loads(Upload, file.read_bytes(), FORMAT)
        except FileNotFoundError:
            return None
        except (OSError, records.NewerFormat) as error:
            raise EventcapError(f"{file}: cannot read it: {first_line(error)}") from error
        except ValueError as error:
            logging.getLogger("eventcap").warning("leaving out %s: %s", file, first_line(error))
            return None

    def uploads(self) -> dict[str, Upload]:
        """By id, the newest first."""
        with self._lock:
            if not (changed := settled_change(self.videos)) or changed != self._changed:
                found = filter(None, map(self.read, self.contents(RECORD)))
                self._uploads = {own.id: own for own in sorted(found, key=lambda own: -own.time)}
                self._changed = changed
            return self._uploads

    def write(self, upload: Upload) -> None:
        with atomic(self.file(upload.content, RECORD)) as scratch:
            scratch.write_text(records.dumps(upload, FORMAT))

    def events(self, upload: Upload) -> list[Event] | None:
        """None if they are damaged. Then they can be found again from its features."""
        with suppress(OSError, ValueError, TypeError, msgspec.ValidationError):
            rows = json.loads(self.file(upload.content, EVENTS).read_bytes())
            return [msgspec.convert(row, RegionEvent if "boxes" in row else Event) for row in rows]
        return None

    def write_events(self, upload: Upload, events: Sequence[Event]) -> None:
        with atomic(self.file(upload.content, EVENTS)) as scratch:
            scratch.write_text(json.dumps(msgspec.to_builtins(events)))

"""A cache's timed text: a file for each video and source. Processes and machines may share it."""

import os
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from engine.base.errors import BadInput, EventcapError
from engine.base.json_lines import JsonLines
from engine.base.storage import atomic
from engine.timed_text.lines import Line

FORMAT = 1
SIDECARS, TRACKS, SPEECH, SCREEN = SOURCES = ("sidecars", "tracks", "speech", "screen")
_NO_TRACKS = ".eventcap-no-subtitles-1"  # most videos have none, and need no file to say so


class Stored(msgspec.Struct, frozen=True):
    made_from: str  # the recognizer's key, or the sidecars' stamp
    tracks: Sequence[Sequence[Line]]
    damage: str | None = None  # why it is the text of only a part of the video
    beside: bytes | None = None  # the path of the video at which the sidecars were
    format: int = FORMAT


class _Version(msgspec.Struct):
    format: int


class TextStore:
    """A video is known by its content hash, as its features are."""

    def __init__(self, cache: Path) -> None:
        self.folder, self._log = cache / "text", JsonLines(cache / _NO_TRACKS)
        self._lock, self._without_tracks = threading.Lock(), set[str]()

    def file(self, content: str, source: str) -> Path:
        return self.folder / f"{content}.{source}.json"

    def read(self, content: str, source: str) -> Stored | None:
        """None if it is missing or damaged: then it is made again."""
        with suppress(OSError, msgspec.MsgspecError, UnicodeError):
            data = (file := self.file(content, source)).read_bytes()
            if (found := msgspec.json.decode(data, type=_Version).format) > FORMAT:
                raise BadInput(
                    f"{file}: it has format {found}, and this eventcap reads {FORMAT}; upgrade"
                )
            return msgspec.json.decode(data, type=Stored)
        return None

    def write(self, content: str, source: str, stored: Stored) -> None:
        with atomic(self.file(content, source)) as scratch:
            scratch.write_bytes(msgspec.json.encode(stored))

    def has_no_tracks(self, content: str) -> bool:
        with self._lock:
            if content not in self._without_tracks:
                self._without_tracks.update(map(str, self._log.read_new()[0]))
            return content in self._without_tracks

    def note_no_tracks(self, content: str) -> None:
        with self._lock, suppress(EventcapError):  # it only saves a look
            self._log.append(content, sync=False)

    def listed(self) -> dict[tuple[str, str], os.DirEntry[str]]:
        """Its files, by content and source."""
        if not self.folder.is_dir():
            return {}
        with os.scandir(self.folder) as files:
            named = ((each.name.split("."), each) for each in files)
            return {(p[0], p[1]): each for p, each in named if len(p) == 3 and p[1] in SOURCES}

    def sources(self) -> dict[str, list[str]]:
        """By content, in the words that users know."""
        found: dict[str, set[str]] = {}
        for content, source in self.listed():
            if source != SIDECARS or ((own := self.read(content, source)) and own.tracks):
                name = source if source in (SPEECH, SCREEN) else "subtitles"
                found.setdefault(content, set()).add(name)
        return {content: sorted(own, reverse=True) for content, own in found.items()}

    def remove(self, contents: Collection[str]) -> bool:
        """Whether there was any. Then the index must go too, since it holds their words."""
        files = [each for (content, _), each in self.listed().items() if content in contents]
        for each in files:
            Path(each).unlink(missing_ok=True)
        return bool(files)

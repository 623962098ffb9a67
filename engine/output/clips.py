"""A video file for each event, cut to the frame. Nothing in the folder is ever replaced."""

import heapq
import logging
import os
import re
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import av

from engine.base.console import printable, progress_bar
from engine.base.errors import BadInput, EventcapError, first_line
from engine.base.events import OURS, Event
from engine.base.storage import atomic, digest, require_writable
from engine.extraction.fingerprints import fingerprint
from engine.media.files.container import open_container
from engine.media.files.excerpts import Excerpts
from engine.output.clip_metadata import add_to_sample_entry, clip_tags, projection_boxes
from engine.output.destinations import Destination
from engine.output.encoding import picture_packets, require_encoder, sound_packets
from engine.output.listings import credited
from engine.output.results import Item, Result, Results

_log = logging.getLogger("eventcap")

_NAME_BYTES, _SENTENCE_BYTES = 120, 80


def _plain(text: str, most: int) -> str:
    """Safe in a shell and on any file system. It keeps the end of a name that is too long."""
    words = re.sub(r"[^\w.]+", "-", text.encode(errors="replace").decode())
    return words.encode()[-most:].decode(errors="ignore").strip("-.")


def _stem(item: Item, event: Event) -> str:
    minutes, seconds = divmod(int(event.start), 60)
    words = event.sentence.encode(errors="replace")[:_SENTENCE_BYTES].decode(errors="ignore")
    parts = (
        _plain(item.name, _NAME_BYTES),
        f"{minutes // 60}h{minutes % 60:02}m{seconds:02}s",
        _plain(words, _SENTENCE_BYTES) + f"-{OURS}" * (event.writer == OURS),
    )
    return "_".join(filter(None, parts))


def _comment_of(path: Path) -> str | None:
    if path.is_file():
        with suppress(BadInput, OSError), path.open("rb") as file, open_container(file, path) as it:
            return it.metadata.get("comment")
    return None


def _cut(video: Excerpts, event: Event, target: Path, comment: str) -> None:
    span, boxes = (event.start, event.end), projection_boxes(video.first_frame)
    # Boxes can be added only to a header that comes last, where no offset moves.
    options = {} if boxes else {"movflags": "faststart"}
    with atomic(target) as scratch:
        with (
            closing(video.frames(*span)) as frames,
            closing(video.sound(*span)) as sound,
            # An absolute path is never taken for a protocol.
            av.open(scratch.absolute(), "w", "mp4", options) as container,
        ):
            container.metadata.update(clip_tags(video, event.start))
            container.metadata.update(title=printable(credited(event)), comment=comment)
            packets = heapq.merge(
                picture_packets(container, frames, span, video.rate, {"crf": "18"}),
                sound_packets(container, sound, span, video.sound_rate),
                key=lambda packet: (packet.dts or 0) * packet.time_base,
            )
            for track in container.streams.audio:
                track.metadata["language"] = video.language or "und"
            for packet in packets:
                container.mux(packet)
        if boxes:
            add_to_sample_entry(scratch, boxes)


def write_clip(video: Excerpts, item: Item, event: Event, folder: Path) -> bool:
    """False if the folder holds that clip already. A name that is taken gets a number."""
    comment = f"eventcap {digest(fingerprint(item.path), event.start, event.end, event.sentence)}"
    stem = _stem(item, event)
    for number in count(1):
        target = folder / (f"{stem}_{number}.mp4" if number > 1 else f"{stem}.mp4")
        if not os.path.lexists(target):
            break
        if _comment_of(target) == comment:
            return False
    try:
        _cut(video, event, target, comment)
    except av.FFmpegError as error:
        raise BadInput(f"{item.path}: cannot cut a clip of it: {first_line(error)}") from error
    return True


class WithClips(Destination):
    """Passes results on, and cuts their clips last, so that a missing video costs only its own."""

    def __init__(self, final: Destination, items: Sequence[Item], folder: Path) -> None:
        super().__init__(final.style, items)
        self._final, self._folder, self.journal = final, folder, final.journal
        self._wanted: dict[Item, list[Event]] = {}
        require_encoder("--clips")
        require_writable(folder)
        if os.path.lexists(folder) and not folder.is_dir():
            raise EventcapError(f"{folder}: --clips needs a folder, and this is not one")
        if items and not any(item.is_video for item in items):
            raise EventcapError(f"{items[0].path}: --clips needs videos, and not their features")

    def check(self, item: Item) -> None:
        self._final.check(item)

    def add(self, item: Item, result: Result | None) -> None:
        self._final.add(item, result)
        self._wanted.setdefault(item, []).extend(result.events if result else ())

    def write(self, results: Results) -> None:
        self._final.write(results)
        for item, result in results:
            self._wanted.setdefault(item, []).extend(result.events)

    def _clips_of(self, item: Item, events: Sequence[Event]) -> list[bool]:
        """For each that is now in the folder, whether it is new."""
        done = []
        try:
            if item.offline:
                raise BadInput(f"{item.path}: the video is offline, or another has taken its place")
            if not item.is_video:
                raise BadInput(f"{item.path}: these are features, and not the video")
            video = Excerpts(item.path)
        except BadInput as error:
            _log.error("error: %s", str(error))
            return []
        for event in progress_bar(events, "clips", "clip"):
            try:
                done.append(write_clip(video, item, event, self._folder))
            except BadInput as error:
                _log.error("error: %s", str(error))
        return done

    def finish(self) -> None:
        try:
            self._final.finish()
        except BadInput:  # a fault of some videos, which costs the others nothing
            self._cut_all()
            raise
        self._cut_all()

    def _cut_all(self) -> None:
        wanted, self._wanted = {item: own for item, own in self._wanted.items() if own}, {}
        done = [
            is_new
            for item in progress_bar(wanted, "cutting", "video")
            for is_new in self._clips_of(item, wanted[item])
        ]
        if done:
            new, old = sum(done), done.count(False)
            there = f"; {old} there already" * bool(old)
            _log.info("%s: cut %d clip%s%s", self._folder, new, "s" * (new != 1), there)
        if missing := sum(map(len, wanted.values())) - len(done):
            raise BadInput(f"{missing} of {missing + len(done)} clips could not be cut")

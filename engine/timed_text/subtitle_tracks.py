"""Reads the subtitle tracks inside a video file. Those that are pictures hold no text."""

import logging
from collections.abc import Collection
from contextlib import suppress
from typing import IO, Any, cast

import av
from av.container import InputContainer
from av.stream import Discard, Disposition

from engine.base.errors import BadInput, first_line
from engine.base.watch import check_cancelled
from engine.media.files.container import open_container
from engine.timed_text.header import open_header, picture_duration
from engine.timed_text.lines import Line, Track

_TEXT_CODECS = {"mov_text", "subrip", "srt", "ass", "ssa", "webvtt", "text"}
_USUAL_SECONDS = 3.0  # of a cue that gives no length


def _text_streams(container: InputContainer) -> list[Any]:
    """The default first, and forced subtitles, which are few, last."""
    streams = [
        each
        for each in container.streams.subtitles
        if each.codec_context and each.codec_context.name in _TEXT_CODECS
    ]
    flags = Disposition.forced, Disposition.default
    return sorted(streams, key=lambda s: (flags[0] in s.disposition, flags[1] not in s.disposition))


def _cues(container: InputContainer, name: object) -> list[list[Line]]:
    cues = {each: list[Line]() for each in _text_streams(container)}
    for stream in container.streams:
        if stream not in cues:  # an MP4's picture is then not even read
            stream.discard = Discard.all
    zero = (container.start_time or 0) / av.time_base
    try:
        for packet in container.demux(list(cues)):
            check_cancelled()
            if packet.pts is None or not packet.size:
                continue
            start = max(float(packet.pts * packet.time_base) - zero, 0)
            end = start + (float((packet.duration or 0) * packet.time_base) or _USUAL_SECONDS)
            text = b"\n".join(each.dialogue for each in cast(list[Any], packet.decode()))
            if words := text.decode(errors="replace").replace(r"\h", " ").strip():
                cues[packet.stream].append(Line(round(start, 3), round(end, 3), words))
    except av.FFmpegError as error:
        logging.getLogger("eventcap").warning(
            "%s: its subtitles are damaged (%s); using what decodes", name, first_line(error)
        )
    return [sorted(own, key=lambda each: each.start) for own in cues.values()]


def read_tracks(file: IO[bytes], name: object, vocabulary: Collection[str]) -> list[Track]:
    """`file` is left at its start. One that is no video is for the picture's reader to refuse."""
    tracks: list[Track] = []
    with suppress(BadInput):
        with open_header(file, name) as container:
            has_text = bool(_text_streams(container))
        if has_text:
            from engine.timed_text.own_subtitles import is_own
            from engine.timed_text.subtitle_files import speech_in

            file.seek(0)
            with open_container(file, name) as container:
                found, seconds = _cues(container, name), picture_duration(container)
            tracks = [speech_in(c) for c in found if not is_own(c, vocabulary, lambda: seconds)]
    file.seek(0)
    return [each for each in tracks if each]

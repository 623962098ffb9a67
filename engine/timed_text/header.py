"""What a video file's header says, with no frame decoded."""

from typing import IO

import av
from av.container import InputContainer

from engine.media.files.container import open_container


def open_header(file: IO[bytes], name: object) -> InputContainer:
    """FFmpeg would otherwise decode frames, to learn what is not needed here."""
    file.seek(0)
    return open_container(file, name, codec_whitelist="none", probesize="32", analyzeduration="1")


def picture_duration(container: InputContainer) -> float:
    best = container.streams.best("video")
    if best and best.duration and best.time_base:
        return float(best.duration * best.time_base)
    return (container.duration or 0) / av.time_base


def header_duration(file: IO[bytes], name: object) -> float:
    with open_header(file, name) as container:
        return picture_duration(container)

"""Finds the subtitle files beside a video."""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from engine.media.suffixes import VIDEO_SUFFIXES

_SUFFIXES = (".srt", ".vtt")
# What players allow between the video's name and the suffix, as in movie.pt-BR.forced.srt.
_TAG = re.compile(
    r"(?:\.[^\W\d_]{2,}(?:[-_]\w+)*| ?[(\[][^\d()\[\]]+[)\]]|[-_][a-z]{2,3}| - [^\W\d_]+)$"
)
_SETTLED = 2  # seconds, the coarsest tick of a file system's clock


def _by_video(folder: str) -> dict[str, list[str]]:
    """Each file belongs to the video with the longest name that fits."""
    names = os.listdir(folder)
    subtitles = sorted(each for each in names if each.lower().endswith(_SUFFIXES))
    parts = (os.path.splitext(each.casefold()) for each in names if subtitles)
    videos = {
        each for stem, end in parts if end in VIDEO_SUFFIXES for each in (stem, f"{stem}{end}")
    }
    found: dict[str, list[str]] = {}
    for name in subtitles:
        stem = name[:-4].casefold()
        found.setdefault(stem, []).append(name)
        while stem not in videos and (tag := _TAG.search(stem)):
            found.setdefault(stem := stem[: tag.start()], []).append(name)
    return found


@lru_cache(4096)
def _remembered(folder: str, changed: str) -> dict[str, list[str]]:
    return _by_video(folder)


def settled_change(folder: str | os.PathLike[str]) -> str | None:
    """It tells whether a folder's names have changed. None if another change could pass unseen."""
    with suppress(OSError, ValueError):
        if abs(time.time() - (status := os.stat(folder)).st_ctime) > _SETTLED:
            return f"{status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"
    return None


def listing(folder: str) -> dict[str, list[str]]:
    """The names of a folder's subtitle files, by the name of their video."""
    with suppress(OSError, ValueError):
        changed = settled_change(folder := folder or os.sep)
        return _remembered(folder, changed) if changed else _by_video(folder)
    return {}


def sidecars_of(
    video: str | os.PathLike[str], in_folder: Callable[[str], dict[str, list[str]]] = listing
) -> list[str]:
    """Their paths. The plainest name comes first, and forced subtitles, which are few, last."""
    folder, name = os.path.split(os.path.abspath(video))
    listed = in_folder(folder)
    name = name.casefold()
    own = {*listed.get(name, ()), *listed.get(os.path.splitext(name)[0], ())}
    ranked = sorted(own, key=lambda each: (".forced." in each.lower(), len(each), each))
    return [os.path.join(folder, each) for each in ranked]


def stamp(paths: list[str]) -> str:
    """It changes when one of the files is added, edited or removed."""
    states = []
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)
            times = status.st_mtime_ns, status.st_ctime_ns
            states.append((os.path.basename(path), status.st_size, times))
    return ascii(states) if states else ""

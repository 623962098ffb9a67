"""Turns files, folders, globs and list files into the files that they stand for."""

import glob
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Set
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from engine.base.errors import BadInput, EventcapError, first_line
from engine.base.text_files import as_text, read_bytes
from engine.extraction.files import SUFFIXES
from engine.media.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES

# Recycle bins, snapshots and previews, as NAS boxes, operating systems and editors name them.
_SYSTEM_FOLDER = re.compile(
    r"@eaDir|@tmp|@sharesnap|#recycle|#snapshot"  # Synology
    r"|@Recycle|@Recently-Snapshot|@Transcode|@__thumb"  # QNAP
    r"|~snapshot|~snapsht|trashbox|Network Recycle Bin|Network Trash Folder|Temporary Items"
    r"|\$RECYCLE\.BIN|(?-i:RECYCLE[RD])|System Volume Information|lost\+found|__MACOSX"
    r"|Plex Versions|Adobe Premiere Pro (Video )?Previews?( Files)?|.+\.(PRV|trickplay)",
    re.IGNORECASE,
)
_PROXY = re.compile(r"(PRO_)?LRV_\d{8}_.*")  # Insta360 gives its proxies the videos' suffix


class Found(NamedTuple):
    path: str  # as the user would spell it
    below: str = ""  # the folders between it and the folder or glob that it was found through


def read_list(name: str) -> list[str]:
    """An input on each line. A relative one is beside the list, or else in the current folder."""
    data = sys.stdin.buffer.read() if name == "-" else read_bytes(Path(name))
    # A file's name need not be text, and `find` prints its bytes as they are.
    inputs, exact = [], dict(enumerate(map(os.fsdecode, data.splitlines()), 1))
    for number, line in enumerate(as_text(data, name, "surrogateescape").split("\n"), 1):
        if "\0" in line:
            raise EventcapError(f"{name}: a list must be text, with an input on each line")
        trimmed = line.strip().removeprefix('"').removesuffix('"')
        for spelling in filter(str.strip, (exact.get(number, ""), line, trimmed)):
            places = [os.path.join(os.path.dirname(name), spelling), spelling]
            if there := [each for each in places if os.path.exists(each)]:
                if not os.path.samefile(there[0], there[-1]):
                    raise EventcapError(
                        f"{name}, line {number}: {spelling!r} is both beside the list and in the "
                        "current folder; give its full path"
                    )
                inputs.append(there[0])
                break
        else:
            if trimmed and not trimmed.startswith("#"):
                beside = os.path.join(glob.escape(os.path.dirname(name)), trimmed)
                inputs.append(beside if glob.glob(beside, recursive=True) else trimmed)
    if not inputs:
        raise EventcapError(f"{name}: the list is empty")
    return inputs


def _suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def is_system_folder(name: str) -> bool:
    if found := _SYSTEM_FOLDER.fullmatch(name):
        logging.getLogger("eventcap").info("leaving out %s: a bin, snapshots or previews", name)
    return bool(found)


def _is_input(name: str, suffixes: Set[str]) -> bool:
    return _suffix(name) in suffixes and not name.startswith(".") and not _PROXY.fullmatch(name)


def _walk(folder: str, suffixes: Set[str], problems: list[BadInput]) -> Iterator[str]:
    def unreadable(error: OSError) -> None:
        problems.append(BadInput(f"{error.filename}: {first_line(error)}"))

    seen = {os.path.realpath(folder)}
    for parent, folders, files in os.walk(folder, onerror=unreadable, followlinks=True):
        for name in sorted(folders):
            real = os.path.realpath(os.path.join(parent, name))
            # Links may go round in a circle.
            if name.startswith(".") or real in seen or is_system_folder(name):
                folders.remove(name)
            seen.add(real)
        folders.sort()
        for name in sorted(files):
            if _is_input(name, suffixes):
                yield os.path.join(parent, name)


def _matches(pattern: str, suffixes: Set[str], problems: list[BadInput]) -> Iterator[str]:
    # `clips/*` is not meant to take in the subtitles there, but `*.xyz` means what it says.
    by_suffix = _suffix(pattern)[1:].isalnum()
    for path in sorted(glob.glob(pattern, recursive=True)):
        if any(map(is_system_folder, set(Path(path).parts) - set(Path(pattern).parts))):
            continue
        if os.path.isdir(path):
            yield from _walk(path, suffixes, problems)
        elif by_suffix or _suffix(path) in suffixes:
            yield path


def find_files(
    inputs: Iterable[str], problems: list[BadInput], features: bool = True, takes: str = "video"
) -> list[Found]:
    """Each file once, in order. A folder or a glob that gives nothing is added to `problems`."""
    found: dict[tuple[str, str], Found] = {}
    real = cache(os.path.realpath)

    def add(path: str, below: str = "") -> None:
        # A link to a file is an input with a name of its own; a link to a folder is another route.
        folder, name = os.path.split(path)
        found.setdefault((real(folder), name), Found(path, below))

    own = VIDEO_SUFFIXES if takes == "video" else IMAGE_SUFFIXES
    suffixes = own.union(SUFFIXES if features else ())
    for name in inputs:
        known = len(problems)
        if re.search(r"\w://", name) and not os.path.lexists(name):  # it may hold a password
            problems.append(BadInput("an INPUT is a local file, not a URL"))
            continue
        if os.path.isdir(name):
            root, paths = name, list(_walk(name, suffixes, problems))
            cause = f"a folder with no {takes}s{' or features' * features} in it"
        elif glob.has_magic(name) and not os.path.lexists(name):
            root = os.path.join("", *takewhile(lambda p: not glob.has_magic(p), Path(name).parts))
            paths = list(_matches(name, suffixes, problems))
            cause = f"no such file, and no {takes} matches it"
        else:
            add(name)
            continue
        if not paths and len(problems) == known:
            problems.append(BadInput(f"{name}: {cause}"))
        for path in paths:
            below = Path(os.path.relpath(path, root or os.curdir)).parent.parts
            add(path, "/".join(each for each in below if each != os.pardir))
    return list(found.values())

"""Expands files, folders and globs into the videos to work on, and gives each a unique name."""

import glob
import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from engine.base.errors import BadInput, EventcapError, first_line
from engine.extraction.files import SET_SUFFIXES, SUFFIXES
from engine.extraction.streams import stream_files
from engine.media.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from engine.model.folder import ModelFolder
from engine.output.results import Item
from engine.timed_text.sidecars import sidecars_of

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


class InputFile(NamedTuple):
    path: str  # as the user would spell it
    below: str = ""  # the folders between it and the folder or glob that it was found through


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


def is_images(name: str) -> bool:
    """Whether an input is an image, or a folder or glob with images and no video or features."""
    suffixes = IMAGE_SUFFIXES.union(VIDEO_SUFFIXES, SUFFIXES)
    if os.path.isdir(name):
        paths = _walk(name, suffixes, [])
    elif glob.has_magic(name) and not os.path.lexists(name):
        paths = _matches(name, suffixes, [])
    else:
        paths = iter([name])
    return _suffix(next(paths, "")) in IMAGE_SUFFIXES and all(
        _suffix(path) in IMAGE_SUFFIXES for path in paths
    )


def find_files(
    inputs: Iterable[str], problems: list[BadInput], features: bool = True, takes: str = "video"
) -> list[InputFile]:
    """Each file once, in order. A folder or a glob that gives nothing is added to `problems`."""
    found: dict[tuple[str, str], InputFile] = {}
    real = cache(os.path.realpath)

    def add(path: str, below: str = "") -> None:
        # A link to a file is an input with a name of its own; a link to a folder is another route.
        folder, name = os.path.split(path)
        found.setdefault((real(folder), name), InputFile(path, below))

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


class _Video(NamedTuple):
    found: InputFile
    id: str
    member: str | None = None


def _videos(
    files: Sequence[InputFile], streams: str | None, problems: list[BadInput]
) -> Iterator[_Video]:
    pairs: set[Path] = set()
    for found in files:
        path = Path(found.path)
        if path.suffix.lower() in SET_SUFFIXES:
            from engine.extraction.datasets import open_set

            try:
                with open_set(path, streams) as store:
                    if not store.ids:
                        raise BadInput(f"{path}: it holds no videos")
                    yield from (_Video(found, each, each) for each in store.ids)
            except BadInput as error:
                problems.append(error)
        elif path.suffix.lower() not in SUFFIXES:
            yield _Video(found, path.stem)
        else:
            video, (first, *others) = stream_files(path, streams)
            if not (others and first in pairs):
                yield _Video(found, video)
            pairs.add(first)


def _folded(name: str) -> str:
    """Some file systems tell neither cases nor the two spellings of an accent apart."""
    return unicodedata.normalize("NFC", name).casefold()


def _distinct(choices: Sequence[Sequence[str]], fold: bool = False) -> list[str]:
    """The first of each row's choices that no other row has, or failing that its last, numbered."""
    levels, same = [0] * len(choices), _folded if fold else str
    while True:
        names = [own[level] for own, level in zip(choices, levels, strict=True)]
        counts = Counter(map(same, names))
        clashing = [at for at, name in enumerate(names) if counts[same(name)] > 1]
        if not (movable := [at for at in clashing if levels[at] + 1 < len(choices[at])]):
            break
        for at in movable:
            levels[at] += 1
    if not clashing:
        return names
    for number, at in enumerate(clashing, 1):
        names[at] += f"-{number}"
    return _distinct([[name] for name in names], fold)


def _keys(video: _Video) -> list[str]:
    path = video.found.path
    return [video.id, path if video.member is None else f"{path}/{video.member}"]


def _names(video: _Video) -> list[str]:
    """Never absolute and never with `..`, so that a result stays inside the output folder."""
    path, below = Path(os.path.abspath(video.found.path)), video.found.below
    # The last folder of a path tells most namesakes apart, so paths grow from the end.
    longer = ["/".join(path.parts[-count:]) for count in range(2, len(path.parts))]
    if video.member is None:
        return [os.path.join(below, each) for each in (video.id, path.name)] + longer
    member = quote(video.member, safe=" ")
    return [member] + [f"{each}/{member}" for each in (path.name, *longer)]


def name_items(
    files: Sequence[InputFile], streams: str | None, problems: list[BadInput]
) -> list[Item]:
    """A key is the file's stem or the store's id, or the path as given where those collide."""
    videos = list(_videos(files, streams, problems))
    keys = _distinct([_keys(each) for each in videos])
    names = _distinct([_names(each) for each in videos], fold=True)
    return [
        Item(Path(video.found.path), key, name, video.member)
        for video, key, name in zip(videos, keys, names, strict=True)
    ]


def subtitles_at(output: str, items: Sequence[Item], model: ModelFolder) -> list[Path]:
    """`output`, if it is a video's subtitles and not known to be ours. They are an input too."""
    if not (output.lower().endswith((".srt", ".vtt")) and os.path.isfile(output)):
        return []
    from engine.timed_text.subtitle_files import others_cues

    path, words = Path(output).absolute(), frozenset(model.vocabulary.words)
    for item in items:
        if item.is_video and any(
            path.samefile(s) for s in sidecars_of(item.path) if os.path.exists(s)
        ):
            with suppress(EventcapError):  # what cannot be read is not ours
                if not others_cues(path, item.path, words):
                    continue
            return [path]
    return []

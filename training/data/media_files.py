"""Finds the videos or images that annotations name, and extracts their features."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from pathlib import Path, PurePosixPath

from engine.base.console import progress_bar
from engine.base.errors import BadInput, EventcapError
from engine.extraction.datasets import matching_id
from engine.extraction.store import FeatureFolder
from engine.jobs.inputs import is_system_folder

_log = logging.getLogger("eventcap")
_DOWNLOADED = re.compile(r".* \[([\w-]+)\]")  # as yt-dlp names a file: its title, and its id


class MediaIndex:
    """Looks up by name the videos or images in a folder and its subfolders."""

    def __init__(self, folder: Path, suffixes: Set[str], noun: str) -> None:
        if not folder.is_dir():
            raise EventcapError(f"{folder}: no such folder of {noun}s")
        self._folder, self._noun = folder, noun
        self._named: dict[str, set[Path]] = defaultdict(set)
        for path in folder.rglob("[!.]*"):
            inside = path.relative_to(folder)
            is_binned = any(map(is_system_folder, inside.parts[:-1]))
            if path.suffix.lower() in suffixes and not is_binned and path.is_file():
                for name in (inside, inside.with_suffix(""), Path(path.name), Path(path.stem)):
                    self._named[name.as_posix()].add(path)
                if downloaded := _DOWNLOADED.fullmatch(path.stem):
                    self._named[downloaded[1]].add(path)

    @property
    def contents(self) -> str:
        """A description of the folder, for an error message."""
        first = min((path for own in self._named.values() for path in own), default=None)
        return f"holds {self._noun}s such as {first.name!r}" if first else f"holds no {self._noun}s"

    def find(self, video: str) -> Path:
        """Finds a file by its path in the folder or its name, with or without the suffix."""
        given = PurePosixPath(video.replace("\\", "/"))
        name = matching_id(given.as_posix(), self._named)
        if name is not None and (self._folder / name) in self._named[name]:
            return self._folder / name
        # A namesake in another subfolder is another video.
        found = sorted(
            each
            for each in self._named.get(name or "", ())
            if not given.parent.name
            or each.parent == self._folder
            or each.parent.name == given.parent.name
        )
        if not found:
            raise BadInput(f"{self._folder}: no {self._noun} is named {video!r}")
        first, *others = found
        if others:
            raise EventcapError(f"{video!r} could be {first} or {others[0]}; give its path in full")
        return first

    def id_of(self, path: Path) -> str:
        """Its path in the folder, with the suffix only if that tells it from another video."""
        inside = path.relative_to(self._folder)
        twins = sum(each.parent == path.parent for each in self._named[path.stem]) > 1
        return (inside if twins else inside.with_suffix("")).as_posix()


MediaMatches = dict[str, tuple[Path, str]]  # for each name in the annotations, its file and its id


def _skip_or_raise(error: object, skip_missing: bool) -> None:
    if not skip_missing:
        raise EventcapError(f"{error}; --skip-missing trains on the rest")
    _log.warning("%s; training on the rest", error)


def find_media(
    indexes: Sequence[MediaIndex], names: Iterable[str], skip_missing: bool
) -> MediaMatches:
    """Resolves every name first, so that a missing file is reported before any long work."""
    found, absent = {}, []
    for name in names:
        matches, misses = {}, []
        for index in indexes:
            try:
                path = index.find(name)
                matches[path] = index.id_of(path)
            except BadInput as error:
                misses.append(str(error))
        if len(matches) > 1:
            raise EventcapError(
                "{!r} could be {} or {}; give its suffix too".format(name, *matches)
            )
        if matches:
            found[name] = matches.popitem()
        else:
            absent.append("; ".join(misses))
    if absent:  # of a published data set, thousands may be
        problem = absent[0] + f" (and {len(absent) - 1} more are missing)" * (len(absent) > 1)
        if not found:
            raise EventcapError(f"{problem}; the folder {indexes[-1].contents}")
        _skip_or_raise(problem, skip_missing)
    return found


def add_features(
    features: FeatureFolder, found: MediaMatches, skip_missing: bool
) -> dict[str, str]:
    """Returns each name's id in the folder. With `skip_missing`, a bad file is left out."""
    # Under torchrun each process starts at its own offset, and finds the rest already done.
    work, ids = list(found.items()), {}
    first = len(work) * int(os.environ.get("RANK", 0)) // int(os.environ.get("WORLD_SIZE", 1))
    for name, (path, own) in progress_bar(work[first:] + work[:first], "making features", "file"):
        try:
            ids[name] = features.add(path, own).stem
        except BadInput as error:
            _skip_or_raise(error, skip_missing)
    return ids

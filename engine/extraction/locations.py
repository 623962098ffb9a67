"""Classifies a cached video's recorded paths as online, offline, replaced or gone."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from engine.base.errors import BadInput

# online:   it is at the path
# offline:  nothing can be told, as when its disk is not mounted
# replaced: another file is at the path, as on the next card of a camera
# gone:     its very folder is there, and holds other files, but none of that name
STATES = ("online", "offline", "replaced", "gone")
_UUIDS = Path("/dev/disk/by-uuid")


def _volume_uuid(device: int) -> str | None:
    """FAT and XFS give the slot's number as their f_fsid, which the next disk in it shares."""
    with suppress(OSError):
        return next((each.name for each in _UUIDS.iterdir() if each.stat().st_rdev == device), None)
    return None


def folder_identity(folder: Path) -> str | None:
    """Tells a folder from an empty mount point, and from another disk's folder at the same path."""
    with suppress(OSError):
        status = folder.stat()
        uuid = _volume_uuid(status.st_dev)
        if uuid or not os.path.ismount(folder.resolve()):  # every disk's root has the same inode
            return f"{uuid or os.statvfs(folder).f_fsid}:{status.st_ino}"
    return None


def location_of(video: Path) -> dict[str, str | None]:
    path = os.path.abspath(video)
    return {path: folder_identity(Path(path).parent)}


def _state(path: Path, identity: str | None, is_it: Callable[[Path], bool]) -> str:
    with suppress(BadInput, OSError):
        try:
            path.lstat()
        except FileNotFoundError:
            with os.scandir(path.parent) as others:
                is_sure = identity and identity == folder_identity(path.parent) and any(others)
            return "gone" if is_sure else "offline"
        return "online" if is_it(path) else "replaced"
    return "offline"


def best_location(
    places: Mapping[str, str | None], is_it: Callable[[Path], bool]
) -> tuple[Path, str]:
    """The first path that is online, or else the newest of those in the best state."""
    states = {}
    for path, identity in places.items():
        states[path] = _state(Path(path), identity, is_it)
        if states[path] == "online":
            break
    best = min(reversed(states), key=lambda path: STATES.index(states[path]))
    return Path(best), states[best]

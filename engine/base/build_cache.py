"""The cache of build products: derived graphs, compiled kernels and TensorRT plans."""

import hashlib
import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from xxhash import xxh3_128

from engine.base.errors import EventcapError, first_line
from engine.base.storage import cache_key, clear_abandoned, locked, make_durable, scratch_folder

_log = logging.getLogger("eventcap")

CHECKSUMS = "checksums.txt"


def cache_root() -> Path:
    if chosen := os.environ.get("EVENTCAP_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "eventcap"


def writable_folder(folder: Path) -> Path:
    """`folder` itself, or a stand-in under the cache root if it is read-only."""
    existing = next(each for each in (folder, *folder.absolute().parents) if os.path.exists(each))
    if os.access(existing, os.W_OK):
        return folder
    return cache_root() / "read-only" / cache_key(folder=os.path.abspath(folder))


def _checksum(path: Path) -> str:
    """Not SHA-256, which would add a quarter of a second to every start."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()


def _listing(folder: Path) -> str:
    files = sorted(file for file in folder.iterdir() if file.suffix != ".txt")
    return "".join(f"{file.name} {_checksum(file)}\n" for file in files)


def _is_whole(folder: Path) -> bool:
    try:
        stated = (folder / CHECKSUMS).read_text(errors="replace")
        return stated == _listing(folder)
    except OSError:
        return False


def _build(folder: Path, make: Callable[[Path], None]) -> None:
    if (folder / CHECKSUMS).exists():
        _log.warning("%s is damaged, so it is made again", folder)
    with scratch_folder(folder.parent) as made:
        make(made)
        (made / CHECKSUMS).write_text(_listing(made))
        make_durable(made)
        shutil.rmtree(folder, ignore_errors=True)
        made.rename(folder)


def cached(key: str, make: Callable[[Path], None]) -> Path:
    """The cache's folder for `key`. `make` fills it if it is missing, or a byte of it has changed.

    Of several processes, one makes it and the others wait.
    """
    folder = cache_root() / key
    clear_abandoned(folder.parent)
    if _is_whole(folder):
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        (folder.parent / f".{folder.name}.lock").open("a").close()
        with locked(folder.parent, f".{folder.name}"):
            if not _is_whole(folder):
                _build(folder, make)
    except OSError as error:
        raise EventcapError(
            f"cannot write the cache {folder}: {first_line(error)} (EVENTCAP_CACHE moves it)"
        ) from error
    return folder

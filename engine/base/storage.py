"""Atomic writes, file locks, scratch folders and cache keys."""

import fcntl
import hashlib
import json
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from numbers import Real
from pathlib import Path

from engine.base.errors import BadInput, EventcapError, first_line

_SCRATCH = ".partial-"


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _canonical(value: object) -> object:
    if isinstance(value, dict):
        return {key: _canonical(each) for key, each in value.items() if each is not None}
    if isinstance(value, list | tuple):
        return list(map(_canonical, value))
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else value


def cache_key(**values: object) -> str:
    """A digest of canonical JSON. 1 equals 1.0, and a field that is None equals none at all, so
    adding an optional field changes no key."""
    text = json.dumps(_canonical(values), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def digest(*values: object) -> str:
    """A digest of strings, numbers and tuples. Stored checksums and receipts depend on it."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]


def require_file(path: Path) -> None:
    try:
        status = path.stat()
    except (OSError, ValueError) as error:
        raise BadInput(f"{path}: {first_line(error)}") from error
    if not stat.S_ISREG(status.st_mode):
        raise BadInput(f"{path}: {'a folder, ' * stat.S_ISDIR(status.st_mode)}not a file")
    if not status.st_size:
        raise BadInput(f"{path}: the file is empty")


def require_writable(path: Path) -> None:
    """Fails now if writing to `path` after long work surely would."""
    existing = next(each for each in (path, *path.absolute().parents) if os.path.exists(each))
    if not (existing == path or existing.is_dir()) or not os.access(existing, os.W_OK):
        raise EventcapError(f"{path}: cannot write there")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path beside `path`, and moves what was written there into place."""
    scratch = path.with_name(f".{os.urandom(6).hex()}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        if scratch.is_file():  # or a power cut could leave the name without the content
            _sync(scratch)
        os.replace(scratch, path)
    except OSError as error:
        raise EventcapError(f"{path}: cannot write: {first_line(error)}") from error
    finally:
        if os.path.isdir(scratch):
            shutil.rmtree(scratch, ignore_errors=True)
        elif os.path.exists(scratch):
            scratch.unlink()


@contextmanager
def locked(folder: Path, name: str = "") -> Iterator[None]:
    """Makes `folder`, and keeps others who lock it waiting. A killed process holds no lock."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        file = (folder / f"{name}.lock").open("a")  # a folder itself cannot be locked on NFS
    except OSError as error:
        raise EventcapError(f"{folder}: cannot write: {first_line(error)}") from error
    with file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _hold(folder: Path) -> int:
    """A descriptor that keeps `folder` locked. Raises OSError if another does."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def clear_abandoned(parent: Path) -> None:
    """Removes the scratch folders of processes that were killed."""
    for folder in parent.glob(f"{_SCRATCH}*"):
        with suppress(OSError):
            # One that is new and empty may be about to be locked.
            if any(folder.iterdir()) or time.time() - folder.stat().st_mtime > 60:
                held = _hold(folder)
                shutil.rmtree(folder, ignore_errors=True)
                os.close(held)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """An empty folder below `parent`, to be renamed or lost."""
    clear_abandoned(parent)
    with tempfile.TemporaryDirectory(dir=parent, prefix=_SCRATCH) as outer, ExitStack() as stack:
        with suppress(OSError):  # on NFS nobody can lock it, so nobody clears it
            stack.callback(os.close, _hold(Path(outer)))
        (made := Path(outer) / "made").mkdir()
        yield made


def make_durable(folder: Path) -> None:
    """Fsyncs its files and gives them the umask's permissions. `onnx` does neither."""
    mode = folder.stat().st_mode & 0o666
    for path in [*folder.rglob("*"), folder]:
        if path.is_file():
            with suppress(OSError):  # not every file system has modes
                path.chmod(mode)
        _sync(path)

"""Content hashes of files, memoized by a cheap signature so that each file is read once."""

import hashlib
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from io import BufferedReader
from pathlib import Path
from typing import IO, NamedTuple

from xxhash import xxh3_128, xxh3_128_hexdigest

from engine.base.build_cache import writable_folder
from engine.base.errors import BadInput, EventcapError, first_line
from engine.base.json_lines import JsonLines
from engine.base.storage import require_file
from engine.base.watch import check_cancelled

HASHES = ".eventcap-hashes-1"  # with the format's version
_PREFIX = "xxh3-"
_SAMPLES, _SAMPLE_BYTES, _CHUNK_BYTES = 4, 1 << 12, 1 << 20

# By signature, what this process has hashed. A job and its cache then read a video once.
hashed: dict[str, str] = {}


@contextmanager
def open_binary(path: Path) -> Iterator[BufferedReader]:
    require_file(path)
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise BadInput(f"{path}: {first_line(error)}") from error


class Signature(NamedTuple):
    sample: str  # of the size and a few blocks. Copies share it, and so may different files.
    key: str  # of one file in one state. Any write changes it, as does a new file in its place.


def signature(path: Path) -> Signature:
    """Programs can set a file's mtime, but not its ctime. FAT has none, so the blocks count too."""
    with open_binary(path) as file:
        status = os.fstat(file.fileno())
        # A write within the same tick of the file system's clock would leave the times as they are.
        tick = 0.02 if status.st_ctime_ns % 10**9 else 2.0
        if 0 < (wait := status.st_ctime + tick - time.time()) <= 2 * tick:
            time.sleep(wait)
        last = max(status.st_size - _SAMPLE_BYTES, 0)
        starts = (last * at // (_SAMPLES - 1) for at in range(_SAMPLES))
        blocks = b"".join(os.pread(file.fileno(), _SAMPLE_BYTES, start) for start in starts)
    sample = xxh3_128_hexdigest(b"%d %b" % (status.st_size, blocks))
    state = f"{sample} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"
    return Signature(sample, xxh3_128_hexdigest(state.encode()))


def hash_of(file: IO[bytes]) -> str:
    hasher, size = xxh3_128(), 0
    while chunk := file.read(_CHUNK_BYTES):
        check_cancelled()
        hasher.update(chunk)
        size += len(chunk)
    return f"{_PREFIX}{hasher.hexdigest()}-{size}"


def _hash(path: Path) -> str:
    with open_binary(path) as file:
        return hash_of(file)


def content_hash(path: Path, state: Signature) -> str:
    if (content := hashed.get(state.key)) is None:
        content = hashed[state.key] = _hash(path)
    return content


def is_content_hash(name: str) -> bool:
    return name.startswith(_PREFIX)


def short_id(name: str) -> str:
    return name.removeprefix(_PREFIX)[:12]


class ContentHashes:
    """Keeps each signature's content hash in `folder`. Losing them costs one more read."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock, self._known = folder, threading.Lock(), dict[str, str]()

    @cached_property
    def _logs(self) -> list[JsonLines]:
        """The last is the one to write to."""
        folders = dict.fromkeys([self._folder, writable_folder(self._folder)])
        return [JsonLines(each / HASHES) for each in folders]

    def known(self, state: Signature) -> str | None:
        with self._lock:
            for log in self._logs:
                for row in log.read_new()[0]:
                    if isinstance(row, list) and len(row) == 2:
                        self._known[str(row[0])] = str(row[1])
            return self._known.get(state.key)

    def __call__(self, path: Path) -> str:
        if (content := self.known(state := signature(path))) is None:
            content = content_hash(path, state)
            with suppress(EventcapError):  # a full disk is reported by what matters more
                self._logs[-1].append([state.key, content], sync=False)
        return content

    def matches(self, path: Path, content: str) -> bool:
        """A file of another size is not read."""
        require_file(path)
        return content.endswith(f"-{path.stat().st_size}") and self(path) == content


def fingerprint(path: Path) -> str:
    """A hash of the size and both ends. Clips store it, as did feature folders up to format 4."""
    with open_binary(path) as file:
        size, head = os.fstat(file.fileno()).st_size, file.read(1 << 20)
        file.seek(max(size - (1 << 20), 0))
        return f"{size}-{hashlib.sha256(head + file.read(1 << 20)).hexdigest()[:16]}"

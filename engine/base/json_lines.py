"""An append-only log of JSON values that processes and machines share."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from engine.base.errors import BadInput, EventcapError, first_line
from engine.base.storage import atomic

_OVERLAP = 256  # bytes that are read again, to notice that the file was rewritten


def _parsed(lines: list[bytes]) -> list[Any]:
    """Skips lines that a crash or a disk fault has corrupted."""
    with suppress(ValueError):  # several times as quick as one by one
        return list(json.loads(b"[" + b",".join(lines) + b"]"))
    values = []
    for line in lines:
        with suppress(ValueError):
            values.append(json.loads(line.rpartition(b"\0")[2]))
    return values


class JsonLines:
    """Not thread-safe."""

    def __init__(self, path: Path) -> None:
        self.path, self._inode, self._offset, self._tail = path, 0, 0, b""

    def read_new(self) -> tuple[list[Any], bool]:
        """The values added since the last call, and whether they replace all before them."""
        try:
            with self.path.open("rb") as file:
                inode = os.fstat(file.fileno()).st_ino
                file.seek(self._offset - len(self._tail))
                if restart := inode != self._inode or file.read(len(self._tail)) != self._tail:
                    self._inode, self._offset, self._tail = inode, file.seek(0), b""
                data = file.read()
        except (FileNotFoundError, NotADirectoryError):
            restart, self._inode, self._offset, self._tail = bool(self._offset), 0, 0, b""
            return [], restart
        except OSError as error:
            raise BadInput(f"{self.path}: cannot read it: {first_line(error)}") from error
        data = data[: data.rfind(b"\n") + 1]  # the rest is still being written
        self._offset += len(data)
        self._tail = (self._tail + data[-_OVERLAP:])[-_OVERLAP:]
        return _parsed(data.splitlines()), restart

    def append(self, value: object, sync: bool = True) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a+b") as file:
                file.seek(max(file.tell() - 1, 0))
                is_torn = file.read(1) not in (b"", b"\n")
                file.write(b"\n" * is_torn + json.dumps(value).encode() + b"\n")
                file.flush()
                if sync:
                    os.fsync(file.fileno())
        except OSError as error:
            raise EventcapError(f"{self.path}: cannot write: {first_line(error)}") from error

    def rewrite(self, values: Iterable[object]) -> None:
        with atomic(self.path) as scratch:
            scratch.write_text("".join(json.dumps(each) + "\n" for each in values))

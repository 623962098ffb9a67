"""An input without a path: bytes, a file object, a pipe or an upload."""

import io
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from typing import IO, Any, cast

from engine.base.errors import BadInput, first_line

_HEAD = 16
_MOVIE_BOXES = (b"ftyp", b"moov", b"mdat", b"free", b"skip", b"wide")
_LONGEST_HEADER = 1 << 20  # of a fragmented MP4, whose tables are empty


class PeekablePipe(io.RawIOBase):
    """A pipe that supports peeking. A read returns the bytes available without waiting for more."""

    def __init__(self, file: Any) -> None:
        self._read, self._ahead = getattr(file, "read1", file.read), bytearray()

    def peek(self, at: int, most: int) -> bytes:
        """Up to `most` bytes from offset `at`, which must not be past what has been peeked."""
        if at == len(self._ahead):
            self._ahead += self._read(most)
        return bytes(self._ahead[at : at + most])

    def ahead(self, count: int) -> bytes:
        while len(self._ahead) < count and self.peek(len(self._ahead), count - len(self._ahead)):
            pass
        return bytes(self._ahead[:count])

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._ahead[: len(buffer)] or self._read(len(buffer))
        del self._ahead[: len(data)]
        buffer[: len(data)] = data
        return len(data)

    def is_fragmented(self) -> bool:
        """Whether it is a fragmented MP4, which can be read without seeking."""
        at = 0
        while len(box := self.ahead(at + 8)[at:]) == 8 and box[4:] != b"mdat":
            size = int.from_bytes(box[:4])
            if size < 8 or at + size > _LONGEST_HEADER:
                break
            if box[4:] == b"moov":
                return b"mvex" in self.ahead(at + size)[at:]
            at += size
        return False


class ByteSource:
    """`file` is at its start, and can seek unless it is a video that has no need to.

    What cannot be read in one pass, such as an ordinary MP4 in a pipe, is first copied to a
    temporary file. The caller's file is left open.
    """

    # Called with the video's Clip once all its features are extracted.
    keep: Callable[[Any], None] | None = None

    def __init__(self, file: Any, name: str | None = None) -> None:
        own = getattr(file, "name", None)
        self.name = name or (os.fspath(own) if isinstance(own, str | os.PathLike) else "the input")
        if isinstance(file, io.TextIOBase):
            raise BadInput(f"{self}: it is open as text; open it with 'rb'")
        try:
            self.file = self._prepared(file)
        except (OSError, ValueError) as error:
            raise BadInput(f"{self}: cannot read it: {first_line(error)}") from error
        if not self._head:
            raise BadInput(f"{self}: the file is empty")

    def _prepared(self, file: Any) -> IO[bytes]:
        if hasattr(file, "seekable") and file.seekable():
            file.seek(0)
            self._head = file.read(_HEAD)
            file.seek(0)
            return cast(IO[bytes], file)
        pipe = PeekablePipe(file)
        self._head = pipe.ahead(_HEAD)
        if not (self.is_features or (self._head[4:8] in _MOVIE_BOXES and not pipe.is_fragmented())):
            return cast(IO[bytes], pipe)
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, copy.close)
        shutil.copyfileobj(pipe, copy)
        copy.seek(0)
        return copy

    @property
    def is_safetensors(self) -> bool:
        return bool(self._head[4:10] == b'\0\0\0\0{"')

    @property
    def is_archive(self) -> bool:
        return bool(self._head.startswith(b"PK\3\4"))

    @property
    def is_features(self) -> bool:
        return self._head.startswith(b"\x93NUMPY") or self.is_archive or self.is_safetensors

    def __str__(self) -> str:
        return self.name

"""Adds and deletes kept uploads, within the quota."""

import fcntl
import secrets
import shutil
import threading
import time
from collections.abc import Collection
from dataclasses import replace
from typing import IO

from engine.base.errors import EventcapError, first_line
from engine.base.storage import atomic
from engine.extraction.cache import CacheFolder
from engine.extraction.fingerprints import hash_of
from engine.extraction.inventory import remove_contents
from engine.server.library.stored import EVENTS, RECORD, VIDEO, Upload, UploadFolder
from engine.server.settings import HttpError

_OVERHEAD = 16_000  # bytes of an upload's small files, which also bounds the number of uploads
_FORM_BYTES = 4096  # more than a form adds to its file


def used_bytes(uploads: Collection[Upload]) -> int:
    return sum(each.size + each.derived + _OVERHEAD for each in uploads)


class Keeper:
    """The folder's only writer. Whoever changes it, or searches its features, holds `changed`."""

    def __init__(self, folder: UploadFolder, megabytes: float) -> None:
        self.folder, self._quota = folder, int(megabytes * 1e6)
        self.changed, self._arriving = threading.Condition(), dict[str, int]()
        try:
            folder.videos.mkdir(parents=True, exist_ok=True)
            self._lock_file = (folder.root / ".lock").open("a")
        except OSError as error:
            raise EventcapError(f"{folder.root}: cannot write: {first_line(error)}") from error
        try:
            fcntl.flock(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise EventcapError(
                f"{folder.root}: another server keeps uploads here; "
                "without --keep-megabytes, this one can serve them too"
            ) from None
        self._clear_remains()

    def close(self) -> None:
        self._lock_file.close()

    def _clear_remains(self) -> None:
        folder = self.folder
        folder.uploads()  # which refuses a newer format, before anything is removed
        for file in folder.root.rglob(".*.partial*"):
            file.unlink()
        if remains := folder.contents(VIDEO, EVENTS) - folder.contents(RECORD):
            shutil.rmtree(folder.features / "text-index", ignore_errors=True)
            self._remove(remains)

    def _remove(self, contents: Collection[str]) -> None:
        """The video goes last, since it marks what is left to remove after a kill."""
        remove_contents(CacheFolder(self.folder.features), contents)
        for content in contents:
            for suffix in (EVENTS, VIDEO):
                self.folder.file(content, suffix).unlink(missing_ok=True)

    def require_room(self, size: int) -> None:
        used = used_bytes(self.folder.uploads().values()) + sum([*self._arriving.values()])
        if used + size > self._quota:
            raise HttpError(
                507,
                f"the library has no room for it: uploads take {used / 1e6:.1f} MB of "
                f"{self._quota / 1e6:g}, and this needs {size / 1e6:.1f} more",
            )

    def check_early(self, length: int) -> None:
        """Refuses a request of this length before it is sent, unless it may be of a kept file."""
        least = length - _FORM_BYTES
        if not any(least <= each.size < length for each in self.folder.uploads().values()):
            self.require_room(least)

    def _save(self, upload: Upload, file: IO[bytes]) -> None:
        try:
            with atomic(self.folder.file(upload.content, VIDEO)) as path, path.open("wb") as copy:
                file.seek(0)
                shutil.copyfileobj(file, copy)
            with self.changed:
                self.folder.write(upload)
                del self._arriving[upload.content]
        except EventcapError as error:
            self.folder.file(upload.content, VIDEO).unlink(missing_ok=True)
            cause = first_line(error.__cause__ or OSError())
            raise HttpError(507, f"cannot store the upload: {cause}") from error

    def add(self, file: IO[bytes], name: str, pixels: int) -> Upload:
        """A file that is already kept is not kept twice, so a client may safely try again."""
        file.seek(0)
        content, size = hash_of(file), file.tell()
        id_ = f"u{secrets.token_hex(6)}"  # no id of the operator's has that letter
        upload = Upload(
            id=id_, content=content, name=name, time=time.time(), size=size, pixels=pixels
        )
        with self.changed:
            self.changed.wait_for(lambda: content not in self._arriving)
            if kept := self.folder.read(content):
                if kept.status == "failed":
                    self.folder.write(
                        kept := replace(kept, status="queued", attempts=0, error=None)
                    )
                    self.changed.notify_all()
                return kept
            self.require_room(used_bytes([upload]))
            self._arriving[content] = used_bytes([upload])
        try:
            self._save(upload, file)
        except BaseException:
            with self.changed:
                self._arriving.pop(content, None)
            raise
        finally:
            with self.changed:
                self.changed.notify_all()
        return upload

    def holds(self, upload: Upload) -> bool:
        return (kept := self.folder.read(upload.content)) is not None and kept.id == upload.id

    def delete(self, upload: Upload) -> None:
        with self.changed:
            if self.holds(upload):
                self.folder.file(upload.content, RECORD).unlink()
                self._remove([upload.content])

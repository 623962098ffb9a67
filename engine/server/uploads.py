"""Parses uploads, enforces their limits, and caches their features."""

import hashlib
import secrets
import threading
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import IO, Any

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from engine.base.byte_source import ByteSource
from engine.base.console import printable
from engine.base.errors import first_line
from engine.captioner import Captioner, pipeline_of
from engine.extraction.clip import Clip, warn_of_damage
from engine.server.pixel_budget import PixelBudget, frame_pixels, image_pixels
from engine.server.settings import HttpError, Settings, too_large

_HOW = "send the video or its features as the form field 'file', as in curl -F file=@video.mp4"
_KEPT_BYTES = 64 << 20


async def read_form(request: Request) -> tuple[UploadFile, list[tuple[str, Any]]]:
    """The upload, which is the caller's to close, and the other fields."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise HttpError(415, _HOW)
    try:
        form = await MultiPartParser(
            request.headers, request.stream(), max_files=1, max_fields=64
        ).parse()
    except MultiPartException as error:
        raise HttpError(400, f"cannot read the form: {error.message}") from error
    except OSError as error:
        raise HttpError(507, f"cannot store the upload: {first_line(error)}") from error
    if not isinstance(upload := form.get("file"), UploadFile):
        await form.close()
        raise HttpError(400, f"{_HOW}; the server opens no path or URL")
    given = [*request.query_params.multi_items(), *form.multi_items()]
    return upload, [(name, value) for name, value in given if value is not upload]


def name_of(upload: UploadFile) -> str:
    """For display only, never a path."""
    return printable((upload.filename or "upload")[-255:])


def _unpacked_size(file: IO[bytes]) -> int:
    with suppress(Exception), zipfile.ZipFile(file) as archive:  # its reader will name the fault
        return sum(each.file_size for each in archive.infolist())
    return 0


class Uploads:
    """An LRU cache of uploads' features, so that a second request for a video needs no decoding."""

    def __init__(self, captioner: Captioner, settings: Settings) -> None:
        self._pipeline, self._settings = pipeline_of(captioner), settings
        self._kept, self._lock = OrderedDict[str, Clip](), threading.Lock()
        self._budget, self._salt = PixelBudget(), secrets.token_bytes()

    def check_length(self, seconds: float) -> None:
        if seconds > (most := self._settings.max_seconds):
            raise HttpError(413, f"the upload lasts longer than the limit of {most:g} s")

    def _features(self, upload: ByteSource, duration: float | None) -> Clip:
        if upload.is_archive and _unpacked_size(upload.file) > self._settings.max_bytes:
            raise too_large(self._settings)
        clip = self._pipeline.read(upload, duration)
        self.check_length(len(clip.features) / self._pipeline.manifest.fps)
        return clip

    def _keep(self, key: str, clip: Clip) -> None:
        with self._lock:
            self._kept[key] = clip
            while sum(each.features.nbytes for each in self._kept.values()) > _KEPT_BYTES:
                self._kept.popitem(last=False)

    def key(self, upload: ByteSource) -> str:
        """Salted, so that only somebody who has sent the file can know it."""
        digest = hashlib.file_digest(upload.file, lambda: hashlib.sha256(self._salt))  # type: ignore[call-overload]
        upload.file.seek(0)
        return digest.hexdigest()

    def remembered(self, key: str, name: object) -> Clip | None:
        with self._lock:
            if clip := self._kept.get(key):
                self._kept.move_to_end(key)
                warn_of_damage(name, clip.damage)
        return clip

    def decoding(self, upload: ByteSource) -> AbstractContextManager[None]:
        """Waits until there is memory for its frames."""
        upload.file.seek(0)
        count = frame_pixels if self._pipeline.manifest.alignment is None else image_pixels
        return self._budget.reserve(0 if upload.is_features else count(upload))

    @contextmanager
    def source(
        self, upload: ByteSource, key: str, duration: float | None, lazily: bool
    ) -> Iterator[Clip | ByteSource]:
        """`lazily` lets a video be decoded as it is searched."""
        if upload.is_features or duration is not None:  # a video with a duration is refused
            yield self._features(upload, duration)
        elif clip := self.remembered(key, upload):
            yield clip
        elif lazily:
            upload.keep = lambda clip: self._keep(key, clip)
            with self.decoding(upload):
                yield upload
        else:
            with self.decoding(upload):
                self._keep(key, clip := self._pipeline.read(upload))
            yield clip

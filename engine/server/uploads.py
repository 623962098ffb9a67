"""Enforces the limits on uploads, and caches their features."""

import hashlib
import secrets
import threading
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import IO

from engine.base.byte_source import ByteSource
from engine.captioner import Captioner, pipeline_of
from engine.extraction.clip import Clip, warn_of_damage
from engine.server.pixel_budget import PixelBudget, frame_pixels, image_pixels
from engine.server.settings import HttpError, Settings, too_large

_KEPT_BYTES = 64 << 20


def _unpacked_size(file: IO[bytes]) -> int:
    with suppress(Exception), zipfile.ZipFile(file) as archive:  # its reader will name the fault
        return sum(each.file_size for each in archive.infolist())
    return 0


class Uploads:
    """An LRU cache of uploads' features, so that a second request for a video needs no decoding."""

    def __init__(self, captioner: Captioner, settings: Settings) -> None:
        self._pipeline, self._settings = pipeline_of(captioner), settings
        self._kept, self._lock = OrderedDict[str, Clip](), threading.Lock()
        self.budget, self._salt = PixelBudget(), secrets.token_bytes()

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
        return self.budget.reserve(0 if upload.is_features else count(upload))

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

"""Turns whatever a caller passes (a video, a features file, an array) into a clip."""

import io
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol, cast

import numpy as np

from engine.base.byte_source import ByteSource
from engine.base.errors import BadInput, EventcapError, first_line
from engine.base.limits import LONGEST_DURATION, check_feature_size
from engine.base.storage import require_file
from engine.base.watch import scoped_steps, stage
from engine.devices.base import GpuFeatures
from engine.extraction.clip import Chunk, Clip, Rows, StreamInfo, checked_features, warn_of_damage
from engine.extraction.extractor import Backbone, Extractor, Video
from engine.extraction.files import SET_SUFFIXES, SUFFIXES, read_cues, read_opened
from engine.extraction.index import FeatureIndex, IndexEntry, IndexFiles
from engine.extraction.streams import read_streams
from engine.media.pictures.frames import Frames, is_frame
from engine.model.manifest import Manifest

_log = logging.getLogger("eventcap")


class GpuArray(Protocol):
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...


# An iterable is of frames that have times of their own.
Source = (
    str | os.PathLike[str] | bytes | IO[bytes] | np.ndarray | GpuArray | Frames | Iterable[Any]
    | ByteSource | Clip
)  # fmt: skip


class Input(NamedTuple):
    source: Source
    video: Video | None  # the same source, if it goes through the backbone. It may be an image.


def resolve_source(source: Source) -> Input:
    """Wraps bytes and file objects in a ByteSource, and frames in a Frames."""
    if isinstance(source, bytes | bytearray | memoryview):
        source = ByteSource(io.BytesIO(source))
    elif hasattr(source, "read"):
        source = ByteSource(source)
    elif isinstance(source, list | tuple) and source:
        first = source[0]
        if is_frame(first[0] if isinstance(first, tuple) and first else first):
            source = Frames(source)
    elif isinstance(source, Iterator):
        source = Frames(source)
    if isinstance(source, str | os.PathLike):
        is_features = (path := Path(source)).suffix.lower() in (*SUFFIXES, *SET_SUFFIXES)
        return Input(source, None if is_features else path)
    if isinstance(source, Frames) or (isinstance(source, ByteSource) and not source.is_features):
        return Input(source, source)
    return Input(source, None)


def _is_on_gpu(source: object) -> bool:
    try:
        return hasattr(source, "__cuda_array_interface__")
    except RuntimeError as error:  # torch's, for a tensor that needs detaching
        raise BadInput(f"the input: {first_line(error)}") from error


class InputReader:
    def __init__(self, manifest: Manifest, backbone: Backbone) -> None:
        self._manifest, self._backbone = manifest, backbone
        self.extractor = self._new_extractor(manifest.backbone.size) if manifest.backbone else None
        self._indexes = lru_cache(16)(IndexFiles)

    def _new_extractor(self, size: int) -> Extractor:
        return Extractor(self._backbone, size, self._manifest.sizes.features)

    def made_by(self) -> FeatureIndex:
        """An empty index that describes the features which it makes."""
        manifest, precision = self._manifest, self._backbone.precision
        if manifest.backbone is None:
            raise EventcapError("this model names no backbone to make features with")
        effort = "full" if manifest.regions else self._backbone.effort
        index = FeatureIndex(manifest.backbone, manifest.fps, precision, regions=manifest.regions)
        return index.at_effort(effort)

    def _extractor_for(self, path: Video) -> Extractor:
        if isinstance(path, Path):
            require_file(path)
        if self.extractor is None:
            raise BadInput(
                f"{path}: this model names no backbone, so it takes only "
                f"{', '.join(SUFFIXES)} features"
            )
        return self.extractor

    def _checked(self, array: Any, name: object) -> np.ndarray:
        return checked_features(array, name, self._manifest.sizes.features)

    def _stored(self, path: Path) -> np.ndarray:
        return read_streams(path, self._manifest.streams, self._manifest.sizes.features)

    def extract(self, path: Video) -> Clip:
        with stage("backbone"):
            clip = self._extractor_for(path)(path, self._manifest.fps)
        return replace(clip, features=self._checked(clip.features, path))

    def rows(self, path: Video, info: StreamInfo) -> Rows:
        """Yields a video's features lazily, as it is decoded."""
        steps = self._extractor_for(path).stream(path, self._manifest.fps, info)
        keep, kept = path.keep if isinstance(path, ByteSource) else None, list[Chunk]()
        with closing(scoped_steps(lambda: stage("backbone"), steps)) as stream:
            while True:
                try:
                    chunk = next(stream)
                except StopIteration as end:
                    if keep:
                        keep(info.clip(kept, end.value))
                    return float(end.value)
                if keep:
                    kept.append(chunk)
                if len(chunk.features):
                    chunk = chunk._replace(features=self._checked(chunk.features, path))
                yield chunk

    def _indexed(self, path: Path, rows: int) -> IndexEntry | None:
        index, own = self._indexes(path.parent).get(), self._manifest.backbone
        if index is None or path.suffix != ".npy" or path.stem not in index.videos:
            return None
        if own is not None and index.backbone.sha256 != own.sha256:
            raise BadInput(f"{path}: made by {index.backbone.name}, and the model takes {own.name}")
        duration = index.videos[path.stem].duration
        if abs(rows - duration * index.fps) > 1:
            _log.warning(
                "%s: taken to have been replaced, as its %d rows do not fit its video's %g s",
                *(path, rows, duration),
            )
            return None
        return index.videos[path.stem]

    def left_on_gpu(self, source: Source) -> Source:
        """Wraps a GPU array that the search can use in place, and returns others unchanged."""
        if not _is_on_gpu(source):
            return source
        from engine.devices.array_interface import as_buffer

        buffer, sizes = as_buffer(source), self._manifest.sizes
        if buffer and 0 < buffer.shape[0] <= sizes.max_frames and buffer.shape[1] == sizes.features:
            return cast(np.ndarray, GpuFeatures(buffer, lambda: self(source).features))
        return source

    def __call__(self, source: Source, duration: float | None = None) -> Clip:
        return self.load(*resolve_source(source), duration)

    def load(self, source: Source, video: Video | None, duration: float | None) -> Clip:
        if isinstance(source, Clip):
            return source
        if video:
            if duration is not None:
                raise BadInput(
                    f"{video}: a video has a duration of its own; that option is for features"
                )
            return self.extract(video)
        start, damage, cues = 0.0, None, None
        if isinstance(source, GpuFeatures):
            features = cast(np.ndarray, source)
        elif isinstance(source, ByteSource):
            width = None if self._manifest.regions else self._manifest.sizes.features
            features = self._checked(read_opened(source, width), source)
        elif not isinstance(source, str | os.PathLike):
            if isinstance(source, np.ndarray) and (
                source.ndim == 4 or (source.ndim == 3 and is_frame(source))
            ):
                raise BadInput(
                    f"the input: an array of {source.shape} is not features, which are "
                    "(frames, width); for a video's frames, pass Frames(array, fps=...)"
                )
            if _is_on_gpu(source):
                from engine.devices.array_interface import from_gpu

                described = cast(GpuArray, source).__cuda_array_interface__
                check_feature_size(described.get("shape", ()), "the input")
                source = from_gpu(source)
            features = self._checked(source, "the input")
        elif (path := Path(source)).suffix.lower() in SUFFIXES:
            features = self._stored(path)
            if duration is None and (entry := self._indexed(path, len(features))):
                duration, start, damage = entry.duration, entry.start, entry.damage
                warn_of_damage(path, damage)
                cues = read_cues(path, features, entry.cues)
        else:
            require_file(path)
            raise BadInput(f"{path}: holds many videos' features; pass one video's array instead")

        if duration is None:
            return Clip(features, len(features) / self._manifest.fps, assumed=True)
        if not (isinstance(duration, Real) and 0 < float(duration) < LONGEST_DURATION):
            raise BadInput(f"the duration must be a positive number of seconds, not {duration!r}")
        return Clip(features, float(duration), start=start, damage=damage, cues=cues)

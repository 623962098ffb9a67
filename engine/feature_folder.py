"""Fills a folder with videos' features. Finished work is kept, so a stopped job carries on."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

from engine.errors import BadInput, EventcapError, first_line
from engine.feature_files import (
    FeatureIndex,
    IndexEntry,
    read_index,
    require_file,
    write_features,
    write_index,
)
from engine.pipeline import Pipeline


def _fingerprint(video: Path) -> str:
    """Its size and both ends: quick, and the same after a copy or a move."""
    require_file(video)
    size, sample = video.stat().st_size, 1 << 20
    try:
        with video.open("rb") as file:
            head = file.read(sample)
            file.seek(max(size - sample, 0))
            return f"{size}-{hashlib.sha256(head + file.read()).hexdigest()[:16]}"
    except OSError as error:
        raise BadInput(f"{video}: {first_line(error)}") from error


class FeatureFolder:
    def __init__(self, folder: Path, pipeline: Pipeline) -> None:
        manifest = pipeline.model.manifest
        if manifest.backbone is None:
            raise EventcapError(
                f"{pipeline.model.path}: this model names no backbone to make features with"
            )
        if os.path.exists(folder) and not folder.is_dir():
            raise EventcapError(f"{folder}: --output must be a folder")
        wanted = FeatureIndex(
            manifest.backbone, manifest.fps, pipeline.precision, every_frame=pipeline.every_frame
        )
        index = read_index(folder) or wanted
        if replace(index, videos={}) != wanted:
            raise EventcapError(
                f"{folder}: holds features of {index.backbone.name} in {index.precision} at "
                f"{index.fps:g} a second, made {'with' if index.every_frame else 'without'} "
                "--every-frame, which these would not match; choose another --output"
            )
        self._folder, self._index, self._read = folder, index, pipeline.read.video

    def add(self, video: Path) -> Path:
        target, source = self._folder / f"{video.stem}.npy", _fingerprint(video)
        if target.exists():
            entry = self._index.videos.get(video.stem)
            if entry is None or entry.source != source:
                raise BadInput(
                    f"{video}: {target} holds another video's features; rename or remove one"
                )
            return target
        clip = self._read(video)
        # The index goes first: an entry without its file is merely redone.
        self._index = read_index(self._folder) or self._index
        self._index.videos[video.stem] = IndexEntry(clip.duration, source)
        write_index(self._folder, self._index)
        write_features(target, clip.features)
        return target

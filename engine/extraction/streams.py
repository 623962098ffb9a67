"""Two-stream features, such as RGB and optical flow, in a file for each stream."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from engine.base.errors import BadInput
from engine.extraction.clip import checked_features
from engine.extraction.files import read_features
from engine.media.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES

# Appearance first and motion second, which is the order that they are concatenated in.
PAIRS = _I3D, _TSN = ("rgb", "flow"), ("resnet", "bn")
PAIR_OF: dict[str, tuple[str, str]] = dict.fromkeys(_I3D, _I3D) | dict.fromkeys(_TSN, _TSN)


def without_extension(name: str) -> str:
    stem, suffix = os.path.splitext(name)
    return stem if suffix.lower() in VIDEO_SUFFIXES | IMAGE_SUFFIXES else name


def join_streams(streams: Sequence[np.ndarray], join: str | None, name: str) -> np.ndarray:
    if len(streams) == 1:
        return streams[0]
    if join is None:
        raise BadInput(
            f"{name}: it has two streams; train with --streams add or --streams concatenate"
        )
    # Flow lies between frames, so it often has one row fewer.
    rows, shapes = min(map(len, streams)), " and ".join(str(each.shape) for each in streams)
    first, second = (each[:rows] for each in streams)
    if max(map(len, streams)) > rows + 1:
        raise BadInput(f"{name}: its two streams differ in length: {shapes}")
    if join == "concatenate":
        return np.concatenate([first, second], axis=1)
    if first.shape != second.shape:
        raise BadInput(f"{name}: streams of different widths cannot be added: {shapes}")
    return first + second


def read_stream_files(
    files: Sequence[Path], join: str | None, width: int | None
) -> list[np.ndarray]:
    each_width = width if len(files) == 1 or join == "add" else None
    return [read_features(each, each_width) for each in files]


def stream_files(path: Path, streams: str | None) -> tuple[str, list[Path]]:
    """The id of the video that a features file belongs to, and all of that video's files."""
    video, _, stream = path.stem.rpartition("_")
    if not (streams and video and stream in PAIR_OF):
        return without_extension(path.stem), [path]
    return without_extension(video), [path.with_stem(f"{video}_{s}") for s in PAIR_OF[stream]]


def read_streams(path: Path, streams: str | None, width: int | None = None) -> np.ndarray:
    """`read_features`, but for a two-stream model either stream's file stands for both."""
    arrays = read_stream_files(stream_files(path, streams)[1], streams, width)
    return checked_features(join_streams(arrays, streams, str(path)), path, width)

"""Features on disk, and the index that `engine.features` keeps beside them."""

import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from safetensors import safe_open

from engine.clip import checked_features
from engine.errors import BadInput, first_line
from engine.model import records
from engine.model.manifest import BackboneSpec
from engine.storage import atomic

SUFFIXES = (".npy", ".npz", ".safetensors")
INDEX = "eventcap-features.json"
FORMAT = 2


@dataclass(frozen=True)
class IndexEntry:
    duration: float
    source: str  # a fingerprint of the video, which tells finished work from a namesake


@dataclass(frozen=True)
class FeatureIndex:
    backbone: BackboneSpec
    fps: float
    precision: str
    videos: dict[str, IndexEntry] = field(default_factory=dict)  # by the feature file's stem
    every_frame: bool = True  # or else similar frames share their features


def require_file(path: Path) -> None:
    try:
        status = path.stat()
    except (OSError, ValueError) as error:
        raise BadInput(f"{path}: {first_line(error)}") from error
    if not stat.S_ISREG(status.st_mode):
        raise BadInput(f"{path}: {'a folder, ' * stat.S_ISDIR(status.st_mode)}not a file")
    if not status.st_size:
        raise BadInput(f"{path}: the file is empty")


def _chosen(names: Sequence[str]) -> str:
    if len(names) != 1 and "features" not in names:
        raise ValueError(f"it holds {len(names)} arrays, and none is named 'features'")
    return "features" if "features" in names else names[0]


def _array(path: Path) -> object:
    if path.suffix.lower() == ".safetensors":
        with safe_open(path, "np") as tensors:
            return tensors.get_tensor(_chosen(tensors.keys()))
    with path.open("rb") as file:
        if file.read(2) not in (b"\x93N", b"PK"):
            raise ValueError("it is not in NumPy's format")
        file.seek(0)
        loaded = np.load(file, allow_pickle=False)
        return loaded if isinstance(loaded, np.ndarray) else loaded[_chosen(loaded.files)]


def read_features(path: Path, width: int | None = None) -> np.ndarray:
    require_file(path)
    try:
        array = _array(path)
    except Exception as error:  # on a damaged file these readers raise a dozen unrelated kinds
        raise BadInput(f"{path}: cannot read features: {first_line(error)}") from error
    return checked_features(array, path, width)


def write_features(path: Path, features: np.ndarray) -> None:
    with atomic(path) as scratch:
        np.save(scratch, features)


def read_index(folder: Path) -> FeatureIndex | None:
    """None if the folder's features came from elsewhere."""
    if not os.path.exists(folder / INDEX):
        return None
    try:
        return records.loads(FeatureIndex, (folder / INDEX).read_bytes(), FORMAT)
    except (OSError, ValueError) as error:
        raise BadInput(f"{folder / INDEX}: cannot read it: {first_line(error)}") from error


def write_index(folder: Path, index: FeatureIndex) -> None:
    with atomic(folder / INDEX) as scratch:
        scratch.write_text(records.dumps(index, FORMAT))

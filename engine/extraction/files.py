"""One video's features in a file."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save
from xxhash import xxh3_64_hexdigest

from engine.base.byte_source import ByteSource
from engine.base.errors import BadInput, EventcapError, first_line
from engine.base.storage import atomic, require_file
from engine.extraction.clip import check_shape, checked_features
from engine.kernels.cues import Cues

SUFFIXES = (".npy", ".npz", ".safetensors")
HDF5_SUFFIXES = (".h5", ".hdf5")
SET_SUFFIXES = (*HDF5_SUFFIXES, ".pth", ".pt")  # of files that hold many videos' features
CACHED = ".features"  # safetensors, under a suffix that no folder of inputs is searched for


def _chosen(names: Sequence[str]) -> str:
    if len(names) != 1 and "features" not in names:
        raise ValueError(f"it holds {len(names)} arrays, and none is named 'features'")
    return "features" if "features" in names else names[0]


def _npy(file: IO[bytes], path: object, width: int | None) -> np.ndarray:
    old = npy.read_magic(file) == (1, 0)
    shape, _, _ = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    check_shape(shape, path, width)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _numpy(file: IO[bytes], path: object, width: int | None) -> np.ndarray:
    magic = file.read(2)
    file.seek(0)
    if magic == b"\x93N":
        return _npy(file, path, width)
    if magic != b"PK":
        raise ValueError("it is not in NumPy's format")
    import zipfile

    with zipfile.ZipFile(file) as archive:
        members = {name.removesuffix(".npy"): name for name in archive.namelist()}
        with archive.open(members[_chosen(list(members))]) as member:
            return _npy(member, path, width)


def _array(path: Path, width: int | None) -> object:
    if path.suffix.lower() in (".safetensors", CACHED):
        with safe_open(path, "np") as tensors:
            name = _chosen(tensors.keys())
            check_shape(tensors.get_slice(name).get_shape(), path, width)
            return tensors.get_tensor(name)
    with path.open("rb") as file:
        return _numpy(file, path, width)


@contextmanager
def reading_features(name: object) -> Iterator[None]:
    try:
        yield
    except EventcapError:
        raise
    except Exception as error:  # on a damaged file the readers raise a dozen unrelated kinds
        raise BadInput(f"{name}: cannot read features: {first_line(error)}") from error


def read_array(path: Path, width: int | None = None) -> object:
    require_file(path)
    with reading_features(path):
        return _array(path, width)


def read_opened(opened: ByteSource, width: int | None = None) -> object:
    with reading_features(opened):
        opened.file.seek(0)
        if not opened.is_safetensors:
            return _numpy(opened.file, opened, width)
        arrays = load(opened.file.read())
        return arrays[_chosen(list(arrays))]


def read_features(path: Path, width: int | None = None) -> np.ndarray:
    return checked_features(read_array(path, width), path, width)


def cues_checksum(cues: Cues) -> str:
    return xxh3_64_hexdigest(b"".join(repr(each.shape).encode() + each.tobytes() for each in cues))


def _cues_file(features: Path) -> Path:
    return features if features.suffix == CACHED else features.with_suffix(".cues")


def read_cues(file: Path, features: np.ndarray, checksum: str | None) -> Cues | None:
    """The cues that were written with these features, if the index has a `checksum` for them."""
    if checksum is None:
        return None
    path = _cues_file(file)
    try:
        with safe_open(path, "np") as tensors:
            cues = Cues(*map(tensors.get_tensor, Cues._fields))
        if cues_checksum(cues) == checksum and cues.belong_to(features):
            return cues
    except (OSError, SafetensorError):
        pass
    logging.getLogger("eventcap").warning("%s: its cuts are damaged or missing", path)
    return None


def write_features(
    path: Path,
    features: np.ndarray,
    metadata: dict[str, str] | None = None,
    cues: Cues | None = None,
) -> None:
    """A cache's file holds all three. A .npy has its cues beside it, and no metadata."""
    tensors = cues._asdict() if cues else {}
    if cues and path.suffix != CACHED:
        with atomic(_cues_file(path)) as scratch:
            scratch.write_bytes(save(tensors))
    with atomic(path) as scratch:
        if path.suffix == CACHED:
            scratch.write_bytes(save({"features": features, **tensors}, metadata))
        else:
            np.save(scratch, features)

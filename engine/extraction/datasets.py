"""Many videos' features, by id: a folder of files, a cache, an HDF5 file, or a `.pth` dictionary.

with open_set(path, manifest.streams) as store:
    for video in store.ids:
        features = store.read(video, manifest.sizes.features)
"""

import importlib
import os
import pickle
import re
import unicodedata
import zipfile
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from engine.base.errors import BadInput, Unavailable
from engine.base.storage import require_file
from engine.extraction.clip import check_shape, checked_features, warn_of_damage
from engine.extraction.files import (
    HDF5_SUFFIXES,
    SET_SUFFIXES,
    SUFFIXES,
    reading_features,
)
from engine.extraction.index import INDEX
from engine.extraction.streams import (
    PAIR_OF,
    PAIRS,
    join_streams,
    read_stream_files,
    without_extension,
)

if TYPE_CHECKING:
    from engine.extraction.cache import StoredEntry

_HDF5_NAMES = ("features", "c3d_features", "c3d_fc7_features", "i3d_features")


def matching_id(video: str, ids: Collection[str]) -> str | None:
    """Ids come with or without `v_`, and some begin with it anyway, so the exact id goes first."""
    bare, path = without_extension(video), PureWindowsPath(video)
    # A feature folder joins a video's subfolders to its name with dashes.
    for name in (video, bare, re.sub(r"[/\\]", "-", bare), without_extension(path.name)):
        decomposed = unicodedata.normalize("NFD", name)  # as macOS spells accents in file names
        for each in (name, name.removeprefix("v_"), f"v_{name}", decomposed):
            if each in ids:
                return each
    return None


def _needed(module: str, path: Path) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise Unavailable(f"{path}: reading it needs {module}: pip install {module}") from error


class FeatureSet(ABC):
    def __init__(self, path: Path, streams: str | None, entries: dict[str, Any]) -> None:
        self.path, self.streams, self._entries = path, streams, entries
        self.ids: Sequence[str] = sorted(entries)

    @abstractmethod
    def _streams(self, video: str, name: str, width: int | None) -> list[np.ndarray]:
        """One or two checked arrays."""

    def find(self, video: str) -> str:
        """The store's own spelling of an id."""
        found = matching_id(video, self._entries)
        if found is None:
            example = f"; its ids look like {self.ids[0]!r}" if self.ids else ""
            raise BadInput(f"{self.path}: no features for the video {video!r}{example}")
        return found

    def _name(self, video: str) -> str:
        return f"{self.path}: {video!r}"

    def read(self, video: str, width: int | None = None) -> np.ndarray:
        """(frames, width) of float32, two streams joined. Raises BadInput that names the video."""
        video = self.find(video)
        name = self._name(video)
        with reading_features(name):
            streams = self._streams(video, name, width)
        return checked_features(join_streams(streams, self.streams, name), name, width)

    def close(self) -> None:
        self._entries = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _feature_files(folder: Path) -> list[Path]:
    """Those of the folder and of the folders in it, which TSN's features use for their splits."""
    inside = [each for each in folder.iterdir() if not each.name.startswith("._")]
    if not os.path.exists(folder / INDEX):
        splits = [each for each in inside if not each.name.startswith(".") and each.is_dir()]
        inside += [each for split in splits for each in split.glob("[!.]*")]
    files = (each for each in inside if each.suffix.lower() in SUFFIXES)
    return sorted(each for each in files if ".partial" not in each.suffixes)


class FolderSet(FeatureSet):
    def __init__(self, path: Path, streams: str | None) -> None:
        files, ours = _feature_files(path), os.path.exists(path / INDEX)
        stems = {each.stem for each in files}
        # `cash_flow.npy` among plain files is a video of its own, and not half of `cash`.
        all_streams = len(stems) > 1 and all(each.rpartition("_")[2] in PAIR_OF for each in stems)
        entries: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
        for file in files:
            video, _, stream = file.stem.rpartition("_")
            if ours:
                video, stream = file.stem, ""
            elif (
                video
                and stream in PAIR_OF
                and (
                    streams
                    or all_streams
                    or {f"{video}_{each}" for each in PAIR_OF[stream]} <= stems
                )
            ):
                video = without_extension(video)
            else:
                video, stream = without_extension(file.stem), ""
            entries[video][stream].append(file)
        super().__init__(path, streams, dict(entries))

    def _only(self, files: list[Path], video: str) -> Path:
        files = [each for each in files if each.parent == self.path] or files
        if len({(each.parent, each.stem) for each in files}) > 1:
            raise BadInput(f"{self.path}: {video!r} could be {files[0]} or {files[-1]}; remove one")
        return min(files, key=lambda each: SUFFIXES.index(each.suffix.lower()))

    def files(self, video: str) -> list[Path]:
        """The video's file, or its two streams' files."""
        video = self.find(video)
        own = self._entries[video]
        names = [""] if "" in own else list(PAIR_OF[min(own)])
        if self.streams and (missing := [each for each in names if each not in own]):
            raise BadInput(f"{self.path}: {video!r} lacks its _{missing[0]} stream")
        return [self._only(own[each], video) for each in names if each in own]

    def _name(self, video: str) -> str:
        return " and ".join(map(str, self.files(video)))

    def _streams(self, video: str, name: str, width: int | None) -> list[np.ndarray]:
        return read_stream_files(self.files(video), self.streams, width)


class CacheSet(FeatureSet):
    """A feature cache, or one of its stores, under the names that its videos were seen with."""

    def __init__(self, path: Path) -> None:
        from engine.extraction.inventory import by_file_name

        self.made_by, videos = by_file_name(path)
        super().__init__(path, None, videos)

    def _only(self, video: str) -> "StoredEntry":
        first, *others = self._entries[video]
        if others:
            paths = (next(iter(each.entry.places)) for each in (first, others[0]))
            raise BadInput(
                "{}: {!r} could be {} or {}; give its folder too, or remove one from the "
                "cache".format(self.path, video, *paths)
            )
        return cast("StoredEntry", first)

    def file(self, video: str) -> Path:
        """The path of the video's features, after validating them."""
        self._streams(video, self._name(video), None)
        store, entry = self._only(video)
        return store.file(entry.name)

    def _streams(self, video: str, name: str, width: int | None) -> list[np.ndarray]:
        store, entry = self._only(video)
        if (clip := store.read(entry)) is None:
            raise BadInput(f"{name}: its cached features are damaged or missing")
        warn_of_damage(name, clip.damage)
        return [clip.features]


class _Hdf5Set(FeatureSet):
    def __init__(self, path: Path, streams: str | None) -> None:
        self._h5py = _needed("h5py", path)
        self._file = self._h5py.File(path, "r", locking=False)  # locks fail on many network disks
        super().__init__(path, streams, {str(key): key for key in self._file})

    def _child(self, group: Any, key: str) -> Any:
        if isinstance(group.get(key, getlink=True), self._h5py.ExternalLink):
            raise ValueError("it is a link to another file")
        return group[key]

    def _array(self, dataset: Any, name: str, width: int | None = None) -> np.ndarray:
        check_shape(dataset.shape, name, width)
        if dataset.is_virtual or dataset.external:
            raise ValueError("its data is in another file")
        # HDF5 answers with zeros for what was never written.
        chunks = np.prod(np.ceil(np.divide(dataset.shape, dataset.chunks or 1)))
        if dataset.size and (
            dataset.id.get_num_chunks() < chunks
            if dataset.chunks
            else not dataset.id.get_storage_size()
        ):
            raise ValueError("some of its rows were never written")
        return checked_features(dataset[()], name)

    def _streams(self, video: str, name: str, width: int | None) -> list[np.ndarray]:
        node = self._child(self._file, self._entries[video])
        while isinstance(node, self._h5py.Group):
            keys = list(node)
            for pair in PAIRS:
                if set(pair) <= set(keys):
                    return [self._array(self._child(node, each), name) for each in pair]
            if self.streams and len(keys) == 1 and keys[0] in PAIR_OF:
                raise ValueError(f"it has only its {keys[0]} stream")
            chosen = [each for each in _HDF5_NAMES if each in keys] or keys
            if len(chosen) != 1 or node.name.count("/") > 8:
                raise ValueError(f"expected one array of features, and it holds {keys}")
            node = self._child(node, chosen[0])
        return [self._array(node, name, width)]

    def close(self) -> None:
        self._file.close()


class _TorchSet(FeatureSet):
    def __init__(self, path: Path, streams: str | None) -> None:
        self._torch = _needed("torch", path)
        try:
            stored = self._torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        except pickle.UnpicklingError as error:
            raise ValueError("it is damaged, or holds other objects than tensors") from error
        if not isinstance(stored, dict):
            raise ValueError("expected a dictionary from each video's id to a tensor")
        super().__init__(path, streams, {str(key): each for key, each in stored.items()})

    def _streams(self, video: str, name: str, width: int | None) -> list[np.ndarray]:
        entry = self._entries[video]
        if not isinstance(entry, self._torch.Tensor) or not entry.is_floating_point():
            raise ValueError("expected a tensor of floats")
        check_shape(entry.shape, name, width)
        return [checked_features(entry.detach().float().numpy().copy(), name)]


def open_set(path: Path, streams: str | None = None) -> FeatureSet:
    """`streams` says how a video's two streams are joined, as a model's manifest does."""
    with reading_features(path):
        if os.path.isdir(path):
            from engine.extraction.store import is_cache

            return CacheSet(path) if is_cache(path) else FolderSet(path, streams)
        require_file(path)
        if path.suffix.lower() not in SET_SUFFIXES:
            raise ValueError(f"expected a folder, or a file named {', '.join(SET_SUFFIXES)}")
        return (_Hdf5Set if path.suffix.lower() in HDF5_SUFFIXES else _TorchSet)(path, streams)

"""A memory-mapped int8 copy of a store's features, for a search's first pass.

Shards are immutable: NAME.npy holds the records, NAME.json, written after it, lists their videos,
and NAME is a checksum of both. They can be deleted, and are then rebuilt.
"""

import json
import logging
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128

from engine.base.build_cache import writable_folder
from engine.base.console import progress_bar
from engine.base.errors import BadInput
from engine.base.storage import atomic, locked
from engine.extraction.fingerprints import signature
from engine.kernels.locate import compact, record_bytes

FOLDER = "compact-3"  # with the format's version
_MOST_BYTES, _FEW_BYTES = 32 << 20, 2 << 20  # of a shard

Key = tuple[str, str | None]  # an entry's name and checksum
Read = Callable[[str], np.ndarray | None]


class Shard(NamedTuple):
    file: Path
    keys: list[Key]
    starts: np.ndarray  # of each one's records, and then their end
    records: np.ndarray


# The keys and starts of each shard whose checksum this process has verified, with the signatures
# that its files then had.
_verified: dict[Path, tuple[tuple[str, str], list[Key], np.ndarray]] = {}


def _checksum(listing: bytes, records: np.ndarray) -> str:
    hasher = xxh3_128(listing)
    hasher.update(records.data)
    return hasher.hexdigest()


def _open(file: Path, width: int) -> Shard | None:
    with suppress(OSError, ValueError, TypeError, EOFError, SyntaxError, TokenError, BadInput):
        state = signature(file).key, signature(file.with_suffix(".npy")).key
        records = np.load(file.with_suffix(".npy"), mmap_mode="r")
        if file not in _verified or _verified[file][0] != state:
            if _checksum(listing := file.read_bytes(), records) != file.stem:
                raise ValueError
            names, checksums, counts = json.loads(listing)
            keys = list(zip(names, checksums, strict=True))
            _verified[file] = state, keys, np.cumsum([0, *counts])
        _, keys, starts = _verified[file]
        if (records.shape, records.dtype) == ((starts[-1], record_bytes(width)), np.int8):
            return Shard(file, keys, starts, records)
    logging.getLogger("eventcap").warning("%s is damaged, so it is made again", file.parent)
    return None


def _write(folder: Path, videos: Mapping[Key, np.ndarray]) -> Path:
    records, counts = np.concatenate(list(videos.values())), list(map(len, videos.values()))
    listing = json.dumps([*zip(*videos, strict=True), counts]).encode()
    file = folder / f"{_checksum(listing, records)}.json"
    with atomic(file.with_suffix(".npy")) as scratch:
        np.save(scratch, records)
    with atomic(file) as scratch:
        scratch.write_bytes(listing)
    return file


def _written(folder: Path, keys: list[Key], read: Read) -> Iterator[Path]:
    videos, size = dict[Key, np.ndarray](), 0
    for key in progress_bar(keys, "indexing", "video"):
        if (features := read(key[0])) is not None:
            videos[key] = compact(features)
            size += videos[key].nbytes
        if size >= _MOST_BYTES:
            yield _write(folder, videos)
            videos, size = {}, 0
    if videos:
        yield _write(folder, videos)


def _remove_older(store: Path) -> None:
    """The first had no checksums, and both averaged brief shots away."""
    for name in ("compact-1", "compact-2"):
        shutil.rmtree(store / name, ignore_errors=True)


def shards(store: Path, fps: float, keys: set[Key], width: int, read: Read) -> list[Shard]:
    """Shards that cover `keys`. Missing ones are built from what `read` gives, at `fps`."""
    folder = writable_folder(store / FOLDER / repr(float(fps)))
    with locked(folder):
        opened = [_open(file, width) for file in sorted(folder.glob("[!.]*.json"))]
        kept = [each for each in opened if each and not keys.isdisjoint(each.keys)]
        if not all(opened) or keys.difference(*(each.keys for each in kept)):
            _remove_older(store)
            # Small shards are made again with the new videos, so that they do not pile up.
            kept = [each for each in kept if each.records.nbytes >= _FEW_BYTES]
            missing = sorted(keys.difference(*(each.keys for each in kept)), key=lambda k: k[0])
            kept += filter(None, (_open(file, width) for file in _written(folder, missing, read)))
            names = {".lock", *(each.file.stem for each in kept)}
            for file in folder.iterdir():
                if file.stem not in names:
                    file.unlink()
                    _verified.pop(file, None)
    return kept


def remove_shards(store: Path, names: Collection[str]) -> None:
    """Deletes the shards that contain these entries. The next search rebuilds the rest."""
    _remove_older(store)
    for file in store.glob(f"{FOLDER}/*/[!.]*.json"):
        with locked(file.parent), suppress(FileNotFoundError):
            if not set(file.read_text(errors="replace").split('"')).isdisjoint(names):
                file.unlink()
                file.with_suffix(".npy").unlink()
    for file in store.glob(f"{FOLDER}/*/[!.]*.npy"):  # a kill may have left one without its list
        with locked(file.parent):
            if not file.with_suffix(".json").exists():
                file.unlink(missing_ok=True)

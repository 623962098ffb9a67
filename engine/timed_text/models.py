"""Finds a recognizer's model, in a folder or on the hub."""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from xxhash import xxh3_128_hexdigest

from engine.base.errors import EventcapError, first_line
from engine.base.storage import cache_key

_SAMPLE = 1 << 20  # bytes


@lru_cache(256)
def _sample(path: Path, size: int, changed: int) -> str:
    """Weights that differ do so throughout, so their middle tells them apart."""
    with path.open("rb") as file:
        return xxh3_128_hexdigest(os.pread(file.fileno(), _SAMPLE, max(size - _SAMPLE, 0) // 2))


def model_key(name: str) -> str:
    """A hub name, or a key that is the same for every copy of a model's folder."""
    if not os.path.isdir(folder := Path(name)):
        return name
    try:
        files = {each: each.stat() for each in folder.iterdir() if each.is_file()}
        return cache_key(
            files={p.name: _sample(p, own.st_size, own.st_ctime_ns) for p, own in files.items()}
        )
    except OSError as error:
        raise EventcapError(f"{folder}: cannot read the model: {first_line(error)}") from error


def model_folder(name: str, patterns: Sequence[str], flag: str) -> Path:
    """Of a hub's model, the files that fit the `patterns`. Offline, its last download serves."""
    if os.path.isdir(name):
        return Path(name)
    if name.count("/") != 1 or name[0] in "./~":
        raise EventcapError(f"{name}: {flag} takes a folder, or a hub name such as owner/model")
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=list(patterns)))
    except Exception as error:  # it raises its HTTP library's errors as well as its own
        raise EventcapError(
            f"cannot download {name} ({first_line(error)}); run the command again, "
            f"or give {flag} a folder"
        ) from error

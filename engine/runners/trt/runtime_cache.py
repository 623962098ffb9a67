"""Keeps the kernels that TensorRT-RTX compiles as it runs, so that the next start has them."""

import logging
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any

from xxhash import xxh3_128_digest

from engine.base.errors import EventcapError
from engine.base.storage import atomic

_DIGEST = 16  # bytes, before the rest of the file


class RuntimeCache:
    """Of one plan. `config` is its IRuntimeConfig, which does not keep the cache alive."""

    def __init__(self, config: Any, path: Path) -> None:
        self._path, self._cache, self._stored = path, config.create_runtime_cache(), b""
        self._seen: set[Hashable] = set()
        self._saves = self._cache is not None
        if not self._saves:
            return
        with suppress(OSError):
            stored = path.read_bytes()
            digest, body = stored[:_DIGEST], stored[_DIGEST:]
            # TensorRT refuses those of another driver or GPU, but may not notice damage.
            if digest == xxh3_128_digest(body) and self._cache.deserialize(body):
                self._stored = digest
        self._saves = bool(config.set_runtime_cache(self._cache))

    def ran(self, shapes: Hashable) -> None:
        """Only a first run with these shapes can have compiled anything."""
        if not self._saves or shapes in self._seen:
            return
        self._seen.add(shapes)
        body = bytes(self._cache.serialize())
        if body and (digest := xxh3_128_digest(body)) != self._stored:
            self._stored = digest
            try:
                with atomic(self._path) as scratch:
                    scratch.write_bytes(digest + body)
            except EventcapError as error:
                self._saves = False
                logging.getLogger("eventcap").warning("%s, so each start compiles again", error)

"""SigLIP's int8 embeddings of pictures and sentences, cached in shards so that a job resumes."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from engine.base.console import progress_bar
from engine.base.errors import EventcapError, first_line
from engine.base.storage import atomic
from engine.extraction.text import TextEncoder
from engine.graphs.pretrained import SIGLIP, backbone_graph
from engine.graphs.text import download_tokenizer
from training.recipes.starter.features import WIDTH, siglip_extractor

_SHARD = 100

Embed = Callable[[Sequence[str]], np.ndarray]


def read_picture(folder: Path, name: str) -> np.ndarray:
    """RGB. `FILE#0` and `FILE#1` are the left and the right of two frames side by side."""
    file, _, half = name.partition("#")
    try:
        with Image.open(folder / file) as image:
            pixels = np.asarray(image.convert("RGB"))
    except OSError as error:
        raise EventcapError(f"{folder / file}: cannot read it ({first_line(error)})") from error
    return np.ascontiguousarray(np.array_split(pixels, 2, 1)[int(half)]) if half else pixels


class ShardedStore:
    """Embeddings by key. Only the missing ones are computed, a shard to a thread."""

    def __init__(self, folder: Path, threads: int) -> None:
        self._folder, self._threads, self._rows = folder, threads, dict[str, np.ndarray]()
        for path in sorted(folder.glob("[!.]*.npz")):
            with np.load(path) as shard:
                self._rows.update(zip(shard["keys"].tolist(), shard["rows"], strict=True))

    def __call__(self, keys: Sequence[str], embed: Embed) -> np.ndarray:
        def add(shard: list[str]) -> None:
            rows, digest = embed(shard), hashlib.sha256("\n".join(shard).encode()).hexdigest()
            with atomic(self._folder / f"{digest[:16]}.npz") as scratch, scratch.open("wb") as file:
                np.savez(file, keys=shard, rows=rows)
            self._rows.update(zip(shard, rows, strict=True))

        missing = [key for key in dict.fromkeys(keys) if key not in self._rows]
        shards = [missing[at : at + _SHARD] for at in range(0, len(missing), _SHARD)]
        pool = ThreadPoolExecutor(self._threads)
        try:
            for _ in progress_bar(pool.map(add, shards), self._folder.name, "shard", len(shards)):
                pass
        finally:
            pool.shutdown(cancel_futures=True)
        return np.stack([self._rows[key] for key in keys])


class EmbeddingCache:
    def __init__(self, work: Path, threads: int) -> None:
        self._store = cache(lambda name: ShardedStore(work / name, threads))
        self._extractor = siglip_extractor("int8", 1)

    @cached_property
    def _text_encoder(self) -> TextEncoder:
        graph = backbone_graph(SIGLIP, None, "int8", "text")
        return TextEncoder(graph, download_tokenizer(SIGLIP), WIDTH)

    def pictures(self, folder: Path, names: Sequence[str]) -> np.ndarray:
        """A name is the cache key, so it should begin with its data set's folder."""

        def embed(shard: Sequence[str]) -> np.ndarray:
            pixels = (read_picture(folder, name) for name in shard)
            return np.concatenate(list(self._extractor.rows(pixels)))

        return self._store("pictures")(names, embed)

    def sentences(self, sentences: Sequence[str]) -> np.ndarray:
        return self._store("sentences")(sentences, lambda shard: self._text_encoder(shard))

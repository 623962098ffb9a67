"""SigLIP's text tower, which lets sentences stand in for frames that we do not have."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

from engine.base.console import progress_bar
from engine.extraction.files import read_features, write_features
from engine.graphs.backbones.tower_int8 import Int8Tower
from engine.graphs.pretrained import SIGLIP, download

_SHARD = 250
_FILES = (
    "config.json",
    "model.safetensors",
    "spiece.model",
    "tokenizer_config.json",
    "special_tokens_map.json",
)


def text_graph(folder: Path) -> tuple[onnx.ModelProto, int]:
    """The graph from `tokens` to `features`, and the length that tokens must be padded to."""
    tower = Int8Tower(folder, "text")
    positions = tower.weight("embeddings.position_embedding.weight")
    length = len(positions)
    x = tower.op("Gather", tower.weight("embeddings.token_embedding.weight"), "tokens")
    last = tower.op("Gather", tower.encoder(tower.op("Add", x, positions)), length - 1, axis=1)
    pooled = tower.linear(tower.norm(last, "final_layer_norm"), "head")
    tokens = helper.make_tensor_value_info("tokens", TensorProto.INT64, ["batch", length])
    return tower.finish(pooled, tokens), length


class TextTower:
    """Runs in int8: its error is far below the noise that training adds."""

    def __init__(self, folder: Path, threads: int) -> None:
        from transformers import AutoTokenizer

        graph, self._length = text_graph(folder)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(
            graph.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        self._tokenizer = AutoTokenizer.from_pretrained(folder)

    def embed(self, sentences: Sequence[str]) -> np.ndarray:
        tokens = self._tokenizer(
            list(sentences), padding="max_length", truncation=True, max_length=self._length
        )["input_ids"]
        batches = [np.array(tokens[at : at + 4], np.int64) for at in range(0, len(tokens), 4)]
        return np.concatenate([self._session.run(None, {"tokens": each})[0] for each in batches])


class CachedTextEmbeddings:
    """Embeddings that are made once and kept in a folder. A stopped job carries on."""

    def __init__(self, folder: Path, threads: int) -> None:
        self._folder, self._threads = folder, threads

    @cached_property
    def _tower(self) -> TextTower:
        return TextTower(download(SIGLIP, _FILES), self._threads)

    def _shard(self, sentences: Sequence[str]) -> np.ndarray:
        digest = hashlib.sha256("\n".join(sentences).encode()).hexdigest()
        path = self._folder / f"{digest[:16]}.npy"
        if not path.exists():
            write_features(path, self._tower.embed(sentences))
        return read_features(path)

    def __call__(self, sentences: Sequence[str]) -> np.ndarray:
        starts = progress_bar(range(0, len(sentences), _SHARD), "sentences", "shard")
        return np.concatenate([self._shard(sentences[at : at + _SHARD]) for at in starts])

"""A sentence's features, in the same space as a frame's."""

import string
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sentencepiece import SentencePieceProcessor

from engine.base.constants import EC
from engine.base.errors import EventcapError
from engine.devices.cpu import CpuDevice
from engine.model.folder import TEXT
from engine.runners.base import Runner, evaluate
from engine.runners.ort import OrtRunner

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class Tokenizer:
    """SigLIP's, which was trained on lower case without ASCII's punctuation."""

    def __init__(self, file: Path) -> None:
        try:
            self._pieces = SentencePieceProcessor(model_proto=file.read_bytes())
            self.end, self.unknown = self._pieces.eos_id(), self._pieces.unk_id()
        except (OSError, RuntimeError) as error:
            raise EventcapError(f"{file}: not a SentencePiece model, or a damaged one") from error

    def __call__(self, sentence: str) -> list[int]:
        plain = " ".join(sentence.lower().translate(_NO_PUNCTUATION).split())
        return list(self._pieces.encode(plain.encode(errors="replace")))

    def spelled(self, tokens: list[int]) -> str:
        """Decodes tokens, dropping unknown ones."""
        return str(self._pieces.decode([each for each in tokens if each != self.unknown])).strip()

    def padded(self, tokens: list[int]) -> np.ndarray:
        kept = tokens[: EC.TEXT_TOKENS - 1]
        return np.array(kept + [self.end] * (EC.TEXT_TOKENS - len(kept)), np.int32)


def embed_text(runner: Runner, tokens: np.ndarray, width: int) -> np.ndarray:
    """(batch, EC.TEXT_TOKENS) to (batch, width)."""
    with runner.device.active():
        return evaluate(runner, TEXT, {"tokens": tokens}, {"features": (len(tokens), width)})[0]


class TextEncoder:
    """Embeds many sentences on the CPU, with an int8 text `graph` on the tower kernel."""

    def __init__(self, graph: Path, tokenizer: Path, width: int, threads: int = 1) -> None:
        self._runner = OrtRunner(lambda _: graph, CpuDevice(), "int8", threads, towers=(TEXT,))
        self._tokenizer, self._width = Tokenizer(tokenizer), width

    def __call__(self, sentences: Sequence[str]) -> np.ndarray:
        """(sentences, width), of unit length. Several threads may call it at once."""
        tokens = [self._tokenizer.padded(self._tokenizer(each)) for each in sentences]
        return embed_text(self._runner, np.stack(tokens), self._width)

"""Between sentences and token ids."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.kernels.abi import FIRST_WORD, PAD, UNKNOWN
from engine.kernels.ops import split_words

Words = tuple[int, ...]


@dataclass(frozen=True)
class Vocabulary:
    words: tuple[str, ...]  # words[i] has the id FIRST_WORD + i
    concepts: tuple[str, ...]
    concept_of: tuple[int, ...] | None = None  # each id's concept, or -1

    def __post_init__(self) -> None:
        table = self.concept_of
        if table is not None and (len(table) != len(self) or max(table) >= len(self.concepts)):
            raise ValueError("concept_of does not fit the words and concepts")

    def __len__(self) -> int:
        return FIRST_WORD + len(self.words)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words, FIRST_WORD)}

    def encode(self, sentence: str) -> Words:
        return tuple(self._ids.get(word, UNKNOWN) for word in split_words(sentence))

    def known(self, sentence: str) -> Words:
        return tuple(each for each in self.encode(sentence) if each != UNKNOWN)

    def concepts_in(self, ids: Iterable[int]) -> list[int]:
        table = self.concept_of
        return sorted({table[each] for each in ids if table[each] >= 0}) if table else []

    def decode(self, ids: Iterable[int]) -> str:
        return " ".join(self.words[each - FIRST_WORD] for each in ids)


def pad_words(sentences: Sequence[Words], length: int) -> np.ndarray:
    tokens = np.full((len(sentences), length), PAD, np.int32)
    for row, words in zip(tokens, sentences, strict=True):
        row[: len(words)] = words[:length]
    return tokens

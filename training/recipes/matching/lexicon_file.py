"""Writes a lexicon in the layout of csrc/input/lexicon.cc."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from engine.base.constants import EC


def _quantized(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scales = np.maximum(np.abs(rows).max(1), 1e-12) / 127
    return scales.astype("<f4"), np.rint(rows / scales[:, None]).astype(np.int8)


@dataclass(frozen=True)
class LexiconData:
    terms: Mapping[str, tuple[int, int]]  # each one's concept as a noun and as a verb, or -1
    probes: np.ndarray  # (concepts, width), of centred frames
    traits: np.ndarray
    rivals: np.ndarray
    sentences: np.ndarray  # (sentences, width), less their mean
    empty_scenes: np.ndarray
    mean_frame: np.ndarray
    mean_sentence: np.ndarray
    mean_phrase: np.ndarray
    taken_off: np.ndarray  # the first row of the embedding statistics

    def stored(self, networks: Sequence[np.ndarray]) -> bytes:
        (scales, probes), (own_scales, sentences) = map(_quantized, (self.probes, self.sentences))
        numbers = np.column_stack([scales, -scales * (probes @ self.mean_frame), self.traits])
        means = self.mean_frame, self.mean_sentence, self.mean_phrase - self.taken_off
        counts = len(probes), len(sentences), len(self.empty_scenes)
        arrays = (
            np.array([EC.LEXICON_VERSION, probes.shape[1], *counts], "<i4"),
            *(each.astype("<f4") for each in (*means, self.empty_scenes, *networks)),
            np.hstack([numbers.astype("<f4").view("<i4"), self.rivals.astype("<i4")]),
            own_scales,
            probes,
            sentences,
        )
        lines = "".join(
            f"{noun} {verb} {term}\n" for term, (noun, verb) in sorted(self.terms.items())
        )
        return b"".join(each.tobytes() for each in arrays) + lines.encode()

"""Makes up frames for an event that has only a sentence.

SigLIP puts text and pictures in one space, though far apart. From the real clips we learn where a
clip lies given its text, how far it strays from there, and how its frames vary.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from training.recipes.starter.word_vectors import unit

_POOL = 8192  # draws of the noise, which are then combined in pairs


class RealClip(NamedTuple):
    features: np.ndarray  # (frames, width)
    sentences: Sequence[str]


@dataclass(frozen=True)
class ModalityGap:
    ridge: float = 60.0
    scatter: float = 0.9  # share of the noise that is the same in every direction
    least_noise: float = 0.35  # as a share of the real clips' errors
    most_noise: float = 0.8


class FrameSynthesizer:
    def __init__(self, clips: Sequence[np.ndarray], meanings: np.ndarray, gap: ModalityGap) -> None:
        """`meanings` (clips, width) are the embedded captions of `clips`."""
        self.feature_mean = np.mean([each.mean(0) for each in clips], axis=0)
        self._text_mean, self._gap = meanings.mean(0), gap
        frames = [self.centred(each) for each in clips]
        centres = np.stack([each.mean(0) for each in frames])
        self._variations = np.concatenate([each - each.mean(0) for each in frames])

        # Ridge regression, shrunk towards a multiple of the identity.
        text, identity = meanings - self._text_mean, np.eye(meanings.shape[1], dtype=np.float32)
        slope = (text * centres).sum() / (text * text).sum()
        inverse = np.linalg.inv(text @ text.T + gap.ridge * np.eye(len(text), dtype=np.float32))
        dual = inverse @ (centres - slope * text)
        self._map = slope * identity + text.T @ dual
        errors = dual / inverse.diagonal()[:, None]  # of each clip, when left out

        shaped = errors.T @ errors / len(errors)
        self._noise = (1 - gap.scatter) * shaped + gap.scatter * shaped.diagonal().mean() * identity
        normal = np.random.default_rng(0).standard_normal((_POOL, len(identity)), np.float32)
        self._pool = normal @ np.linalg.cholesky(self._noise).T

    def centred(self, features: np.ndarray) -> np.ndarray:
        return unit(features - self.feature_mean)

    def signal(self, meanings: np.ndarray) -> np.ndarray:
        """Where the centred frames that show `meanings` lie on average."""
        return (meanings - self._text_mean) @ self._map

    def reader(self, meanings: np.ndarray) -> np.ndarray:
        """The matrix that best recovers such `meanings` from centred frames: a Wiener filter."""
        spread = np.cov(meanings.T).astype(np.float32)
        noise = self._gap.least_noise * self._gap.most_noise * self._noise
        return np.linalg.solve(self._map.T @ spread @ self._map + noise, self._map.T @ spread)

    def stray(self, count: int, random: np.random.Generator) -> np.ndarray:
        first, second = self._pool[random.integers(_POOL, size=(2, count))]
        return (first - second) * 0.5**0.5

    def frames(
        self,
        meanings: np.ndarray,
        lengths: Sequence[int],
        sameness: float,
        random: np.random.Generator,
    ) -> list[np.ndarray]:
        """For events of one video. `sameness` is 0 for unrelated clips, and near 1 for one take."""
        setting, *own = self.stray(len(meanings) + 1, random)
        noise = sameness**0.5 * setting + (1 - sameness) ** 0.5 * np.stack(own)
        size = random.uniform(self._gap.least_noise, self._gap.most_noise)
        centres = self.signal(meanings) + size * noise
        varied = self._variations[random.integers(len(self._variations), size=sum(lengths))]
        frames = centres.repeat(lengths, 0) + size * (1 - sameness**2) ** 0.5 * varied
        return np.split(unit(frames), np.cumsum(lengths[:-1], dtype=int))

"""How different a video's sentences are from one another, by latent semantic analysis."""

from collections.abc import Sequence

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from engine.kernels.ops import split_words

_TOPICS = 100


class Diversity:
    def __init__(self, corpus: Sequence[str]) -> None:
        self._counts = TfidfVectorizer(analyzer=split_words)
        counted = self._counts.fit_transform(corpus)
        self._topics = np.eye(counted.shape[1])
        if min(counted.shape) > _TOPICS:
            self._topics = TruncatedSVD(_TOPICS, random_state=0).fit(counted).components_

    def __call__(self, sentences: Sequence[str]) -> float:
        """The mean over pairs of 1 - cosine, which is 0 for a lone sentence."""
        if len(sentences) < 2:
            return 0.0
        unit = normalize(self._counts.transform(sentences) @ self._topics.T)
        return float((1 - unit @ unit.T)[np.triu_indices(len(sentences), 1)].mean())

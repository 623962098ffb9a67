"""Makes up a frame's features for a sentence that has no picture.

SigLIP puts text and pictures in one space, though far apart. Captioned pictures show where a frame
lies given its text, and what else it holds that the text leaves out.
"""

import numpy as np

_RIDGE = 10.0
_NEIGHBOURS = 100


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12)


def ridge(x: np.ndarray, y: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """The map from x to y, and each row's leave-one-out residual.

    It is shrunk towards a multiple of the identity, which keeps what no row of x mentions.
    """
    identity = np.eye(x.shape[1], dtype=np.float32)
    slope, inverse = (x * y).sum() / (x * x).sum(), np.linalg.inv(x.T @ x + penalty * identity)
    matrix = slope * identity + inverse @ x.T @ (y - slope * x)
    return matrix, (y - x @ matrix) / (1 - (x @ inverse * x).sum(1, keepdims=True))


class TextToFrame:
    def __init__(self, texts: np.ndarray, frames: np.ndarray) -> None:
        """The embedded captions of centred frames. The methods take texts less `text_mean`."""
        self.text_mean = texts.mean(0)
        self._map, self._residuals = ridge(texts - self.text_mean, frames, _RIDGE)
        self._texts = unit(texts - self.text_mean)

    def expected(self, texts: np.ndarray) -> np.ndarray:
        return texts @ self._map

    def _any_residuals(self, count: int, random: np.random.Generator) -> np.ndarray:
        return self._residuals[random.integers(len(self._residuals), size=count)]

    def noise(self, count: int, random: np.random.Generator) -> np.ndarray:
        """As large as a residual, and varying in the same directions."""
        return (self._any_residuals(count, random) - self._any_residuals(count, random)) * 0.5**0.5

    def sample(self, texts: np.ndarray, spread: float, random: np.random.Generator) -> np.ndarray:
        """Half of what the text leaves out comes from a picture with a similar caption."""
        count, most = len(texts), min(_NEIGHBOURS, len(self._texts))
        nearest = np.argpartition(-texts @ self._texts.T, most - 1, 1)
        similar = self._residuals[nearest[np.arange(count), random.integers(most, size=count)]]
        residuals = (similar + self._any_residuals(count, random)) * 0.5**0.5
        scale = spread * (0.5 + random.random((count, 1), np.float32))
        return self.expected(texts) + scale * residuals

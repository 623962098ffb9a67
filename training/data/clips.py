"""A training set from a writer's output: each event is cut out, and is a video of its own.

So each sentence is learned with the frames that it was written for, and no recipe sees a time.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from engine.annotations.written import WrittenEvent
from engine.base.errors import EventcapError
from engine.extraction.clip import Clip
from engine.extraction.datasets import matching_id
from engine.kernels.ops import pool_frames, split_words
from training.data.dataset import AnnotatedVideos
from training.data.lexicon import concept_of, is_english
from training.data.protocols import Example

_MOST_ROWS = 16  # of an event, so that the clips of a hundred hours fit in memory
_FEWEST_WORDS = 4  # that are left of a shortened sentence
_QUOTE = re.compile(r"""["“”]|(?<!\w)['‘]\w""")  # noqa: RUF001
_LIST = re.compile(r",((?: [\w'-]+){1,4}),(?:(?: [\w'-]+){1,4},)* and [^,.]+")
_STOP = re.compile(r"(?<=[a-z]{3})[.!?](?= )")
_CLAUSE = re.compile(
    r"[,;:(]| (?=(?:and|with|while|as|that|which|who|in|on|at|titled|label+ed|reading|saying) )"
)


def require_english(videos: Mapping[str, Sequence[str]], file: Path) -> None:
    """A prompt may have asked for any language."""
    sentences = [each for own in videos.values() for each in own]
    words = [word for each in sentences for word in split_words(each)]
    if 2 * sum(map(is_english, words)) < len(words):
        raise EventcapError(
            f"{file}: the fast model learns only English, and not {sentences[0][:60]!r}; "
            "run the writer again with a --prompt that asks for no other language"
        )


def learnable(sentence: str, max_words: int) -> str | None:
    """As much of the first sentence as the fast model could say, and whole; or None.

    It has no commas, so a list keeps two of its things. It cannot read, so it would invent quoted
    text. A sentence with a quotation, or with too many words, ends at the last clause before that.
    """
    text = _LIST.sub(r" and\1", _STOP.split(sentence, 1)[0])
    for end in (len(text), *reversed([each.start() for each in _CLAUSE.finditer(text)])):
        words = split_words(text[:end])
        is_whole = end == len(text) or (len(words) >= _FEWEST_WORDS and concept_of(words[-1]))
        if is_whole and 0 < len(words) <= max_words and not _QUOTE.search(text[:end]):
            return text[:end]
    return None


class EventClips:
    """`events` are by the annotations' names. Those of videos not in `videos` are left out."""

    def __init__(
        self,
        videos: AnnotatedVideos,
        events: Iterable[tuple[str, Sequence[WrittenEvent]]],
        fps: float,
        batch: int,
        max_words: int,
    ) -> None:
        self.fps, self.backbone, self.streams = fps, videos.backbone, videos.streams
        store, self._clips = videos.store, list[Example]()
        known = set(store.ids)
        for name, own in events:
            if (video := matching_id(name, known)) not in videos.rows:
                continue
            features = store.read(name)
            # A video's last fraction of a second may have no row, so the last one stands for it.
            clip = Clip(np.concatenate([features, features[-1:]]), (len(features) + 1) / fps)
            for start, end, sentence in own:
                if start >= clip.duration:
                    raise EventcapError(
                        f"{store.path}: the features of {video!r} end before its event at "
                        f"{start:g} s; was the writer run on another video of that name?"
                    )
                if text := learnable(sentence, max_words):
                    end = min(max(end, math.nextafter(start, math.inf)), clip.duration)
                    rows = clip.features[slice(*clip.span(start, end))]
                    self._clips.append(Example(pool_frames(rows, _MOST_ROWS).copy(), [text]))
        if not self._clips:
            raise EventcapError(
                f"the writer's sentences all quote text, or have over {max_words} words "
                "(--max-words); ask it for short ones about what is visible"
            )
        self._batch = min(batch, len(self._clips))
        self.sentences: Sequence[str] = [each.sentences[0] for each in self._clips]
        self.feature_mean = np.mean([each.features.mean(0) for each in self._clips], 0)

    def __len__(self) -> int:
        return len(self._clips)

    def examples(self, indices: Sequence[int]) -> list[Example]:
        return [self._clips[at] for at in indices]

    def sample(self, step: int, random: np.random.Generator) -> list[Example]:
        return self.examples(random.choice(len(self), self._batch, replace=False).tolist())

"""Notices sentences that are not English, whose verbs and nouns the lexicon would not find."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from engine.kernels.ops import split_words
from training.data.lexicon import is_english

_log = logging.getLogger("eventcap")
_MAX_FOREIGN_SHARE = 0.01  # ActivityNet Captions, YouCook2 and MSR-VTT have at most 0.0005


def _is_foreign(sentence: str) -> bool:
    words = [word for word in split_words(sentence) if any(map(str.isalpha, word))]
    is_conclusive = len(words) > 2 or not "".join(words).isascii()  # one or two may be a name
    return is_conclusive and 2 * sum(map(is_english, words)) <= len(words)


def warn_unless_english(videos: Mapping[str, Sequence[str]], file: Path) -> None:
    sentences = [each for own in videos.values() for each in own]
    foreign = list(filter(_is_foreign, sentences))
    if len(foreign) > _MAX_FOREIGN_SHARE * len(sentences):
        _log.warning(
            "%s: %d of %d sentences do not look like English, such as %r; "
            "the model finds what to look for only in English verbs and nouns",
            file,
            len(foreign),
            len(sentences),
            foreign[0][:60],
        )

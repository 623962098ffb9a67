"""Infers which words a model was taught, where its manifest has no record of it."""

from pathlib import Path

from engine.model.vocabulary import Vocabulary

# Never changed, since users' hits depend on it.
_FIRST_STARTER = Path(__file__).with_name("first_starter_words.txt")


def own_words(vocabulary: Vocabulary) -> list[bool]:
    """For each word, whether the starter model of format 2 lacked it."""
    usual = set(_FIRST_STARTER.read_text(encoding="utf-8").split())
    return [word not in usual for word in vocabulary.words]

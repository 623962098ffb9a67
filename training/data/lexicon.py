"""Builds the vocabulary, and finds its verbs and nouns with LemmInflect's lexicon."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

import numpy as np
from lemminflect import getAllLemmas

from engine.base.errors import EventcapError
from engine.kernels.abi import FIRST_WORD
from engine.kernels.ops import split_words
from engine.model.vocabulary import Vocabulary

NO_CONCEPT = -1
# The lexicon files pronouns under nouns, and knows rare noun senses of other function words.
_FUNCTION_WORDS = """
    he her him his i it its me mine my our she that their them these they this those us we what
    which who you your while some someone something other another each
""".split()  # noqa: SIM905
_BEFORE_NOUNS = "a an the his her their its some of in on with at".split()  # noqa: SIM905
_BEFORE_VERBS = ["", *"to he she they who then can will people men women".split()]  # noqa: SIM905
_LINKS = "and or but for from into onto as two three four five several".split()  # noqa: SIM905
_UNINFLECTED = {*_FUNCTION_WORDS, *_BEFORE_NOUNS, *_BEFORE_VERBS, *_LINKS}  # not in the lexicon
_lemmas = lru_cache(maxsize=1 << 16)(getAllLemmas)


def is_english(word: str) -> bool:
    return word in _UNINFLECTED or bool(_lemmas(word))


def concept_of(word: str) -> str | None:
    """The lemma of a verb or noun. A word that may be an auxiliary or an adverb is neither."""
    lemmas = _lemmas(word)
    if word in _FUNCTION_WORDS or "AUX" in lemmas or "ADV" in lemmas:
        return None
    readings = lemmas.get("VERB") or lemmas.get("NOUN")
    return str(readings[0]) if readings else None


def _most_common(counts: Counter[str], most: int) -> tuple[str, ...]:
    return tuple(sorted(counts, key=lambda word: (-counts[word], word))[:most])


def _used_as_verb(word: str, before: str) -> bool:
    """A rule of thumb for words such as "play" and "dog", which the lexicon lists as both."""
    lemmas = _lemmas(word)
    if "VERB" not in lemmas or "NOUN" not in lemmas:
        return "VERB" in lemmas
    if before in _BEFORE_NOUNS:
        return False
    after_noun = "NOUN" in _lemmas(before) and "ADJ" not in _lemmas(before)
    inflected = word.endswith(("ing", "ed")) or (word.endswith("s") and after_noun)
    return before in _BEFORE_VERBS or (inflected and word not in lemmas["VERB"])


def _verbs(sentences: Iterable[str]) -> set[str]:
    """The concepts that these sentences use more often as verbs than as nouns."""
    pairs = Counter(pair for each in sentences for pair in pairwise(["", *split_words(each)]))
    votes: Counter[str | None] = Counter()
    for (before, word), count in pairs.items():
        votes[concept_of(word)] += count if _used_as_verb(word, before) else -count
    return {concept for concept, lead in votes.items() if concept and lead > 0}


def build_vocabulary(
    sentences: Iterable[str], most_words: int, most_concepts: int, concept_type: str = "both"
) -> Vocabulary:
    """As in the paper's study, `concept_type` divides the commonest concepts among the types."""
    sentences = list(sentences)
    counts = Counter(word for sentence in sentences for word in split_words(sentence))
    words = _most_common(counts, most_words)
    concepts: Counter[str] = Counter()
    for word in words:
        if concept := concept_of(word):
            concepts[concept] += counts[word]
    kept = _most_common(concepts, most_concepts)
    if concept_type != "both":
        verbs = _verbs(sentences)
        kept = tuple(each for each in kept if (each in verbs) == (concept_type == "verbs"))
    if not kept:
        kind = "verb or noun" if concept_type == "both" else concept_type
        raise EventcapError(f"the sentences hold no English {kind} to learn concepts from")
    return Vocabulary(words, kept)


def concept_table(vocabulary: Vocabulary) -> np.ndarray:
    """Each token id's concept, or NO_CONCEPT."""
    index = {concept: at for at, concept in enumerate(vocabulary.concepts)}
    own = [index.get(concept_of(word) or "", NO_CONCEPT) for word in vocabulary.words]
    return np.array([NO_CONCEPT] * FIRST_WORD + own)

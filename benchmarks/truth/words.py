"""Whether a sentence names an action or a person, by the fixed lists in words.toml."""

import re
import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from lemminflect import getAllInflections, getAllInflectionsOOV

_LISTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
ACTIONS: dict[str, list[str]] = _LISTS["actions"]


@cache
def _inflected(word: str) -> str:
    tables = getAllInflections(word), *(getAllInflectionsOOV(word, x) for x in ("NOUN", "VERB"))
    forms = {form for table in tables for tag in table if tag[0] in "NV" for form in table[tag]}
    return f"(?:{'|'.join(sorted({word, *forms}))})"


def _pattern(phrases: Sequence[str], inflect: bool = True) -> str:
    """Any of the phrases. The words of one may be written together, as in "pushups"."""
    words = ([_inflected(x) if inflect else x for x in each.split()] for each in phrases)
    return rf"\b(?:{'|'.join(map(' ?'.join, words))})\b"


def _plain(sentence: str) -> str:
    return " ".join(re.findall("[a-z0-9]+", sentence.lower()))


def names_action(sentence: str, action: str) -> bool:
    return any(
        all(re.search(_pattern(part.split("|")), _plain(sentence)) for part in entry.split("+"))
        for entry in ACTIONS[action]
    )


def names_person(sentence: str) -> bool:
    people = _LISTS["people"]
    young = f"{_pattern(people['also_animals'])} {_pattern(people['animals'])}"
    text = re.sub(f"{young}|{_pattern(people['things'])}", "", _plain(sentence))
    nouns = [f"{each}s?" for each in people["words"] + people["also_animals"]]
    return bool(re.search(_pattern(nouns, inflect=False), text))

"""The concepts that a query's words may name, and which of them a caption is true of."""

import tomllib
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from lemminflect import getAllInflections, getAllLemmas

WORDS = tomllib.loads(Path(__file__).with_name("words.toml").read_text())
_LEAST, _LEAST_PAIR = 4, 12  # sentences that a word, or two nouns in a row, must be in
POSTURES = ("standing", "sitting", "lying", "resting")  # which are also said of things
_BEFORE_NOUNS = {"a", "an", "the", "his", "her", "their", "of", "on", "in", "with", "some"}

lemmas_of = cache(getAllLemmas)


def listed(text: str) -> list[str]:
    return [word.replace("_", " ") for word in text.split()]


@cache
def _forms(word: str, part: str) -> tuple[str, ...]:
    """Every inflection of a word as a NOUN or a VERB. A compound's last word takes them."""
    start, space, last = word.rpartition(" ")
    forms = (
        start + space + form
        for lemma in lemmas_of(last).get(part, ())[:1]
        for own in getAllInflections(lemma, part).values()
        for form in own
    )
    return tuple(dict.fromkeys(forms)) or ((word + "s",) if part == "NOUN" else ())


class Concepts:
    """Each concept is named by its commonest word. `nouns` and `verbs` give a word's readings."""

    def __init__(self, sentences: Sequence[str], more_words: Iterable[str] = ()) -> None:
        self.is_thing, self.is_agent = cache(self._is_thing), cache(self._is_agent)
        self.unseen = set(listed(WORDS["unseen"]))
        self.compounds = set(listed(WORDS["compounds"]))
        pairs = Counter(pair for each in sentences for pair in pairwise(["", *each.split(), ""]))
        self._counts, self._heads = Counter[str](), Counter[str]()
        for (word, after), count in pairs.items():
            self._counts[word] += count
            ends = not after or after in self.unseen or after.endswith("ing")
            self._heads[word] += count * ends
        self._after_article = Counter[str]()
        for (before, word), count in pairs.items():
            self._after_article[word] += count * (before in _BEFORE_NOUNS)

        words = [w for w, count in self._counts.most_common() if w and w not in self.unseen]
        self._named = {*self.compounds, *listed(" ".join(WORDS["kinds"]))}
        words += sorted(self._named)
        for pair, count in pairs.most_common():
            if count >= _LEAST_PAIR and all(each and self._is_noun(each) for each in pair):
                words.append(" ".join(pair))
                self._counts[words[-1]] = count
        self.nouns: dict[str, str] = {}
        for line in WORDS["synonyms"].strip().splitlines():
            first, *_ = own = listed(line)
            for word in own:
                is_singular = word in lemmas_of(word.split()[-1]).get("NOUN", (word,))
                forms = _forms(word, "NOUN") if is_singular and first != "person" else ()
                self.nouns |= dict.fromkeys((word, *forms), first)
        self.nouns |= {"glass": "glass", "orange": "orange", "oranges": "oranges"}
        for word in words:
            self._add(word)
        for word in more_words:
            if word not in self.unseen and word.isalpha() and not self._action_of(word):
                self._named.add(word)
                words.append(word)
                self._add(word)
        self.verbs = {
            form: self.nouns[word]
            for word in words[::-1]
            if self.is_action(word) and word in self.nouns
            for form in _forms(word, "VERB")
            if form not in self.unseen
        }
        self.nouns = self.verbs | self.nouns
        self.names = list(dict.fromkeys(self.nouns.values()))
        self.index = {name: at for at, name in enumerate(self.names)}
        self._implied: dict[str, set[str]] = {}
        for kind, members in WORDS["kinds"].items():
            for member in listed(members):
                self._implied.setdefault(member, set()).add(self.nouns[listed(kind)[0]])

    def _is_noun(self, word: str) -> bool:
        """Mostly a noun in these sentences, which the lexicon alone cannot tell."""
        parts, count = lemmas_of(word), self._counts[word]
        if word in self.unseen or self.is_action(word):
            return False
        if word.endswith("s") and "VERB" in parts and self._after_article[word] <= count / 50:
            return False
        is_head = self._heads[word] > count / 2 and not word.endswith("ed")
        return is_head or ("ADJ" not in parts and ("NOUN" in parts or not parts))

    def is_action(self, word: str) -> bool:
        is_verb = word.endswith("ing") and word not in lemmas_of(word).get("VERB", (word,))
        return is_verb and self._after_article[word] <= self._counts[word] / 2

    def _is_thing(self, name: str) -> bool:
        return " " in name or name in ("person", "people") or self._is_noun(name)

    def _action_of(self, word: str) -> str | None:
        forms = _forms(word, "VERB")
        return next((each for each in forms if each != word and self.is_action(each)), None)

    def _add(self, word: str) -> None:
        if word in self.nouns:
            return
        forms = _forms(word, "NOUN") if self.is_thing(word) else ()
        own = [each for each in (word, *forms) if each not in self.nouns]
        count = sum(self._counts[each] for each in set(own))
        # "walks" is left to be read as "walking", unless it is the commoner of the two.
        is_verb = not any(self._after_article[each] > 1 for each in own)
        action = self._action_of(word)
        is_verb &= action is not None and self._counts[action] >= max(count, _LEAST)
        if (count >= _LEAST and not is_verb) or word in self._named:
            self.nouns |= {each: word for each in own if each not in self.unseen}

    def terms(self, sentence: str) -> list[str]:
        """Its words and compounds that name a concept."""
        words, found, at = sentence.split(), list[str](), 0
        while at < len(words):
            for length in (3, 2, 1):
                term = " ".join(words[at : at + length])
                if term in self.nouns and at + length <= len(words):
                    found += self._reading(term, found)
                    break
            at += length
        return found

    def _is_agent(self, term: str) -> bool:
        name = self.nouns.get(term, term)
        return self.is_thing(name) and bool(self.implied_by([name]) & {"person", "animal"})

    def _reading(self, term: str, before: Sequence[str]) -> list[str]:
        """In "a man stands" the verb is meant, and in "a vase stands" nothing is."""
        verb, things = self.verbs.get(term), [t for t in before if self.is_thing(self.nouns[t])]
        if verb in POSTURES and things and not any(map(self.is_agent, things)):
            return []
        return [verb if verb and before and self.is_agent(before[-1]) else term]

    def implied_by(self, terms: Iterable[str]) -> set[str]:
        found, pending = set[str](), list(terms)
        while pending:
            term = pending.pop()
            name = self.nouns.get(term, term)
            more = {name, *self._implied.get(term, ()), *self._implied.get(name, ())}
            if " " in name and name not in self.compounds:
                more.update(self.nouns[each] for each in name.split() if each in self.nouns)
            pending += more - found
            found |= more
        return found & self.index.keys()

    def labels(self, captions: Sequence[Sequence[str]]) -> np.ndarray:
        """(pictures, concepts): whether any of a picture's captions says or implies it."""
        labels = np.zeros((len(captions), len(self.names)), bool)
        for row, own in zip(labels, captions, strict=True):
            implied = self.implied_by(term for each in own for term in self.terms(each))
            row[[self.index[each] for each in implied]] = True
        return labels

    def table(self) -> dict[str, tuple[int, int]]:
        """Each term's concept as a noun and as a verb, or -1."""
        ids = {
            term: (self.index[name], self.index.get(self.verbs.get(term, ""), -1))
            for term, name in self.nouns.items()
        }
        return dict.fromkeys(self.unseen, (-1, -1)) | ids

"""Divides speech into topics by its words, in any language.

A topic repeats its own words, so each is modelled as a Pólya urn (Eisenstein and Barzilay, 2008).
"""

import math
import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from engine.timed_text.lines import Line, Track
from engine.timed_text.tokens import FUNCTION_WORDS, stem, tokenize

SHORTEST = 20.0  # seconds
_LONGEST = 1200.0
_PRIOR = 0.2  # what a word elsewhere counts, against one in the topic itself
_BOUNDARY_COST = 0.8  # times the logarithm of the number of words
_KEYWORDS = 3
_COMMON = FUNCTION_WORDS.union(
    "about actually after again all almost also always another any around back because before "  # noqa: SIM905
    "being best better between both come comes down during each even ever every few first get "
    "gets give goes going good got great here him how just keep kind know last less let lets "
    "like little look lot make makes many may maybe mean might more most much must need never "
    "new next not now off often okay once only other out over own pretty put quite really right "
    "said same say see sort start still such sure take talk than thank them then theres theyre "
    "thing things think through time today too turn two under until use used using very want "
    "way well went what when where which while who why without yeah yes".split()
)


class Topic(NamedTuple):
    start: float
    end: float
    keywords: str  # empty if the speech has one topic


def _terms(line: Line) -> list[tuple[str, str]]:
    """Each content word's stem, and the word as it is written."""
    tokens, text = tokenize(line.text), line.text
    terms = [
        (stem(each.text), text[each.at : each.last + 1])
        for each in tokens
        if len(each.text) > 2 and each.text not in _COMMON and not each.text.isdecimal()
    ]
    return terms + [  # where no spaces show the words, pairs of characters stand for them
        (pair := one.text + other.text, pair)
        for one, other in pairwise(tokens)
        if one.at + 1 == other.at == other.last and one.text.isalpha() and other.text.isalpha()
    ]


def _boundaries(terms: list[list[str]], times: list[float], may_begin: list[bool]) -> list[int]:
    """The likeliest division, as places in `times`, which has the lines' starts and the end."""
    counts = Counter(term for line in terms for term in line)
    # A word's own use is no evidence for it. Or else any division of any text would gain.
    terms = [[term for term in line if counts[term] > 1] for line in terms]
    prior = {term: _PRIOR * (count - 1) for term, count in counts.items()}
    weight = _PRIOR * (words := sum(map(len, terms)))
    cost = _BOUNDARY_COST * math.log(words + 1)
    shortest = max(SHORTEST, (times[-1] - times[0]) / 40)
    best = {0: (0.0, 0)}  # the score up to a place, and where its last topic begins
    for first in range(len(terms)):
        if first not in best or not may_begin[first]:
            continue
        seen, total, score = dict[str, int](), 0, best[first][0] - cost
        for stop in range(first + 1, len(times)):
            for term in terms[stop - 1]:
                score += math.log((seen.get(term, 0) + prior[term]) / (total + weight))
                seen[term], total = seen.get(term, 0) + 1, total + 1
            length = times[stop] - times[first]
            if length >= shortest and score > best.get(stop, (-math.inf, 0))[0]:
                best[stop] = score, first
            if first and length > max(_LONGEST, 3 * shortest):
                break
    places = [len(terms)]
    while places[-1]:
        places.append(best[places[-1]][1])
    return places[::-1]


def _keywords(own: list[tuple[str, str]], everywhere: Counter[str]) -> str:
    counts = Counter(term for term, _ in own)
    ranked = sorted(counts, key=lambda each: -(counts[each] ** 2) / everywhere[each])
    spellings = (Counter(word for term, word in own if term == each) for each in ranked[:_KEYWORDS])
    return ", ".join(max(each, key=lambda word: (word.islower(), each[word])) for each in spellings)


def topics(lines: Track, start: float, end: float) -> list[Topic]:
    """They cover the stretch. `lines` are those that are said in it."""
    if end - start < 2 * SHORTEST or len(lines) < 2:
        return [Topic(start, end, "")]
    terms, times = list(map(_terms, lines)), [start, *(each.start for each in lines[1:]), end]
    ends = [bool(re.search(r"[.?!。]\W*$", each.text)) for each in lines[:-1]]
    may_begin = [True, *ends] if 8 * sum(ends) > len(ends) else [True] * len(lines)
    places = _boundaries([list(dict(line)) for line in terms], times, may_begin)
    if len(places) == 2:
        return [Topic(start, end, "")]
    everywhere = Counter(term for line in terms for term, _ in line)
    return [
        Topic(times[a], times[b], _keywords([t for own in terms[a:b] for t in own], everywhere))
        for a, b in pairwise(places)
    ]

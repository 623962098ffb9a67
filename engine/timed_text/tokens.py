"""Text as a search compares it: without case, accents or marks, and with numbers in digits."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

# Scripts that join words, or their particles, without spaces. Each character is a token.
UNSPACED = (
    "\u0e00-\u0eff\u0f00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
)
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # \w lacks them
_LETTER = rf"(?:(?![{UNSPACED}])[^\W\d_]|[{_MARKS}])"
_TOKEN = re.compile(
    rf"([$€£])?(\d{{1,3}}(?:[,\u00a0\u202f]\d{{3}})+(?!\d)(?:\.\d+)?|\d+(?:[.,]\d+)?)(?:st|nd|rd|th)?"
    rf"|{_LETTER}+(?:['\u2019]{_LETTER}+)*(?:\+\+|#(?!\w))?|[{UNSPACED}%&]"
)
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f'\u2019]")
_UNDECOMPOSED = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "æ": "ae", "œ": "oe", "\u0131": "i"}
)
_SIGNS = {"%": "percent", "&": "and", "$": "dollars", "€": "euros", "£": "pounds"}
_ORDINALS = (  # as in dates. "First" and "second" are more often no numbers.
    "third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth "
    "fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
_SPELLED_OUT = {
    "dr": "doctor", "mr": "mister", "prof": "professor", "km": "kilometres", "kg": "kilograms",
    **{word: str(value) for value, word in enumerate(_ORDINALS.split(), 3)}, "thirtieth": "30",
    "cannot": "can not", "cant": "can not", "wont": "will not", "ok": "okay", "gonna": "going to",
    **{f"{each}nt": f"{each} not" for each in
       ("do", "does", "did", "is", "are", "was", "were", "has", "have",
        "could", "would", "should")},
}  # fmt: skip
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {word: value for value, word in enumerate(_SMALL.split())} | {
    word: 10 * value for value, word in enumerate(_TENS.split(), 2)
}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_IRREGULAR = {"men": "man", "women": "woman", "children": "child", "feet": "foot"} | {
    "teeth": "tooth", "mice": "mouse", "geese": "goose", "news": "news",
}  # fmt: skip
_PLURAL = re.compile(r"(?<=..)ies$|(?<=\w[sxzo])es$|(?<=[cs]h)es$|(?<=..[^su])s$")
_SOUNDS = (
    ("^wr", "r"), ("^kn", "n"), ("(?<=[iu])gh", ""), ("ph", "f"),
    ("c(?=[eiy])|z", "s"), ("qu", "kw"), ("ck|c(?!h)|q|ch(?=[rl])", "k"), ("x", "ks"),
    ("y|ee|ea", "i"), ("oo", "u"), ("(?<=[^cs])h", ""), (r"([^\W\d])\1", r"\1"), ("re$", "er"),
)  # fmt: skip

FUNCTION_WORDS = frozenset(
    "a an the of to in on at for with by from as and or is are was were be been it its that this "  # noqa: SIM905
    "these those there some into do does did has have had will would can could should so but "
    "i we you he she they his her their our my your im ill ive weve youre thats".split()
)
NEGATIONS = frozenset("no not never without none nobody nothing neither nor empty".split())  # noqa: SIM905


class Token(NamedTuple):
    text: str
    at: int  # its first character's place in the line
    last: int  # and its last one's


@lru_cache(1 << 16)
def _folded(word: str) -> tuple[str, ...]:
    word = unicodedata.normalize("NFKD", unicodedata.normalize("NFKC", word).casefold())
    word = unicodedata.normalize("NFC", _ACCENTS.sub("", word)).translate(_UNDECOMPOSED)
    return tuple((_SIGNS.get(word) or _SPELLED_OUT.get(word, word)).split())


def _digits(number: str) -> list[str]:
    whole, *decimals = re.split("[.,]", re.sub(r"[,\s](?=\d{3}(?!\d))", "", number))
    # Two decimals are as likely a time or a price, which is said without a "point".
    parts = [whole, *["point"] * any(len(each) != 2 for each in decimals), *decimals]
    return ["".join(str(unicodedata.digit(d, d)) for d in each) for each in parts]


def _in_digits(tokens: list[Token]) -> list[Token]:
    """English numbers: "two hundred and five" and "2 million" each become one token."""
    joined, room, total, last = list[Token](), 0, 0, 0  # a smaller word than `room` adds to `last`
    for token in tokens:
        word, before = token.text, [each.text for each in joined[-2:]]
        if word in _SCALES and before and (room or _is_factor(before)):
            if not room:
                total, last = 0, int(before[-1].replace("a", "1"))
            room, last = _SCALES[word], (last or 1) * _SCALES[word]
            total, last = (total, last) if word == "hundred" else (total + last, 0)
        elif word in _NUMBERS and 0 < _NUMBERS[word] < room:
            if before[-1] == "and":
                joined.pop()
            room, last = 10 if _NUMBERS[word] >= 20 else 1, last + _NUMBERS[word]
        else:
            if word in _NUMBERS:
                total, last = 0, _NUMBERS[word]
                room, token = 10 if last >= 20 else 1, token._replace(text=str(last))
            elif word != "and" or room < 100 or before[-1] == "and":
                room = 0
            joined.append(token)
            continue
        if joined[-1].text == "and":
            joined.pop()
        joined[-1] = Token(str(total + last), joined[-1].at, token.last)
    return joined


def _is_factor(before: list[str]) -> bool:
    is_whole = before[-1].isdecimal() and len(before[-1]) < 4 and before[0] != "point"
    return is_whole or before[-1] == "a"


def tokenize(text: str) -> list[Token]:
    tokens = []
    for found in _TOKEN.finditer(text):
        sign, number = found.groups()
        words = [*_digits(number), *_folded(sign or "")] if number else _folded(found[0])
        tokens += [Token(each, found.start(), found.end() - 1) for each in words]
    has_numbers = any(each.text in _NUMBERS or each.text in _SCALES for each in tokens)
    return _in_digits(tokens) if has_numbers else tokens


@lru_cache(1 << 16)
def stem(word: str) -> str:
    """The same for a singular and its plural."""
    word = _IRREGULAR.get(word) or _PLURAL.sub(lambda end: "y" * (end[0] == "ies"), word)
    return re.sub(r"(?<=..)ie$", "y", re.sub(r"(?<=\w[sxzo])e$|(?<=[cs]h)e$", "", word))


@lru_cache(1 << 16)
def sound(word: str) -> str:
    """The same for most spellings of one sound, as a name has when it is only heard."""
    word = stem(word)
    for spelling, plain in _SOUNDS:
        word = re.sub(spelling, plain, word)
    return word

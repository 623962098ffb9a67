"""Rewrites sentences from a story or a recipe so that each stands alone and says what is seen."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cache

from lemminflect import getAllLemmas, getInflection

from engine.kernels.ops import split_words

_FEWEST_WORDS, _MOST_WORDS = 4, 17
_FOOTAGE = (
    r"(?:(?:an?|the|several|various|more|many|some|different|multiple|other) )*"
    r"(?:close ups?|shots?|clips?|pictures|images|scenes|videos?|views?|footage|montage|series)"
)
_SEQUEL = re.compile(
    r" (?:(?:and |that |which )?lead(?:s|ing)? (?:in ?to|to)|followed by|as well as"
    r"|and end(?:s|ing)? (?:by|with)|(?:and|while|as) (?:the|a) (?:camera|video|screen|scene|clip)"
    r"|before \w+ing) "
)
_CLAUSE = re.compile(r" (?:and|while|as|when|until|before|after|but|who|that|which|so|where) ")
_OPENING = re.compile(
    r"^(?:(?:and|but|so|next|after(?: that| ?wards?)?|finally|lastly|first|later|now|eventually"
    r"|suddenly|meanwhile|(?:in|at) the end|once again|all of a sudden) )+"
)
_SHOWING = re.compile(
    r"^(?:we (?:see|watch)|there (?:is|are)|(?:the|a|this) (?:camera|video|clip|scene) (?:shows"
    rf"|(?:pans|cuts|moves) (?:around|to|over))|{_FOOTAGE} (?:(?:is|are) (?:shown|seen) )?of) "
)
_FILLER = re.compile(
    r" (?:then|again|also|still|now|finally|eventually|once more|some more|continuously)\b"
    r"(?! (?:image|picture|photo|shot))|(?<=is) (?:seen|shown)(?= \w+ing\b)"
    r"|(?<=are) (?:seen|shown)(?= \w+ing\b)"
)
_PHASE = re.compile(r"\b(?:continue|begin|start|proceed)(s?) (?:on )?(?:to (\w+)|(\w+ing))\b")
_SEVERAL = re.compile(
    r"^(?!an? )(?:.* )?(?:people|men|women|children|and|two|three|several|\w+[^s]s)\b"
)
_FINITE = re.compile(r"\b(?:is|are)\b")
_FIRST_PARTICIPLE = re.compile(r" (?!wearing|young|\w*thing|building|living)(?=\w{2,}ing\b)")
_NOT_ALONE = re.compile(
    r"^(?:it|this|that|these|his|her|their|we|i|you|when|once|as|while|\w+ing|both|all|each)\b"
    r"|\b(?:same|continues?|repeats?|process|ends?|video|clips?|shots|scene"
    r"|camera (?:pans|zooms))\b"
    r"|\b(?:a|an|the|and|of|to|with|is|are|his|their)$"
)
_PRONOUNS = {"he": ("man", "boy"), "she": ("woman", "girl", "lady")}


@cache
def _participle(verb: str) -> str | None:
    known = verb in getAllLemmas(verb).get("VERB", ())
    return str(getInflection(verb, "VBG")[0]) if known else None


def _under_way(found: re.Match[str]) -> str:
    """'begins to run' and 'continues running' are both 'is running'."""
    participle = found[3] or _participle(found[2])
    return f"{'is' if found[1] else 'are'} {participle}" if participle else found[0]


def _named(text: str, story: Collection[str]) -> str:
    """A subject that points back into the story becomes one that needs none."""
    first, _, rest = text.partition(" ")
    if nouns := _PRONOUNS.get(first):
        return f"a {next((noun for noun in nouns if noun in story), nouns[0])} {rest}"
    text = re.sub(r"^(?:they(?: all| both)?|(?:more|other|the) people)\b", "people", text)
    text = re.sub(r"^the (?=two|three|four|men|women|kids|children|boys|girls|players)", "", text)
    person = (
        r"(?:young |little )?(?:man|woman|girl|boy|lady|person|child|guy|chef|dog|player|group)"
    )
    return re.sub(rf"^(?:the|another)(?: same| first| second| other)? (?={person}\b)", "a ", text)


def _shortened(text: str) -> str:
    while len(text.split()) > _MOST_WORDS and (joints := list(_CLAUSE.finditer(text))):
        text = text[: joints[-1].start()]
    return text


def _fits(text: str) -> bool:
    return _FEWEST_WORDS <= len(text.split()) <= _MOST_WORDS and not _NOT_ALONE.search(text)


def _alone(clause: str, story: Collection[str]) -> str:
    text = _OPENING.sub("", _FILLER.sub("", f" {clause}").strip())
    shown = _SHOWING.sub("", _SHOWING.sub("", text))
    if shown != text and not _FINITE.search(shown) and (at := _FIRST_PARTICIPLE.search(shown)):
        subject = shown[: at.start()]
        shown = f"{subject} {'are' if _SEVERAL.match(subject) else 'is'}{shown[at.start() :]}"
    text = _shortened(_PHASE.sub(_under_way, _named(shown, story)))
    return text.replace("back and fourth", "back and forth")


def from_story(paragraph: Iterable[str]) -> list[str]:
    """'Then he continues to paint it.' becomes 'a man is painting it'. Some cannot be saved."""
    sentences = [" ".join(split_words(each)) for each in paragraph]
    story, kept = set(" ".join(sentences).split()), []
    for sentence in sentences:
        first, *sequels = _SEQUEL.split(sentence)
        whole = [first, *(f"we see {each}" for each in sequels if re.match(_FOOTAGE, each))]
        kept += [text for clause in whole if _fits(text := _alone(clause, story))]
    return kept


def instruction_verbs(steps: Iterable[str]) -> set[str]:
    """Words that mostly give orders: 'chop' is one, and 'pepper' is not."""
    split = [words for step in steps if (words := split_words(step))]
    first, uses = Counter(own[0] for own in split), Counter(word for own in split for word in own)
    return {word for word in first if 5 * first[word] >= uses[word] and _participle(word)}


def from_instruction(step: str, verbs: Collection[str]) -> list[str]:
    """'peel and cut the onion' becomes 'a person is peeling and cutting the onion'."""
    words = [word for word in split_words(step) if word != "then"]
    if not words or words[0] not in verbs:
        return []
    doing = [
        _participle(word) or word if before == "and" and word in verbs else word
        for before, word in zip(["and", *words], words, strict=False)
    ]
    text = _shortened(" ".join(["a person is", *doing]))
    return [text] if _fits(text) else []

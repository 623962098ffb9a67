"""Rewrites a sentence to say less, and so to be at least as true."""

import re

# An action, and then a place or a tool that the sentence could do without.
_TAIL = re.compile(
    r"(?P<subject>(?:\w+ ){1,5}?(?:is|are)) (?P<verb>\w+ing)(?P<object>(?: \w+)*?)"
    r" (?:in|on|at|with|into|onto|from|near|beside|next|over|under|inside|by|behind|for|out) "
)
_DETERMINER = re.compile(r" (?:an?|the|his|her|their|some) ")
_OBJECT = re.compile(rf"{_DETERMINER.pattern}|(?: \w+){{2}}| \w+s$")
_MOVES = {"putting", "placing", "setting", "taking", "dropping", "laying", "adding"}
_AWAY = " from ", " out "
_INTRANSITIVE = {"cooking", "dancing", "drawing", "eating", "exercising", "painting", "reading"}
_INTRANSITIVE |= {"running", "singing", "sleeping", "stretching", "swimming", "walking", "writing"}
_CONTENTS = re.compile(r"(?<=holding )(an? (?:bottle|jar|cup|glass|box|bag|can|tube)) of \w+$")
_ADJECTIVE = re.compile(
    r"(?<=\ba )(?:red|blue|green|yellow|pink|purple|brown|gray|black|white|small|large|young"
    r"|little|smiling|blond|bearded|wooden|plastic|metal) "
    r"(?!and |[aeiou]|background|screen|sky|\w*shirt|top|light)"
)


def _without_tail(sentence: str) -> str:
    if not (found := _TAIL.match(sentence)):
        return sentence
    subject, verb, thing = found.group("subject", "verb", "object")
    if verb in _MOVES:
        is_held = _DETERMINER.match(thing) and (verb != "taking" or found[0].endswith(_AWAY))
        return f"{subject} holding{thing}" if is_held else sentence
    is_whole = _OBJECT.match(thing) or (verb in _INTRANSITIVE and not thing)
    return f"{subject} {verb}{thing}" if is_whole else sentence


def less_detailed(sentence: str) -> str:
    """'a young man is putting a cup of tea on a table' becomes 'a man is holding a cup'."""
    return _CONTENTS.sub(r"\1", _ADJECTIVE.sub("", _without_tail(sentence)))

"""What the writer is asked, and what is kept of its answer, which is untrusted text."""

import re

from engine.base.console import printable
from engine.base.events import Event

PROMPT = (
    "Briefly, what is happening? Answer in one short, plain sentence, and say only what is visible."
)
LONGEST_ANSWER = 500  # characters
_LONGEST_TEXT = 1500  # characters of speech, or of screen text, that go with the frames

_REASONING = re.compile(r"(?is).*(?:</(?:think|thinking|reasoning)>|\[/THINK]|◁/think▷)")
_UNFINISHED = re.compile(r"(?is)(?:<(?:think|thinking|reasoning)>|\[THINK]|◁think▷).*")
_MARKUP = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|</?answer>|<\|\w+\|>|<end_of_\w+>|\*\*|```\w*")
_PREAMBLE = re.compile(r"\A[^\n]{0,120}:\s*\n")  # "Here is a sentence:"
_QUOTED = re.compile(r'"([^"]*)"|“([^“”]*)”')
# Not after an initial or a title, as in "J. Smith" and "Mrs. Smith".
_SENTENCE_END = re.compile(r"(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\bMrs)[.!?](?= [A-Z])")
_REFUSAL = re.compile(
    r"(?i)(?:(?:i['’]m |i am )?sorry|i apologi[sz]e|as an ai\b[^,]*)\W+(?:but )?i\b"  # noqa: RUF001
    r"|i(?: can['’]?t| cannot| won['’]t|(?:['’]m| am) (?:unable|not able))\b"  # noqa: RUF001
)


class NoAnswer(Exception):
    """Why one question got no usable answer. The next may get one."""


def _quoted(label: str, text: str | None) -> list[str]:
    line = " ".join((text or "").replace("\n", " | ").split())
    return [f'{label}: "{line[:_LONGEST_TEXT]}"'] if line else []


def caption_request(event: Event, prompt: str | None) -> str:
    """The user's `prompt` may be a whole request, or only "in German"."""
    context = [
        *_quoted("Said meanwhile", event.speech),
        *_quoted("On the screen", event.screen_text),
    ]
    asked = [
        "Write a short caption for this part of a video. Reply with the caption alone.",
        prompt,
    ]
    return "\n".join([*context, *(filter(None, asked) if prompt else [PROMPT])])


def confirmation_request(sentence: str, prompt: str | None) -> str:
    return "\n".join(filter(None, [prompt, f'Does this show "{sentence}"? Answer yes or no.']))


def plain_text(text: str) -> str:
    """One line, with nothing that could steer a terminal or turn the text round."""
    line = " ".join(text.split())
    return " ".join(line.translate({ord(c): None for c in set(line) if printable(c) != c}).split())


def without_reasoning(answer: str) -> str:
    thought = _REASONING.match(answer)
    text = _MARKUP.sub("", _UNFINISHED.sub("", answer[thought.end() if thought else 0 :])).strip()
    return plain_text(_PREAMBLE.sub("", text))


def sentence_in(text: str, only_first: bool) -> str:
    if quoted := _QUOTED.fullmatch(text):
        text = (quoted[1] or quoted[2] or "").strip()
    if not any(each.isalnum() for each in text[:LONGEST_ANSWER]):
        raise NoAnswer("its answer is empty")
    if _REFUSAL.match(text[:LONGEST_ANSWER]):
        raise NoAnswer("it refused")
    if only_first and (end := _SENTENCE_END.search(text)):
        text = text[: end.end()]
    return text if len(text) <= LONGEST_ANSWER else text[: LONGEST_ANSWER - 1].rstrip() + "…"


def verdict_in(text: str) -> str:
    """Only its first word counts: "no" also begins "no one can tell"."""
    if word := re.match(r"(?i)\W*(?:answer\W+)?(yes\b|no(?=\W*$|[^\w\s]))", text):
        return word[1].lower()
    raise NoAnswer("it answered neither yes nor no")

"""Writes what the reader sees, and apart from it the key that says who wrote each sentence."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase

from PIL import Image, ImageDraw, ImageOps

from benchmarks.truth.vlogs import Drawn, three_frames
from engine.base import records
from engine.base.batching import batched
from engine.base.storage import atomic

MODEL = "model"  # the contender whose events are drawn
KEY, READER, MARKS = "key.json", "reader", "marks.txt"
KEY_FORMAT = 1
_PER_SHEET = 4
_WIDTH, _HEIGHT, _HEADING, _GAP = 420, 236, 30, 6  # in pixels; the first two are a frame's

_INSTRUCTIONS = f"""\
# Marking sentences

Each row of a sheet is one numbered event of a video: three frames, from early, the middle and late.
sentences.txt has each event's sentences, lettered in a random order. Look at the frames first. Then
mark each sentence by itself: all of an event's sentences may be true, or none. Open no file outside
this folder, and do not guess who wrote what.

| Mark | Give it when the sentence |
| --- | --- |
| true | Is grammatical, names the main thing or action, and says nothing that the frames \
contradict or cannot show |
| partly | Has the right subject but a wrong or invented detail, or is too vague to tell this \
event from most others |
| wrong | Has a main thing or action that is not there, or makes no sense |

Add the word "ungrammatical" after the mark of a sentence that is not grammatical. Such a sentence
is never true. Capitals and final stops were removed from all sentences, and do not count.

Write {MARKS} in this folder, with one line for every sentence: the event's number, the letter, the
mark, and the flag if it applies. Anything after a # is a comment. For example:

    1 A partly  # the cup is red, not blue
    1 B true
    2 A wrong ungrammatical
"""


@dataclass(frozen=True)
class KeyEvent:
    video: str
    start: float
    end: float
    default: bool
    confidence: float  # the model's
    sentences: dict[str, str]  # by letter
    letters: dict[str, str]  # by contender


@dataclass(frozen=True)
class Key:
    events: list[KeyEvent]  # numbered from 1


def _key_event(drawn: Drawn, said: Mapping[str, str]) -> KeyEvent:
    said = {who: " ".join(each.lower().split()).rstrip(".!? ") for who, each in said.items()}
    # The order depends on the sentences alone, so it is repeatable and says nothing of the writers.
    distinct = sorted(set(said.values()))
    random.Random(repr((drawn.span, distinct))).shuffle(distinct)
    sentences = dict(zip(ascii_uppercase, distinct, strict=False))
    letters = {who: ascii_uppercase[distinct.index(each)] for who, each in said.items()}
    confidence = drawn.event.confidence
    return KeyEvent(drawn.video.name, *drawn.span, drawn.default, confidence, sentences, letters)


def _sheet(rows: Sequence[tuple[int, Drawn]], work: Path) -> Image.Image:
    pitch = _HEADING + _HEIGHT
    sheet = Image.new("RGB", (3 * _WIDTH + 2 * _GAP, len(rows) * pitch), "white")
    for row, (number, drawn) in enumerate(rows):
        ImageDraw.Draw(sheet).text(
            (_GAP, row * pitch + 3), f"Event {number}", "black", font_size=22
        )
        for column, path in enumerate(three_frames(drawn, work)):
            frame = ImageOps.pad(Image.open(path), (_WIDTH, _HEIGHT), Image.Resampling.LANCZOS)
            sheet.paste(frame, (column * (_WIDTH + _GAP), row * pitch + _HEADING))
    return sheet


def write_sheets(
    output: Path, drawn: Sequence[Drawn], said: Mapping[str, Sequence[str]], work: Path
) -> None:
    """`said` has each contender's sentence for each event."""
    key = Key([_key_event(e, {who: said[who][at] for who in said}) for at, e in enumerate(drawn)])
    with atomic(output) as scratch:
        (reader := scratch / READER).mkdir(parents=True)
        lines = []
        for page, rows in enumerate(batched(enumerate(drawn, 1), _PER_SHEET), 1):
            _sheet(rows, work).save(reader / (name := f"sheet-{page:02d}.png"))
            for number, _ in rows:
                own = key.events[number - 1].sentences
                lines += [f"Event {number} ({name})", *(f"{number} {x}: {own[x]}" for x in own), ""]
        (reader / "sentences.txt").write_text("\n".join(lines), "utf-8")
        (reader / "instructions.md").write_text(_INSTRUCTIONS, "utf-8")
        (scratch / KEY).write_text(records.dumps(key, KEY_FORMAT), "utf-8")

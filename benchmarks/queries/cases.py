"""The queries of queries.tsv, model-written from COCO's captions and from the vlogs' frames."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_INDOORS = {"kitchen", "food", "room", "bathroom", "vlog"}
_OTHERS = 3


class Case(NamedTuple):
    split: str
    file: str
    subject: str
    present: str
    wrong: str  # with the right setting
    is_common: bool  # `present` may be true of any other file too

    def is_apart_from(self, other: "Case") -> bool:
        return self.subject != other.subject and not {self.subject, other.subject} <= _INDOORS


def read_cases(split: str) -> list[Case]:
    lines = Path(__file__).with_name("queries.tsv").read_text().splitlines()
    return [
        Case(own, file, subject, present.lstrip("*"), wrong, present.startswith("*"))
        for own, file, subject, present, wrong in (line.split("\t") for line in lines)
        if own == split
    ]


def on_other_subjects(cases: Sequence[Case], at: int) -> list[str]:
    """The queries of the next few cases that have nothing to do with this one."""
    later = (*cases[at + 1 :], *cases[:at])
    others = [each for each in later if not each.is_common and each.is_apart_from(cases[at])]
    return [query for each in others[:_OTHERS] for query in (each.present, each.wrong)]

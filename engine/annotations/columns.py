"""Recognizes columns, JSON keys and subsets by their common names."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

# Column names by priority: beside `video`, an `id` column only numbers the rows.
_VIDEO = (
    "video videoid videoname vid youtubeid ytid clip clipid clipname",
    "videofile videofilename videopath file filename filepath path",
    "image imageid imagename imagefile imagepath",
    "id name",
)
_SENTENCE = (
    "sentences",
    "sentence caption captions",
    "annotations events",
    "description descriptions text",
    "query encap tag",  # QVHighlights', VATEX's and ViTT's
)
_SUBSET = ("subset split",)
_MAYBE_SUBSET = ("set", "partition", "phase", "mode", "fold")  # if it holds a subset's usual name
_DURATION = ("videoduration videolength", "duration", "length", "seconds")
_START = ("start starttime", "begin from")
_END = ("end endtime", "stop to")
_SPAN = ("timestamps", "timestamp", "segment")
_IN_SECONDS = re.compile(r"(?<=.)(in)?(s|secs?|seconds|h*mmss)$")
_CANONICAL = {
    spelling: spellings[0]
    for spellings in (
        ("training", "train"),
        ("validation", "val", "valid", "validate", "dev"),
        ("testing", "test"),
    )
    for spelling in spellings
}


class ParseError(ValueError):
    """The caller adds the file name and line number to the message."""


class Columns(NamedTuple):
    video: int | None
    sentences: tuple[int, ...]
    subset: int | None
    maybe_subset: int | None
    duration: int | None
    start: int | None
    end: int | None
    span: int | None
    writer: int | None
    has_confidence: bool
    unread: tuple[str, ...]  # others that may hold sentences

    @property
    def describe(self) -> bool:
        return bool(self.sentences) or self.duration is not None


def canonical_subset(subset: str) -> str:
    plain = unicodedata.normalize("NFKC", subset).lower().strip(" .")
    return _CANONICAL.get(plain, plain)


def is_known_subset(subset: str) -> bool:
    return canonical_subset(subset) in _CANONICAL


def _ranked(plain: Sequence[str], ranks: Sequence[str]) -> list[int]:
    matches = ([at for at, each in enumerate(plain) if each in rank.split()] for rank in ranks)
    return next(filter(None, matches), [])


@lru_cache(256)  # a large file repeats the same keys for every sentence
def find_columns(names: tuple[str, ...]) -> Columns:
    plain = [re.sub(r"[\W_]", "", each).lower() for each in names]
    stems = [each.rstrip("0123456789") for each in plain]  # caption, caption 2, caption 3
    timed = [_IN_SECONDS.sub("", each) for each in plain]  # duration (s), start_sec

    def ambiguous(places: Sequence[int], role: str) -> ParseError:
        both = " and ".join(repr(names[at]) for at in places)
        return ParseError(f"{both} could each be the {role}; rename one")

    def one(role: str, among: Sequence[str], ranks: Sequence[str]) -> int | None:
        if len(places := _ranked(among, ranks)) > 1:
            raise ambiguous(places, role)
        return places[0] if places else None

    sentences = _ranked(stems, _SENTENCE)
    if len({stems[at] for at in sentences}) > 1:
        raise ambiguous(sentences, "sentence")
    unread = (
        names[at]
        for at, stem in enumerate(stems)
        if at not in sentences and re.search("(caption|sentence|description)(?!s?(id|n|co))", stem)
    )
    return Columns(
        one("video", plain, _VIDEO),
        tuple(sentences),
        one("subset", plain, _SUBSET),
        one("subset", plain, _MAYBE_SUBSET),
        one("duration", timed, _DURATION),
        one("start", timed, _START),
        one("end", timed, _END),
        one("times", plain, _SPAN),
        plain.index("writer") if "writer" in plain else None,
        "confidence" in plain,
        tuple(unread),
    )

"""Reads .srt and .vtt files, and tidies any subtitles into lines of speech."""

import html
import logging
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import chardet

from engine.base.errors import BadInput, EventcapError
from engine.base.storage import digest, require_file, sha256
from engine.base.text_files import read_bytes
from engine.timed_text.lines import Line, Track
from engine.timed_text.own_subtitles import MARK, is_own

_LARGEST = 64 << 20  # bytes
_WORD_TIME = re.compile(r"<[\d:]+\.\d+>")
_STYLE = re.compile(r"\{\\[^{}]*\}")
_SOUND = re.compile(
    r"(?<!\w)\[[^\[\]]*\]|^\s*\([^()]*\)\s*$|[♪♫]|^\s*>>+"
)  # or a change of speaker
_UNSEEN = str.maketrans("", "", f"{MARK}\0")
_TOUCHING = 0.1  # seconds


def _repeated(before: list[str], text: str) -> int:
    """Rolling captions show the last cue's last lines again. This is their length."""
    tails = (" ".join(before[at:]) for at in range(len(before)))
    return next((len(each) for each in tails if f"{text} ".startswith(f"{each} ")), 0)


def speech_in(cues: Track) -> list[Line]:
    """Each word once, without the sounds that are described for the deaf."""
    lines, before, until = list[Line](), list[str](), 0.0
    for cue in cues:
        rows = (_SOUND.sub("", each.translate(_UNSEEN)).split() for each in cue.text.split("\n"))
        shown = [" ".join(each) for each in rows if each]
        text = " ".join(shown)
        if new := text[_repeated(before, text) if cue.start < until + _TOUCHING else 0 :].strip():
            lines.append(Line(cue.start, cue.end, new))
        before, until = shown, cue.end
    return lines


def _text(path: Path) -> str:
    """Subtitles come in every country's code page, and are long enough to tell which."""
    data = read_bytes(path)
    try:
        text = data.decode(str(chardet.detect(data, max_bytes=len(data) + 1)["encoding"]))
    except (LookupError, UnicodeError) as error:
        raise BadInput(f"{path}: not text in a known encoding; save it as UTF-8") from error
    return re.sub("\r\n?", "\n", text).replace("\ufeff", "")


def _cues(path: Path) -> list[Line]:
    from pysubs2 import SSAFile

    require_file(path)
    if path.stat().st_size > _LARGEST:
        raise BadInput(f"{path}: too large to be subtitles")
    # pysubs2 would take a backslash for one of its own codes.
    text = _STYLE.sub("", _WORD_TIME.sub("", _text(path))).replace("\\", "&#92;")
    is_vtt = text.lstrip().startswith("WEBVTT")
    cues = []
    for each in SSAFile.from_string(text, "vtt" if is_vtt else "srt"):
        # pysubs2 leaves WebVTT's comments, and the next cue's name, after an empty line.
        words = re.split(r"\\N\s*\\N", each.text)[0] if is_vtt else each.text
        words = html.unescape(_STYLE.sub("", words).replace(r"\N", "\n")).strip()
        if words and each.end > each.start:
            cues.append(Line(each.start / 1000, each.end / 1000, words))
    if not cues and text.strip() not in ("", "WEBVTT"):
        raise BadInput(f"{path}: it has no cue with times such as 00:01:02,500 --> 00:01:04,000")
    return sorted(cues, key=lambda each: each.start)


def _has_receipt(path: Path) -> bool:
    """An output folder keeps one for each file that was written there."""
    content = None
    for folder in path.parents:
        if (receipts := folder / ".eventcap" / "written").is_dir():
            content = content or sha256(path)
            if (receipts / digest(str(path.relative_to(folder))[:-4], content)).exists():
                return True
    return False


def _duration(video: Path) -> float:
    from engine.timed_text.header import header_duration

    with suppress(BadInput, OSError), video.open("rb") as file:
        return header_duration(file, video)
    return 0.0


def others_cues(path: Path, video: Path, vocabulary: Collection[str]) -> list[Line]:
    """None if eventcap wrote it."""
    if path.is_file() and (not path.stat().st_size or _has_receipt(path)):
        return []
    cues = _cues(path)
    return [] if is_own(cues, vocabulary, lambda: _duration(video)) else cues


def read_sidecars(
    paths: list[str], video: Path, vocabulary: Collection[str], quietly: bool = False
) -> list[Track]:
    """Nobody asked for these files, so a bad one does not stop the video."""
    tracks: list[Track] = []
    for path in paths:
        try:
            track = speech_in(others_cues(Path(path), video, vocabulary))
            if track and track not in tracks:
                tracks.append(track)
        except (EventcapError, OSError) as error:
            if not quietly:
                logging.getLogger("eventcap").warning("leaving out the subtitles in %s", str(error))
    return tracks

"""Keeps the writer's sentences, so that none is asked for twice.

    answers/WRITER/CONTENT.jsonl

WRITER is a digest of the endpoint's host and model, and CONTENT the video's content hash. Each
line is one answer, under a digest of the event's times, its number of frames and the request's
words.
"""

import logging
import threading
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path

from engine.base.errors import EventcapError
from engine.base.json_lines import JsonLines

FORMAT = 1
FOLDER = "answers"
_MOST_REMEMBERED = 10_000


def read_answers(path: Path) -> dict[str, str]:
    """A line that is damaged, or from a later release, is asked for again."""
    found = {}
    for line in JsonLines(path).read_new()[0]:
        match line:
            case {"format": 1, "key": str(key), "sentence": str(sentence)}:
                found[key] = sentence
    return found


class KeptAnswers:
    """One video's. They are read from all the files, and added to the first."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._log, self._lock = JsonLines(files[0]), threading.Lock()
        self._known = {key: own for each in files for key, own in read_answers(each).items()}

    def get(self, key: str) -> str | None:
        return self._known.get(key)

    def add(self, key: str, sentence: str) -> None:
        try:
            with self._lock:
                self._log.append({"format": FORMAT, "key": key, "sentence": sentence})
        except EventcapError as error:  # that must not cost the answer itself
            logging.getLogger("eventcap").warning("%s, so answers are not kept", str(error))


class RememberedAnswers:
    """For videos that are no files, such as a server's uploads. Nothing of them stays on disk."""

    def __init__(self) -> None:
        self._known, self._lock = OrderedDict[str, str](), threading.Lock()

    def get(self, key: str) -> str | None:
        return self._known.get(key)

    def add(self, key: str, sentence: str) -> None:
        with self._lock:
            self._known[key] = sentence
            if len(self._known) > _MOST_REMEMBERED:
                self._known.popitem(last=False)

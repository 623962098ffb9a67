"""Terminal output: progress bars, deferred log lines, and escaping of users' text."""

import logging
import sys
import unicodedata
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

T = TypeVar("T")


def progress_bar(
    items: Iterable[T], label: str, unit: str, total: int | None = None
) -> Iterable[T]:
    """Shown on a terminal when the `eventcap` logger is at INFO, as the commands set it."""
    if not (logging.getLogger("eventcap").isEnabledFor(logging.INFO) and sys.stderr.isatty()):
        return items
    from tqdm import tqdm

    return tqdm(
        items, desc=label, unit=unit, total=total, delay=0.5, leave=False, dynamic_ncols=True
    )


def clear_of_bars() -> AbstractContextManager[None]:
    """Takes any bars off the terminal while something else is printed."""
    tqdm = sys.modules.get("tqdm")
    return tqdm.tqdm.external_write_mode() if tqdm else nullcontext()


class DeferredLog:
    """Logs each note once, when work begins, so that a refused input prints only its error."""

    def __init__(self) -> None:
        self._said: dict[str, bool] = {}

    def add(self, note: str) -> None:
        self._said.setdefault(note, False)

    def flush(self) -> None:
        for note in [each for each, said in list(self._said.items()) if not said]:
            self._said[note] = True
            logging.getLogger("eventcap").info("%s", note)


def _is_text(character: str) -> bool:
    # Python counts neither wide and narrow spaces, as in the names of macOS's screen recordings,
    # nor the joiners that Persian and emoji are spelt with.
    return (
        character.isprintable()
        or unicodedata.category(character) == "Zs"
        or character in "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"
    )


def printable(text: str) -> str:
    """Escapes what would break a line or steer a terminal, such as a newline in a file name."""
    return "".join(each if _is_text(each) else ascii(each)[1:-1] for each in text)

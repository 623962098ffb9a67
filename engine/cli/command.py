"""Runs a command. Anything that a user can fix gives one line and status 2."""

import argparse
import errno
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import NoReturn, TextIO

from engine.base.console import clear_of_bars, printable
from engine.base.errors import EventcapError
from engine.base.watch import Watch, use_watch

_TRAIN_EXTRA = {
    "torch",
    "filelock",
    "onnxscript",
    "lemminflect",
    "pycocoevalcap",
    "transformers",
    "h5py",
    "tensorboard",
    "sklearn",
    "scipy",
    "tokenizers",
}
_MOST_NOTES = 10_000


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str | None, add_help: bool = True) -> None:
        # No abbreviations: a later flag could make one ambiguous, and break a script.
        super().__init__(prog=prog, description=description, add_help=add_help, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        message = re.sub(r"\w+://.*", "URL", message, flags=re.DOTALL)  # it may hold a password
        raise EventcapError(f"{message} (see {self.prog} --help)")


class _Notes(logging.Handler):
    """Prints each distinct message once, though several workers or passes may log it."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        label = "warning: " if record.levelno == logging.WARNING else ""
        line = f"eventcap: {label}{printable(record.getMessage())}"
        if line not in self._said:
            if len(self._said) == _MOST_NOTES:  # a server or a stream may run for months
                self._said.clear()
            self._said.add(line)
            with suppress(OSError), clear_of_bars():  # a lost note must not cost the results
                print(line, file=sys.stderr)


def _drop_if_unwritable(stream: TextIO) -> None:
    """Otherwise Python would flush the broken stream again at exit, and fail."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _interrupted(error: BaseException | None) -> bool:
    """Libraries that are imported late wrap a Ctrl-C in errors of their own."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None


def _user_message(error: Exception) -> str | None:
    """The message to print, or None for a bug, which should show its traceback."""
    if isinstance(error, ModuleNotFoundError) and error.name in _TRAIN_EXTRA:
        return f"this needs {error.name}; install eventcap with its [train] extra"
    if isinstance(error, OSError) and error.errno == errno.EBADF:
        return "stdout is closed, so the results have nowhere to go"
    return str(error) if isinstance(error, EventcapError | OSError) else None


@contextmanager
def _timed() -> Iterator[None]:
    watch, started = Watch(), time.perf_counter()

    def tell() -> None:
        spent, total = watch.timings, time.perf_counter() - started
        spent |= {"other": max(total - sum(spent.values()), 0), "total": total}
        line = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in spent.items())
        logging.getLogger("eventcap").info("timings: %s", line)

    try:
        with use_watch(watch):
            yield
    except KeyboardInterrupt:  # which is how a live video ends
        tell()
        raise
    tell()


def run_command(
    parser: Parser, command: Callable[[argparse.Namespace], int | None], argv: Sequence[str] | None
) -> int:
    log, notes = logging.getLogger("eventcap"), _Notes()
    level = log.level
    log.addHandler(notes)
    log.setLevel(logging.INFO)
    try:
        argv = sys.argv[1:] if argv is None else argv
        # Intermixed parsing lets flags stand between inputs, but in Python 3.11 it loses "--".
        parse = parser.parse_args if "--" in argv else parser.parse_intermixed_args
        arguments = parse(argv)
        with _timed() if getattr(arguments, "timings", False) else nullcontext():
            status = command(arguments) or 0
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        return 141
    except Exception as error:
        if _interrupted(error):
            return 130
        if (line := _user_message(error)) is None:
            raise
        log.error("error: %s", line)
        return 2
    finally:
        _drop_if_unwritable(sys.stdout)
        _drop_if_unwritable(sys.stderr)
        log.removeHandler(notes)
        log.setLevel(level)

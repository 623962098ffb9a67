"""Starts a command. It imports nothing slow itself, so that Ctrl-C is quiet from the first."""

import gc
import importlib
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from types import ModuleType


def _stand_in_for_closed_streams() -> None:
    """Otherwise the next opened file would take the stream's descriptor, and get its output."""
    # Reading stdin finds nothing, and writing to stdout fails, as it must.
    for name, access, mode in (
        ("stdin", os.O_RDONLY, "r"),
        ("stdout", os.O_RDONLY, "w"),
        ("stderr", os.O_WRONLY, "w"),
    ):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode))


def _restart_in_utf8() -> None:
    """In an ASCII locale, Python garbles every accent in a file name or an argument.

    Its UTF-8 mode mends them all at once, and can only be chosen as it starts.
    """
    os.environ["PYTHONUTF8"] = "1"  # for workers
    os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def imported(module: str) -> ModuleType:
    """A KeyboardInterrupt inside a compiled module's import comes out as some other error."""
    usual = signal.getsignal(signal.SIGINT)
    if usual != signal.default_int_handler or threading.current_thread() != threading.main_thread():
        return importlib.import_module(module)
    signal.signal(signal.SIGINT, lambda *_: os._exit(130))  # there is nothing to clean up yet
    try:
        return importlib.import_module(module)
    finally:
        signal.signal(signal.SIGINT, usual)


@contextmanager
def _without_gc() -> Iterator[None]:
    """What imports create lives until exit, so the garbage collector need never scan it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _exit_if_receiving(status: int) -> None:
    """Nothing can interrupt a thread that waits in FFmpeg for a silent camera. It keeps calling
    back into Python, and would crash an interpreter that was shutting down."""
    if any(thread.name == "receiver" for thread in threading.enumerate()):
        with suppress(OSError, ValueError):
            sys.stdout.flush()
        os._exit(status)


def launch(module: str, argv: Sequence[str] | None = None, prog: str | None = None) -> int:
    """Calls the module's `main(argv, prog)`."""
    prog = prog or "python -m " + module.replace(".cli.", ".").removesuffix(".__main__")
    is_own_process = argv is None or list(argv) == sys.argv[2:]
    if sys.getfilesystemencoding() == "ascii" and is_own_process and sys.flags.utf8_mode == 0:
        _restart_in_utf8()
    try:
        _stand_in_for_closed_streams()
        with _without_gc() if is_own_process else nullcontext():
            command = imported(module)
        status = int(command.main(argv, prog))
    except KeyboardInterrupt:
        status = 130
    if is_own_process:
        _exit_if_receiving(status)
    return status

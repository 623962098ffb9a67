"""Loaded by every Python process of a test's command, Ray's included. See tests/support/jobs.py."""

import json
import os
import signal
import sys

_FOLDER = os.environ["TEST_HOOK_FOLDER"]
_FAULTS = json.loads(os.environ["TEST_HOOK_FAULTS"])
_LOOPBACK = {"127.0.0.1", "::1", "localhost", "", None}


def _note(name, text):
    with open(os.path.join(_FOLDER, name), "a+") as file:
        file.write(f"{text}\n")
        file.seek(0)
        return file.read().splitlines().count(text)


def _is_reading():
    """Not when a file is opened only to see whether it has changed."""
    frame = sys._getframe()
    while frame and not frame.f_code.co_filename.endswith("fingerprints.py"):
        frame = frame.f_back
    return frame is None


def _hook(event, arguments):
    if event == "open" and str(arguments[0]).endswith((".mp4", ".npy")) and _is_reading():
        name = os.path.basename(arguments[0])
        count = _note("read", name)
        if name in _FAULTS and count <= _FAULTS[name][1]:
            os.kill(os.getpid(), signal.Signals[_FAULTS[name][0]])
    elif event == "subprocess.Popen":
        _note("started", " ".join(map(str, arguments[1])))
    elif event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
        address = arguments if event == "socket.getaddrinfo" else arguments[1]
        if isinstance(address, tuple) and address[0] not in _LOOPBACK:
            _note("outside", str(address[0]))
            raise OSError("tests stay on this machine")


if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # inherited, if pytest is a background job
    signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(_hook)

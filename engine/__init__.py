"""Runs eventcap models. The names here and the commands are public; all else is private."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# ONNX Runtime's wheels would otherwise report to Microsoft. It must be set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from engine.base.errors import Cancelled, EventcapError

if TYPE_CHECKING:
    from engine.base.events import Box, Event, Hit, RegionEvent
    from engine.base.live_events import Alert, LiveEvent
    from engine.base.options import SearchOptions
    from engine.base.watch import Watch
    from engine.captioner import Captioner
    from engine.media.pictures.frames import Frames
    from engine.session.api import Session

__version__ = "0.2.0"
__all__ = [
    "Alert",
    "Box",
    "Cancelled",
    "Captioner",
    "Event",
    "EventcapError",
    "Frames",
    "Hit",
    "LiveEvent",
    "RegionEvent",
    "SearchOptions",
    "Session",
    "Watch",
]
# Imported on first use, so that a command is ready for Ctrl-C before anything slow loads.
_MODULES = {
    "Alert": "base.live_events",
    "Captioner": "captioner",
    "Frames": "media.pictures.frames",
    "LiveEvent": "base.live_events",
    "SearchOptions": "base.options",
    "Session": "session.api",
    "Watch": "base.watch",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'engine' has no attribute {name!r}")
    return getattr(import_module(f"engine.{_MODULES.get(name, 'base.events')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

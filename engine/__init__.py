"""Runs eventcap models. The names here and the commands are public; all else is private."""

import os

# ONNX Runtime's wheels would otherwise report to Microsoft. It must be set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from engine.captioner import Captioner
from engine.clip import Box, Event, RegionEvent
from engine.errors import EventcapError
from engine.options import SearchOptions

__all__ = ["Box", "Captioner", "Event", "EventcapError", "RegionEvent", "SearchOptions"]

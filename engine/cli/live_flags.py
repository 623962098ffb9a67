"""The flags for live video, which `run` and `locate` share."""

import argparse
import os
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from engine.base.errors import EventcapError


class Named(NamedTuple):
    flag: str
    place: str


def add_live_flags(parser: argparse.ArgumentParser, alerts: bool = False) -> None:
    title = "alerts on live video" if alerts else "live video"
    add = parser.add_argument_group(f"{title} (the INPUT - is stdin)").add_argument
    for flag, metavar, meaning in (
        ("--stream", "URL", "follow a stream: rtsp, http (HLS too), rtmp, udp...; repeatable"),
        ("--camera", "DEVICE", "follow a camera, such as 0 or /dev/video0; repeatable"),
    ):
        named = partial(Named, flag)
        add(flag, dest="sources", action="append", type=named, metavar=metavar, help=meaning)
    add("--name", action="append", help="what to call each stream or camera, in their order")
    if alerts:
        parser.set_defaults(live=None)
        add("--thumbnails", type=Path, metavar="DIR", help="save a picture for each alert here")
    else:
        parser.set_defaults(thumbnails=None)
        add(
            "--live",
            action=argparse.BooleanOptionalAction,
            help="follow stdin likewise (default: if it comes no faster than it plays)",
        )
    add(
        "--webhook",
        action="append",
        metavar="URL",
        help=f"also post each {'alert' if alerts else 'event'} there, as JSON; repeatable",
    )
    add(
        "--reconnect",
        type=float,
        metavar="SECONDS",
        help="how long to try for a lost stream or camera (default: 60; inf never gives up)",
    )
    add(
        "--insecure",
        action="store_true",
        help="accept a stream's TLS certificate unchecked, such as a camera's self-signed one",
    )


def refuse_urls(inputs: Iterable[str]) -> None:
    """Without quoting one, since it may hold a password."""
    if any(re.match(r"\s*\w+://", each) and not os.path.exists(each) for each in inputs):
        raise EventcapError("an INPUT is a local file; to open a URL, give --stream URL")


def is_live(arguments: argparse.Namespace) -> bool:
    """Whether it reads a pipe, a stream or a camera. Refuses flags that need one."""
    named = arguments.sources or []
    live = bool(named or arguments.live) or "-" in arguments.inputs
    for flag in ("reconnect", "name"):
        if getattr(arguments, flag) is not None and not named:
            raise EventcapError(f"--{flag} needs --stream or --camera")
    if arguments.insecure and all(each.flag != "--stream" for each in named):
        raise EventcapError("--insecure needs --stream")
    for flag in ("webhook", "thumbnails"):
        if getattr(arguments, flag) and (not live or arguments.live is False):
            raise EventcapError(f"--{flag} needs live video: --stream, --camera or -")
    return live

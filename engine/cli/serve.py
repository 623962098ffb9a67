"""Captions uploads and searches a library over HTTP, and serves a page for both."""

import argparse
import ipaddress
import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack

from engine.base.errors import Unavailable
from engine.cli import choices, flags
from engine.cli.command import Parser, run_command
from engine.kinds.registry import open_model
from engine.server.settings import TOKEN_VARIABLE, Settings

_LIMITS = {
    "max_megabytes": (float, "of an upload"),
    "max_seconds": (float, "of video in an upload"),
    "concurrency": (int, "requests at work at once"),
    "queue": (int, "more that may wait"),
}


def _serve(arguments: argparse.Namespace) -> None:
    try:
        from engine.server.app import create_app
        from engine.server.listener import listen, serve
    except ModuleNotFoundError as error:
        raise Unavailable(
            f"the server needs {error.name}; install eventcap with its [serve] extra"
        ) from error
    settings = Settings(
        token=arguments.token,
        hosts=(arguments.host, *arguments.allow_host),
        cache=arguments.cache,
        keep_megabytes=arguments.keep_megabytes,
        **{name: getattr(arguments, name) for name in _LIMITS},
    )
    with listen(arguments.host, arguments.port) as listener, ExitStack() as stack:
        captioner = choices.captioner_factory(arguments, open_model(arguments.model))()
        if not (settings.token or ipaddress.ip_address(listener.getsockname()[0]).is_loopback):
            logging.getLogger("eventcap").warning(
                "anyone who can reach this port may use the server; see --token"
            )
        serve(create_app(captioner, settings, stack), listener, settings.patience)


def main(argv: Sequence[str] | None, prog: str) -> int:
    parser, usual = Parser(prog, __doc__), Settings()
    parser.set_defaults(gpus_per_worker=None)
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add("--port", type=int, default=8000, help="default: %(default)s; 0 takes a free one")
    add(
        "--token",
        default=os.environ.get(TOKEN_VARIABLE),
        help=f"that clients must send (default: ${TOKEN_VARIABLE}, which ps does not show)",
    )
    add(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="a name that browsers reach it by, as behind a proxy",
    )
    add = parser.add_argument_group("library").add_argument
    add("--cache", metavar="DIR", help="serve the videos in this feature cache")
    add(
        "--keep-megabytes",
        type=float,
        default=0,
        metavar="N",
        help="let clients keep uploads there, up to N MB with their features (default: none)",
    )
    add = parser.add_argument_group("limits").add_argument
    for name, (kind, meaning) in _LIMITS.items():
        flag, meaning = f"--{name.replace('_', '-')}", f"{meaning} (default: %(default)s)"
        add(flag, type=kind, default=getattr(usual, name), metavar="N", help=meaning)
    flags.add_text_flags(parser)
    flags.add_writer_flags(parser)
    flags.add_model_flags(parser)
    return run_command(parser, _serve, argv)

"""The same application under Ray Serve: `serve run engine.server.ray:build replicas=4`."""

import os
from contextlib import ExitStack
from dataclasses import fields
from typing import Any

from fastapi import FastAPI
from pydantic import TypeAdapter
from ray import serve

from engine.base.errors import EventcapError
from engine.captioner import Captioner
from engine.server.app import create_app
from engine.server.settings import TOKEN_VARIABLE, Settings

_MODEL = ("model", "backbone", "detector", "engine", "precision", "effort", "language")
_WRITER = {
    "writer": str,
    "writer_model": str,
    "prompt": str,
    "writer_frames": int,
    "writer_requests": int,
    "writer_timeout": float,
}
_TEXT = ("speech", "screen_text")  # each true, or a model
_SWITCHES = {"true": True, "1": True, "false": False, "0": False}
_SERVER = tuple(each.name for each in fields(Settings) if each.name != "secret")
_PLACING = ("replicas", "threads", "gpus")


@serve.ingress()
class Replica:
    def __init__(self, model: dict[str, Any], settings: Settings) -> None:
        self._stack, self._settings = ExitStack(), settings
        self._captioner = Captioner(**model, cache=settings.cache)

    def __serve_build_asgi_app__(self) -> FastAPI:
        return create_app(self._captioner, self._settings, self._stack)

    def __del__(self) -> None:
        self._stack.close()


def build(arguments: dict[str, Any]) -> Any:
    """`threads` and `gpus` are each replica's. Ray places the replicas and shares out requests."""
    known = (*_PLACING, *_MODEL, *_WRITER, *_TEXT, *_SERVER)
    if unknown := [name for name in arguments if name not in known]:
        raise EventcapError(f"no argument is called {unknown[0]}; there are {', '.join(known)}")
    given = {name: arguments[name] for name in _SERVER if name in arguments}
    if isinstance(given.get("hosts"), str):
        given["hosts"] = given["hosts"].split(",")
    if given.get("cache"):  # a replica has another working folder
        given["cache"] = os.path.abspath(given["cache"])
    settings = TypeAdapter(Settings).validate_python(
        {"token": os.environ.get(TOKEN_VARIABLE)} | given
    )
    if settings.keep_megabytes:  # one process must see all uploads, to hold them to the quota
        raise EventcapError("replicas only read a library; keep uploads in it with engine.serve")
    threads, gpus = int(arguments.get("threads", 1)), float(arguments.get("gpus", 0))
    model = {name: arguments[name] for name in _MODEL if name in arguments}
    model |= {name: kind(arguments[name]) for name, kind in _WRITER.items() if name in arguments}
    choices = {name: str(arguments[name]) for name in _TEXT if arguments.get(name)}
    model |= {name: _SWITCHES.get(own.lower(), own) for name, own in choices.items()}
    # Left to itself, a replica would take a GPU that Ray has not given it.
    model |= {"threads": threads, "device": "cuda" if gpus else "cpu"}
    deployment = serve.deployment(
        Replica,
        name="eventcap",
        num_replicas=int(arguments.get("replicas", 1)),
        ray_actor_options={"num_cpus": threads, "num_gpus": gpus},
        max_ongoing_requests=settings.concurrency,
        max_queued_requests=max(settings.queue, 1),
        graceful_shutdown_timeout_s=settings.max_seconds,
    )
    return deployment.bind(model, settings)

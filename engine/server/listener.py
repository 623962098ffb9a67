"""Serves on this machine, under uvicorn."""

import asyncio
import logging
import signal
import socket
from typing import Any, cast

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from engine.base.errors import EventcapError, first_line
from engine.base.options import check_count
from engine.server.admission import HAS_LEFT, IS_DOWNLOAD

_UNREAD_PATIENCES = 4  # for a client that reads nothing


def listen(host: str, port: int) -> socket.socket:
    check_count("--port", port, 0, 65535)
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        raise EventcapError(f"cannot listen on {host}, port {port}: {first_line(error)}") from error
    # asyncio sets this only on sockets of its own making. Without it an answer can wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _protocol(patience: float) -> type[H11Protocol]:
    class Protocol(H11Protocol):
        """h11, because httptools drops the body of a request that offers `Upgrade: h2c`.

        uvicorn has no timeout for a request's headers, or for a client that stops reading.
        """

        _timer: asyncio.TimerHandle | None = None

        def _expect_headers(self) -> None:
            if self._timer:
                self._timer.cancel()
            self._timer = self.loop.call_later(patience, self._close_if_idle)

        def _close_if_idle(self) -> None:
            if self.cycle is None or self.cycle.response_complete:
                self.transport.close()

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._expect_headers()
            if option := getattr(socket, "TCP_USER_TIMEOUT", None):  # Linux only
                own = transport.get_extra_info("socket")
                own.setsockopt(
                    socket.IPPROTO_TCP, option, round(1000 * _UNREAD_PATIENCES * patience)
                )

        def on_response_complete(self) -> None:
            self._expect_headers()
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            if self._timer:
                self._timer.cancel()
            if self.cycle:
                cast(dict[str, Any], self.cycle.scope)[HAS_LEFT] = True
            super().connection_lost(exc)

        def shutdown(self) -> None:
            """A paused player would keep the server for ever. A download resumes by its Range."""
            if self.cycle and not self.cycle.response_complete and IS_DOWNLOAD in self.cycle.scope:
                self.transport.abort()
            else:
                super().shutdown()

        def _unsupported_upgrade_warning(self) -> None:
            """To decline an upgrade is no fault."""

    return Protocol


def http_server(app: FastAPI, patience: float) -> uvicorn.Server:
    quiet: dict[str, Any] = {"log_level": "warning", "access_log": False, "server_header": False}
    return uvicorn.Server(
        uvicorn.Config(app, http=_protocol(patience), ws="none", lifespan="off", **quiet)
    )


def serve(app: FastAPI, listener: socket.socket, patience: float) -> None:
    """Until SIGTERM or Ctrl-C, and then until what was accepted is answered."""
    server = http_server(app, patience)
    # uvicorn sends the signal again when it is done, and an orderly end should have status 0.
    signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
    host, port = listener.getsockname()[:2]
    logging.getLogger("eventcap").info(
        "listening on http://%s:%d", f"[{host}]" if ":" in host else host, port
    )
    server.run([listener])

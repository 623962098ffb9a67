"""Runs a handler on a thread, and streams its output until the client disconnects."""

import asyncio
import logging
from concurrent.futures import Executor, Future
from typing import IO

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from engine.base.errors import BadInput, EventcapError, InvalidArgument, OutOfMemory
from engine.server.handler import Handler
from engine.server.metrics import Metrics
from engine.server.settings import HttpError


def as_http_error(error: BaseException) -> HttpError:
    if isinstance(error, HttpError):
        return error
    if isinstance(error, BadInput | InvalidArgument):
        return HttpError(422 if isinstance(error, BadInput) else 400, str(error))
    logging.getLogger("uvicorn.error").error("a request failed", exc_info=error)
    if isinstance(error, EventcapError):
        return HttpError(503 if isinstance(error, OutOfMemory) else 500, str(error))
    return HttpError(500, "the server failed at this request; its log says why")


class HandlerResponse(Response):
    """Delays the status until the first chunk, so that even a stream can reject a bad upload."""

    def __init__(self, work: Handler, file: IO[bytes], pool: Executor, metrics: Metrics) -> None:
        super().__init__()
        self._work, self._file, self._pool, self._metrics = work, file, pool, metrics
        self._begun = False

    async def _send(self, send: Send, text: str, more: bool) -> None:
        body = text.encode("utf-8", "backslashreplace")
        if not self._begun:
            length = [] if more else [(b"content-length", b"%d" % len(body))]
            self._begun, headers = True, self._work.headers() + length
            await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body, "more_body": more})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        loop, pieces, work = asyncio.get_running_loop(), asyncio.Queue[str | None](), self._work

        def put(piece: str | None) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(pieces.put_nowait, piece)

        def finished(_: Future[str]) -> None:
            self._file.close()
            put(None)

        def stop(_: object = None) -> None:
            work.watch.cancel()
            future.cancel()

        async def until_it_leaves() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            stop()

        future = self._pool.submit(work, self._file, put)
        future.add_done_callback(finished)
        leaving = loop.create_task(until_it_leaves())
        try:
            # Its place in the queue is held until the work has really stopped.
            while (piece := await pieces.get()) is not None:
                if not leaving.done():
                    await self._send(send, piece, more=True)
            if leaving.done():
                raise ClientDisconnect
        finally:
            leaving.cancel()
            stop()
            self._metrics.spent(work.watch)
        if (error := future.exception()) is None:
            await self._send(send, future.result(), more=False)
        elif not self._begun:
            raise as_http_error(error)
        elif last := work.error_chunk(str(as_http_error(error))):
            await self._send(send, last, more=False)
        # Otherwise the connection closes with the response incomplete, which clients report.

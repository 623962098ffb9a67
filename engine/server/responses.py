"""Runs a request's work on a thread, until it is done or the client disconnects."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import IO

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from engine.base.watch import Watch, use_watch
from engine.server.disclosure import Disclosure
from engine.server.handler import Handler
from engine.server.metrics import Metrics


async def _until_it_leaves(receive: Receive, then: Callable[[], None]) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    then()


async def on_thread(
    request: Request,
    pool: Executor,
    work: Callable[[], Response],
    told: Disclosure,
    metrics: Metrics,
) -> Response:
    """For an answer that is made whole."""
    watch = Watch()

    def run() -> Response:
        with use_watch(watch), told.collecting():
            return work()

    def stop() -> None:
        watch.cancel()
        future.cancel()

    future = pool.submit(run)
    leaving = asyncio.create_task(_until_it_leaves(request.receive, stop))
    try:
        await asyncio.wait([done := asyncio.wrap_future(future)])
        error = None if done.cancelled() else done.exception()
        if leaving.done():
            raise leaving.exception() or ClientDisconnect()
    finally:
        leaving.cancel()
        stop()
        metrics.spent(watch)
    if error:
        raise told.refusal(error)
    done.result().raw_headers += told.headers()
    return done.result()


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

        def stop() -> None:
            work.watch.cancel()
            future.cancel()

        future = self._pool.submit(work, self._file, put)
        future.add_done_callback(finished)
        leaving = loop.create_task(_until_it_leaves(receive, stop))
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
            raise work.told.refusal(error)
        elif last := work.error_chunk(str(work.told.refusal(error))):
            await self._send(send, last, more=False)
        # Otherwise the connection closes with the response incomplete, which clients report.

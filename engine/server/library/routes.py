"""The library's routes."""

import asyncio
import io
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response

from engine.captioner import Captioner
from engine.server import schemas
from engine.server.disclosure import Disclosure
from engine.server.fields import (
    Fields,
    Given,
    Listing,
    Moment,
    Search,
    Shown,
    Stretch,
    as_form,
    as_query,
    parsed,
)
from engine.server.forms import HOW, name_of, read_form
from engine.server.handler import Handler
from engine.server.library.questions import LibraryHandler
from engine.server.library.service import Library
from engine.server.metrics import Metrics
from engine.server.responses import HandlerResponse, on_thread
from engine.server.settings import HttpError, Settings
from engine.server.uploads import Uploads

_QUICK_THREADS = 4

Endpoint = Callable[[Request], Awaitable[Response]]


def _add_route(
    app: FastAPI,
    route: str,
    name: str,
    endpoint: Endpoint,
    summary: str,
    responses: Mapping[Any, dict[str, Any]],
    extra: dict[str, Any] | None = None,
) -> None:
    (method, path), extra = route.split(), extra or {}
    if "{id}" in path:
        id_ = {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
        extra = extra | {"parameters": [id_, *extra.get("parameters", ())]}
    app.add_api_route(
        path,
        endpoint,
        methods=[method],
        name=name,
        summary=summary,
        status_code=min(responses),
        response_class=Response,  # or FastAPI would say that each may answer with any JSON
        responses=dict(responses),
        openapi_extra=extra,
    )


class LibraryRoutes:
    """Searches and thumbnails have threads of their own, so neither waits behind uploads."""

    def __init__(
        self,
        captioner: Captioner,
        settings: Settings,
        uploads: Uploads,
        pool: Executor,
        metrics: Metrics,
        stack: ExitStack,
    ) -> None:
        self._captioner, self._uploads, self._metrics = captioner, uploads, metrics
        self._served = (
            None if settings.cache is None else Library(captioner, settings, uploads, stack)
        )
        self._slow, self._quick = pool, ThreadPoolExecutor(_QUICK_THREADS, "library")
        self._pictures = ThreadPoolExecutor(_QUICK_THREADS, "pictures")

    @property
    def _library(self) -> Library:
        if self._served is None:
            raise HttpError(404, "this server has no library; see its --cache")
        return self._served

    def handler(self, fields: Fields, sse: bool) -> Handler:
        return LibraryHandler(self._captioner, self._uploads, fields, self._library.catalog, sse)

    def _simple(
        self, pool: Executor, method: Callable[..., Response], kind: type[Given]
    ) -> Endpoint:
        """`method` takes the id, if its path has one, and the query's fields, if there are any."""

        async def answer(request: Request) -> Response:
            library, fields = self._library, parsed(kind, request.query_params.multi_items())
            given = [*request.path_params.values(), *[fields] * bool(kind.model_fields)]
            work = partial(method, library, *given)
            return await on_thread(request, pool, work, Disclosure(), self._metrics)

        return answer

    async def _search(self, request: Request) -> Response:
        library = self._library
        upload, given = await read_form(request, "picture", "file")
        with upload.file if upload else nullcontext():
            fields = parsed(Search, given)
            picture = (upload.file, name_of(upload)) if upload else None
            if not (fields.sentence or picture):
                raise HttpError(400, "give a sentence, or a picture as in curl -F picture=@a.jpg")
            pool = self._slow if fields.format == "html" else self._quick
            told = Disclosure(picture[1] if picture else "", fields.sentence)
            work = partial(library.search, fields, picture)
            return await on_thread(request, pool, work, told, self._metrics)

    async def _add(self, request: Request) -> Response:
        library, length = self._library, request.headers.get("content-length", "")
        await asyncio.to_thread(
            library.keeper.check_early, int(length) if length.isdecimal() else 0
        )
        upload, given = await read_form(request, "file")
        if upload is None:
            raise HttpError(400, HOW)
        with upload.file:
            parsed(Given, given)
            work, told = (
                partial(library.add, upload.file, name_of(upload)),
                Disclosure(name_of(upload)),
            )
            return await on_thread(request, self._slow, work, told, self._metrics)

    async def _events(self, request: Request) -> Response:
        shown = parsed(Shown, request.query_params.multi_items())
        fields = Fields(format=shown.format, video=request.path_params["id"])
        return HandlerResponse(self.handler(fields, False), io.BytesIO(), self._slow, self._metrics)

    def add_to(self, app: FastAPI) -> None:
        refusals, video = schemas.work_refusals, {"model": schemas.Video}
        of_upload = 408, 413, 415, 422, 507
        _add_route(
            app,
            "POST /v1/search",
            "search",
            self._search,
            "Find a sentence or a picture in every video. Subtitles and chapters come as a ZIP",
            schemas.events("The hits", schemas.ZIP) | refusals(409, *of_upload),
            as_form(Search, "picture", "An image, to find what looks like it"),
        )
        _add_route(
            app,
            "GET /v1/videos",
            "list_videos",
            self._simple(self._quick, Library.listing, Listing),
            "List the library",
            {200: {"model": schemas.Videos, "description": "A page of it"}} | refusals(),
            as_query(Listing),
        )
        _add_route(
            app,
            "POST /v1/videos",
            "add_video",
            self._add,
            "Keep an upload in the library, and caption it in the background",
            {202: video | {"description": "It is safely stored"}} | refusals(*of_upload),
            as_form(Given, "file", "A video", required=True),
        )
        _add_route(
            app,
            "GET /v1/videos/{id}",
            "get_video",
            self._simple(self._quick, Library.video, Given),
            "A video's status",
            {200: video | {"description": "The video"}} | refusals(),
        )
        _add_route(
            app,
            "DELETE /v1/videos/{id}",
            "delete_video",
            self._simple(self._quick, Library.delete, Given),
            "Delete an upload, with its features, text and events",
            {204: {"description": "It is gone"}} | refusals(),
        )
        _add_route(
            app,
            "GET /v1/videos/{id}/events",
            "get_events",
            self._events,
            "A video's events",
            schemas.events("The events") | refusals(409, 422, 502),
            as_query(Shown),
        )
        jpeg = {200: {"description": "A JPEG", "content": {"image/jpeg": schemas.BINARY}}}
        mp4, any_type = schemas.media("video/mp4"), schemas.media("application/octet-stream", "*/*")
        for method, summary, pool, kind, answers in (
            (Library.thumbnail, "A small picture of a moment", self._pictures, Moment, jpeg),
            (Library.file, "The video itself", self._quick, Given, any_type),
            (Library.preview, "A small copy that browsers play", self._slow, Stretch, mp4),
            (Library.clip, "A stretch such as a hit, cut to the frame", self._slow, Stretch, mp4),
        ):
            path, endpoint = (
                f"/v1/videos/{{id}}/{method.__name__}",
                self._simple(pool, method, kind),
            )
            described = summary, answers | refusals(409, 422), as_query(kind)
            _add_route(app, f"GET {path}", f"get_{method.__name__}", endpoint, *described)
            app.head(path, include_in_schema=False)(endpoint)

"""The routes."""

from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from engine.base.errors import EventcapError
from engine.captioner import Captioner, pipeline_of
from engine.server.admission import AdmissionMiddleware
from engine.server.fields import PAGE_ROUTES, ROUTES, Fields, PageCaption, described, parsed
from engine.server.handler import EVENT_STREAM, Handler
from engine.server.metrics import Metrics
from engine.server.page import PageHandler, front_page
from engine.server.responses import HandlerResponse
from engine.server.settings import HttpError, Settings
from engine.server.uploads import Uploads, name_of, read_form

_ERROR = {"type": "object", "properties": {"error": {"type": "string"}}}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"description": meaning, "content": {"application/json": {"schema": _ERROR}}}
    for status, meaning in {
        400: "A field is missing or wrong",
        401: "The token is missing or wrong",
        403: "It comes from a page of another origin",
        408: "The upload stalled, or is too slow",
        413: "The upload is too large or too long",
        415: "It is not a form",
        422: "The upload cannot be read",
        500: "The engine failed",
        503: "The queue is full, or the GPU's memory",
    }.items()
}


def create_app(captioner: Captioner, settings: Settings) -> FastAPI:
    # FastAPI's own pages of documentation would load their scripts from another host.
    app = FastAPI(title="eventcap", version=version("eventcap"), docs_url=None, redoc_url=None)
    pipeline_of(captioner).text.load()  # a bad model should stop the server, not a request
    metrics, uploads = Metrics(captioner), Uploads(captioner, settings)
    pool = ThreadPoolExecutor(settings.concurrency, "request")
    page, policy = front_page()

    def route(kind: type[Fields]) -> Callable[[Request], Awaitable[Response]]:
        async def answer(request: Request) -> Response:
            upload, given = await read_form(request)
            sse = kind is PageCaption or EVENT_STREAM in request.headers.get("accept", "")
            make = PageHandler if kind is PageCaption else Handler
            with ExitStack() as unless_accepted:
                unless_accepted.callback(upload.file.close)
                try:
                    work = make(captioner, uploads, parsed(kind, given), name_of(upload), sse)
                except EventcapError as error:  # the engine has not run, so a field is at fault
                    raise HttpError(400, str(error)) from error
                unless_accepted.pop_all()
            return HandlerResponse(work, upload.file, pool, metrics)

        return answer

    for path, kind in ROUTES.items():
        app.post(
            path,
            summary=kind.__doc__,
            operation_id=kind.__name__.lower(),
            response_description="The events, in the format that was asked for",
            responses=_REFUSALS,
            openapi_extra=described(kind),
        )(route(kind))
    for path, kind in PAGE_ROUTES.items():
        app.post(path, include_in_schema=False)(route(kind))

    @app.get("/health", summary="Whether it is up, and its limits")
    async def health() -> dict[str, Any]:
        limits = ("max_megabytes", "max_seconds", "concurrency", "queue")
        found = {"status": "ok", "needs_token": bool(settings.token)}
        return found | {name: getattr(settings, name) for name in limits}

    @app.get("/metrics", summary="For Prometheus", response_class=Response)
    async def scrape() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def front() -> Response:
        return HTMLResponse(page, headers={"content-security-policy": policy})

    @app.exception_handler(HTTPException)
    async def not_found(request: Request, error: HTTPException) -> Response:
        hint = f"{error.detail.lower()}; POST to {', '.join(ROUTES)}, or see /openapi.json"
        return JSONResponse({"error": hint}, error.status_code, error.headers)

    app.add_middleware(AdmissionMiddleware, settings=settings, metrics=metrics)
    return app

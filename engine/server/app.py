"""The application: the routes for uploads, and those of the server itself."""

import io
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.routing import Route

import engine
from engine.base.errors import EventcapError
from engine.captioner import Captioner, pipeline_of
from engine.server import schemas
from engine.server.access import OPEN, Access
from engine.server.admission import AdmissionMiddleware
from engine.server.fields import PAGE_ROUTES, ROUTES, Fields, PageCaption, as_form, parsed
from engine.server.forms import HOW, name_of, read_form
from engine.server.handler import Handler
from engine.server.library.routes import LibraryRoutes
from engine.server.metrics import Metrics
from engine.server.page import PageHandler, front_page
from engine.server.responses import HandlerResponse
from engine.server.settings import HttpError, Settings
from engine.server.uploads import Uploads

_REFUSALS = schemas.work_refusals(408, 409, 413, 415, 422, 502, 507)


def _add_own_routes(app: FastAPI, settings: Settings, metrics: Metrics, takes: str) -> None:
    (page, policy), access = front_page(), Access(settings)

    @app.get("/health", summary="Whether it is up, and its limits", responses=schemas.refusals(403))
    async def health() -> schemas.Health:
        limits = ("keep_megabytes", "max_megabytes", "max_seconds", "concurrency", "queue")
        return schemas.Health(
            status="ok",
            needs_token=bool(settings.token),
            takes=takes,
            library=settings.cache is not None,
            **{name: getattr(settings, name) for name in limits},
        )

    @app.get(
        "/metrics",
        name="metrics",
        summary="For Prometheus",
        response_class=PlainTextResponse,
        responses=schemas.refusals(401, 403),
    )
    async def scrape() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def front() -> Response:
        return HTMLResponse(page, headers={"content-security-policy": policy})

    # The page's own. A cookie without a Path goes to its route's folder, also behind a proxy.
    @app.post("/v1/cookie", include_in_schema=False)
    async def cookie() -> Response:
        return Response(status_code=204, headers={"set-cookie": access.media_cookie()})

    @app.exception_handler(HTTPException)
    async def not_found(request: Request, error: HTTPException) -> Response:
        hint = f"{error.detail.lower()}; POST to {', '.join(ROUTES)}, or see /openapi.json"
        return JSONResponse({"error": hint}, error.status_code, error.headers)


def _describe_token(app: FastAPI, required: bool) -> None:
    document = app.openapi()  # which FastAPI keeps
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for operation in operations.values() if path not in OPEN else ():
            operation["security"] = [{"token": []}, *[{}] * (not required)]


def create_app(captioner: Captioner, settings: Settings, stack: ExitStack) -> FastAPI:
    """`captioner` has the `settings.cache`. Closing `stack` stops the work in the background."""
    app = FastAPI(
        title="eventcap",
        version=engine.__version__,
        docs_url=None,  # FastAPI's own pages would load their scripts from another host
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    pipeline_of(captioner).text.load()  # a bad model should stop the server, not a request
    metrics, uploads = Metrics(captioner), Uploads(captioner, settings)
    pool = ThreadPoolExecutor(settings.concurrency, "request")
    library = LibraryRoutes(captioner, settings, uploads, pool, metrics, stack)

    def route(kind: type[Fields]) -> Callable[[Request], Awaitable[Response]]:
        async def answer(request: Request) -> Response:
            upload, given = await read_form(request, "file")
            file = upload.file if upload else io.BytesIO()
            sse = kind is PageCaption or schemas.EVENT_STREAM in request.headers.get("accept", "")
            make = PageHandler if kind is PageCaption else Handler
            with ExitStack() as unless_accepted:
                unless_accepted.callback(file.close)
                try:
                    fields = parsed(kind, given)
                    if (upload is None) == (fields.video is None):
                        raise HttpError(400, f"{HOW}; or give a library's 'video' by its id")
                    if upload:
                        work = make(captioner, uploads, fields, name_of(upload), sse)
                    else:
                        work = library.handler(fields, sse)
                except HttpError:
                    raise
                except EventcapError as error:  # the engine has not run, so a field is at fault
                    raise HttpError(400, str(error)) from error
                unless_accepted.pop_all()
            return HandlerResponse(work, file, pool, metrics)

        return answer

    for path, kind in ROUTES.items():
        app.post(
            path,
            summary=kind.__doc__,
            name=kind.__name__.lower(),
            responses=schemas.events("The events", schemas.EVENT_STREAM) | _REFUSALS,
            openapi_extra=as_form(kind, "file", "A video, or its features"),
        )(route(kind))
    for path, kind in PAGE_ROUTES.items():
        app.post(path, include_in_schema=False)(route(kind))
    library.add_to(app)
    _add_own_routes(app, settings, metrics, pipeline_of(captioner).kind.model.layout.takes)
    _describe_token(app, bool(settings.token))
    routes = [each.path for each in app.routes if isinstance(each, Route)]
    app.add_middleware(AdmissionMiddleware, settings=settings, metrics=metrics, routes=routes)
    return app

"""The answers and errors of each route, for OpenAPI."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Responses = dict[int | str, dict[str, Any]]

MEDIA_TYPES = {
    "json": "application/json",
    "jsonl": "application/x-ndjson",
    "csv": "text/csv; charset=utf-8",
    "srt": "application/x-subrip; charset=utf-8",
    "vtt": "text/vtt; charset=utf-8",
    "html": "text/html; charset=utf-8",
    "xml": "application/xml",
}
PLAIN_TEXT, EVENT_STREAM, ZIP = "text/plain; charset=utf-8", "text/event-stream", "application/zip"


def _about(description: str) -> Any:
    return Field(description=description)


class Error(BaseModel):
    error: Annotated[str, _about("One line that names the cause")]


class Health(BaseModel):
    status: Literal["ok"]
    needs_token: bool
    takes: Annotated[str, _about("What its model describes: video or image")]
    library: Annotated[bool, _about("Whether it serves one")]
    keep_megabytes: Annotated[float, _about("The quota for kept uploads; at 0, none is kept")]
    max_megabytes: float
    max_seconds: float
    concurrency: int
    queue: int


class Box(BaseModel):
    box: Annotated[list[float], _about("Left, top, right and bottom, as shares of the picture")]
    time: float | None = None
    phrase: str | None = None


class Event(BaseModel):
    """An event, or a place where a sentence was found"""

    sentence: str
    timestamp: Annotated[
        list[float] | None, _about("Start and end in seconds; not of an image")
    ] = None
    confidence: float
    boxes: list[Box] | None = None
    evidence: Literal["seen", "said", "written"] | None = None
    speech: str | None = None
    screen_text: str | None = None
    writer: Annotated[str | None, _about("With a writer: the model that wrote the sentence")] = None
    writer_error: Annotated[str | None, _about("Why the sentence is eventcap's own")] = None
    name: Annotated[str | None, _about("For a hit in the library: its video's name")] = None
    offline: Annotated[bool | None, _about("Set if that video cannot be opened")] = None


class ExternalData(BaseModel):
    used: bool
    details: str


class Events(BaseModel):
    """ActivityNet's submission format"""

    version: str
    external_data: ExternalData
    results: Annotated[
        dict[str, list[Event]],
        _about("By a library video's id or an upload's stem, the best first"),
    ]


class Video(BaseModel):
    """A video of the library"""

    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    id: str
    name: str
    duration: Annotated[float | None, _about("In seconds, once it is known; 0 for an image")]
    status: Literal["queued", "captioning", "ready", "failed"]
    offline: Annotated[bool, _about("It can be searched and captioned, but not shown")]
    uploaded: Annotated[datetime | None, _about("Null for the operator's own videos")] = None
    progress: Annotated[float | None, _about("From 0 to 1, while it is captioned")] = None
    error: Annotated[str | None, _about("Why it failed. Sending it again tries again")] = None
    warnings: list[str] = []


class Videos(BaseModel):
    """Uploads, the newest first, and then the operator's videos by name"""

    videos: list[Video]
    total: Annotated[int, _about("Of those that fit the name, on all pages")]
    used_megabytes: Annotated[float, _about("By kept uploads, with their features")]
    keep_megabytes: float


_REFUSALS = {
    400: "A field is missing or wrong",
    401: "The token is missing or wrong",
    403: "It comes from a page of another origin, or the operator does not allow it",
    404: "There is no such video, or no library",
    408: "The upload stalled, or is too slow",
    409: "The video is offline, or not yet captioned",
    413: "The upload is too large or too long",
    415: "It is neither a form nor JSON",
    422: "The upload or the video cannot be read",
    500: "The engine failed",
    502: "The writer, or something else that the engine needs, is not available",
    503: "The queue is full, or the GPU's memory",
    507: "The quota or the disk is full",
}
_WARNING = {"description": "A JSON string, such as of damage", "schema": {"type": "string"}}
BINARY = {"schema": {"type": "string", "format": "binary"}}
TEXT = {"schema": {"type": "string"}}


def refusals(*statuses: int) -> Responses:
    return {each: {"model": Error, "description": _REFUSALS[each]} for each in statuses}


def work_refusals(*statuses: int) -> Responses:
    return refusals(*sorted({400, 401, 403, 404, 500, 503, *statuses}))


def events(description: str, *more_types: str) -> Responses:
    texts = [each for name, each in MEDIA_TYPES.items() if name != "json"]
    content = {each: BINARY if each == ZIP else TEXT for each in (*texts, PLAIN_TEXT, *more_types)}
    return {
        200: {
            "model": Events,
            "description": f"{description}, in the format that was asked for",
            "content": {"application/json": {}, **content},
            "headers": {"Eventcap-Warning": _WARNING},
        }
    }


def media(*types: str) -> Responses:
    content = dict.fromkeys(types, BINARY)
    return {
        200: {"description": "All of it", "content": content},
        206: {"description": "The Range that was asked for", "content": content},
        416: {"description": "The Range is past its end"},
    }

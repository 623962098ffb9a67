"""What each route takes beside its upload, as form fields or in the query."""

import dataclasses
import re
from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    TypeAdapter,
    ValidationError,
    create_model,
)

from engine.base.limits import check_segment_count
from engine.base.options import SearchOptions
from engine.base.times import parse_span
from engine.output.formats import FORMATS
from engine.server.settings import HttpError

_MOST_HITS = 1000

Seconds = Annotated[float, Field(ge=0)]


class Given(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Shown(Given):
    format: Annotated[
        str | None,
        Field(description="json, or jsonl with stream", json_schema_extra={"enum": [*FORMATS]}),
    ] = None


class Fields(Shown):
    video: Annotated[str | None, Field(description="A library video's id, in place of file")] = None
    stream: Annotated[bool, Field(description="Send each event as it is found")] = False
    duration: Annotated[float | None, Field(description="Of features, in seconds")] = None

    def options(self) -> SearchOptions:
        given = {name: getattr(self, name, None) for name in _OPTIONS}
        chosen: dict[str, Any] = {name: each for name, each in given.items() if each is not None}
        return SearchOptions(**chosen)


_OPTIONS: dict[str, Any] = {
    each.name: (each.type, each.default) for each in dataclasses.fields(SearchOptions)
}
Caption = create_model(
    "Caption", __base__=Fields, __doc__="Find the events and describe each", **_OPTIONS
)


_SPANS = TypeAdapter(list[tuple[FiniteFloat, FiniteFloat]])


class Describe(Fields):
    """Describe the given segments"""

    segments: Annotated[str, Field(description="As 0-12.5,0:30-0:41 or [[0, 12.5], [30, 41]]")]
    beam: int = SearchOptions.beam

    def spans(self) -> list[tuple[float, float]]:
        try:
            if self.segments.lstrip().startswith("["):
                spans = _SPANS.validate_json(self.segments)
            else:
                spans = [parse_span(each) for each in re.split("[,;]", self.segments.strip(" ,;"))]
        except ValidationError as error:
            raise HttpError(400, "segments must be a list of [start, end] in seconds") from error
        except ValueError as error:
            raise HttpError(400, f"segments: {error}") from error
        check_segment_count(len(spans))
        return spans


class Locate(Fields):
    """Find where a sentence happens"""

    sentence: Annotated[list[str], Field(description="Repeat it to find several", max_length=32)]
    top_k: int = 1
    windows: bool = True
    min_confidence: float | None = None


class Search(Shown):
    sentence: Annotated[
        list[str], Field(description="Repeat it to find several", max_length=32)
    ] = []
    top_k: Annotated[int, Field(description="The most hits of each", ge=1, le=_MOST_HITS)] = 10
    per_video: Annotated[int | None, Field(description="The most in one video; 1", ge=1)] = None
    min_confidence: Annotated[
        float | None, Field(description="0.5, or 0 without a text tower", ge=0, le=1)
    ] = None
    video: Annotated[str | None, Field(description="An id, to search only that video")] = None


class Listing(Given):
    name: Annotated[str, Field(description="Only those with this in their file's name")] = ""
    offset: Annotated[int, Field(ge=0)] = 0
    limit: Annotated[int, Field(ge=1, le=1000)] = 100


class Moment(Given):
    time: Annotated[Seconds | None, Field(description="By default, near its start")] = None
    within: Annotated[
        Seconds, Field(description="A key frame this near will do, and is quicker")
    ] = 0


class Stretch(Given):
    start: Seconds = 0
    end: Annotated[Seconds | None, Field(description="By default, the video's")] = None


class PageCaption(Fields):
    """Server-sent events for the page at /, which end with all that it will need later"""

    preview: bool = False  # the browser cannot play the file


class PageLocate(Locate):
    upload_id: str | None = None  # of features in memory; the file is then only a name


# Only the page uses these, and they change with it.
PAGE_ROUTES: dict[str, type[Fields]] = {"/page/caption": PageCaption, "/page/locate": PageLocate}
ROUTES: dict[str, type[Fields]] = {
    "/v1/caption": Caption,
    "/v1/describe": Describe,
    "/v1/locate": Locate,
}


G = TypeVar("G", bound=Given)


def parsed(kind: type[G], given: Iterable[tuple[str, object]]) -> G:
    values: dict[str, Any] = {}
    for name, value in given:
        if value == "":
            continue
        if name == "sentence":
            values.setdefault(name, []).append(value)
        elif values.setdefault(name, value) != value:
            raise HttpError(400, f"{name:.80}: it is given twice, with different values")
    try:
        fields = kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        name, cause = ".".join(map(str, first["loc"])), first["msg"].lower()
        if first["type"] == "extra_forbidden":
            cause = f"no such field; this route takes {', '.join(kind.model_fields) or 'none'}"
        raise HttpError(400, f"{name:.80}: {cause}") from error
    if isinstance(fields, Shown) and fields.format is not None:
        # A timeline refers to the video's file, and an upload has none.
        is_upload = isinstance(fields, Fields) and fields.video is None
        known = [name for name, each in FORMATS.items() if not (each.timeline and is_upload)]
        if fields.format not in known:
            cause = f"format must be one of {', '.join(known)}, not {fields.format!r:.80}"
            raise HttpError(400, cause)
    return fields


def _schema(kind: type[Given]) -> dict[str, Any]:
    """A form or a query has no null: such a field is left out."""
    schema = kind.model_json_schema()
    for each in schema["properties"].values():
        if "anyOf" in each:
            each.update(each.pop("anyOf")[0])
        if each.get("default") in (None, []):
            each.pop("default", None)
    return schema


def as_form(kind: type[Given], file: str, about: str, required: bool = False) -> dict[str, Any]:
    """For OpenAPI. FastAPI would read a declared form before the limits could be applied."""
    schema, upload = _schema(kind), {"type": "string", "format": "binary", "description": about}
    schema["properties"] = {file: upload, **schema["properties"]}
    if required:
        schema |= {"title": "Upload", "required": [file]}
    content = {"multipart/form-data": {"schema": schema}}
    return {"requestBody": {"required": True, "content": content}}


def as_query(kind: type[Given]) -> dict[str, Any]:
    fields = _schema(kind)["properties"].items()
    return {"parameters": [{"name": name, "in": "query", "schema": own} for name, own in fields]}

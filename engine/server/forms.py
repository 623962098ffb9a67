"""Reads a request's fields and its file, from a form, JSON or the query."""

import json
from typing import Any
from urllib.parse import parse_qsl

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from engine.base.console import printable
from engine.base.errors import first_line
from engine.server.settings import HttpError

HOW = "send the video or its features as the form field 'file', as in curl -F file=@video.mp4"
_MOST_FIELDS, _MOST_BYTES = 64, 1 << 20  # of a body without a file

Given = list[tuple[str, Any]]


async def _multipart(request: Request) -> Given:
    parser = MultiPartParser(
        request.headers, request.stream(), max_files=1, max_fields=_MOST_FIELDS
    )
    try:
        return (await parser.parse()).multi_items()
    except MultiPartException as error:
        raise HttpError(400, f"cannot read the form: {error.message}") from error
    except OSError as error:
        raise HttpError(507, f"cannot store the upload: {first_line(error)}") from error


async def _without_file(request: Request, kind: str) -> Given:
    body, refusal = bytearray(), HttpError(415, f"send the fields as a form or JSON; {HOW}")
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MOST_BYTES:
            raise refusal
    if not body:
        return []
    try:
        if kind == "application/x-www-form-urlencoded":
            return parse_qsl(body.decode(), strict_parsing=True, max_num_fields=_MOST_FIELDS)
        if kind == "application/json" and isinstance(fields := json.loads(body), dict):
            sentences = fields.pop("sentence", [])
            listed = sentences if isinstance(sentences, list) else [sentences]
            return [*fields.items(), *(("sentence", each) for each in listed)]
    except (ValueError, RecursionError) as error:
        raise refusal from error
    raise refusal


async def read_form(request: Request, *names: str) -> tuple[UploadFile | None, Given]:
    """The file under one of `names`, which is the caller's to close, and the other fields."""
    kind = request.headers.get("content-type", "").lower().partition(";")[0].strip()
    read = _multipart(request) if kind == "multipart/form-data" else _without_file(request, kind)
    given = [*request.query_params.multi_items(), *await read]
    upload = next((value for _, value in given if isinstance(value, UploadFile)), None)
    if any(
        (name in names) != (value is upload) for name, value in given if value not in ("", None)
    ):
        if upload:
            await upload.close()
        how = HOW if names[0] == "file" else f"send it as in curl -F {names[0]}=@a.jpg"
        raise HttpError(400, f"{how}; the server opens no path or URL")
    return upload, [(name, value) for name, value in given if name not in names]


def name_of(upload: UploadFile) -> str:
    """For display only, never a path."""
    return printable((upload.filename or "upload")[-255:])

"""Reads the JSON that eventcap stores back into typed records."""

import json
import math
from dataclasses import asdict, is_dataclass
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


class NewerFormat(ValueError):
    pass


def plain(record: Any) -> Any:
    """`record` as JSON's types, under the names that it is stored with."""
    # By itself, msgspec leaves out a field that was not stored and has its class's default.
    is_record = is_dataclass(record) and not isinstance(record, type)
    return msgspec.to_builtins(asdict(record) if is_record else record)


def _check(stored: Any, known: Any, name: str) -> None:
    """msgspec lets a dataclass's misspelt field pass, and NaN."""
    if isinstance(stored, float) and not math.isfinite(stored):
        raise ValueError(f"{name} cannot be {stored}")
    if isinstance(stored, dict):
        for key, each in stored.items():
            if key not in known:
                raise ValueError(f"{key!r} is not a field of {name}")
            _check(each, known[key], key)
    elif isinstance(stored, list) and stored and not isinstance(stored[0], str):
        for each, own in zip(stored, known, strict=True):
            _check(each, own, name)


def parse(kind: type[T], stored: Any) -> T:
    """`stored` as a `kind`. Raises ValueError that names the field which does not fit."""
    try:
        record = msgspec.convert(stored, kind)
    except (msgspec.ValidationError, OverflowError) as error:
        raise ValueError(str(error)) from error
    _check(stored, msgspec.to_builtins(record), "the file")
    return record


def versioned(text: str | bytes, newest: int) -> tuple[int, dict[str, Any]]:
    """The format version of what `dumps` wrote, and its fields."""
    stored = json.loads(text)
    found = stored.pop("format", None) if isinstance(stored, dict) else None
    if type(found) is not int or found < 1:
        raise ValueError("it names no format version")
    if found > newest:
        raise NewerFormat(f"it has format {found}, and this eventcap reads up to {newest}; upgrade")
    return found, stored


def loads(kind: type[T], text: str | bytes, newest: int) -> T:
    return parse(kind, versioned(text, newest)[1])


def dumps(record: Any, version: int) -> str:
    return json.dumps({"format": version, **plain(record)}, indent=1) + "\n"

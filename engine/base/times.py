"""Parses typed times. Each function raises ValueError with a message for the user."""

import math
import re
import unicodedata

_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)")
_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(?:s|secs?|seconds?)?")
# Thousands are sure where a space sets them off, or where the other mark follows for decimals.
_THOUSANDS = re.compile(r"(?<=\d)(?:[ '](?=\d{3}\b)|,(?=\d{3}\.\d)|\.(?=\d{3},\d))")
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def parse_time(time: object) -> float:
    """Seconds, from a number or from text such as 12.5, 12,5, 0:01 or 1:02:03.5."""
    text, seconds = unicodedata.normalize("NFKC", str(time)).strip().lower(), math.nan
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, rest = (float(each.replace(",", ".")) for each in clock.groups("0"))
        seconds = round(3600 * hours + 60 * minutes + rest, 9)  # as if typed in seconds
    elif number := _NUMBER.fullmatch(_THOUSANDS.sub("", text)):
        if _THOUSANDS_OR_DECIMALS.fullmatch(number[1]):
            both = f"{number[1].replace(',', '')} or {number[1].replace(',', '.')}"
            raise ValueError(f"{time!r} could be {both} seconds; write the one that is meant")
        seconds = float(number[1].replace(",", "."))
    if not math.isfinite(seconds):
        raise ValueError(f"{time!r:.40} is not a time, such as 12.5, 0:12.5 or 1:02:03")
    return seconds


def parse_span(text: str) -> tuple[float, float]:
    """A start and an end, as in 0-12.5 or 0:01 - 0:05. Their order is the caller's to check."""
    times = re.split("[-\N{EN DASH}]", text)
    if len(times) != 2:
        raise ValueError(f"{text!r:.40} is not START-END, such as 0-12.5 or 0:01-0:05")
    return parse_time(times[0]), parse_time(times[1])

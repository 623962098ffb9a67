"""Parses durations and event timestamps, for running and scoring. No label's are trained on."""

from contextlib import suppress

from engine.annotations.entries import AnnotationFile, Entry, RawCaption
from engine.base.times import parse_span, parse_time

_ROUNDING = 0.1  # seconds by which two spellings of one time may differ


def segment_of(captions: RawCaption) -> tuple[float, float]:
    """Raises ValueError with a message for the user."""
    if isinstance(captions.times, str):
        return parse_span(captions.times)
    if not isinstance(captions.times, list | tuple) or len(captions.times) != 2:
        raise ValueError("each sentence needs one start and one end")
    return parse_time(captions.times[0]), parse_time(captions.times[1])


def _are_the_events_lengths(entries: list[Entry]) -> bool:
    """Beside a start and an end, a `duration` column may be only their difference."""
    late = False
    with suppress(ValueError):
        for entry in entries:
            ((start, end),) = set(map(segment_of, entry.captions))
            if abs(end - start - parse_time(entry.duration)) > _ROUNDING:
                return False
            late |= start > _ROUNDING  # an event from 0 may well be the whole video
        return late
    return False


def durations_of(source: AnnotationFile) -> dict[str, float]:
    entries = [each for each in source.entries if each.duration not in (None, "")]
    durations: dict[str, float] = {}
    for entry in [] if _are_the_events_lengths(entries) else entries:
        try:
            seconds = parse_time(entry.duration)
        except ValueError as error:
            raise source.fault(entry, f"has a bad duration: {error}") from error
        if not 0 < seconds < 1e9:
            raise source.fault(entry, f"cannot last {seconds:g} seconds")
        if abs((first := durations.setdefault(entry.video, seconds)) - seconds) > _ROUNDING:
            raise source.fault(
                entry,
                f"lasts {seconds:g} seconds here and {first:g} above; if those are its events' "
                "lengths, rename the column",
            )
    return durations

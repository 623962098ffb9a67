"""Validates and applies the search options for the kinds that give regions."""

from collections.abc import Sequence

from engine.base.errors import InvalidArgument
from engine.base.events import Event
from engine.base.options import SearchOptions

_USUAL = SearchOptions()
_FLAGS = {
    "search": "--search",
    "rounds": "--rounds",
    "change_points": "--no-change-points",
    "event_length": "--event-length",
    "overlaps": "--overlaps",
    "shots": "--shots",
}


def require_applicable(options: SearchOptions, name: str) -> None:
    for field, flag in _FLAGS.items():
        if getattr(options, field) != getattr(_USUAL, field):
            raise InvalidArgument(f"{flag} is for ec-sl models, and this is a {name} model")


def filter_events(events: Sequence[Event], options: SearchOptions) -> list[Event]:
    """The confident ones, in the order given."""
    kept = [at for at, each in enumerate(events) if each.confidence >= options.min_confidence]
    kept = sorted(kept, key=lambda at: -events[at].confidence)[: options.top_k]
    return [events[at] for at in sorted(kept)]

"""Feature indexes up to format 4, as today's JSON."""

from typing import Any


def upgrade_header(stored: dict[str, Any]) -> dict[str, Any]:
    """Up to format 3 it held the entries too."""
    if "effort" in stored:
        return stored
    skips = "quick" if stored.get("quick_rule") else "careful"
    stored["effort"] = "full" if stored.pop("every_frame", True) else skips
    if isinstance(videos := stored.get("videos"), dict):
        stored["videos"] = {name: {"name": name, **each} for name, each in videos.items()}
    return stored


def upgrade_line(row: list[Any], before: Any) -> dict[str, Any]:
    """Format 4 wrote an array, and another whenever the video turned up at a new path."""
    name, duration, source, checksum, path, reading, start = (*row, None, None, None, None)[:7]
    same = isinstance(before, dict) and before["checksum"] == checksum
    places = before["places"] if same else {}
    return {
        "name": name,
        "duration": duration,
        "source": source if "-" in str(source) else name,  # a cache went by the name alone
        "checksum": checksum,
        "reading": reading,
        "start": start or 0.0,
        "places": {**places, path: None} if path else places,
    }


def upgrade_metadata(name: str, metadata: dict[str, str]) -> dict[str, Any]:
    """A cache of format 1 had no index, and did not know where its videos were."""
    duration, checksum = float(metadata["duration"]), metadata["checksum"]
    return {"name": name, "duration": duration, "source": name, "checksum": checksum}

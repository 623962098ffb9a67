"""The names of caches up to feature format 4, and of jobs' results up to result format 2."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from engine.base.options import Runtime
from engine.base.storage import digest
from engine.extraction.fingerprints import open_binary

Json = Mapping[str, Any]

EVENTS_VERSION = 2  # of the searches that kept those results

# For each record, by its key in the stored JSON: its class, and the fields of its repr.
_BACKBONE = "BackboneSpec name revision sha256 size preprocessing"
_RECORDS = {
    "manifest": "Manifest sizes kind fps precision backbone tuning files streams calibration",
    "sizes": "Sizes features vocabulary concepts width inducing max_frames max_words",
    "tuning": "Tuning min_words no_repeat length_penalty change_penalty event_penalty "
    "feature_weight",
    "calibration": "Calibration bias words fit",
    "backbone": _BACKBONE,
    "detector": _BACKBONE,
    "regions": "RegionSpec count detector",
    "alignment": "Alignment word_width beta",
    "sequences": "Sequences count informativeness coherence diversity threshold",
    "runtime": "Runtime engine device precision threads every_frame effort",
    "options": "SearchOptions search rounds beam top_k change_points min_confidence no_overlaps "
    "windows event_length",
    "entry": "IndexEntry duration source",
}
# The values of (every_frame, effort) that meant each effort.
_EFFORT_FLAGS: dict[str, list[tuple[bool, str | None]]] = {
    "quick": [(False, None), (False, "quick")],
    "careful": [(False, "careful")],
    "full": [(False, "full"), (True, None), (True, "full")],
}
_RELEASES = ("0.1.0", "")  # the second is a checkout that was never installed


class _Repr(str):
    __repr__ = str.__str__


def _record(key: str, stored: Any) -> Any:
    if key not in _RECORDS or stored is None:
        return stored
    kind, *names = _RECORDS[key].split()
    fields = ", ".join(f"{name}={_record(name, stored.get(name))!r}" for name in names)
    return _Repr(f"{kind}({fields})")


def stamps(path: Path, names: Sequence[str]) -> list[str]:
    """The file's key under each of `names`."""
    with open_binary(path) as file:
        status, head = os.fstat(file.fileno()), file.read(1 << 14)
        file.seek(max(status.st_size - (1 << 14), 0))
        ends = hashlib.sha256(head + file.read(1 << 14)).hexdigest()
    return [digest(name, status.st_size, status.st_mtime_ns, ends) for name in names]


def stamp(path: Path) -> str:
    return stamps(path, [path.name])[0]


def store_name(header: Json) -> str:
    """Of a cache's subfolder, given today's header for it."""
    backbone, regions = (_record(key, header[key]) for key in ("backbone", "regions"))
    how: tuple[object, ...] = (
        backbone,
        header["fps"],
        header["precision"],
        header["effort"] == "full",
    )
    if regions and (own := header["regions"])["detector"]:
        # No old cache was made in these ways, so none may be found for them.
        how += tuple(filter(None, [own.get("labels"), own["detector"].get("calibrated")]))
    return digest(*how, *filter(None, [regions, header["quick_rule"]]))


def journal_names(
    version: int, manifest: Json, runtime: Runtime, options: Json, segments: object
) -> Iterator[str]:
    """Every folder in which this job's results may be."""
    if any(options[name] for name in options.keys() - _RECORDS["options"].split()):
        return
    parts = [_record(key, manifest[key]) for key in ("regions", "alignment", "sequences")]
    for every_frame, effort in _EFFORT_FLAGS[runtime.chosen_effort]:
        flags: dict[str, Any] = {
            "engine": runtime.engine,
            "device": runtime.device,
            "precision": runtime.precision,
        }
        flags |= {"every_frame": every_frame, "effort": effort}
        how = map(_record, ("manifest", "runtime", "options"), (manifest, flags, options))
        identity = digest(version, *how, segments, None, *filter(None, parts))
        yield from (digest(identity, release) for release in _RELEASES)


def result_name(
    files: Sequence[Path], is_video: bool, member: str | None, entry: Json | None, duration: object
) -> str:
    """`entry` is that of a features file in its folder's index."""
    keys = list(map(stamp, files))
    other = (keys, _record("entry", entry)) if member is None else (keys[0], member)
    return f"{digest(keys[0] if is_video else other, duration)}.json"

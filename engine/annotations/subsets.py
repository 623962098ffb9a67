"""Keeps training, validation and test apart, however a file spells them."""

import logging
from collections import Counter

from engine.annotations.columns import canonical_subset, is_known_subset
from engine.annotations.entries import AnnotationFile
from engine.base.errors import EventcapError

_log = logging.getLogger("eventcap")


def choose_subset(source: AnnotationFile, wanted: str) -> AnnotationFile:
    """A file with no subsets, or with all of its videos in one, is taken whole."""
    path, entries = source.path, source.entries
    present = Counter(each.subset for each in entries if each.subset)
    chosen = {each for each in present if canonical_subset(each) == canonical_subset(wanted)}
    if chosen == present.keys():
        return source
    if unplaced := next((each for each in entries if not each.subset), None):
        raise source.fault(unplaced, "is in no subset, and the other videos are")
    if len(set(map(canonical_subset, present))) == 1:
        _log.warning(
            "%s: it has no %r subset, so taking its only one, %r", path, wanted, min(present)
        )
        return source
    if not chosen:
        names = ", ".join(map(repr, sorted(present)))
        raise EventcapError(f"{path}: it has no {wanted!r} subset, only {names}; give --subset")
    others = [each for each in present if each not in chosen]
    counts = ", ".join(f"{present[each]} in {each!r}" for each in others)
    _log.info("%s: taking its %s subset, and leaving out %s", path, min(chosen), counts)
    if is_known_subset(wanted) and (odd := [e for e in entries if not is_known_subset(e.subset)]):
        first = source.fault(odd[0], f"is in {odd[0].subset!r}, which may be mistyped")
        _log.warning("%s; leaving out %d such", first, len(odd))
    return source._replace(entries=[each for each in entries if each.subset in chosen])

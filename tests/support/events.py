import pytest


def assert_same_events(found, wanted, tolerance=1e-3):
    """Each is a list of events for every video."""
    assert all(wanted)
    for ours, theirs in zip(found, wanted, strict=True):
        ours, theirs = (sorted(each, key=lambda e: (e.start, e.end)) for each in (ours, theirs))
        assert [(e.start, e.end, e.sentence) for e in ours] == [
            (e.start, e.end, e.sentence) for e in theirs
        ]
        assert [getattr(e, "boxes", None) for e in ours] == [
            getattr(e, "boxes", None) for e in theirs
        ]
        assert [e.confidence for e in ours] == pytest.approx(
            [e.confidence for e in theirs], abs=tolerance
        )

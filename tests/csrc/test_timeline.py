"""The windowing by itself. Stand-ins for the search make the right answer known."""

from itertools import combinations, groupby, pairwise
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine import EventcapError, SearchOptions
from engine.extraction.clip import Chunk, Clip
from engine.kernels.ops import Span, tag
from engine.kinds.queries import Query
from engine.search.driver import search_config
from engine.search.locate import locate
from engine.search.timeline import Timeline, WindowResult
from tests.support.kernels import manifest
from tests.support.properties import seeded


class Framed(NamedTuple):
    span: Span
    sentence: str
    confidence: float


def in_frames(events):
    return [Framed(Span(round(e.start), round(e.end)), e.sentence, e.confidence) for e in events]


def sweep(rows, window, search, chunk=1, coarse=False):
    """The events, and for each search and each event how many rows had been added by then."""
    options, events, searches, arrivals = SearchOptions(overlaps=coarse), [], [], []

    def arriving():
        nonlocal added
        for at in range(0, len(rows), chunk):
            added = min(at + chunk, len(rows))
            yield Chunk(rows[at:added])
        return len(rows)

    added, timeline = 0, Timeline(arriving(), manifest(window, rows.shape[1]), options)
    while due := timeline.next_window():
        assert len(due.features) <= window
        timeline.report(WindowResult(search(due.features), due.features))
        finished = in_frames(timeline.take())
        events += finished
        searches.append(added)
        arrivals += [added] * len(finished)
    return events, searches, arrivals


def runs(labels):
    """A search that is never wrong. Label 0 is background."""
    events, at = [], 0
    for label, run in groupby(labels):
        first, at = at, at + len(list(run))
        if label:
            events.append(Framed(Span(first, at), str(int(label)), 0.5))
    return events


def at_random(seen):
    """A search that agrees with itself on nothing but the same window."""
    random = np.random.default_rng(seen.view(np.uint32).ravel())
    cuts = np.flatnonzero(random.random(len(seen) - 1) < random.choice([0, 0.05, 0.5])) + 1
    spans = [Span(*each) for each in pairwise([0, *cuts.tolist(), len(seen)])]
    kept = [span for span in spans if random.random() < 0.85]
    return [Framed(span, "abc"[random.integers(3)], random.random()) for span in kept]


@seeded(150)
@given(
    st.lists(st.tuples(st.integers(1, 12) | st.integers(1, 150), st.booleans()), min_size=1),
    st.integers(1, 48),
    st.integers(1, 99),
)
def test_every_event_comes_out_once_and_whole_wherever_the_seams_fall(parts, window, chunk):
    labels = np.concatenate([[(i + 1) * real] * length for i, (length, real) in enumerate(parts)])
    rows = labels[:, None].astype(np.float32)
    events, _, _ = sweep(rows, window, lambda seen: runs(seen[:, 0]), chunk)
    assert events == runs(labels)


@seeded(50)
@given(st.integers(1, 500), st.integers(1, 40), st.integers(2, 300))
def test_whatever_is_found_events_are_orderly_and_the_work_is_linear(frames, window, chunk):
    rows = (1 + np.arange(frames, dtype=np.float32) / 1e4)[:, None]
    fine, searches, _ = sweep(rows, window, at_random)
    assert all(0 <= first < stop <= frames for (first, stop), _, _ in fine)
    assert all(a.span.stop <= b.span.first for a, b in pairwise(fine))
    assert len(searches) <= 1 + frames / max(window // 4, 1)

    both, _, _ = sweep(rows, window, at_random, coarse=True)
    assert both == sweep(rows, window, at_random, chunk, coarse=True)[0]
    assert [each for each in both if each in fine] == fine
    added = [each.span for each in both if each not in fine]
    assert all(a.stop <= b.first for a, b in pairwise(added))
    for first, stop in added:
        inside = [each.span for each in fine if first <= each.span.first < stop]
        assert stop - first > window and (inside[0].first, inside[-1].stop) == (first, stop)
        assert all(2 * (b - a) <= stop - first for a, b in inside)


def test_an_event_comes_out_within_two_windows_of_its_end():
    rows = np.arange(1, 101, dtype=np.float32).repeat(7)[:, None]
    events, _, arrivals = sweep(rows, 32, lambda seen: runs(seen[:, 0]))
    assert len(events) == 100
    assert all(at - each.span.stop <= 64 for each, at in zip(events, arrivals, strict=True))


def test_a_cut_event_keeps_the_sentence_that_most_of_it_was_given():
    def search(seen):
        return [Framed(Span(0, len(seen)), "early" if seen[0, 0] < 30 else "late", seen[0, 0])]

    ((span, sentence, start),), _, _ = sweep(np.arange(200, dtype=np.float32)[:, None], 32, search)
    assert (span, sentence) == ((0, 200), "late") and start >= 30


@pytest.mark.parametrize(("shots", "is_one_scene"), [(2, True), (5, False)])
def test_the_coarse_pass_joins_shots_only_if_they_are_alike(shots, is_one_scene):
    def search(seen):  # averaged rows are one event to it
        if (seen.max(axis=1) < 1).any():
            return [Framed(Span(0, len(seen)), "scene", 0.5)]
        return runs(seen.argmax(axis=1) + 1)

    rows = np.eye(shots, dtype=np.float32)[np.arange(1000) // 3 % shots]
    events, _, _ = sweep(rows, 16, search, coarse=True)
    assert [e.span for e in events if e.sentence == "scene"] == [(0, 1000)] * is_one_scene


@pytest.mark.parametrize("spans", [[(0, 9)], [(2, 2)], [(0, 3), (2, 4)], [(-1, 2)]])
def test_events_that_are_not_of_the_window_are_refused(spans):
    timeline = Timeline(Clip(np.ones((20, 1)), 20), manifest(8, 1), SearchOptions())
    rows = timeline.next_window().features
    with pytest.raises(EventcapError):
        timeline.report(WindowResult([(Span(*each), "a", 1) for each in spans], rows))


def by_localizer(frames, window, top_k, curve_in):
    config = search_config(manifest(window, 1), SearchOptions(top_k=top_k))
    hits = locate(
        config,
        Clip(np.ones((frames, 1)), frames),
        Query("a word", (4,)).view(),
        lambda spans: np.concatenate([curve_in(*each) for each in spans]),
    )
    return [((start, end), confidence) for start, end, confidence in hits]


@seeded(100)
@given(st.integers(1, 999), st.integers(1, 130))
def test_tiles_keep_each_frame_and_away_from_a_windows_edge(frames, window):
    tiles, margin = [], window // 8

    def curve_in(first, stop):  # one frame that is left out, or is from an edge, lowers the mean
        tiles.append(stop - first)
        at = np.arange(first, stop)
        return ((at >= first + margin) | (first == 0)) & ((at < stop - margin) | (stop == frames))

    assert by_localizer(frames, window, 1, curve_in) == [((0, frames), 1)]
    assert set(tiles) == {min(window, frames)} and (len(tiles) == 1 or frames > window)


def test_a_long_curve_gives_as_many_hits_as_are_asked_for():
    curve = np.tile(np.r_[np.zeros(40), np.ones(6)], 100)
    found = by_localizer(len(curve), 128, 100, lambda first, stop: curve[first:stop])
    assert sorted(span for span, _ in found) == [(at + 40, at + 46) for at in range(0, 4600, 46)]


@seeded(100)
@given(st.lists(st.tuples(st.integers(4, 30), st.integers(3, 12)), min_size=1, max_size=9))
def test_tag_bridges_gaps_as_far_as_a_plain_scan_would(parts):
    curve = np.concatenate([np.r_[np.zeros(gap), np.ones(run)] for run, gap in parts] + [[0, 0]])
    peaks = [each.span for each in runs(curve)]
    best = 0
    for at, (first, stop) in enumerate(peaks):
        for share in (0, 0.2, 0.4):
            end, gaps = stop, 0
            for later in peaks[at + 1 :]:
                gaps += later.first - end
                if gaps > share * (later.stop - first):
                    break
                end = later.stop
            best = max(best, (curve[first:end] - 0.5).sum())
    assert (curve[slice(*tag(curve, 1)[0])] - 0.5).sum() >= best


@seeded(150)
@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(1, 9), st.integers(0, 5)), max_size=12),
    st.sampled_from([0, 0.4, 1]),
    st.booleans(),
    st.none() | st.integers(1, 5),
)
def test_selection_is_greedy_by_confidence_and_keeps_the_order(parts, least, no_overlaps, top_k):
    events = [Framed(Span(a, a + n), str(i), sure / 5) for i, (a, n, sure) in enumerate(parts)]

    def overlap(a, b):
        return a.span.first < b.span.stop and b.span.first < a.span.stop

    wanted = []
    for event in sorted(events, key=lambda each: -each.confidence):
        if event.confidence >= least and not any(no_overlaps and overlap(event, w) for w in wanted):
            wanted.append(event)
    options = SearchOptions(min_confidence=least, no_overlaps=no_overlaps, top_k=top_k)
    timeline = Timeline(Clip(np.ones((40, 1)), 40), manifest(64, 1), options)
    timeline.report(WindowResult(events, timeline.next_window().features))
    kept = in_frames(timeline.take())
    assert kept == [each for each in events if each in wanted[:top_k]]
    assert not any(no_overlaps and overlap(a, b) for a, b in combinations(kept, 2))

"""Events of a video that is still going on."""

import gc
import tracemalloc

import numpy as np
import pytest

from engine import Cancelled, Captioner, EventcapError, Frames, SearchOptions, Watch
from engine.captioner import pipeline_of
from engine.kernels.ops import Span
from engine.search.timeline import Timeline, WindowResult
from tests.support import films, media
from tests.support.kernels import manifest


@pytest.fixture(scope="module")
def captioner(video_model):
    return Captioner(video_model[1], backbone=video_model[3], threads=1)


def closed(search, frames, window=64):
    """(first, stop, the row at which it closed), where `search(now)` gives the video's spans."""
    live, found = Timeline(None, manifest(window, 1), SearchOptions()), []
    for now in [*range(1, frames + 1), None]:
        live.add(np.zeros((1, 1))) if now else live.end(frames)
        now = now or frames
        if due := live.next_window():
            start = now - len(due.features)
            assert start == max(now - window, 0)
            seen = [(max(a, start) - start, min(b, now) - start) for a, b in search(now)]
            events = [(Span(a, b), "", 1.0) for a, b in seen if a < b]
            live.report(WindowResult(events, due.features))
            found += [(each.start, each.end, now) for each in live.take()]
    return found


def test_an_event_closes_within_seconds_even_if_it_is_longer_than_a_window():
    spans = [(0, 11), (11, 300), (320, 324), (340, 350)]
    found = closed(lambda now: spans, 350)
    assert [each[:2] for each in found] == spans
    assert all(4 <= now - stop <= 10 for _, stop, now in found[:-1])


def test_a_search_that_changes_its_mind_leaves_no_overlap_sliver_or_late_event():
    def search(now):
        if now < 14:
            return [(0, 10), (10, 99)]  # soon taken back
        if now < 40:
            return [(0, 20), (20, 99)]
        return (
            [(0, 22), (22, 90), (90, 120)] if now < 70 else [(0, 22), (22, 30), (30, 90), (90, 120)]
        )

    assert [each[:2] for each in closed(search, 120)] == [(0, 20), (20, 90), (90, 120)]


def test_a_session_finds_the_planted_events_soon_after_they_end(captioner):
    film, session, found = films.film([14, 18, 15, 20, 16, 17]), captioner.session(), []
    for now, row in enumerate(film.features, 1):
        found += [(each, now) for each in session.add_features(row[None])]
    found += [(each, len(film.features)) for each in session.finish()]
    assert [each.sentence for each, _ in found] == film.sentences
    ends = [each.end for each, _ in found]
    assert ends == pytest.approx([end for _, end in film.segments], abs=1)
    assert max(now - each.end for each, now in found) <= 12
    again = session.add_features(film.features[:14]) + session.finish()
    assert (again[0].start, again[-1].end) == (100, 114)


def test_frames_give_what_their_features_do_on_the_caller_s_clock(video_model):
    captioner = Captioner(video_model[1], backbone=video_model[3], threads=1, effort="full")
    frames = media.scene_frames([40, 40, 24])
    by_frames, by_rows, ours, wanted = captioner.session(), captioner.session(), [], []
    for count, frame in enumerate(frames):
        ours += by_frames.add(frame, 1000 + count / 2)
        with pytest.raises(EventcapError, match="in order"):
            by_frames.add(frame, 999)
    for row in pipeline_of(captioner).read(Frames(frames, fps=2)).features:
        wanted += by_rows.add_features(row[None])
    ours, wanted = ours + by_frames.finish(), wanted + by_rows.finish()
    assert [(e.start - 1000, e.end - 1000, e.sentence) for e in ours] == [
        (e.start, e.end, e.sentence) for e in wanted
    ]
    assert wanted[-1].end == 52 and by_frames.finish() == []


def test_memory_does_not_grow(captioner):
    session, rows = captioner.session(), films.film([16] * 10).features

    def held_after(turns):
        for _ in range(turns):
            session.add_features(rows)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        assert -held_after(2) + held_after(4) < 2 * rows.nbytes
    finally:
        tracemalloc.stop()


def test_what_a_session_cannot_do_is_refused(captioner, model, region_model):
    frame = media.gray_frames([9])[0]
    with pytest.raises(EventcapError, match="top_k"):
        captioner.session(options=SearchOptions(top_k=3))
    with pytest.raises(EventcapError, match="no clock"):
        captioner.session().add(frame)
    with pytest.raises(EventcapError, match="no backbone"):
        Captioner(model).session(fps=1).add(frame)
    with pytest.raises(EventcapError, match="live"):
        Captioner(region_model("densevidcap")).session()
    session = captioner.session(fps=1, watch=(watch := Watch()))
    session.add(frame)
    with pytest.raises(EventcapError, match="given frames"):
        session.add_features(films.film([3]).features)
    watch.cancel()
    with pytest.raises(Cancelled):
        session.add(frame)

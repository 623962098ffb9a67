"""Alerts from a session."""

import time
from types import SimpleNamespace

import pytest

from engine import Captioner, EventcapError
from engine.session import feed, follower
from tests.support import media
from tests.support.reading import SENTENCES, footage
from tests.support.streams import visitor_of


@pytest.fixture(scope="module")
def captioner(reading_model):
    return Captioner(reading_model.folder, backbone=reading_model.backbone, threads=1)


def test_each_sentence_s_match_gives_a_begin_soon_and_one_end(captioner):
    rows = footage(captioner, (5, None), (9, 0), (6, 1), (4, None), (3, 0))
    session = captioner.alert_session(*SENTENCES[:2])
    found = [
        (each, at) for at, row in enumerate(rows, 1) for each in session.add_features(row[None])
    ]
    found += [(each, len(rows)) for each in session.finish()]
    ends = [(each.sentence, each.start, each.end) for each, _ in found if each.state == "end"]
    assert ends == [(SENTENCES[0], 5, 14), (SENTENCES[1], 14, 20), (SENTENCES[0], 24, 27)]
    delays = [at - each.start for each, at in found if each.state == "begin"]
    assert len(delays) == 3 and max(delays) <= 2 and session.finish() == []


def test_a_picture_s_alerts_have_thumbnails_and_a_known_view_costs_nothing(captioner, monkeypatch):
    empty, visitor, threshold = visitor_of(captioner)
    session = captioner.alert_session(visitor, fps=1, min_confidence=threshold, thumbnails=True)
    usual, embedded = follower.Follower.embed, []
    monkeypatch.setattr(follower.Follower, "embed", lambda *a: embedded.append(1) or usual(*a))
    frames = [empty] * 30 + [visitor] * 10 + [empty] * 30
    begin, end = [each for frame in frames for each in session.add(frame)]
    assert (begin.state, end.state, end.start, end.end) == ("begin", "end", 30, 40)
    assert (begin.thumbnail == visitor).all() and len(embedded) <= 3


def test_the_wall_clock_is_when_a_frame_was_shown_though_it_came_late(captioner, monkeypatch):
    empty, visitor, threshold = visitor_of(captioner)
    now, started = SimpleNamespace(), int(time.time())
    monkeypatch.setattr(feed, "time", SimpleNamespace(time=lambda: now.seconds))
    sessions = captioner.alert_session(visitor, min_confidence=threshold), captioner.session()
    found = []
    for second, frame in enumerate([empty] * 20 + [visitor] * 20):
        now.seconds = started + second + 5 - second % 6  # in segments of six seconds
        found += [each for session in sessions for each in session.add(frame, 500 + second)]
    found += [each for session in sessions for each in session.finish()]
    assert len(found) >= 3 and all(each.wall_start.tzinfo for each in found)
    for each in found:
        walls = each.wall_start.timestamp() - started, each.wall_end.timestamp() - started
        assert walls == pytest.approx((each.start - 500, each.end - 500), abs=0.01)


def test_what_cannot_be_watched_for_is_refused(captioner, model):
    for cause, make in {
        "need a query": captioner.alert_session,
        "between 0 and 1": lambda: captioner.alert_session("forklift", min_confidence=0),
        "text tower": lambda: Captioner(model).alert_session("a dog"),
        "no clock": lambda: captioner.alert_session("forklift").add(media.gray_frames([9])[0]),
    }.items():
        with pytest.raises(EventcapError, match=cause):
            make()

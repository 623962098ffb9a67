from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

from engine import Captioner, EventcapError, SearchOptions
from engine.kinds.ecsl.model_runner import GraphModelRunner
from tests.support import planted

VIDEO = max(planted.videos(8, seed=2), key=lambda video: len(video.segments))


@pytest.fixture(scope="module")
def captioner(model):
    return Captioner(model)


def test_default_events_are_in_order_apart_and_do_not_repeat(captioner):
    for video in planted.videos(10, seed=4):
        events = captioner.caption(video.features)
        assert events[0].start >= 0 and events[-1].end <= len(video.features)
        assert all(a.end <= b.start and a.sentence != b.sentence for a, b in pairwise(events))
        assert all(0 < event.confidence <= 1 for event in events)


def test_paper_events_are_sorted_by_confidence(captioner):
    events = captioner.caption(
        VIDEO.features, options=SearchOptions(search="paper", rounds=0, top_k=6)
    )
    assert len(events) == 6
    assert all(a.confidence >= b.confidence for a, b in pairwise(events))


def test_top_k_keeps_the_most_confident(captioner):
    best = max(captioner.caption(VIDEO.features), key=lambda event: event.confidence)
    assert captioner.caption(VIDEO.features, options=SearchOptions(top_k=1)) == [best]


def test_no_proposal_is_captioned_twice(captioner, monkeypatch):
    asked, caption = [], GraphModelRunner.caption
    monkeypatch.setattr(
        GraphModelRunner,
        "caption",
        lambda self, new, beams: asked.extend(new) or caption(self, new, beams),
    )
    captioner.caption(VIDEO.features, options=SearchOptions(rounds=3, change_points=False))
    assert len(asked) == len(set(asked)) > 15


def test_a_still_picture_is_one_event(captioner):
    (event,) = captioner.caption(VIDEO.features[:1].repeat(60, axis=0))
    assert (event.start, event.end) == (0, 60)


def test_a_long_video_is_covered_to_its_end(captioner):
    events = captioner.caption(VIDEO.features.repeat(50, axis=0), duration=7200)
    assert events[-1].end == 7200
    assert events[-1].sentence == VIDEO.sentences[-1]


def test_describe_keeps_the_order_and_scales_by_the_duration(captioner):
    segments = [(2 * start, 2 * end) for start, end in VIDEO.segments][::-1]
    events = captioner.describe(VIDEO.features, segments, duration=2 * len(VIDEO.features))
    assert [(event.start, event.end) for event in events] == segments
    assert [event.sentence for event in events] == VIDEO.sentences[::-1]


def test_a_segment_shorter_than_a_frame_gets_the_frame_under_it(captioner):
    end = VIDEO.segments[0][1]
    assert (
        captioner.describe(VIDEO.features, [(end - 0.2, end - 0.1)])[0].sentence
        == VIDEO.sentences[0]
    )


def test_describing_no_segments_gives_no_events(captioner):
    assert captioner.describe(VIDEO.features, []) == []


@pytest.mark.parametrize("segment", [(3, 3), (5, 2), (-1, 2), (1000, 1001), (0, np.nan), 5])
def test_bad_segments_are_refused(captioner, segment):
    with pytest.raises(EventcapError, match="segment"):
        captioner.describe(VIDEO.features, [segment])


def test_locate_names_the_words_that_it_leaves_out(captioner, caplog):
    (event,) = captioner.locate(VIDEO.features, f"Zebra! {VIDEO.sentences[1].upper()}.")
    assert (event.start, event.end) == pytest.approx(VIDEO.segments[1], abs=1)
    assert "zebra" in caplog.text
    with pytest.raises(EventcapError, match="no word"):
        captioner.locate(VIDEO.features, "zebra")


@pytest.mark.parametrize(
    "bad",
    [{"beam": 0}, {"beam": 17}, {"rounds": -1}, {"top_k": 0}, {"search": "fast"}, {"beam": 2.5}],
)
def test_bad_options_are_refused(bad):
    with pytest.raises(EventcapError, match=next(iter(bad))):
        SearchOptions(**bad)


def test_threads_can_share_a_captioner(captioner):
    videos = [video.features for video in planted.videos(12, seed=8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(captioner.caption, videos)) == [
            captioner.caption(each) for each in videos
        ]


def test_a_short_segment_of_a_long_video_is_described_from_its_own_frames(captioner):
    features = VIDEO.features[:1].repeat(3600, axis=0)
    features[100:105] = VIDEO.features[-1]
    events = captioner.describe(
        features, zip([100, 0], [105, 3600], strict=True), options=SearchOptions(beam=np.int64(2))
    )
    assert [each.sentence for each in events] == [VIDEO.sentences[-1], VIDEO.sentences[0]]

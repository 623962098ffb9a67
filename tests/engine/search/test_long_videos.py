"""Videos longer than the 64 frames that the planted model takes."""

import tracemalloc
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine import Captioner, EventcapError, SearchOptions
from engine.base.options import Runtime
from engine.captioner import pipeline_of
from engine.extraction.clip import Clip
from engine.kinds.loading import open_kind
from engine.media.files.video import VideoReader
from tests.support import planted
from tests.support.films import film, flicker
from tests.support.media import write_video
from tests.support.properties import seeded

FILM = film([9, 14, 5, 12, 20, 8, 11, 30, 6, 13] * 3)


@pytest.fixture(scope="module")
def captioner(model):
    return Captioner(model, "ort", threads=1)


@pytest.fixture(scope="module")
def viewer(video_model):
    return Captioner(video_model[1], "ort", backbone=video_model[3], threads=1)


def assert_finds(events, video):
    assert [each.sentence for each in events] == video.sentences
    np.testing.assert_allclose([(each.start, each.end) for each in events], video.segments, atol=1)


def slides(path, seconds, each=20):
    times = [*range(0, 1000 * seconds - 700, 1000 * each), 1000 * seconds - 700]
    pictures = np.random.default_rng(0).integers(0, 255, (len(times), 2, 2, 3), np.uint8)
    return write_video(path, list(pictures.repeat(16, 1).repeat(16, 2)), times=times)


def test_each_event_of_a_long_video_comes_out_once(captioner):
    assert_finds(captioner.caption(FILM.features), FILM)


def test_an_event_of_many_windows_is_one_event_with_exact_ends(captioner):
    video = film([11, 7, 333, 9, 70, 12])
    assert_finds(captioner.caption(video.features), video)


def test_the_coarse_pass_finds_a_long_scene_that_windows_take_apart(captioner):
    ends = film([30, 25, 25]).features
    features = np.concatenate([ends, flicker(300), ends])
    events = captioner.caption(features, options=SearchOptions(overlaps=True))
    (scene,) = [each for each in events if each.end - each.start > 64]
    assert (scene.start, scene.end) == pytest.approx((80, 380), abs=7)
    assert scene.sentence == planted.SENTENCES[9]
    apart = captioner.caption(features)
    assert apart == [each for each in events if each != scene] and len(apart) > 20


def test_without_windows_a_video_is_averaged_down(captioner):
    features = film([20, 30, 14]).features
    long, whole = features.repeat(10, axis=0), SearchOptions(windows=False)
    assert captioner.caption(long, options=whole) == captioner.caption(features, duration=640)
    assert captioner.locate(long, "a dog", windows=False) == captioner.locate(
        features, "a dog", duration=640
    )


def test_top_k_and_the_least_confidence_count_over_the_whole_video(captioner):
    events = captioner.caption(FILM.features)
    third = sorted(each.confidence for each in events)[-3]
    best = [each for each in events if each.confidence >= third]
    for options in (SearchOptions(top_k=3), SearchOptions(min_confidence=third)):
        assert captioner.caption(FILM.features, options=options) == best
        assert list(captioner.stream(FILM.features, options=options)) == best


def test_long_and_short_videos_share_a_batch_and_keep_their_results(model):
    captioner = Captioner(model, "ort", "int8", threads=1)
    videos = [FILM.features[:150], FILM.features[:30], FILM.features[100:], FILM.features[:65]]
    assert captioner.caption_many(videos) == [captioner.caption(each) for each in videos]


def test_other_calls_may_come_between_a_streams_events(captioner):
    streamed = []
    for event in captioner.stream(FILM.features[:200]):
        streamed.append(event)
        captioner.locate(FILM.features[-9:], "a dog")
    assert streamed == captioner.caption(FILM.features[:200])


def test_a_file_is_decoded_only_as_far_as_its_events_are_taken(viewer, tmp_path, monkeypatch):
    path, decoded, frames = slides(tmp_path / "a.mkv", 900), [], VideoReader.samples
    monkeypatch.setattr(
        VideoReader, "samples", lambda self: (decoded.append(self) or f for f in frames(self))
    )
    events = viewer.stream(path)
    next(events)
    assert len(decoded) < 450
    events.close()
    assert decoded[0]._file.closed


@pytest.mark.parametrize("seconds", [30, 64, 65, 200])
def test_a_streamed_file_gives_the_events_of_its_saved_features(viewer, tmp_path, seconds):
    path = slides(tmp_path / "a.mkv", seconds)
    clip = pipeline_of(viewer).read(path)
    wanted = viewer.caption(clip)
    assert sorted(viewer.stream(path), key=lambda e: (e.start, -e.end)) == wanted
    assert viewer.caption(path) == wanted and wanted[-1].end == clip.duration != len(clip.features)


def test_two_hours_have_events_to_the_end_and_keep_no_more_than_twelve_minutes(viewer, tmp_path):
    peaks, options = [], SearchOptions(rounds=0, beam=1)
    for seconds in (60, 720, 7200):  # the first only warms up
        path = slides(tmp_path / f"{seconds}.mkv", seconds, 60)
        tracemalloc.start()
        end = max(event.end for event in viewer.stream(path, options=options))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert end == pytest.approx(seconds, abs=1)
    assert peaks[2] - peaks[1] < (7200 - 720) * planted.WIDTH * 4 / 2  # half of their features


def test_locate_finds_a_moment_of_a_long_video_to_the_second(captioner):
    features = film([3000, 5]).features
    features = np.concatenate([features[:1777], features[3000:], features[1777:3000]])
    (place,) = captioner.locate(features, planted.SENTENCES[1])
    assert (place.start, place.end) == pytest.approx((1777, 1782), abs=1)


def test_locate_finds_every_time_that_a_sentence_happens(captioner):
    found = captioner.locate(FILM.features, FILM.sentences[4], top_k=3)
    np.testing.assert_allclose(
        sorted((e.start, e.end) for e in found), FILM.segments[4::10], atol=1
    )


@pytest.mark.parametrize("lengths", [[9, 14, 12], [9, 14, 200, 12, 20, 8, 11]])
def test_an_explanation_peaks_inside_its_event(model, lengths):
    pipeline, clip = (
        open_kind(model, Runtime("ort")),
        Clip(film(lengths).features, 2 * sum(lengths)),
    )
    (events,) = pipeline.caption([clip], SearchOptions())
    for event, why in zip(events, pipeline.explain(clip, events), strict=True):
        assert why.start <= event.start and event.end <= why.end and len(why.curve) <= 64
        times = why.start + (np.arange(len(why.curve)) + 0.5) * (why.end - why.start) / len(
            why.curve
        )
        inside, curve = (event.start < times) & (times < event.end), np.array(why.curve)
        assert curve[inside].mean() > curve[~inside].mean() + 0.3
        words, weights = zip(*why.words, strict=True)
        assert " ".join(words) == event.sentence and sum(weights) == pytest.approx(1, abs=1e-4)
    assert pipeline.explain(clip, []) == []


@pytest.mark.parametrize("value", [-0.1, 1.1, float("nan"), "0.5", None])
def test_a_least_confidence_outside_0_to_1_is_refused(value):
    with pytest.raises(EventcapError, match="min_confidence"):
        SearchOptions(min_confidence=value)


@seeded(40)
@given(
    st.lists(st.integers(1, 40), min_size=1, max_size=7),
    st.sampled_from([0, 1, 30]),
    st.floats(0.01, 1e5),
    st.builds(
        SearchOptions,
        search=st.sampled_from(["dense", "dense", "paper"]),
        rounds=st.integers(0, 2),
        beam=st.integers(1, 3),
        top_k=st.none() | st.integers(1, 4),
        change_points=st.booleans(),
        min_confidence=st.sampled_from([0.0, 0.0, 0.8]),
        no_overlaps=st.booleans(),
        overlaps=st.booleans(),
        windows=st.sampled_from([True, True, False]),
    ),
)
def test_the_searchs_invariants(captioner, lengths, noise, duration, options):
    features = film(lengths).features
    features += np.random.default_rng(0).normal(0, noise, features.shape)
    events = captioner.caption(features, duration=duration, options=options)
    assert (events or options.min_confidence) and len(events) <= (options.top_k or len(events))
    known = set(" ".join(planted.SENTENCES).split())
    for event in events:
        assert 0 <= event.start < event.end <= duration
        assert options.min_confidence <= event.confidence <= 1
        assert event.sentence and set(event.sentence.split()) <= known
    assert len({(each.start, each.end) for each in events}) == len(events)
    if options.no_overlaps or options.in_order:
        assert all(a.end <= b.start or b.end <= a.start for a, b in combinations(events, 2))
    order = [each.start if options.search == "dense" else -each.confidence for each in events]
    assert all(a <= b for a, b in pairwise(order))
    assert set(captioner.stream(features, duration=duration, options=options)) == set(events)

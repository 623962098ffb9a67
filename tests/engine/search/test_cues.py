"""Events of videos whose cuts and thumbnails are known."""

from itertools import pairwise

import numpy as np
import pytest

from engine import Captioner, EventcapError, SearchOptions
from engine.captioner import pipeline_of
from engine.extraction.clip import Chunk, Clip
from engine.kernels.cues import THUMBNAIL, Cues
from engine.search.timeline import Timeline
from tests.support import planted
from tests.support.cameras import draw, filmed, room
from tests.support.films import film

SHOTS = SearchOptions(shots=True)
BRIEF = [0, 0.2, 5.04, 11.6, 11.88, 12.4, 13.5, 20.04, 20.3]  # shots 0, 3, 4 and 7 hold no row
LONG = [0, 9.28, 22.52, 222.76, 234.4, 254.04, 261.6]


@pytest.fixture(scope="module")
def captioner(model):
    return Captioner(model, "ort", threads=1)


def reel(times):
    """Shot k shows planted event k."""
    rows = np.diff(np.ceil(np.array(times) - 0.5)).astype(int)
    brief = film([1] * len(rows)).features[rows == 0]
    thumbnails = np.zeros((rows.sum(), *THUMBNAIL), np.uint8)
    cues = Cues(
        np.array(times[1:-1], float), np.array(times[:-1], float)[rows == 0], brief, thumbnails
    )
    return Clip(film(rows).features, times[-1], cues=cues)


def take(pictures, features):
    nothing = np.empty(0), np.empty(0), np.empty((0, planted.WIDTH), np.float32)
    return Clip(features, len(features), cues=Cues(*nothing, filmed(pictures)))


def chunks(clip, size):
    """Each cut and brief shot comes as late as it may."""
    cuts, starts, brief, thumbnails = clip.cues
    for at in range(0, len(clip.features) + size, size):
        new_cuts, new = ((at - 0.5 < x) & (x <= at + size - 0.5) for x in (cuts, starts))
        rows = slice(at, at + size)
        yield Chunk(
            clip.features[rows], Cues(cuts[new_cuts], starts[new], brief[new], thumbnails[rows])
        )
    return clip.duration


def streamed(captioner, clip, size, options=SearchOptions()):  # noqa: B008
    return list(pipeline_of(captioner).kind.stream(chunks(clip, size), options))


def live(captioner, clip, options=SearchOptions()):  # noqa: B008
    kind, events = pipeline_of(captioner).kind, []
    timeline = Timeline(None, kind.model.manifest, options)
    for chunk in [*chunks(clip, 1), None]:
        timeline.add(*chunk) if chunk else timeline.end(clip.duration)
        while kind.search_next_windows([timeline], options):
            events += timeline.take()
    return events


def times(events):
    return [(each.start, each.end) for each in events]


@pytest.mark.parametrize("cuts", [[0, 9.28, 22.52, 34.4], LONG], ids=["short", "long"])
def test_events_begin_and_end_on_the_cuts_however_the_rows_come(captioner, cuts):
    events = captioner.caption(clip := reel(cuts))
    assert times(events) == list(pairwise(cuts))
    assert streamed(captioner, clip, 1) == streamed(captioner, clip, 77) == events


def test_live_events_begin_and_end_on_the_cuts(captioner):
    cuts = [0, 14.28, 31.52, 47.4, 66.04]
    assert times(live(captioner, reel(cuts))) == list(pairwise(cuts))


def test_events_of_a_chosen_length_end_on_cuts_though_rows_are_averaged(captioner):
    cuts = [0, 61.28, 118.52, 181.4, 243.04]
    events = captioner.caption(reel(cuts), options=SearchOptions(event_length=60))
    assert times(events) == list(pairwise(cuts))


def test_brief_shots_leave_no_gap_between_events(captioner):
    found = times(captioner.caption(reel(BRIEF)))
    edges = [0, *(end for _, end in found)]
    assert found == list(pairwise(edges)) and {0, 5.04, 20.3} < set(edges) <= set(BRIEF)


@pytest.mark.parametrize("cuts", [BRIEF, LONG, [0, 7]], ids=["brief", "long", "uncut"])
def test_each_shot_is_an_event_with_a_sentence_of_its_own(captioner, cuts):
    events = captioner.caption(clip := reel(cuts), options=SHOTS)
    assert times(events) == list(pairwise(cuts))
    assert [each.sentence for each in events] == list(planted.SENTENCES[: len(events)])
    assert streamed(captioner, clip, 3, SHOTS) == live(captioner, clip, SHOTS) == events


def test_the_most_confident_shots_can_be_chosen(captioner):
    best = sorted(captioner.caption(reel(BRIEF), options=SHOTS), key=lambda e: -e.confidence)[:3]
    chosen = captioner.caption(reel(BRIEF), options=SearchOptions(shots=True, top_k=3))
    assert chosen == sorted(best, key=lambda each: each.start)


def test_a_segment_within_a_shot_is_described_from_that_shot_alone(captioner):
    shots = captioner.caption(clip := reel(BRIEF), options=SHOTS)
    assert captioner.describe(clip, times(shots)) == shots
    across, *rounded = captioner.describe(clip, [(0, 5), (11.6, 11.9), (13.5, 13.6)])
    assert [each.sentence for each in (across, *rounded)] == [
        shots[at].sentence for at in (1, 3, 6)
    ]


def test_cues_of_another_shape_or_order_do_not_belong_to_the_features():
    cues, features = (clip := reel(BRIEF)).cues, clip.features
    assert cues.belong_to(features)
    for name, array in cues._asdict().items():
        wrong = array[::-1] if name == "cuts" else array[1:]
        assert not cues._replace(**{name: wrong}).belong_to(features)
        assert not cues._replace(**{name: array.astype(np.float16)}).belong_to(features)


def test_shots_are_refused_without_cuts(captioner):
    with pytest.raises(EventcapError, match="no cuts"):
        captioner.caption(film([9]).features, options=SHOTS)


@pytest.mark.parametrize("given", [{"event_length": 5}, {"search": "paper"}, {"windows": False}])
def test_shots_are_refused_with_another_way_to_divide(given):
    with pytest.raises(EventcapError, match="one event for each shot"):
        SearchOptions(shots=True, **given)


def test_stays_are_the_events_of_a_fixed_camera_though_the_features_show_none(captioner):
    visits = [(150, 161), (163, 240), (241, 250), (390, 394)]
    clip = take(room(400, visits), film([400]).features)
    assert times(captioner.caption(clip)) == times(streamed(captioner, clip, 5)) == visits


def test_stays_are_the_events_of_a_live_camera(captioner):
    visits = [(8, 19), (20, 42), (45, 52)]
    assert times(live(captioner, take(room(60, visits), film([60]).features))) == visits


def test_a_still_scene_is_one_event_while_the_light_fades(captioner):
    fading = room(150) * np.linspace(1, 0.4, 150)[:, None, None, None]
    assert times(captioner.caption(take(fading, film([150]).features))) == [(0, 150)]


def test_motion_divides_a_take_whose_features_do_not_change(captioner):
    pictures, random = room(30), np.random.default_rng(0)
    for second, picture in enumerate(pictures):  # busy at the left, and then quiet at the right
        draw(picture, random.normal(30, 8) if second < 17 else random.normal(85, 1), 64, 14, 40)
    features = film([1]).features.repeat(30, axis=0)
    assert times(captioner.caption(features)) == [(0, 30)]
    (first, _) = captioner.caption(take(pictures, features))
    assert first.end == pytest.approx(17, abs=1)

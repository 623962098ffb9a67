import json

import numpy as np
import pytest

from engine import Captioner, EventcapError, SearchOptions
from engine.extraction.clip import Chunk
from engine.kinds.registry import open_model
from engine.search.timeline import Timeline
from tests.support.films import film

SHORT, LONG = film([9, 14, 5, 12, 20]).features, film([9, 14, 5, 12, 20] * 10).features


@pytest.fixture(scope="module")
def captioner(model):
    return Captioner(model, "ort", threads=1)


@pytest.mark.parametrize(
    ("features", "duration", "length"),
    [(SHORT, 60, 4), (SHORT, 60, 30), (SHORT, 600, 40), (LONG, 600, 5), (LONG, 600, 100)],
)
def test_events_last_about_as_many_seconds_as_asked(captioner, features, duration, length):
    options = SearchOptions(event_length=length)
    events = captioner.caption(features, duration=duration, options=options)
    assert duration / len(events) == pytest.approx(length, rel=0.25)
    assert [0, *(each.end for each in events)] == [*(each.start for each in events), duration]
    assert list(captioner.stream(features, duration=duration, options=options)) == events


def _rows(features):
    yield from map(Chunk, features[:, None])
    return len(features)


def test_a_short_video_is_never_averaged_for_long_events(model):
    manifest = open_model(model).manifest
    for features, event_frames in ((SHORT, 64), (LONG, 20)):
        rows = _rows(features)
        window = Timeline(rows, manifest, SearchOptions(event_length=100)).next_window()
        assert (len(window.features), window.facts.event_frames) == (
            min(len(features), 64),
            event_frames,
        )


def test_the_command_does_not_reuse_results_of_another_length(eventcap, model, tmp_path):
    np.save(tmp_path / "a.npy", SHORT)
    command = ["run", tmp_path / "a.npy", "--model", model, "--output", f"{tmp_path}/out/"]
    for length in (6, 20):
        assert eventcap(*command, "--format", "json", "--event-length", length).status == 0
        results = json.loads((tmp_path / "out" / "a.json").read_text())["results"]
        assert len(results["a"]) == 60 / length


@pytest.mark.parametrize(
    "given",
    [
        *({"event_length": each} for each in (0, -1, np.nan, np.inf, "5")),
        {"event_length": 5, "search": "paper"},
        {"event_length": 5, "change_points": False},
    ],
    ids=str,
)
def test_a_length_that_cannot_be_met_is_refused(given):
    with pytest.raises(EventcapError, match="event_length"):
        SearchOptions(**given)


def test_a_session_takes_a_length_of_up_to_half_a_window(captioner):
    session = captioner.session(options=SearchOptions(event_length=4))
    assert len(session.add_features(SHORT) + session.finish()) > 10
    with pytest.raises(EventcapError, match="at most 32 seconds"):
        captioner.session(options=SearchOptions(event_length=33))

"""Cached text and kept results open as they were stored."""

from pathlib import Path

import pytest

from engine import EventcapError
from engine.jobs.journal import read_record
from engine.timed_text.slides import find_slides
from engine.timed_text.store import FORMAT, SCREEN, SIDECARS, SPEECH, Stored, TextStore

SAMPLES = Path(__file__).parents[2] / "formats"


def test_cached_text_opens_whole():
    store = TextStore(SAMPLES / f"text-{FORMAT}")
    ((line,),) = store.read("video", SPEECH).tracks
    assert (line.text, line.words[1]) == ("São Tomé", (4, 1.5, 2, 0.5))
    assert find_slides(store.read("video", SCREEN).tracks[0])[0].heading == "Turtles"
    assert store.read("video", SIDECARS).beside == b"/videos/a.mp4"


def test_damaged_text_is_made_again_and_a_later_format_is_refused(tmp_path):
    (store := TextStore(tmp_path)).write("a", SPEECH, Stored("", [], format=FORMAT + 1))
    with pytest.raises(EventcapError, match="upgrade"):
        store.read("a", SPEECH)
    store.file("a", SPEECH).write_text('{"made_from": "", "tra')
    assert store.read("a", SPEECH) is None


def test_a_kept_result_keeps_its_text():
    result = read_record(SAMPLES / "result-4.json")
    assert (result.events[0].evidence, result.events[0].screen_text) == ("written", "Turtles")
    assert result.transcript == ((1, 3.5, "Welcome to São Tomé."),)

"""A writer for live events, and to confirm alerts."""

import csv
import json
import threading
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from engine import Alert, Captioner, EventcapError, SearchOptions
from engine.base.errors import BadInput
from engine.media.live.receiver import Receiver
from engine.writer.confirmation import AlertConfirmer
from engine.writer.writer import Writer
from tests.support import media
from tests.support.streams import stdin_of, streaming, visitor_of
from tests.support.writers import HANG, MODEL, by_colour, coloured_frames, error

SHOTS = SearchOptions(shots=True)


@pytest.fixture
def new_captioner(reading_model, mock):
    model, backbone = reading_model.folder, reading_model.backbone
    return lambda **more: Captioner(model, backbone=backbone, threads=1, writer=mock.url, **more)


@pytest.fixture
def data(tmp_path):
    path = media.write_video(tmp_path / "a.ts", coloured_frames(20, 20, 20), 5, "libx264")
    return path.read_bytes()


def test_frames_never_wait_for_the_writer_and_events_keep_their_order(new_captioner, mock):
    gate = threading.Event()
    mock.answer = lambda request: gate.wait(60) and by_colour(request)
    session = new_captioner(writer_timeout=600).session(fps=5, options=SHOTS)
    assert not [each for frame in coloured_frames(*[50] * 6) for each in session.add(frame)]
    assert mock.wait_for(1)
    gate.set()
    found = [(each.start, each.sentence, each.writer) for each in session.finish()]
    colours = ["red", "green", "blue"] * 2
    assert found == [(10 * at, f"It is {each}.", MODEL) for at, each in enumerate(colours)]


def test_a_late_answer_leaves_our_sentence(new_captioner, mock):
    mock.answer, session = HANG, new_captioner(writer_timeout=0.05).session(fps=1)
    found = [each for frame in coloured_frames(5) for each in session.add(frame)]
    assert {(e.writer, bool(e.writer_error)) for e in found + session.finish()} == {
        ("eventcap", True)
    }
    with pytest.raises(EventcapError, match="no pictures"):
        new_captioner().session().add_features(np.zeros((1, 4), np.float32))


@pytest.mark.parametrize("suffix", [".txt", ".jsonl", ".csv", ".srt"])
def test_a_log_carries_on_with_and_without_a_writer(
    eventcap, reading_model, mock, data, tmp_path, suffix
):
    mock.answer = lambda request: error(400) if request.colours == ["green"] else by_colour(request)
    output, writer = tmp_path / f"log{suffix}", ["--writer", mock.url, "--writer-timeout", 600]
    for flags, status in ((writer, 2), ([], 0), (writer, 2)):
        with stdin_of(data):
            done = eventcap(
                "run", "-", "--live", "--shots", "--output", output, *flags, *reading_model.flags
            )
        assert done.status == status and ("failed on 1 event," in done.err) == bool(flags)
    text = output.read_text()
    assert text.count("It is blue.") == 2
    if suffix == ".csv":
        writers = [each["writer"] for each in csv.DictReader(text.splitlines())]
        assert writers == [MODEL, "eventcap", MODEL, *["eventcap"] * 3, MODEL, "eventcap", MODEL]
    else:
        assert text.count("eventcap") == 2


def test_what_the_writer_holds_outlives_a_stream_that_fails(
    eventcap, reading_model, mock, data, monkeypatch
):
    def failing(*arguments, **more):
        yield from Receiver(*arguments, **more)
        raise BadInput("it is gone")

    monkeypatch.setattr("engine.jobs.live.Receiver", failing)
    flags = "--writer", mock.url, "--writer-timeout", 600, "--shots", "--format", "jsonl"
    with streaming(data) as url:
        done = eventcap("run", "--stream", url, "--reconnect", 0, *flags, *reading_model.flags)
    found = [json.loads(each)["sentence"] for each in done.out.splitlines()]
    assert done.status == 2 and found == ["It is red.", "It is green.", "It is blue."]


def confirmed(mock, colours, patient=True):
    """The alerts for a match that lasts as long as these seconds, which are r, g or b."""
    confirmer = AlertConfirmer(Writer(mock.url, writer_timeout=600), "door", 1, ["a fall"])
    wall, found, pictures = (
        datetime.now(UTC),
        [],
        dict(zip("rgb", coloured_frames(1, 1, 1), strict=True)),
    )
    begin = Alert(0, 1, "a fall", 0.9, wall_start=wall, wall_end=wall, state="begin")
    end = replace(begin, end=len(colours), state="end", wall_end=wall + timedelta(0, len(colours)))

    def exchange(alerts, wait):
        found.extend(confirmer.exchange(alerts, np.inf))
        while wait and confirmer.is_waiting:
            threading.Event().wait(0.005)
            found.extend(confirmer.exchange([], np.inf))

    for second, colour in enumerate(colours):
        confirmer.see(second + 0.5, pictures[colour].mean((0, 1)), pictures[colour])
        exchange([begin] * (not second), patient)
    exchange([end], True)
    assert len({each.wall_start for each in found}) <= 1
    return [(each.state, each.start, each.writer) for each in found]


def yes_to_green(request):
    return "Yes." if "green" in request.colours else "No."


def test_an_alert_waits_until_the_writer_sees_it(mock):
    mock.answer = yes_to_green
    assert confirmed(mock, "rrrrrrrr") == [] and len(mock.requests) == 1
    assert '"a fall"' in mock.requests[0].text
    assert confirmed(mock, "gr") == [("begin", 0, MODEL), ("end", 0, MODEL)]
    assert confirmed(mock, "rrrrrrgbbb") == [("begin", 6.5, MODEL), ("end", 6.5, MODEL)]


def test_what_happens_while_the_writer_is_busy_is_shown_to_it_afterwards(mock):
    mock.answer = yes_to_green
    assert [each[0] for each in confirmed(mock, "rrgr", patient=False)] == ["begin", "end"]


def test_a_sentence_s_matches_are_asked_about_together_and_raised_in_turn(mock):
    confirmer = AlertConfirmer(Writer(mock.url, writer_timeout=600), "door", 1, ["a fall"])
    gate, wall, alerts = threading.Event(), datetime.now(UTC), []
    mock.answer = lambda request: (request.colours != ["red"] or gate.wait(60)) and "Yes."
    for at, picture in enumerate(coloured_frames(1, 1, 1)):
        confirmer.see(at + 0.5, picture.mean((0, 1)), picture)
        begin = Alert(at, at + 1, "a fall", 0.9, wall_start=wall, wall_end=wall, state="begin")
        alerts += [begin, replace(begin, state="end")]
    assert not confirmer.exchange(alerts, np.inf) and mock.wait_for(3)
    assert not confirmer.exchange([], np.inf)
    gate.set()
    found = []
    while confirmer.is_waiting:
        time.sleep(0.005)
        found += confirmer.exchange([], np.inf)
    assert found == [replace(each, writer=MODEL) for each in alerts]


@pytest.mark.parametrize("answer", [error(500), error(401), "Hard to say", ""])
def test_a_failure_does_not_swallow_an_alert(mock, answer, caplog):
    mock.answer = answer
    assert confirmed(mock, "rr") == [("begin", 0, "eventcap"), ("end", 0, "eventcap")]
    assert "raised unconfirmed" in caplog.text


def test_a_picture_s_alerts_pass_as_ours(new_captioner, mock):
    empty, visitor, threshold = visitor_of(captioner := new_captioner())
    session = captioner.alert_session(visitor, fps=1, min_confidence=threshold)
    found = [each for frame in [empty] * 5 + [visitor] * 5 for each in session.add(frame)]
    assert [(each.writer, each.thumbnail) for each in found] == [("eventcap", None)]
    assert not mock.requests


@pytest.mark.parametrize(
    ("answer", "status", "by"), [("yes", 0, MODEL), ("no", 0, None), ("", 2, "eventcap")]
)
def test_locate_confirms_its_alerts(
    eventcap, reading_model, mock, data, monkeypatch, answer, status, by
):
    monkeypatch.setattr("engine.kinds.queries.Query.match", lambda *_: np.array([0.99]))
    mock.answer, flags = answer, ["--writer", mock.url, "--writer-timeout", 600]
    with stdin_of(data):
        done = eventcap("locate", "-", "forklift", *flags, *reading_model.flags)
    assert done.status == status and done.out.count(f"[by {by}]") == done.out.count(
        "\n"
    ) == 2 * bool(by)
    assert ("which the writer did not see" in done.err) == (not by)

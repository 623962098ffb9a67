"""Live events are added to a file as they close."""

import csv
import io
import json
import shutil
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import pytest
import srt
import webvtt

from engine import Alert, LiveEvent
from engine.base.errors import BadInput, EventcapError
from engine.output.event_log import EventLog, stream_events
from engine.output.formats import FORMATS
from engine.output.live_records import LINE_FORMATS, LIVE_FORMATS, Entry, LiveStyle

NOON = datetime.fromisoformat("2030-06-01T12:00:00+02:00")
SAMPLES = Path(__file__).parents[2] / "formats"


def live(start, end, sentence, confidence):
    first, last = (NOON + timedelta(seconds=each) for each in (start, end))
    return LiveEvent(start, end, sentence, confidence, wall_start=first, wall_end=last)


FIRST = [live(0, 4.5, 'a "café"', 0.5), live(4.5, 3700, "a dog, a cat", 0.25)]
LATER = [live(1, 2, "a van", 0.75)]
every_format = pytest.mark.parametrize("name", LIVE_FORMATS)


def entries(events, source="door"):
    return (Entry(source, each) for each in events)


def whole(name, events):
    pieces = []
    stream_events(entries(events), LiveStyle(FORMATS[name], ("door",)), pieces.append)
    return "".join(pieces)


def add(path, name, events, source="door"):
    EventLog(path, LiveStyle(FORMATS[name], (source,))).extend(entries(events, source))


def sentences(name, text):
    return {
        "text": lambda: [each.partition("  (")[0].split("  ")[-1] for each in text.splitlines()],
        "jsonl": lambda: [json.loads(each)["sentence"] for each in text.splitlines()],
        "json": lambda: [each["sentence"] for each in json.loads(text)["results"]["door"]],
        "csv": lambda: [each["sentence"] for each in csv.DictReader(io.StringIO(text))],
        "srt": lambda: [each.content for each in srt.parse(text)],
        "vtt": lambda: [each.text for each in webvtt.from_string(text)],
    }[name]()


@every_format
def test_the_file_is_whole_after_each_event_and_a_second_run_adds(tmp_path, name):
    path = tmp_path / "new" / "out"

    def events():
        for count, event in enumerate(FIRST, 1):
            yield event
            assert path.read_text("utf-8") == whole(name, FIRST[:count])

    add(path, name, [])
    add(path, name, events())
    path.chmod(0o600)
    add(path, name, LATER)
    later = [replace(LATER[0], start=3701, end=3702)] if FORMATS[name].for_player else LATER
    assert path.read_text("utf-8") == whole(name, FIRST + later)
    assert list(path.parent.iterdir()) == [path] and path.stat().st_mode & 0o777 == 0o600


@every_format
def test_a_stream_gets_each_event_at_once_and_ends_whole(name):
    pieces = []

    def events():
        yield from FIRST
        assert "a dog" in pieces[-1]
        raise BadInput("lost")

    with pytest.raises(BadInput):
        stream_events(entries(events()), LiveStyle(FORMATS[name], ("door",)), pieces.append)
    assert "".join(pieces) == whole(name, FIRST)


@pytest.mark.parametrize("name", [each for each in LIVE_FORMATS if each != "json"])
def test_a_file_torn_anywhere_loses_only_the_torn_event(tmp_path, monkeypatch, name):
    monkeypatch.setattr("os.fsync", lambda _: None)
    path, data = tmp_path / "out", whole(name, FIRST).encode()
    ends = [len(whole(name, FIRST[:count]).encode().rstrip()) for count in (1, 2)]
    for cut in range(len(data) + 1):
        path.write_bytes(data[:cut])
        add(path, name, LATER)
        *kept, last = sentences(name, path.read_text("utf-8"))
        intact = [each.sentence for each, end in zip(FIRST, ends, strict=True) if end <= cut]
        assert last == "a van" and kept[: len(intact)] == intact and len(kept) <= len(intact) + 1
        assert all(a.sentence.startswith(b) for a, b in zip(FIRST, kept, strict=False))


@every_format
def test_someone_else_s_file_is_left_alone(tmp_path, name):
    path = tmp_path / "out"
    others = [whole(each, FIRST).encode() for each in LIVE_FORMATS if each != name]
    others += [b"milk", b"12", b"a,b\n1,2\n", b'{"video": "a", "likes": 1}', b"[]", b"caf\xe9\n"]
    others += [b"caf\xe9", b"\xe9", b'{"version": "1", "results": {"door": 1}}', b"[" * 5000]
    for data in [*others, whole(name, FIRST).encode() + b"my own note"]:
        path.write_bytes(data)
        with pytest.raises(EventcapError, match="holds something other"):
            add(path, name, LATER)
        assert path.read_bytes() == data


def test_json_keeps_the_events_of_other_sources(tmp_path):
    for key in ("door", "yard", "door"):
        add(tmp_path / "out", "json", LATER, key)
    found = json.loads((tmp_path / "out").read_text())["results"]
    assert {key: len(own) for key, own in found.items()} == {"door": 2, "yard": 1}


@every_format
def test_one_run_writes_at_a_time_and_follows_a_rotation(tmp_path, name):
    path = tmp_path / "out"

    def events():
        yield FIRST[0]
        with pytest.raises(EventcapError, match="another run"):
            add(path, name, LATER)
        path.rename(tmp_path / "old")
        yield FIRST[1]

    add(path, name, events())
    assert (tmp_path / "old").read_text("utf-8") == whole(name, FIRST[:1])
    assert path.read_text("utf-8") == whole(name, FIRST[1:])


@pytest.mark.parametrize("version", [1, 2])
@every_format
def test_a_file_of_any_release_is_added_to(tmp_path, caplog, version, name):
    sample = SAMPLES / f"live-{version}" / f"door{FORMATS[name].suffix}"
    add(path := Path(shutil.copy(sample, tmp_path)), name, LATER)
    text = path.read_text("utf-8")
    assert sentences(name, text) == [each.sentence for each in FIRST + LATER]
    lacks_columns = (name, version) == ("csv", 1)
    assert ("no columns" in caplog.text) == lacks_columns
    assert ("12:00:01" in text) == (not lacks_columns and not FORMATS[name].for_player)
    assert version == 1 or sample.read_text("utf-8") == whole(name, FIRST)


@pytest.mark.parametrize("name", LINE_FORMATS)
def test_a_file_with_a_writer_s_sentences_is_added_to(tmp_path, name):
    sample = SAMPLES / "live-3" / f"door{FORMATS[name].suffix}"
    add(path := Path(shutil.copy(sample, tmp_path)), name, LATER)
    text = path.read_text("utf-8")
    assert text.startswith(sample.read_text("utf-8"))
    assert sentences(name, text) == [each.sentence for each in FIRST + LATER]


@pytest.mark.parametrize("name", LINE_FORMATS)
def test_alerts_keep_users_text_as_text_and_carry_on_after_any_tear(tmp_path, monkeypatch, name):
    monkeypatch.setattr("os.fsync", lambda _: None)
    path, source = tmp_path / "out", '=A1, "yard"\n'
    log = EventLog(path, LiveStyle(FORMATS[name], (source, "door"), alerts=True))
    alerts = [Alert(**vars(LATER[0]), state=each) for each in ("begin", "end")]
    log.extend(Entry(source, each, Path('/a "b"\n.jpg')) for each in alerts)
    data = path.read_bytes()
    lines = data.splitlines()[name == "csv" :]
    assert len(lines) == 2 and b"begin" in lines[0] and b"yard" in lines[1]
    if name == "csv":
        _, row = csv.DictReader(io.StringIO(data.decode()))
        assert (row["video"][:3], row["alert"], row["thumbnail"]) == ("'=A", "end", '/a "b"\\n.jpg')
    for cut in range(len(data) - len(lines[1]) - 1, len(data)):
        path.write_bytes(data[:cut])
        log.extend([Entry(source, alerts[0], Path('/a "b"\n.jpg'))])
        found = path.read_bytes().splitlines()[name == "csv" :]
        assert found[0] == found[-1] == lines[0] and len(found) <= 3

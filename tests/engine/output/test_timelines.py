"""Each timeline format, read back by OpenTimelineIO, has the events' own frames."""

import json
import os
import re
import sys
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlparse
from xml.etree import ElementTree

import opentimelineio as otio
import pytest

from engine import Event
from engine.base.errors import EventcapError
from engine.media.files.probe import probe
from engine.media.timecode import Timecode
from engine.output.destinations import open_destination
from engine.output.formats import FORMATS, Style, render
from engine.output.results import Item, Result
from tests.support import jobs, media, planted, reels

NTSC, FILM = Fraction(30000, 1001), Fraction(24000, 1001)
ADAPTERS = {"otio": "otio_json", "edl": "cmx_3600", "xml": "fcp_xml"}
SHOTS = list(pairwise([0, 1, 17, 41, 70]))
every_format = pytest.mark.parametrize("name", ADAPTERS)


def written(name, *results, queries=()):
    results = [
        (Item(path, path.stem, path.stem), Result(None, tuple(own))) for path, own in results
    ]
    return render(results, Style(FORMATS[name], queries=queries))


def read(name, text, rate=25):
    options = {"rate": float(rate)} if name == "edl" else {}
    return otio.adapters.read_from_string(text, ADAPTERS[name], **options)


def clips_of(timeline):
    return [each for track in timeline.video_tracks() for each in track]


def frames_of(clip, rate):
    times = clip.source_range.start_time, clip.source_range.end_time_exclusive()
    return tuple(round(each.value_rescaled_to(float(rate)), 3) for each in times)


def shots(rate, late=0):
    times = [[float((late + each) / Fraction(rate)) for each in shot] for shot in SHOTS]
    return [Event(*span, f"Shot {at}", 0.5) for at, span in enumerate(times)]


@pytest.mark.parametrize(
    ("file", "rate", "timecode"),
    [
        ("a.mov", FILM, "01:00:00:00"),
        ("a.mp4", 25, None),
        ("a.mxf", 25, "09:59:59:20"),
        ("a.mov", NTSC, "01:00:59;10"),
        ("a.mp4", NTSC, "01:00:59:10"),
        ("a.ts", NTSC, None),
        ("a.mkv", FILM, "10:00:00:00"),
        ("a.mov", 50, "23:59:59:20"),
        ("a.mov", 2 * NTSC, "00:08:59;40"),
    ],
)
def test_a_timeline_has_the_sources_rate_and_timecode(tmp_path, file, rate, timecode):
    more = {"codec": "mpeg2video"} if file == "a.mxf" else {}
    tags = {"timecode": timecode} if timecode else {}
    source = reels.write_reel(tmp_path / file, 70, rate, tags=tags, **more)
    zero = otio.opentime.from_timecode(timecode or "00:00:00:00", float(rate)).value
    for name in ADAPTERS:
        clips = clips_of(read(name, text := written(name, (source, shots(rate)[::-1])), rate))
        assert [frames_of(each, rate) for each in clips] == [(zero + a, zero + b) for a, b in SHOTS]
        assert [each.markers[0].name for each in clips] == [f"Shot {at}" for at in range(4)]
        assert {each.source_range.duration.rate for each in clips} == {float(rate)}
        assert urlparse(clips[0].media_reference.target_url).path == str(source)
        if name != "edl":
            whole = clips[0].media_reference.available_range
            assert (whole.start_time.value, whole.duration.value) == (zero, 70)
        assert name == "otio" or (timecode or "00:00:00:00") in text


def test_an_edl_has_each_sources_own_kind_of_timecode_and_sound(tmp_path):
    tags = {"timecode": "01:00:59;10"}
    camera = reels.write_reel(tmp_path / "A001C003_a.mov", 70, NTSC, tags=tags, channels=2)
    phone = reels.write_reel(tmp_path / "A001C003_b.mp4", 70, NTSC)
    text = written("edl", (camera, shots(NTSC)[2:3]), (phone, shots(NTSC)[3:]), queries=("a dog",))
    assert [line for line in text.splitlines() if line and "OTIO" not in line] == [
        "TITLE: a dog",
        "FCM: DROP FRAME",
        "001  A001C003 AA/V  C        01:00:59;27 01:01:00;23 00:00:00;00 00:00:00;24",
        "* FROM CLIP NAME:  A001C003_a.mov",
        "* LOC: 01:00:56:09 GREEN   Shot 2",
        "FCM: NON-DROP FRAME",
        "002  A001C002 V     C        00:00:01:11 00:00:02:10 00:00:00;24 00:00:01;23",
        "* FROM CLIP NAME:  A001C003_b.mp4",
        "* LOC: 00:00:01:11 GREEN   Shot 3",
    ]


@pytest.mark.parametrize("rate", [NTSC, 2 * NTSC])
def test_drop_frame_timecode_agrees_with_opentimelineio(rate):
    for frame in [*range(0, 5_000_000 * round(rate) // 60, 997), 1799, 1800, 17981, 17982]:
        label = otio.opentime.to_timecode(otio.opentime.RationalTime(frame, float(rate)))
        timecode = Timecode.parse(label, rate)
        assert (timecode.frame, timecode.label()) == (frame, label)


@every_format
def test_frames_count_from_a_picture_that_starts_late(tmp_path, name):
    source = reels.write_reel(tmp_path / "a.mp4", 70, late=30, channels=1)
    clips = clips_of(read(name, written(name, (source, shots(25, late=30)))))
    assert [frames_of(each, 25) for each in clips] == SHOTS


def test_frames_that_an_edit_list_hides_are_not_counted(tmp_path):
    copy = reels.stream_copy(reels.write_reel(tmp_path / "a.mp4", 110), tmp_path / "b.mp4", 1.6)
    media.set_display_matrix(copy, 0, 1, -1, 0)
    info = probe(copy)
    assert (info.start, info.length, info.size, info.variable) == (0, 2.8, (32, 96), False)


@pytest.mark.parametrize("file", ["a.mp4", "a.mkv"])
def test_a_variable_rate_is_conformed_within_each_shot(tmp_path, file):
    times = [each / 1000 for each in reels.uneven_times(71)]
    source = reels.write_reel(tmp_path / file, 71, 30, times=reels.uneven_times(71))
    events = [Event(times[first], times[stop], "a", 1) for first, stop in SHOTS[1:]]
    rate = probe(source).rate
    assert rate in (NTSC, 30)
    for name in ADAPTERS:
        clips = clips_of(read(name, written(name, (source, events)), rate))
        for event, clip in zip(events, clips, strict=True):
            first, stop = frames_of(clip, rate)
            assert first % 1 == stop % 1 == 0
            assert -0.04 < first - rate * event.start < 1 and -0.04 < rate * event.end - stop < 1


@every_format
@pytest.mark.parametrize(("rate", "counted"), [(15, 30), (Fraction(25, 2), 25), (120, 60), (7, 24)])
def test_a_rate_that_has_no_timecode_is_counted_at_one_that_has(tmp_path, name, rate, counted):
    source, events = reels.write_reel(tmp_path / "a.mp4", 70, rate), shots(rate)[1:]
    clips = clips_of(read(name, written(name, (source, events)), counted))
    for (first, stop), clip in zip(SHOTS[1:], clips, strict=True):
        low, high = frames_of(clip, rate)
        lost = 0 if name == "otio" or counted % rate == 0 else rate / counted
        assert first <= low <= first + lost and stop - lost <= high <= stop


@pytest.mark.parametrize("name", ["otio", "xml"])
def test_sources_of_mixed_rates_keep_their_own_frames_and_sound(tmp_path, name):
    kinds = [(25, "10:00:00:00", 1), (2 * NTSC, "01:00:00;00", 0), (FILM, "02:00:00:00", 2)]
    results = []
    for at, (rate, timecode, channels) in enumerate(kinds):
        path, tags = tmp_path / f"{at}.mov", {"timecode": timecode}
        reels.write_reel(path, 70, rate, tags=tags, channels=channels)
        results.append((path, shots(rate)[2:3] * 2))
    timeline = read(name, text := written(name, *results))
    assert timeline.global_start_time.rate == float(2 * NTSC)
    for clip, (rate, timecode, _) in zip(clips_of(timeline)[1::2], kinds, strict=True):
        zero = otio.opentime.from_timecode(timecode, float(rate)).value
        first, stop = (each - zero for each in frames_of(clip, rate))
        assert 17 <= first < 17.5 and 40.5 < stop <= 41
    sound = [list(track.find_clips()) for track in timeline.audio_tracks()]
    assert list(map(len, sound)) == ([4, 2] if name == "xml" else [4])
    for heard, seen in zip(sound[0], clips_of(timeline)[:2] + clips_of(timeline)[4:], strict=True):
        assert heard.source_range == seen.source_range
        assert heard.range_in_parent() == seen.range_in_parent()
    if name == "xml":
        items = {each.get("id"): each for each in ElementTree.fromstring(text).iter("clipitem")}
        linked = [[items[ref.text] for ref in each.iter("linkclipref")] for each in items.values()]
        assert list(map(len, linked[:6])) == [2, 2, 1, 1, 3, 3]
        assert all(len({each.findtext("start") for each in group}) == 1 for group in linked)


def test_an_edl_of_mixed_rates_is_refused_before_any_work(tmp_path):
    paths = [reels.write_reel(tmp_path / f"{rate}.mp4", 5, rate) for rate in (25, 30)]
    items = [Item(path, path.stem, path.stem) for path in paths]
    with pytest.raises(EventcapError, match=r"25.mp4 needs 25 and .*30.mp4 needs 30"):
        open_destination(None, "edl", items)
    folder = open_destination(f"{tmp_path}/out/", "edl", items)
    folder.write([(item, Result(None, (Event(0, 0.2, "a", 1),))) for item in items])
    for rate in (25, 30):
        [clip] = clips_of(read("edl", (tmp_path / f"out/{rate}.edl").read_text(), rate))
        assert frames_of(clip, rate) == (0, rate / 5)


@every_format
def test_names_and_sentences_stay_text(tmp_path, name):
    sentence = '<b> & "犬" ]]>\x01\n002  BL V C 00:00:00:00 00:00:01:00 00:00:00:00 00:00:01:00'
    names = ["bl.mp4", "犬.mp4", "a b#?%20&<é>.mp4", os.fsdecode(b"\xe9\n1.mp4")]
    paths = [reels.write_reel(tmp_path / each, 30, format="mp4") for each in names]
    events = [Event(0, 1, sentence, 1)]
    text = written(name, *((path, events) for path in paths), queries=(sentence,))
    clips = clips_of(read(name, text.encode().decode()))
    escaped = sentence.replace("\x01\n", r"\x01\n")
    assert [each.markers[0].name for each in clips] == [escaped] * 4
    urls = [each.media_reference.target_url for each in clips]
    if name == "edl":
        assert urls[:3] == list(map(str, paths[:3]))
        assert re.findall(r"(?m)^\d+ +(\S+)", text) == ["BL2", "2", "AB20E", "1"]
    else:
        assert [unquote_to_bytes(urlparse(each).path) for each in urls] == list(map(bytes, paths))


@every_format
def test_a_search_with_no_hits_gives_an_empty_timeline(name):
    timeline = read(name, written(name, (Path("gone.mp4"), ()), queries=("a dog",)))
    assert (timeline.name, clips_of(timeline)) == ("a dog", [])


def test_the_commands_write_what_they_would_print(eventcap, video_model, tmp_path):
    videos = jobs.write_videos(tmp_path / "videos", 2)
    flags = [*video_model, "--cache", tmp_path / "cache"]
    lines = eventcap("run", videos, *flags, "--format", "jsonl").out.splitlines()
    assert eventcap("run", videos, *flags, "--output", tmp_path / "all.otio").status == 0
    clips = clips_of(otio.adapters.read_from_file(str(tmp_path / "all.otio")))
    assert [(each.name, *frames_of(each, 1)) for each in clips] == [
        (each["sentence"], round(each["start"]), round(each["end"]))
        for each in map(json.loads, lines)
    ]


def test_an_offline_search_gives_the_same_timeline(eventcap, video_model, tmp_path):
    (videos := tmp_path / "videos").mkdir()
    for at in range(2):
        tags = {"timecode": f"0{at}:10:00;00"}
        reels.write_reel(videos / f"{at}.mov", 70 + at, NTSC, tags=tags, channels=at)
    cache = tmp_path / "cache"
    flags = [planted.SENTENCES[0], *video_model, "--min-confidence", 0, "--cache", cache]
    flags += ["--format", "xml"]
    eventcap("locate", videos / "1.mov", *flags)  # their hits tie, and this one is cached first
    online = eventcap("locate", videos, *flags).out
    assert len(clips_of(read("xml", online))) == 2 and "01:10:00;00" in online
    videos.rename(tmp_path / "away")
    assert eventcap("locate", *flags).out == online

    [index] = cache.glob("*/*.jsonl")
    entries = list(map(json.loads, index.read_text().splitlines()))
    del entries[0]["media"]
    index.write_text("".join(json.dumps(each) + "\n" for each in entries))
    partial = eventcap("locate", *flags)
    assert partial.status == 2 and "1.mov: it is offline, and the cache lacks" in partial.err
    assert [each.media_reference.name for each in clips_of(read("xml", partial.out))] == ["0.mov"]

    (tmp_path / "away").rename(videos)
    eventcap("locate", videos, *flags)
    videos.rename(tmp_path / "away")
    again = eventcap("locate", *flags)
    assert again.status == 0 and "01:10:00;00" in again.out


def test_features_and_a_missing_extra_are_refused_before_any_work(monkeypatch):
    with pytest.raises(EventcapError, match="needs videos, and not their features"):
        open_destination(None, "otio", [Item(Path("a.npy"), "a", "a")])
    monkeypatch.setitem(sys.modules, "otio_fcp_adapter", None)
    with pytest.raises(EventcapError, match=r"its \[edit\] extra"):
        open_destination(None, "xml", [Item(Path("a.mp4"), "a", "a")])

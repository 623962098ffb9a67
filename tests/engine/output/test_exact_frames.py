"""An event that runs from cut to cut keeps its own frames, and no others, in clips and in print."""

import csv
import json
from bisect import bisect_right
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import pytest
import srt
import webvtt

from engine import Event
from engine.base.times import parse_time
from engine.media.files.excerpts import Excerpts
from engine.output.clips import write_clip
from engine.output.formats import FORMATS, Style, render
from engine.output.results import Item, Result
from tests.support import reels

NTSC, FILM, COUNT = Fraction(30000, 1001), Fraction(24000, 1001), 200
CUTS = [0, 1, 47, 48, 50, 97, 131, 132, 145, 150]  # before, on and after key frames


def printed(name, events):
    return render([(Item(Path("a.mp4"), "a", "a"), Result(None, events))], Style(FORMATS[name]))


def check_clips(source):
    frames = reels.frames_in(source)
    times = [time - frames[0][0] for time, _ in frames]
    video, item = Excerpts(source), Item(source, "a", "a")
    for at, (first, stop) in enumerate(pairwise(CUTS)):
        event = Event(times[first], times[stop], "words", 1)
        if at % 2:  # as when it is given back to --segments
            line = json.loads(printed("jsonl", (event,)))
            event = Event(line["start"], line["end"], "words", 1)
        write_clip(video, item, event, folder := source.parent / str(first))
        shown = reels.frames_in(next(folder.iterdir()))
        assert [number for _, number in shown] == [number for _, number in frames[first:stop]]
        assert shown[0][0] == 0


@pytest.mark.parametrize(
    ("name", "rate", "more"),
    [
        ("a.mp4", FILM, {}),
        ("a.mp4", NTSC, {"x264": "open-gop=1"}),
        ("a.mp4", 30, {"times": reels.uneven_times(COUNT)}),
        ("a.mkv", 2 * NTSC, {}),
        ("a.mkv", 30, {"times": reels.uneven_times(COUNT)}),
        ("a.ts", NTSC, {"x264": "open-gop=1"}),
        ("a.mxf", 25, {"codec": "mpeg2video"}),
    ],
)
def test_a_clip_holds_no_frame_of_a_neighbouring_shot(tmp_path, name, rate, more):
    check_clips(reels.write_reel(tmp_path / name, COUNT, rate, **more))


@pytest.mark.parametrize("skipped", [0.3, 1.7])
def test_nor_does_the_clip_of_a_stream_copy(tmp_path, skipped):
    whole = reels.write_reel(tmp_path / "whole.mp4", COUNT, FILM)
    check_clips(reels.stream_copy(whole, tmp_path / "a.mp4", skipped))


def read_times(name, text):
    if name == "srt":
        return [(each.start.total_seconds(), each.end.total_seconds()) for each in srt.parse(text)]
    if name == "vtt":
        return [(parse_time(each.start), parse_time(each.end)) for each in webvtt.from_string(text)]
    if name == "csv":
        return [
            (float(row["start"]), float(row["end"])) for row in csv.DictReader(text.split("\n"))
        ]
    if name == "json":
        return [each["timestamp"] for each in json.loads(text)["results"]["a"]]
    numbers = [int(line.split("=")[1]) / 1000 for line in text.split() if line[:3] in "STA END"]
    return list(zip(numbers[::2], numbers[1::2], strict=True))


@pytest.mark.parametrize("name", ["srt", "vtt", "csv", "json", "ffmetadata"])
@pytest.mark.parametrize("rate", [FILM, 25, NTSC, 2 * NTSC])
def test_a_player_that_seeks_to_a_printed_time_shows_the_shots_first_frame(name, rate):
    starts = [float(frame / Fraction(rate)) for frame in range(COUNT)]
    events = tuple(Event(starts[a], starts[b], f"shot{a}", 1) for a, b in pairwise(CUTS))
    shown = [
        (bisect_right(starts, start) - 1, bisect_right(starts, end - 1e-9))
        for start, end in read_times(name, printed(name, events))
    ]
    assert shown == list(pairwise(CUTS))


def test_a_chapter_does_not_open_on_the_shot_before():
    events = tuple(Event(*span, "a", 1) for span in pairwise([0, 12.012, 25.0, 40]))
    assert printed("chapters", events) == "0:00 a\n0:13 a\n0:25 a\n"

"""Every format, read back by a parser that is not ours."""

import html
import io
import json
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest
import srt
import webvtt
from hypothesis import given, settings
from hypothesis import strategies as st

from engine import Event
from engine.base.console import printable
from engine.kinds.ecsl.kind import EcslKind
from engine.output.formats import FORMATS, Style, render
from engine.output.results import Item, Result
from tests.support import jobs, planted

AWKWARD = [
    "<b>tom</b> & <i>jerry &amp;",
    "one\n\n2\n00:00:01,000 --> 00:00:02,000\ntwo",
    r"{\an8}up\Ndown",
    "a=b; #1 [CHAPTER] back\\",
    "café 日本語 \x1b[31m",
]


def written(name, events, key="clip"):
    result = Result(max((each.end for each in events), default=1), tuple(events))
    return render([(Item(Path("clip.npy"), key, "clip"), result)], Style(FORMATS[name]))


def shown(sentence):
    return printable(" ".join(sentence.split()))


def from_srt(text):
    return [
        (cue.start.total_seconds(), cue.end.total_seconds(), cue.content.replace("\u2060", ""))
        for cue in srt.parse(text)
    ]


def from_vtt(text):
    def seconds(time):
        return 3600 * time.hours + 60 * time.minutes + time.seconds + time.milliseconds / 1000

    cues = webvtt.from_string(text)
    return [(seconds(c.start_time), seconds(c.end_time), html.unescape(c.text)) for c in cues]


def assert_same_cues(cues, events):
    assert [cue[2] for cue in cues] == [shown(each.sentence) for each in events]
    times = [(each.start, each.end) for each in events]
    np.testing.assert_allclose([cue[:2] for cue in cues], times, rtol=0, atol=1e-3)


@pytest.mark.parametrize(("name", "parse"), [("srt", from_srt), ("vtt", from_vtt)])
@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(
            st.floats(0, 18_000) | st.sampled_from([59.9996, 3599.9999]),
            st.floats(0.001, 500),
            st.sampled_from(AWKWARD) | st.text(min_size=1).filter(str.strip),
        ),
        min_size=1,
        max_size=5,
    )
)
def test_subtitles_read_back_in_order(name, parse, rows):
    events, end = [], 0.0
    for gap, length, text in rows:
        events.append(Event(end + gap, end := end + gap + length, text, 0.5))
    assert_same_cues(parse(written(name, events[::-1])), events)


def test_ffmpeg_sees_no_markup_in_srt():
    events = [Event(at, at + 1, text, 1) for at, text in enumerate(AWKWARD)]
    with av.open(io.BytesIO(written("srt", events).encode()), format="srt") as file:
        cues = [cue for packet in file.demux() for cue in packet.decode()]
    styled = [cue.ass.decode() for cue in cues]
    assert len(cues) == len(AWKWARD)
    assert not any(code in text for text in styled for code in ("{\\", "\\N"))
    assert "<b>tom</b>" in styled[0].replace("\u2060", "")


@pytest.mark.parametrize(("end", "wanted"), [(8.7259, 8.725), (1.001, 1.001), (10 - 2e-15, 10)])
def test_rounding_takes_no_end_past_the_videos(end, wanted):
    events = [Event(0, end, "a dog", 1)]
    assert json.loads(written("json", events))["results"]["clip"][0]["timestamp"] == [0, wanted]
    assert json.loads(written("jsonl", events))["end"] == wanted
    assert from_srt(written("srt", events))[0][1] == wanted


def test_spaces_and_joiners_of_any_script_are_not_escaped():
    name = "Recording 9.41\u202fAM 日\u3000本 a\u200cb"
    assert printable(f"{name}\u202e\u2028") == rf"{name}\u202e\u2028"


def test_no_events_make_valid_files():
    assert (written("srt", []), written("vtt", [])) == ("", "WEBVTT\n\n")


def test_ffmpeg_reads_the_chapters():
    events = [Event(2.5 * at, 2.5 * at + 4, text, 1) for at, text in enumerate(AWKWARD)]
    with av.open(io.BytesIO(written("ffmetadata", events).encode()), format="ffmetadata") as file:
        chapters = file.chapters()
    assert [each["metadata"]["title"].strip() for each in chapters] == list(map(shown, AWKWARD))
    assert [each["start"] for each in chapters] == [0, 2500, 5000, 7500, 10000]
    assert [each["end"] for each in chapters] == [2500, 5000, 7500, 10000, 14000]


def test_chapters_start_at_zero_and_rise():
    events = [(3, "first", 1), (59.7, "weak", 0.1), (60.2, "strong\nline", 0.9), (3725, "late", 1)]
    text = written("chapters", [Event(start, start + 20, *rest) for start, *rest in events])
    assert text == "0:00 first\n1:00 strong line\n1:02:05 late\n"


@pytest.mark.parametrize(
    ("cuts", "wanted"),
    [
        ([0, 4, 20, 36, 50], "0:00 b, 0:20 c, 0:36 d"),
        ([0, 20, 23, 40, 50], "0:00 a, 0:20 c, 0:40 d"),
        ([0, 15, 30, 45, 50], "0:00 a, 0:15 b, 0:30 c"),
        ([0, 5, 11, 18, 22, 28, 33], "0:00 b, 0:11 c, 0:22 e"),
        ([0, 10.4, 19.9, 40], "0:00 a, 0:11 c"),
        ([0, 2, 5], "0:00 b"),
    ],
)
def test_no_chapter_is_under_ten_seconds(cuts, wanted):
    events = [Event(*span, name, 1) for span, name in zip(pairwise(cuts), "abcdef", strict=False)]
    assert written("chapters", events).splitlines() == wanted.split(", ")


def test_the_last_chapter_lasts_until_the_video_ends():
    result = Result(60, (Event(0, 20, "a", 1), Event(20, 23, "b", 1)))
    text = render([(Item(Path("a.mp4"), "a", "a"), result)], Style(FORMATS["chapters"]))
    assert text == "0:00 a\n0:20 b\n"


def test_json_lines_hold_any_name_and_sentence():
    key = 'a "b"\n\u2028\udce9'
    lines = written("jsonl", [Event(0, 1, text, 0.5) for text in AWKWARD], key).splitlines()
    assert [json.loads(line) for line in lines] == [
        {"video": key, "start": 0, "end": 1, "sentence": text, "confidence": 0.5}
        for text in AWKWARD
    ]


@pytest.mark.parametrize(("name", "parse"), [("a.SRT", from_srt), ("a.vtt", from_vtt)])
def test_the_command_writes_subtitles_by_suffix(eventcap, model, features_file, name, parse):
    output, command = features_file.with_name(name), ["run", features_file, "--model", model]
    lines = map(json.loads, eventcap(*command, "--format", "jsonl").out.splitlines())
    events = [Event(each["start"], each["end"], each["sentence"], 0) for each in lines]
    assert events and eventcap(*command, "--output", output).status == 0
    assert_same_cues(parse(output.read_text()), events)
    assert (
        eventcap(*command, "--format", name[2:].lower(), "--no-overlaps").out == output.read_text()
    )


@pytest.mark.parametrize("name", ["srt", "chapters"])
def test_the_papers_events_reach_a_player_in_order(eventcap, model, tmp_path, name):
    jobs.write_features(tmp_path / "lib", 4)
    flags = ["--model", model, "--search", "paper", "--no-overlaps", "--format", name]
    for path in sorted((tmp_path / "lib").iterdir()):
        assert eventcap("run", path, *flags, "--output", tmp_path / "file").status == 0
        assert eventcap("run", path, *flags).out == (tmp_path / "file").read_text()


def test_subtitles_for_several_videos_need_a_folder(eventcap, model, tmp_path):
    jobs.write_features(tmp_path, 2)
    for flags in (["--format", "srt"], ["--output", tmp_path / "all.vtt"]):
        assert "FOLDER/" in eventcap.refused("run", tmp_path, "--model", model, *flags)


def test_flags_choose_among_events(eventcap, model, features_file):
    def found(*flags):
        done = eventcap("run", features_file, "--model", model, "--format", "jsonl", *flags)
        return [json.loads(line) for line in done.out.splitlines()]

    confidences = sorted(each["confidence"] for each in found())
    assert [each["confidence"] for each in found("--top-k", 1)] == confidences[-1:]
    assert found("--min-confidence", sum(confidences[-2:]) / 2) == found("--top-k", 1)

    def overlaps(events):
        return any(
            a["start"] <= b["start"] < a["end"] for a in events for b in events if a is not b
        )

    assert overlaps(found("--search", "paper"))
    assert not overlaps(found("--search", "paper", "--no-overlaps"))


@pytest.mark.parametrize("flags", [["text"], ["jsonl"], ["srt", "--no-overlaps"]])
def test_a_lone_video_prints_events_as_found(eventcap, model, features_file, monkeypatch, flags):
    def stream(*_):
        yield Event(0, 1, planted.SENTENCES[0], 1)
        raise KeyboardInterrupt

    monkeypatch.setattr(EcslKind, "stream", stream)
    done = eventcap("run", features_file, "--model", model, "--format", *flags)
    assert done.status == 130 and planted.SENTENCES[0] in done.out


def test_captioning_features_loads_nothing_heavy(model, features_file):
    script = (
        "import os, sys; from engine.run import main; main(sys.argv[1:]);"
        "print(os.environ['ORT_DISABLE_TELEMETRY'], *sys.modules)"
    )
    command = [sys.executable, "-c", script, features_file, "--model", model, "--engine", "ort"]
    unset = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    output = subprocess.check_output(command, text=True, env=unset)
    telemetry_off, *loaded = output.splitlines()[-1].split()
    assert telemetry_off == "1" and "onnxruntime" in loaded
    heavy = {"ray", "av", "torch", "onnx", "h5py", "huggingface_hub", "tqdm", "training", "cuda"}
    unused = {"output.page", "jobs.job", "cli.live", "kinds.vsa", "kinds.densevidcap"}
    assert not (heavy | {f"engine.{each}" for each in unused}) & set(loaded)

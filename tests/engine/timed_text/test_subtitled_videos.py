"""Subtitles in the commands' events and hits, in the cache and in resumed jobs."""

import csv
import io
import json
import shutil

import pytest

from engine import Captioner
from engine.extraction.extractor import Extractor
from tests.support.subtitled import CUES, srt, write_plain, write_with_track

SPEECH = " ".join(text for _, _, text in CUES)


@pytest.fixture
def run(eventcap, reading_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "videos").mkdir()
    write_plain(tmp_path / "videos/a.mp4")
    write_plain(tmp_path / "videos/b.mp4", 90)

    def rows(*arguments):
        result = eventcap(*arguments, *reading_model.flags, "--format", "jsonl")
        assert result.status == 0, result.err
        return [json.loads(line) for line in result.out.splitlines()]

    return rows


def said(hits):
    return [(e["video"], e["start"], e["end"]) for e in hits if e.get("evidence") == "said"]


def test_events_have_their_speech_only_if_the_video_has_text(run, tmp_path):
    assert set(run("run", "videos/a.mp4")[0]) == {"video", "start", "end", "sentence", "confidence"}
    (tmp_path / "videos/a.en.srt").write_text(srt(), "utf-16")
    for more in ([], ["--cache", "kept"], ["--cache", "kept"]):
        events = run("run", "videos/a.mp4", *more)
        assert " ".join(each["speech"] for each in events).split() == SPEECH.split()


def test_a_track_is_found_in_a_file_in_bytes_and_offline(run, reading_model, tmp_path):
    video = write_with_track(tmp_path / "videos/c.mkv")
    assert said(run("locate", "videos", "sao tome", "--cache", "kept")) == [("c", 1, 3.5)]
    captioner = Captioner(reading_model.folder, backbone=reading_model.backbone, cache="kept")
    (hit,) = captioner.locate(video.read_bytes(), "1500 turtles on the northern beach")
    assert (hit.start, hit.end, hit.evidence) == (4, 9, "said")
    shutil.rmtree("videos")
    hit = captioner.search("Oconkwo")[0]
    assert (hit.path, hit.offline, hit.start, hit.speech) == (video, True, 4, CUES[1][2])


def test_the_cache_notices_sidecars_without_the_backbone(run, eventcap, tmp_path, monkeypatch):
    run("run", "videos", "--cache", "kept")
    monkeypatch.setattr(Extractor, "stream", pytest.fail)
    sidecar = tmp_path / "videos/b.srt"
    for name, other in (("Okonkwo", "Lindqvist"), ("Lindqvist", "Okonkwo")):
        sidecar.write_text(srt([(2, 4, f"Ask {name}.")]))
        assert said(run("locate", "--cache", "kept", name)) == [("b", 2, 4)]
        assert said(run("locate", "--cache", "kept", other)) == []
    assert ", subtitles " in eventcap("cache", "kept").out.splitlines()[1]
    sidecar.unlink()
    assert said(run("locate", "--cache", "kept", "Lindqvist")) == []


def test_removing_a_video_removes_its_words(run, eventcap, tmp_path):
    (tmp_path / "videos/a.srt").write_text(srt(), "utf-8")
    run("locate", "videos", "turtles", "--cache", "kept")
    assert said(run("locate", "--cache", "kept", "turtles"))
    assert eventcap("cache", "kept", "--remove", "videos/a.mp4").status == 0
    files = [each for each in (tmp_path / "kept").rglob("*") if each.is_file()]
    assert files and not any(b"turtle" in each.read_bytes() for each in files)


def test_a_resumed_job_notices_a_sidecar_but_not_its_own(run, eventcap, reading_model, tmp_path):
    def note(*output):
        return eventcap("run", "videos", *reading_model.flags, "--output", *output).err

    note("videos/", "--format", "srt")
    assert "2 of 2 were already done" in note("videos/", "--format", "vtt")
    note("all.csv")
    assert "speech" not in (tmp_path / "all.csv").read_text()
    (tmp_path / "videos/b.en.srt").write_text(srt([(2, 4, "=HYPERLINK(1) <b>")]))
    assert "1 of 2 were already done" in note("all.csv")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "all.csv").read_text())))
    assert [(row["video"], row["speech"]) for row in rows if row["speech"]] == [
        ("b", "'=HYPERLINK(1)")
    ]


def test_a_videos_subtitles_are_not_overwritten(run, eventcap, reading_model, tmp_path):
    command = "run", "videos/a.mp4", *reading_model.flags, "--output", "videos/a.srt"
    assert eventcap(*command).status == eventcap(*command).status == 0
    for text in (srt(), srt([(1, 2, "[Music]")]), "0:01 - 0:02 not read"):
        (tmp_path / "videos/a.srt").write_text(text, "utf-8")
        assert "overwrite an input" in eventcap.refused(*command)


@pytest.mark.parametrize("where", [["videos/a.mp4"], ["videos"], ["--cache", "kept"]])
def test_a_sentence_that_no_picture_fits_is_found_in_text(
    run, eventcap, reading_model, tmp_path, where
):
    (tmp_path / "videos/a.srt").write_text(srt([(2, 4, "これは東京タワーです")]), "utf-8")
    run("run", "videos", "--cache", "kept")
    assert said(run("locate", *where, "東京タワー")) == [("a", 2, 4)]
    result = eventcap("locate", *where, "京都", *reading_model.flags)
    assert (result.status, result.out) == (2, "") and "京都" in result.err
    result = eventcap("locate", *where, "--sentence=京都", "--sentence=東京", *reading_model.flags)
    assert result.status == 2 and "[said]" in result.out


def test_the_first_pass_over_a_library_keeps_what_is_said(run, tmp_path, monkeypatch):
    monkeypatch.setattr("engine.jobs.locator._FEW", 0)
    monkeypatch.setattr("engine.jobs.locator.shortlist", lambda *_: [])
    run("run", "videos", "--cache", "kept")
    (tmp_path / "videos/b.srt").write_text(srt(), "utf-8")
    assert said(run("locate", "videos", "turtles", "--cache", "kept")) == [("b", 4, 7)]

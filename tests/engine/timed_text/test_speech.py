"""Whisper itself runs once. Elsewhere a stand-in shows when a recognizer is asked."""

import json
import shutil

import av
import numpy as np
import pytest

from engine import Captioner, EventcapError
from engine.extraction.extractor import Extractor
from engine.timed_text.lines import Line, TextOptions
from engine.timed_text.reader import TextReader
from engine.timed_text.sound import RATE, Sound
from engine.timed_text.speech import Transcriber, log_mel
from engine.timed_text.voice import FRAME, silero, voiced_windows
from tests.support.subtitled import voice, write_plain, write_with_sound


def chords(seconds):
    times = np.arange(seconds * RATE) / RATE
    pitch = 220 * 2 ** (np.floor(2 * times) % 5 / 6)
    return 0.1 * sum(np.sin(2 * np.pi * each * pitch * times) for each in (1, 1.25, 1.5))


def test_words_are_heard_at_their_times(tmp_path):
    video = write_with_sound(
        tmp_path / "a.mp4", np.r_[chords(8), np.zeros(RATE), voice(), [0] * RATE]
    )
    with video.open("rb") as file:
        (line,), damage = Transcriber(TextOptions("openai/whisper-tiny"), 1)(file, video)
    assert line.text.startswith("Good morning") and "welcome to the course" in line.text
    assert (line.start, line.end, damage) == (
        pytest.approx(9, abs=0.5),
        pytest.approx(12, abs=0.7),
        None,
    )
    assert line.words[3].start == pytest.approx(10.5, abs=0.5)


def test_features_are_whispers():
    from transformers import WhisperFeatureExtractor

    wanted = WhisperFeatureExtractor()(voice(), sampling_rate=RATE).input_features
    np.testing.assert_allclose(log_mel(voice(), 80), wanted, atol=1e-3)


def test_music_noise_and_silence_never_reach_whisper():
    noise = np.random.default_rng(0).normal(0, 0.05, 5 * RATE)
    assert list(voiced_windows([chords(10), noise, np.zeros(60 * RATE)], silero())) == []


def test_voice_is_packed_into_windows_that_know_their_times():
    turn = np.r_[np.ones(300 * FRAME), np.zeros(700 * FRAME)]
    windows = list(voiced_windows([turn] * 4, lambda samples: samples[0]))
    assert len(windows) == 2 and all(len(each.samples) <= 30 * RATE for each in windows)
    assert sum(each.samples.sum() for each in windows) == 1200 * FRAME
    assert windows[0].in_video(9.9, 11)[0] == pytest.approx(1000 * FRAME / RATE, abs=0.4)


def test_no_sound_is_no_speech_and_broken_sound_is_refused(tmp_path):
    with write_plain(tmp_path / "a.mp4").open("rb") as file:
        assert list(Sound(file, "a")) == []
    data = bytearray((path := write_with_sound(tmp_path / "b.mp4", chords(3))).read_bytes())
    with av.open(path) as container:
        for packet in (each for each in container.demux(audio=0) if each.size):
            data[packet.pos : packet.pos + packet.size] = b"\x5a" * packet.size
    path.write_bytes(data)
    with (
        path.open("rb") as file,
        pytest.raises(EventcapError, match="b: its sound does not decode"),
    ):
        list(Sound(file, "b"))


def test_a_missing_extra_or_model_gets_one_line(eventcap, video_model, tmp_path, monkeypatch):
    command = "run", write_plain(tmp_path / "a.mp4"), *video_model
    assert "not a Whisper model" in eventcap(*command, "--speech-model", tmp_path).err
    monkeypatch.setattr("engine.timed_text.lines.find_spec", lambda _: None)
    assert "[speech] extra" in eventcap.refused(*command, "--speech")
    assert "[ocr] extra" in eventcap.refused(*command, "--screen-text")


def test_speech_joins_a_cached_library_once(eventcap, reading_model, tmp_path, monkeypatch):
    (videos := tmp_path / "videos").mkdir()
    write_plain(videos / "a.mp4")
    command, heard = ["run", videos, *reading_model.flags, "--cache", tmp_path / "kept"], []

    def recognize(file, name):
        heard.append(name)
        return [Line(2, 4, "Ask Okonkwo.")], None

    assert eventcap(*command).status == 0
    monkeypatch.setattr(Extractor, "stream", pytest.fail)
    monkeypatch.setattr(TextReader, "_recognizer", lambda *_: recognize)
    for _ in range(2):
        first = eventcap(*command, "--speech", "--format", "jsonl").out.splitlines()[0]
        assert (json.loads(first)["speech"], len(heard)) == ("Ask Okonkwo.", 1)
    assert "speech" not in eventcap(*command, "--format", "json").out
    shutil.rmtree(videos)
    captioner = Captioner(reading_model.folder, backbone=reading_model.backbone, cache=command[-1])
    hit = captioner.search("okonkwo")[0]
    assert (hit.start, hit.end, hit.evidence, hit.offline) == (2, 4, "said", True)

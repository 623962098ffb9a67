"""Clips start on an event's first frame, with the sound of that moment."""

import io
import json
import os
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from engine import Event
from engine.base.errors import BadInput
from engine.media.files import decoder
from engine.media.files.excerpts import Excerpts
from engine.media.files.video import VideoReader
from engine.output.clips import WithClips, write_clip
from engine.output.destinations import open_destination
from engine.output.page_media import hit_pictures
from engine.output.results import Item, Result
from tests.support import jobs, media, planted, players

RATE, BEEP = 10, 7.0


def numbered(at):
    """Two flat halves spell the frame's number."""
    halves = [media.gray_frames([20 * each + 10], (32, 32))[0] for each in divmod(at, 12)]
    return np.hstack(halves)


def write_film(path, codec, sound, offset=0, shown=range(12 * RATE), layout="stereo", rate=48000):
    """Twelve seconds of numbered frames, and silence but for a tone at BEEP."""
    with av.open(path, "w") as container:
        options = {"x264-params": "keyint=15:scenecut=0:b-adapt=0:open-gop=1:threads=1"}
        video = container.add_stream(codec, RATE, options if codec == "libx264" else {})
        video.width, video.height, video.bit_rate = 64, 32, 500_000
        audio = container.add_stream(sound, rate, layout=layout)
        packets = []
        for at in shown:
            frame = av.VideoFrame.from_ndarray(numbered(at), format="rgb24")
            frame.pts, frame.time_base = at + offset * RATE, Fraction(1, RATE)
            packets += video.encode(frame)
        times = np.arange(12 * rate) / rate
        tone = 0.5 * np.sin(3000 * times) * (abs(times - BEEP - 0.25) < 0.25)
        samples = np.tile(tone.astype(np.float32), (audio.layout.nb_channels, 1))
        for at in range(0, len(times), rate // 10):
            frame = av.AudioFrame.from_ndarray(
                samples[:, at : at + rate // 10].copy(), "fltp", layout
            )
            frame.rate, frame.pts, frame.time_base = rate, offset * rate + at, Fraction(1, rate)
            packets += audio.encode(frame)
        packets += [*video.encode(), *audio.encode()]
        container.mux(sorted(packets, key=lambda each: each.dts * each.time_base))
    return path


def cut(source, start, end):
    folder, item = source.parent / f"{start}-{end}", Item(source, "a", "a")
    assert write_clip(Excerpts(source), item, Event(start, end, "words", 1), folder)
    (clip,) = folder.iterdir()
    return clip


def frames_of(path):
    with av.open(path) as container:
        return [(each.time, each.to_ndarray(format="rgb24")) for each in container.decode(video=0)]


def number_on(picture):
    high, low = (round((each.mean() - 10) / 20) for each in np.hsplit(picture, 2))
    return 12 * high + low


def numbers_of(path):
    return [(round(time, 2), number_on(picture)) for time, picture in frames_of(path)]


def sound_of(path):
    """When the tone begins, and how long all of the sound lasts."""
    with av.open(path) as container:
        frames = list(container.decode(audio=0))
    samples, rate = np.concatenate([each.to_ndarray()[0] for each in frames]), frames[0].rate
    return frames[0].time + np.argmax(abs(samples) > 0.1) / rate, len(samples) / rate


def length_of(path):
    with av.open(path) as container:
        film = container.streams.video[0]
        return float(film.duration * film.time_base)


@pytest.mark.parametrize(
    ("name", "codec", "sound", "more"),
    [
        ("a.mp4", "libx264", "aac", {}),
        ("a.mov", "mpeg4", "pcm_s16le", {"layout": "5.1"}),
        ("a.mkv", "libx264", "flac", {"offset": 100, "rate": 44100}),
        ("a.webm", "libvpx", "libopus", {}),
        ("a.ts", "libx264", "mp2", {"offset": 500}),
        ("a.avi", "libx264", "pcm_s16le", {"rate": 22050}),
        ("a.flv", "libx264", "aac", {"layout": "mono"}),
    ],
)
def test_a_clip_has_the_events_frames_and_their_sound(tmp_path, name, codec, sound, more):
    source = write_film(tmp_path / name, codec, sound, **more)
    for start, first in ((5.8, 58), (6.0, 60), (6.35, 63)):
        clip = cut(source, start, 8)
        wanted = [(round(max(at / RATE - start, 0), 2), at) for at in range(first, 80)]
        assert numbers_of(clip) == wanted
        assert length_of(clip) == pytest.approx(8 - start, abs=0.002)
        assert sound_of(clip) == pytest.approx((BEEP - start, 8 - start), abs=0.03)
    whole = cut(source, 0, 12)
    assert [number for _, number in numbers_of(whole)] == list(range(120))
    assert sound_of(whole)[0] == pytest.approx(BEEP, abs=0.03)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_the_clock_is_a_players_through_a_late_picture_and_a_gap(tmp_path, name):
    shown = [*range(20, 50), *range(90, 120)]
    source = write_film(tmp_path / name, "libx264", "aac", shown=shown)
    assert numbers_of(cut(source, 0, 1)) == [(0, 20)]
    assert numbers_of(cut(source, 1.05, 2.15))[-1] == (pytest.approx(1.05, abs=0.03), 21)
    clip = cut(source, 6, 9.15)
    assert [number for _, number in numbers_of(clip)] == [49, 90, 91]
    assert sound_of(clip)[0] == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("suffix", [".ts", ".h264"])
def test_joined_recordings_are_cut_where_they_are_captioned(tmp_path, suffix):
    parts = [
        players.write_clock(tmp_path / f"{at}{suffix}", range(6), x264="keyint=5") for at in "ab"
    ]
    (source := tmp_path / f"both{suffix}").write_bytes(b"".join(map(Path.read_bytes, parts)))
    seconds, _ = players.clock_read(source)
    assert (
        players.clock_read(cut(source, 10, 12)) == (seconds[10:12], pytest.approx(2)) == ([4, 5], 2)
    )


@pytest.mark.parametrize("suffix", [".mp4", ".ts"])
def test_a_late_clip_decodes_little_of_what_comes_before(tmp_path, monkeypatch, suffix):
    source, decoded = media.write_h264(tmp_path / f"a{suffix}", 600, keyint=20), []
    decode = decoder.Decoder.decode
    monkeypatch.setattr(decoder.Decoder, "decode", lambda *a: decoded.append(1) or decode(*a))
    assert len(frames_of(cut(source, 55, 56))) == 10 and len(decoded) < 50


def test_a_turned_silent_video_of_an_odd_size_is_cut_upright(tmp_path):
    picture = np.zeros((33, 49, 3), np.uint8)
    picture[:, :24] = 200, 30, 30
    source = media.write_video(
        tmp_path / "a.mov", [picture] * 3, codec="png", stream={"pix_fmt": "rgb24"}
    )
    media.set_display_matrix(source, 0, 1, -1, 0)
    with av.open(clip := cut(source, 1, 2)) as container:
        assert not container.streams.audio
    with VideoReader(clip, 1) as ours, VideoReader(source, 1) as theirs:
        got, wanted = next(iter(ours)), next(iter(theirs))
    assert (got.shape, wanted.shape) == ((50, 34, 3), (49, 33, 3))
    assert np.abs(got[:49, :33].astype(int) - wanted).mean() < 4


def test_pixels_that_are_not_square_keep_their_shape(tmp_path):
    wide = {"sample_aspect_ratio": Fraction(2)}
    source = media.write_video(tmp_path / "a.mp4", media.gray_frames([9] * 3), stream=wide)
    assert frames_of(cut(source, 0, 1))[0][1].shape == (32, 96, 3)
    media.set_display_matrix(source, 0, 1, -1, 0)
    assert frames_of(cut(source, 1, 2))[0][1].shape == (96, 32, 3)


def test_a_preview_keeps_the_clock_of_a_hit_late_in_a_long_video(tmp_path):
    times = [3 * 3600_000 * at for at in range(4)] + [9 * 3600_000 + 1000]
    frames = media.gray_frames([50, 50, 50, 200, 50])
    source = media.write_video(tmp_path / "a.mkv", frames, times=times, format="matroska")
    preview = hit_pictures(source, [(32400, 32401)], 32402, 1 << 20).media
    shown = [(time, round(picture.mean(), -1)) for time, picture in frames_of(io.BytesIO(preview))]
    assert shown == [(0, 0), (32400, 200), (32401, 50)]


def cut_all(folder, *results):
    items = [item for item, _ in results]
    destination = WithClips(open_destination("out.txt", None, items), items, Path(folder))
    destination.write(list(results))
    destination.finish()
    return jobs.contents(Path(folder))


def test_names_are_safe_and_nothing_is_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = media.write_h264(Path(os.fsdecode(b"-a:\xe9.mp4")), 40)
    item = Item(source, "a", f"sub/{source.stem}")
    events = [Event(1, 2, each, 1) for each in ("../../a dog?", "a dog!", "犬" * 200, "***")]
    Path("http:out").mkdir()
    Path("http:out/sub-a_0h00m01s.mp4").write_text("mine")
    first = cut_all("http:out", (item, Result(None, tuple(events))))
    assert first.keys() == {
        f"sub-a_0h00m01s{each}.mp4" for each in ("", "_2", "_a-dog", "_a-dog_2", "_" + "犬" * 26)
    }
    assert first["sub-a_0h00m01s.mp4"] == b"mine"
    assert cut_all("http:out", (item, Result(None, tuple(events)))) == first
    longer = cut_all("http:out", (item, Result(None, (Event(1, 3, "a dog", 1),))))
    assert longer.pop("sub-a_0h00m01s_a-dog_3.mp4") and longer == first


def test_an_offline_or_shortened_video_costs_only_its_own_clips(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    media.write_h264(Path("here.mp4"), 20)
    result = Result(None, (Event(5, 6, "late", 1), Event(0, 1, "early", 1)))
    with pytest.raises(BadInput, match="3 of 4 clips could not be cut"):
        cut_all("out", *((Item(Path(f"{n}.mp4"), n, n), result) for n in ("gone", "here")))
    assert os.listdir("out") == ["here_0h00m00s_early.mp4"]
    assert Path("out.txt").read_text().count("late") == 2
    assert "gone.mp4: No such file" in caplog.text and "no picture at 5.0 s" in caplog.text


def test_the_commands_cut_what_they_print(eventcap, video_model, model, features_file, tmp_path):
    videos, clips = jobs.write_videos(tmp_path / "videos", 2), tmp_path / "clips"
    flags = ["--clips", clips, *video_model, "--format", "jsonl"]
    done = eventcap("run", videos / "video1.mp4", "--segments", "0-2,3-5", *flags)
    assert (done.status, done.out.count("\n")) == (0, 2) and "cut 2 clips" in done.err
    levels = [frames_of(each)[0][1].mean() for each in sorted(clips.iterdir())]
    assert levels == pytest.approx([20, 220], abs=4)
    found = eventcap("locate", videos, planted.SENTENCES[0], "--min-confidence", 0, *flags)
    paths = {json.loads(line)["path"] for line in found.out.splitlines()}
    assert paths == set(map(str, videos.iterdir())) and len(os.listdir(clips)) == 4
    refused = eventcap.refused("run", videos, "--clips", videos / "video0.mp4", *video_model)
    assert "needs a folder" in refused
    refused = eventcap.refused("run", features_file, "--clips", clips, "--model", model)
    assert "needs videos" in refused

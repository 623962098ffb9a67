"""Each kind of video that people bring, from the file to its events."""

import socket
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine import Captioner, EventcapError
from engine.captioner import pipeline_of
from engine.media.files.video import VideoReader
from tests.support.media import gray_frames, moving_frames, write_h264, write_video
from tests.support.players import write_clock
from tests.support.properties import seeded

LEVELS = [40] * 5 + [120] * 5 + [200] * 5


@pytest.fixture(scope="module")
def captioner(video_model):
    return Captioner(video_model[1], "ort", backbone=video_model[3], threads=1)


def assert_reads_the_levels(captioner, path, size=(32, 48)):
    with VideoReader(path, 1) as video:
        frames = list(video)
    assert {(frame.shape, frame.dtype.name) for frame in frames} == {((*size, 3), "uint8")}
    assert [frame.mean() for frame in frames] == pytest.approx([40, 120, 200], abs=15)
    assert video.duration == pytest.approx(3, abs=0.05)
    events = captioner.caption(path)
    assert events and all(0 <= each.start < each.end <= video.duration for each in events)


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "size"),
    [
        ("10-bit.mp4", "libx264", "yuv420p10le", (32, 48)),
        ("444-odd.mp4", "libx264", "yuv444p", (33, 47)),
        ("420-odd.webm", "libvpx-vp9", "yuv420p", (33, 47)),
        ("alpha.mov", "png", "rgba", (32, 48)),
        ("alpha.mkv", "ffv1", "yuva420p", (32, 48)),
        ("gray.mkv", "ffv1", "gray16le", (32, 48)),
        ("a.gif", "gif", "gray", (32, 48)),
        ("av1.mkv", "libsvtav1", "yuv420p", (64, 64)),
        ("hevc.mp4", "libx265", "yuv420p", (64, 64)),
    ],
)
def test_any_codec_and_pixel_format(captioner, tmp_path, name, codec, pixels, size):
    if codec not in av.codecs_available:
        pytest.skip(f"this PyAV cannot write {codec}")
    write_video(tmp_path / name, gray_frames(LEVELS, size), 5, codec, stream={"pix_fmt": pixels})
    assert_reads_the_levels(captioner, tmp_path / name, size)


def test_pixels_that_are_not_square_fill_the_backbones_picture_all_the_same(captioner, tmp_path):
    (picture,) = moving_frames(1, (32, 32))
    square = write_video(tmp_path / "a.mkv", [picture.repeat(2, axis=1)], codec="ffv1")
    wide = {"sample_aspect_ratio": Fraction(2)}
    narrow = write_video(tmp_path / "b.mp4", [picture], codec="libx264", stream=wide)
    other = write_video(
        tmp_path / "c.mkv", [np.pad(picture, ((0, 0), (16, 16), (0, 0)))], codec="ffv1"
    )
    with av.open(narrow) as container:
        assert container.streams.video[0].display_aspect_ratio == 2
    a, b, c = (pipeline_of(captioner).read(each).features for each in (square, narrow, other))
    assert np.linalg.norm(a - b) < np.linalg.norm(a - c) / 3


@pytest.mark.parametrize(("name", "codec"), [("a.webm", "libvpx"), ("a.mkv", "libx264")])
def test_a_header_without_a_duration(captioner, tmp_path, name, codec):
    path = write_video(tmp_path / name, gray_frames(LEVELS), 5, codec, options={"live": "1"})
    with av.open(path) as container:
        assert not container.streams.video[0].frames and b"DURATION" not in path.read_bytes()
    assert_reads_the_levels(captioner, path)


@pytest.mark.parametrize("sound", ["aac", "ac3", "pcm_s16le"])
def test_several_streams_give_the_main_picture(captioner, tmp_path, sound):
    with av.open(tmp_path / "a.mkv", "w") as container:
        audio = container.add_stream(sound, rate=48000)
        side, main = (container.add_stream("mpeg4", rate=5, width=48, height=32) for _ in "ab")
        side.disposition, main.disposition = 0, av.stream.Disposition.default.value
        for stream, levels in ((side, [0] * 15), (main, LEVELS)):
            for picture in gray_frames(levels):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 48000), np.int16), "s16", "mono")
        silence.sample_rate = 48000
        container.mux([*audio.encode(silence), *audio.encode(), *side.encode(), *main.encode()])
    assert_reads_the_levels(captioner, tmp_path / "a.mkv")


def test_a_codec_without_a_decoder_is_named_as_the_cause(captioner, tmp_path):
    path = write_video(tmp_path / "a.mkv", gray_frames(LEVELS), codec="libvpx")
    path.write_bytes(path.read_bytes().replace(b"V_VP8", b"V_XYZ"))
    with pytest.raises(EventcapError, match="no decoder"):
        captioner.caption(path)


@pytest.mark.parametrize(("count", "rate"), [(1, 25), (7, 25), (60, 1), (300, 1)])
def test_a_moment_or_a_still_picture_is_one_event(captioner, tmp_path, count, rate):
    (event,) = captioner.caption(write_video(tmp_path / "a.mp4", moving_frames(1) * count, rate))
    assert (event.start, event.end) == pytest.approx((0, count / rate))


def test_events_begin_with_a_late_picture(captioner, video_model, tmp_path):
    path = write_clock(tmp_path / "a.mkv", range(4, 16), sound=16)
    events = captioner.caption(path)
    assert (events[0].start, events[-1].end) == pytest.approx((4, 16), abs=0.1)
    assert list(captioner.stream(path)) == captioner.caption_many([path])[0] == events
    cached = Captioner(video_model[1], "ort", backbone=video_model[3], cache=tmp_path / "cache")
    assert cached.caption(path) == cached.caption(path) == events
    assert (
        captioner.caption(pipeline_of(captioner).feature_folder(tmp_path / "out").add(path))
        == events
    )


def test_a_timestamp_that_leaps_for_a_day_is_damage(tmp_path, caplog):
    times = [0, 1000, 86_400_000, 86_401_000]
    path = write_video(tmp_path / "a.mkv", gray_frames([0, 50, 100, 150]), 1, "ffv1", times)
    with VideoReader(path, 1) as video:
        assert [round(frame.mean() / 50) for frame in video] == [0, 1, 2, 3]
    assert "damaged at 2.0 s (a frame lasts for hours)" in caplog.text


@seeded(40)
@given(
    st.lists(st.integers(1, 40), min_size=1, max_size=24),
    st.integers(0, 10**6),
    st.sampled_from([0.25, 1, 3]),
    st.sampled_from([("mkv", "ffv1"), ("mkv", "libx264"), ("mp4", "libx264")]),
)
def test_each_sample_is_the_frame_on_show(tmp_path_factory, steps, first, fps, kind):
    starts = 97 * (np.cumsum(steps) - steps[0])  # so that none is exactly at a sample
    path = tmp_path_factory.mktemp("times") / f"a.{kind[0]}"
    pictures = gray_frames(range(0, 10 * len(steps), 10))
    write_video(path, pictures, 10, kind[1], (starts + first).tolist())
    with VideoReader(path, fps) as video:
        found = [round(frame.mean() / 10) for frame in video]
    assert video.duration > starts[-1] / 1000
    moments = (np.arange(max(np.ceil(video.duration * fps - 0.5), 1)) + 0.5) / fps
    assert found == (np.searchsorted(starts / 1000, moments) - 1).tolist()


@pytest.fixture
def server():
    """The address of a socket of this test's own, which nothing may call."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield "{}:{}".format(*listener.getsockname())
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_name_is_never_a_url_or_a_protocol(captioner, tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    write_h264(tmp_path / "a.ts", 10)
    for name in (f"http://{server}/a.ts", f"tcp://{server}", "file:a.ts", "concat:a.ts|a.ts"):
        with pytest.raises(EventcapError, match="No such file"):
            captioner.caption(name)
    levels = write_video(tmp_path / "levels.mp4", gray_frames(LEVELS), 5)
    for name in ("concat:a.ts|a.ts", "pipe:0", "a%03d.mp4", "-i é.mp4"):
        (tmp_path / name).write_bytes(levels.read_bytes())
        assert captioner.caption(name) == captioner.caption(levels)


@pytest.mark.parametrize("target", ["a.ts", "file:{folder}/a.ts", "http://{server}/a.ts"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"),
        ("list.ffconcat", "ffconcat version 1.0\nfile {}\n"),
    ],
)
def test_a_playlist_opens_no_file_and_no_address(
    captioner, tmp_path, monkeypatch, server, name, text, target
):
    monkeypatch.chdir(tmp_path)
    write_h264(tmp_path / "a.ts", 10)
    (tmp_path / name).write_text(text.format(target.format(folder=tmp_path, server=server)))
    with pytest.raises(EventcapError, match=name):
        captioner.caption(name)

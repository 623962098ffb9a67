import errno
import io
import os

import av
import numpy as np
import pytest

from engine import EventcapError
from engine.media.files.video import VideoReader
from tests.support.media import gray_frames, set_display_matrix, write_video


def read(path, fps=1.0):
    with VideoReader(path, fps) as video:
        return [round(frame.mean() / 10) for frame in video], video.duration


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "mpeg4"), ("a.mkv", "libx264"), ("a.ts", "libx264")]
)
def test_each_second_gives_the_frame_in_its_middle(tmp_path, name, codec):
    path = write_video(tmp_path / name, gray_frames(range(0, 200, 10)), rate=5, codec=codec)
    assert read(path) == ([2, 7, 12, 17], pytest.approx(4))


def test_frames_go_by_presentation_time_counted_from_the_first(tmp_path):
    times = [7000, 7100, 7200, 10100, 10700]
    path = write_video(
        tmp_path / "a.mkv", gray_frames([0, 50, 100, 150, 200]), rate=10, times=times
    )
    assert read(path) == ([10, 10, 10, 15], pytest.approx(3.8))


def test_a_stream_without_timestamps_goes_by_its_rate(tmp_path):
    frames = gray_frames([0] * 25 + [100] * 25)
    assert read(write_video(tmp_path / "a.h264", frames, 25, "libx264", format="h264")) == (
        [0, 10],
        pytest.approx(2),
    )


def test_one_short_frame_is_still_read(tmp_path):
    assert read(write_video(tmp_path / "a.mp4", gray_frames([100]), rate=25)) == (
        [10],
        pytest.approx(0.04),
    )


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((0, 1, -1, 0), lambda x: np.rot90(x, -1)),
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda x: np.rot90(x, 2)),
        ((-1, 0, 0, 1), np.fliplr),
    ],
)
def test_the_display_matrix_is_applied(tmp_path, matrix, shown):
    (picture,) = gray_frames([0])
    picture[:16, :16] = 255
    set_display_matrix(write_video(tmp_path / "a.mp4", [picture]), *matrix)
    with VideoReader(tmp_path / "a.mp4", 1) as video:
        np.testing.assert_array_equal(next(iter(video)) > 128, shown(picture) > 128)


@pytest.mark.parametrize("name", ["a.avi", "a.mkv"])
def test_a_cut_off_file_gives_what_decodes_and_a_warning(tmp_path, caplog, name):
    noise = list(np.random.default_rng(0).integers(0, 255, (20, 64, 64, 3), np.uint8))
    path = write_video(tmp_path / name, noise)
    assert read(path)[1] == 20 and not caplog.text
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames, duration = read(path)
    assert 5 < len(frames) == duration < 15
    assert f"up to {duration:.1f} s" in caplog.text


def with_sound(path, **options):
    """Twelve seconds, of which the sound takes nearly all the bytes."""
    noise = np.random.default_rng(0).integers(-9000, 9000, (60, 1, 8820), np.int16)
    with av.open(path, "w", options=options) as container:
        pictures = container.add_stream("libx264", rate=5, width=48, height=32)
        sound = container.add_stream("aac", rate=44100)
        for at, picture in enumerate(gray_frames(range(60))):
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            samples = av.AudioFrame.from_ndarray(noise[at], "s16", "mono")
            frame.pts, samples.pts, samples.sample_rate = at, 8820 * at, 44100
            container.mux([*pictures.encode(frame), *sound.encode(samples)])
        container.mux([*pictures.encode(), *sound.encode()])
    return path


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.flv"])
def test_a_file_cut_off_within_its_sound_gets_a_warning_too(tmp_path, caplog, name):
    path = with_sound(tmp_path / name, **({"movflags": "faststart"} if "mp4" in name else {}))
    whole = path.read_bytes()
    assert len(read(path)[0]) == 12 and not caplog.text
    for tenths in (3, 5, 7):
        caplog.clear()
        path.write_bytes(whole[: len(whole) * tenths // 10])
        duration = read(path)[1]
        assert f"up to {duration:.1f} s" in caplog.text


@pytest.mark.parametrize("codec", ["mpeg4", "libx264"])
def test_a_failing_disk_is_not_taken_for_the_videos_end(tmp_path, monkeypatch, codec):
    class Failing(io.FileIO):
        broken = False

        def read(self, size=-1):
            if self.broken:
                raise OSError(errno.EIO, os.strerror(errno.EIO))
            return super().read(size)

    noise = list(np.random.default_rng(0).integers(0, 255, (60, 64, 64, 3), np.uint8))
    path = write_video(tmp_path / "a.mkv", noise, codec=codec)
    monkeypatch.setattr(type(path), "open", lambda self, mode: Failing(self))
    with VideoReader(path, 1) as video, pytest.raises(EventcapError, match="Input/output"):
        Failing.broken = True
        list(video)


def test_a_playlist_opens_nothing_else(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "other.mp4", gray_frames([100]))
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(EventcapError):
        read(tmp_path / "list.mp4")


@pytest.mark.parametrize("offset", [0, 3_600_000])
def test_joined_recordings_follow_one_another(tmp_path, offset):
    parts = [
        write_video(
            tmp_path / f"{level}.ts",
            gray_frames([level] * 30),
            10,
            "libx264",
            [start + 100 * at for at in range(30)],
        )
        for level, start in ((50, 0), (150, offset))
    ]
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert read(tmp_path / "both.ts") == ([5, 5, 5, 15, 15, 15], pytest.approx(6, abs=0.2))


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    path = write_video(tmp_path / "a.mkv", gray_frames([100]))
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"caf\xe9"))
    assert read(path) == ([10], 1)


def test_a_pause_among_b_frames_does_not_move_the_frames_after_it(tmp_path):
    times = [0, 100, 200, 5200, 5300, 5400, 5600, 5700, 5800]
    path = write_video(tmp_path / "a.mp4", gray_frames(range(0, 180, 20)), 10, "libx264", times)
    assert read(path) == ([4, 4, 4, 4, 4, 10], pytest.approx(5.9))

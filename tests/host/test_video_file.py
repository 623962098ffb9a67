"""The reader of examples/caption_video gives the pictures and times that Python's does."""

import io
import subprocess

import numpy as np
import pytest

from engine.media.files.video import VideoReader
from tests.support import media
from tests.support.host import PROGRAMS, ROOT, ffmpeg_flags, run
from tests.support.players import write_clock, write_fields, write_planes

EXAMPLE = ROOT / "examples" / "caption_video"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Gives the status, the message, and each frame's time, length and picture."""
    program, flags = tmp_path_factory.mktemp("reader") / "frames", ffmpeg_flags()
    sources = PROGRAMS / "frames.cc", EXAMPLE / "video_file.cc", EXAMPLE / "rgb_converter.cc"
    run("c++", "-std=c++17", "-Wall", "-Werror", f"-I{EXAMPLE}", *sources, *flags, "-o", program)

    def frames_of(path):
        done = subprocess.run([program, path], capture_output=True, timeout=300)
        output, frames = io.BytesIO(done.stdout), []
        while line := output.readline():
            time, length, height, width = line.split()
            pixels = np.frombuffer(output.read(3 * int(height) * int(width)), np.uint8)
            frames.append((float(time), float(length), pixels.reshape(int(height), -1, 3)))
        return done.returncode, done.stderr.decode(), frames

    return frames_of


def assert_as_in_python(read, path, levels=1.0):
    """The two may have different versions of FFmpeg, so pictures may differ by a few `levels`."""
    status, message, frames = read(path)
    assert (status, message) == (0, "")
    times, lengths, pictures = zip(*frames, strict=True)
    with VideoReader(path, fps=1) as video:
        wanted = list(video)
        assert (times[0], times[-1] + lengths[-1]) == pytest.approx(
            (video.start, video.duration), abs=0.1
        )
    for second, picture in enumerate(wanted):
        found = pictures[max(np.searchsorted(times, second + 0.5, "right") - 1, 0)]
        assert found.shape == picture.shape
        assert np.abs(found.astype(int) - picture).mean() <= levels


@pytest.mark.parametrize(
    "matrix", [(0, 1, -1, 0), (0, -1, 1, 0), (-1, 0, 0, -1), (-1, 0, 0, 1), (0, 1, 1, 0)]
)
def test_a_turned_or_mirrored_video_is_upright(read, tmp_path, matrix):
    media.set_display_matrix(video := media.write_h264(tmp_path / "a.mp4", 10), *matrix)
    assert_as_in_python(read, video)


@pytest.mark.parametrize("matrix", [1, 2, 6, 9], ids=["bt709", "untagged", "bt601", "bt2020"])
@pytest.mark.parametrize("color_range", [1, 2], ids=["limited", "full"])
def test_each_matrix_and_range(read, tmp_path, matrix, color_range):
    tags = {"colorspace": matrix, "color_range": color_range}
    frames = media.scene_frames([1, 1])
    assert_as_in_python(
        read, media.write_video(tmp_path / "a.mp4", frames, 1, "libx264", None, tags)
    )


@pytest.mark.parametrize(
    "tags", [(9, 16, 9), (9, 18, 9), (9, 18, 2), (1, 1, 12)], ids=["pq", "hlg", "bare hlg", "p3"]
)
def test_hdr_and_wide_colours_are_shown_in_sdr(read, tmp_path, tags):
    blocks = np.random.default_rng(0).uniform((0.2, -0.08, -0.08), (0.7, 0.08, 0.08), (4, 6, 3))
    video = write_planes(tmp_path / "a.mp4", blocks.repeat(8, 0).repeat(8, 1), *tags)
    assert_as_in_python(read, video, levels=3)


def test_a_variable_frame_rate_with_b_frames(read, tmp_path):
    times = [7000, 7100, 7140, 9200, 9300, 9333, 9400, 13600, 13700, 13800, 13900, 14000]
    video = media.write_h264(tmp_path / "a.mkv", len(times), times=times, bframes=2)
    assert_as_in_python(read, video)
    assert [round(1000 * time) + 7000 for time, _, _ in read(video)[2]] == times


@pytest.mark.parametrize(
    ("name", "tracks", "settings"),
    [
        ("late.mp4", [range(4, 9)], {"sound": 9}),
        ("late.mkv", [range(4, 9)], {"sound": 9}),
        ("offset.mp4", [range(5)], {"offset": 100}),
        ("offset.ts", [range(5)], {"offset": 3600, "sound": 5}),
        ("gap.ts", [[0, 1, 18, 19]], {"sound": 20}),
        ("long-sound.mp4", [range(3)], {"sound": 9}),
        ("reordered.avi", [range(9)], {"rate": 1}),
        ("poster.mp4", [[0], range(9)], {"rate": 1}),
        ("poster.mkv", [[0], range(9)], {"rate": 1}),
    ],
)
def test_times_are_on_a_players_clock(read, tmp_path, name, tracks, settings):
    assert_as_in_python(read, write_clock(tmp_path / name, *tracks, **settings))


def test_joined_recordings_follow_each_other(read, tmp_path):
    parts = (
        write_clock(tmp_path / "a.ts", range(4), offset=50),
        write_clock(tmp_path / "b.ts", [9, 10]),
    )
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(each.read_bytes() for each in parts))
    assert_as_in_python(read, joined)


def test_a_raw_stream_of_fields(read, tmp_path):
    assert_as_in_python(read, write_fields(tmp_path / "a.h264", 3, 5))


@pytest.mark.parametrize(
    ("name", "settings"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})]
)
def test_a_cut_off_file_gives_what_decodes_and_says_so(read, tmp_path, name, settings):
    video = write_clock(tmp_path / name, range(20), **settings)
    video.write_bytes(video.read_bytes()[:-700])
    status, message, frames = read(video)
    assert status == 0 and message.startswith("damaged at") and 0 < len(frames) < 100


def test_a_picture_that_moves_to_another_stream_is_not_lost_quietly(read, tmp_path):
    video = write_clock(tmp_path / "a.ts", range(8), range(8, 12))
    assert "another stream" in read(video)[1]


def test_what_is_no_video_is_refused(read, tmp_path):
    whole = write_clock(tmp_path / "whole.mp4", range(3)).read_bytes()
    write_clock(tmp_path / "sound.mp4", sound=1)
    media.write_video(
        tmp_path / "a.png",
        media.gray_frames([9]),
        1,
        "png",
        None,
        {"pix_fmt": "rgb24"},
        format="image2pipe",
    )
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "headless.mp4").write_bytes(whole[: whole.index(b"moov")])
    (tmp_path / "notes.txt").write_text("some words\n" * 200)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile whole.mp4\n")
    for name in ("sound.mp4", "a.png", "empty.mp4", "headless.mp4", "notes.txt", "list.mp4", "."):
        status, message, frames = read(tmp_path / name)
        assert (status, frames) == (2, []) and message.startswith("not a video"), name

"""Times are a player's, and the film is what a player would play."""

import pytest

from engine.extraction.migrations.videos import was_misread
from tests.support.media import gray_frames, write_video
from tests.support.players import Pipe, clock_read, write_clock, write_fields

KINDS = [
    ("a.mp4", "libx264"),
    ("a.mov", "mpeg4"),
    ("a.mkv", "libx264"),
    ("a.webm", "libvpx"),
    ("a.ts", "libx264"),
    ("a.ts", "mpeg2video"),
    ("a.flv", "libx264"),
]


def assert_shows(path, seconds, misread=True):
    assert clock_read(path) == (list(seconds), pytest.approx(len(seconds), abs=0.25))
    assert was_misread(path) == misread


@pytest.fixture(autouse=True)
def nothing_is_called_damaged(caplog):
    yield
    assert not caplog.get_records("call")


@pytest.mark.parametrize(("name", "codec"), KINDS)
def test_an_ordinary_video_reads_as_it_always_did(tmp_path, name, codec):
    assert_shows(write_clock(tmp_path / name, range(6), codec=codec, sound=6), range(6), False)


@pytest.mark.parametrize("late", [2, 13])
@pytest.mark.parametrize(("name", "codec"), KINDS)
def test_a_picture_that_starts_after_the_sound(tmp_path, name, codec, late):
    path = write_clock(tmp_path / name, range(late, late + 4), codec=codec, sound=late + 4)
    assert_shows(path, [late] * late + [*range(late, late + 4)])


@pytest.mark.parametrize("name", ["a.ts", "a.mkv"])
def test_the_clock_starts_with_the_earliest_stream_and_not_at_zero(tmp_path, name):
    path = write_clock(tmp_path / name, range(3, 6), sound=6, offset=5000)
    assert_shows(path, [3, 3, 3, 3, 4, 5])


@pytest.mark.parametrize(("name", "codec"), KINDS)
def test_the_last_frame_is_held_while_the_sound_goes_on(tmp_path, name, codec):
    path = write_clock(tmp_path / name, [0, 1, 17, 18], codec=codec, rate=25, sound=19)
    assert_shows(path, [0] + [1] * 16 + [17, 18], name == "a.ts")


def test_and_through_a_gap_in_a_recording_with_no_sound(tmp_path):
    path = write_clock(tmp_path / "a.ts", [0, 1, 17, 18], x264="bframes=0")
    assert_shows(path, [0] + [1] * 16 + [17, 18])


@pytest.mark.parametrize("rate", [1, 2, 10])
@pytest.mark.parametrize("x264", ["bframes=3:b-adapt=0", "bframes=2:b-adapt=0:b-pyramid=none"])
def test_an_avi_with_b_frames_shows_each_once(tmp_path, rate, x264):
    path = write_clock(tmp_path / "a.avi", range(12), rate=rate, x264=f"scenecut=0:{x264}")
    assert_shows(path, range(12))


@pytest.mark.parametrize("second_codec", ["libx264", "mpeg2video"])
@pytest.mark.parametrize("offset", [0, -6, 900])
def test_a_picture_that_moves_to_a_new_pid_is_followed(tmp_path, second_codec, offset):
    first = write_clock(tmp_path / "1.ts", range(6), rate=25, offset=100)
    second = write_clock(
        tmp_path / "2.ts",
        range(6, 12),
        codec=second_codec,
        rate=25,
        offset=100 + offset,
        mpegts_start_pid="300",
        tables_version="1",
    )
    (path := tmp_path / "both.ts").write_bytes(first.read_bytes() + second.read_bytes())
    assert_shows(path, range(12))


@pytest.mark.parametrize("name", ["a.ts", "a.mkv", "a.mp4"])
def test_a_track_takes_over_where_the_first_ends(tmp_path, name):
    assert_shows(write_clock(tmp_path / name, range(5), range(5, 10)), range(10))


@pytest.mark.parametrize("name", ["a.ts", "a.mkv", "a.mp4"])
def test_a_longer_second_angle_does_not(tmp_path, name):
    assert_shows(write_clock(tmp_path / name, range(5), range(10)), range(5), False)


@pytest.mark.parametrize(("name", "codec"), KINDS[:4])
@pytest.mark.parametrize("length", [2, 8])
def test_a_poster_is_not_the_film(tmp_path, name, codec, length):
    path = write_clock(tmp_path / name, [0], range(length), codec=codec, rate=1)
    assert clock_read(path) == ([*range(length)], pytest.approx(length))


@pytest.mark.parametrize("rate", [25, 30])
def test_a_raw_stream_goes_by_its_own_rate(tmp_path, rate):
    frames = gray_frames([0] * rate + [12] * rate)
    options = {"options": {"x264-params": "interlaced=1"}}
    path = write_video(tmp_path / "a.h264", frames, rate, "libx264", stream=options, format="h264")
    assert_shows(path, [0, 1], False)


@pytest.mark.parametrize("rate", [25, 30])
def test_two_fields_make_a_frame(tmp_path, rate):
    assert_shows(write_fields(tmp_path / "a.h264", 4, rate), range(4))


def test_a_pipe_gives_what_its_file_gives(tmp_path):
    path = write_clock(tmp_path / "a.ts", [2, 3, 17], sound=18)
    assert clock_read(Pipe(path)) == clock_read(path)

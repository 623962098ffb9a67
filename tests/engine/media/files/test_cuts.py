"""Finding a file's cuts while most of its frames stay undecoded."""

import io
import os
from fractions import Fraction
from unittest.mock import Mock

import av
import numpy as np
import pytest

from engine.media.files import frame_skip
from engine.media.files.decoder import Decoder
from engine.media.files.decoder_pool import DecoderPool
from engine.media.files.parts import Part
from engine.media.files.size_hints import hints
from engine.media.files.sparse_file import SparseFile
from engine.media.files.video import VideoReader
from tests.support.media import write_video
from tests.support.shots import cuts_of, reel, take, with_box

SIDE = 32


@pytest.fixture(autouse=True)
def decoded(monkeypatch):
    """The frames that are decoded. These small files are reckoned to cost as much as 1080p."""
    frames, run = [], Decoder.run
    monkeypatch.setattr(frame_skip, "_A_PIXEL", 1e-6)
    counted = staticmethod(lambda *a: [frames.append(each.pts) or each for each in run(*a)])
    monkeypatch.setattr(Decoder, "run", counted)
    return frames


@pytest.fixture
def in_parts_only(monkeypatch):
    monkeypatch.setattr(VideoReader, "_from_every_frame", None)


def write(path, frames, x264="", rate=30, times=None):
    options = {"x264-params": f"threads=1:crf=18:scenecut=0:keyint=30:{x264}", "preset": "veryfast"}
    return write_video(path, frames, rate, "libx264", times, {"options": options})


def read(source, fast=True, decoders=None):
    with VideoReader(source, 1, SIDE, "a", fast, decoders) as video:
        return list(video.samples())


def rows_of(samples):
    return [each.picture for each in samples for _ in range(each.rows)]


LENGTHS, CUTS = (47, 73, 19, 100, 61), [47, 120, 139, 239]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize(
    "x264",
    ["bframes=0", "bframes=3:b-adapt=0:open-gop=1", "keyint=250:scenecut=40", "keyint=1"],
)
def test_cuts_fall_on_their_frames_whatever_the_threads(tmp_path, in_parts_only, suffix, x264):
    path = write(tmp_path / f"a.{suffix}", reel(*LENGTHS), x264)
    alone, shared = read(path), read(path, decoders=DecoderPool(3, None))
    assert cuts_of(alone, 30) == cuts_of(shared, 30) == pytest.approx(CUTS, abs=0.03)
    assert len(rows_of(alone)) == 10
    np.testing.assert_array_equal(rows_of(alone), rows_of(shared))


@pytest.mark.parametrize(
    ("name", "codec", "stream"),
    [
        ("a.mov", "libx265", {"options": {"x265-params": "keyint=30:log-level=none:pools=none"}}),
        ("a.webm", "libvpx-vp9", {"gop_size": 60, "options": {"cpu-used": "8"}}),
        ("a.mov", "prores", {"pix_fmt": "yuv422p10le"}),
    ],
)
def test_cuts_in_other_codecs(tmp_path, in_parts_only, name, codec, stream):
    path = write_video(tmp_path / name, reel(47, 73, 30), 30, codec, stream=stream)
    assert cuts_of(read(path), 30) == pytest.approx([47, 120], abs=0.03)


def test_a_cut_has_its_frames_time_at_any_rate(tmp_path):
    times = np.cumsum([0, *np.random.default_rng(0).choice([17, 33, 70], 299)]).tolist()
    path = write(tmp_path / "a.mkv", reel(*LENGTHS), "bframes=2", times=times)
    assert cuts_of(read(path), 1000) == [times[at] for at in CUTS]
    path = write(tmp_path / "b.mp4", reel(*LENGTHS), rate=Fraction(24000, 1001))
    assert cuts_of(read(path), 24000 / 1001) == CUTS


@pytest.mark.parametrize("x264", ["bframes=0", "keyint=60:bframes=2"])
def test_each_row_shows_the_shot_that_is_on_at_its_middle(tmp_path, x264):
    samples = read(write(tmp_path / "a.mp4", frames := reel(*LENGTHS), x264))
    colours = np.mean(frames[15::30], (1, 2))
    np.testing.assert_allclose(np.mean(rows_of(samples), (1, 2)), colours, atol=10)
    assert sum(not each.rows for each in samples) == 0


def test_an_uncut_take_costs_its_key_frames(tmp_path, decoded, monkeypatch):
    class Counted(io.FileIO):
        def read(self, size=-1):
            asked.append(len(data := super().read(size)))
            return data

    path = write(tmp_path / "a.mp4", take(0, 300, 6, (192, 256)), "bframes=0:crf=8")
    asked, preadv = [], os.preadv
    monkeypatch.setattr(type(path), "open", lambda self, mode: Counted(self))
    monkeypatch.setattr(os, "preadv", lambda *a: asked.append(len(a[1][0])) or preadv(*a))
    assert cuts_of(samples := read(path), 30) == [] and len(rows_of(samples)) == len(decoded) == 10
    with av.open(str(path)) as container:
        unused = sum(each.size for each in container.demux() if not each.is_keyframe)
    assert sum(asked) < path.stat().st_size - unused / 2


def talk(cuts, noise):
    """Someone who drifts before a still camera, and is a step further after each cut."""
    (scene,), (person,) = take(0, 1, size=(96, 160)), take(1, 1, size=(60, 48))
    frames = np.repeat(scene[None], 150, 0).astype(int)
    for at, frame in enumerate(frames):
        frame[30:90, 20 + at // 6 + 24 * (sum(at >= cut for cut in cuts) % 2) :][:, :48] = person
    frames += np.random.default_rng(0).integers(-noise, noise + 1, (150, 96, 160, 1))
    return list(frames.clip(0, 255).astype(np.uint8))


def write_steadily(path, frames, x264=""):
    rate = "bitrate=1000:vbv-maxrate=1000:vbv-bufsize=1000"
    settings = f"threads=1:scenecut=0:keyint=30:bframes=0:{rate}:{x264}"
    options = {"x264-params": settings, "preset": "superfast"}
    return write_video(path, frames, 30, "libx264", stream={"options": options})


def test_a_jump_cut_is_found_at_a_high_constant_bit_rate(tmp_path, decoded, in_parts_only):
    assert cuts_of(read(write_steadily(tmp_path / "a.mp4", talk([], 3))), 30) == []
    assert len(decoded) < 75
    assert cuts_of(read(write_steadily(tmp_path / "b.mp4", talk([47], 3))), 30) == [47]


def test_jump_cuts_are_found_among_packets_padded_to_one_size(tmp_path, in_parts_only):
    cuts = [47, 75, 105, 135]  # too many to stand out, and one after the last key frame
    path = write_steadily(tmp_path / "a.mp4", talk(cuts, 0), "nal-hrd=cbr:qpmin=26")
    assert cuts_of(read(path), 30) == cuts


def test_a_slight_dip_in_smooth_sizes_is_a_hint_and_a_repeated_frame_is_none():
    def dips(*odd):
        def gop(sizes):
            packets = [Mock(pts=at, size=size, is_keyframe=not at) for at, size in enumerate(sizes)]
            return Part(packets, frozenset(), list(range(len(sizes))))

        usual = [24000, *(6000 + at % 3 * 100 for at in range(29))]
        own = gop(usual[:14] + list(odd) + usual[14 + len(odd) :])
        return [each.frames for each in hints(gop(usual), own, gop(usual)) if each.is_dip]

    assert dips(6200, 4800, 5500) == [range(14, 15)]
    assert dips() == dips(6000, 3000, 6200) == []


def test_a_brief_shot_between_two_like_key_frames_is_found(tmp_path):
    frames = take(0, 180, speed=0)
    frames[75:105] = take(1, 30)
    samples = read(write(tmp_path / "a.mp4", frames, "keyint=60:bframes=0:ref=1"))
    assert cuts_of(samples, 30) == [75, 105]


@pytest.mark.parametrize("steady", [False, True])
def test_a_cutaway_between_two_rows_is_found_among_key_frames(tmp_path, monkeypatch, steady):
    if steady:  # as in DNxHD, no step in size is large enough
        monkeypatch.setattr(frame_skip, "_STEP", 100)
    frames = take(0, 150, speed=0)
    frames[52:70] = [each // 3 for each in take(1, 18)]
    assert cuts_of(read(write(tmp_path / "a.mp4", frames, "keyint=1")), 30) == [52, 70]


def test_a_packet_that_was_read_but_for_its_last_byte_is_read_again(tmp_path):
    path = write(tmp_path / "a.mp4", take(0, 2))
    with path.open("rb") as file, av.open(sparse := SparseFile(file)) as container:
        whole = bytes(packet := next(container.demux()))
        sparse.leave_unread(container)
        memoryview(packet)[-1] = 0
        sparse.load(packet)
        assert bytes(packet) == whole


def test_a_visitor_within_a_long_gop_is_seen_and_a_still_view_is_passed_over(tmp_path, decoded):
    frames = take(0, 900, speed=0)
    frames[420:510] = [with_box(frames[0], at - 8, 8) for at in range(0, 90)]
    frames[510:530] = [with_box(frames[0], at, 8) for at in range(82, 102)]
    rows = np.array(rows_of(read(write(tmp_path / "a.mp4", frames, "keyint=300"))), int)
    seen = np.abs(rows - rows[0]).max((1, 2, 3)) > 60
    assert np.flatnonzero(seen).tolist() in ([14, 15, 16], [14, 15, 16, 17])
    assert len(decoded) < 400


def test_other_efforts_keep_their_exact_frames(tmp_path):
    path = write(tmp_path / "a.mp4", reel(*LENGTHS), "bframes=3")
    with VideoReader(path, 1) as exact, VideoReader(path, 1) as video:
        np.testing.assert_array_equal(rows_of(samples := list(video.samples())), list(exact))
    assert cuts_of(samples, 30) == CUTS


def test_bytes_give_what_their_file_does(tmp_path):
    path = write(tmp_path / "a.mp4", reel(*LENGTHS))
    found, wanted = read(io.BytesIO(path.read_bytes())), read(path)
    assert cuts_of(found, 30) == CUTS
    np.testing.assert_array_equal(rows_of(found), rows_of(wanted))


def test_damage_part_way_loses_and_repeats_no_cut(tmp_path, caplog):
    path = write(tmp_path / "a.mp4", reel(47, 9, 64, 119, 61), "bframes=0")
    with av.open(path) as container:
        at = [packet.pos for packet in container.demux()][211]
    data = bytearray(path.read_bytes())
    data[at : at + 4] = b"\x7f" * 4
    path.write_bytes(data)
    samples = read(path)
    assert cuts_of(samples, 30) == [47, 56, 120, 239] and len(rows_of(samples)) == 10
    assert sum(not each.rows for each in samples) == 1 and "damaged at 7." in caplog.text

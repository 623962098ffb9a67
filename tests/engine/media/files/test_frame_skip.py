"""Skipping frames must never change a sampled one."""

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.media.files.decoder import Decoder
from engine.media.files.parallel_gops import ParallelGopDecoder, Source
from engine.media.files.parts import IrregularStream
from engine.media.files.sampler import Sampler
from engine.media.files.video import VideoReader
from tests.support.media import moving_frames, write_h264, write_video
from tests.support.properties import seeded


def read(path, fps=1.0, skip=True):
    """The frames, the duration, and how many frames were decoded; None if it gave up skipping."""
    decoded, some, every = [], Decoder.run, VideoReader._from_every_frame
    with pytest.MonkeyPatch.context() as patch:
        counted = staticmethod(lambda *a: [decoded.append(1) or each for each in some(*a)])
        patch.setattr(Decoder, "run", counted)
        patch.setattr(
            VideoReader, "_from_every_frame", lambda *a: decoded.append(None) or every(*a)
        )
        if not skip:
            patch.setattr("engine.media.files.video.can_skip", lambda stream: False)
        with VideoReader(path, fps) as video:
            return np.array(list(video)), video.duration, None if None in decoded else len(decoded)


def assert_same(path, fps=1.0):
    frames, duration, decoded = read(path, fps)
    wanted, wanted_duration, _ = read(path, fps, skip=False)
    np.testing.assert_array_equal(frames, wanted)
    assert duration == wanted_duration
    return decoded


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "flv"])
@pytest.mark.parametrize(
    ("x264", "most"),
    [
        ({"bframes": 3, "keyint": 250}, 0.65),
        ({"bframes": 0, "keyint": 30}, 0.6),
        ({"bframes": 3, "keyint": 30, "b_pyramid": "none"}, 0.3),
    ],
    ids=str,
)
def test_much_of_an_ordinary_stream_is_not_decoded(tmp_path, suffix, x264, most):
    assert assert_same(write_h264(tmp_path / f"a.{suffix}", 240, 30, **x264)) < most * 240


def x265(settings):
    return {"options": {"x265-params": f"log-level=none:pools=none:scenecut=0:{settings}"}}


@pytest.mark.parametrize(
    ("name", "codec", "stream", "most"),
    [
        ("a.mp4", "libx265", x265("keyint=250:b-adapt=0:bframes=3"), 0.65),
        ("a.ts", "libx265", x265("keyint=30:open-gop=0"), 0.7),
        ("a.mkv", "libx265", x265("keyint=20:open-gop=1"), 0.8),
        ("a.mp4", "libx265", x265("keyint=40:b-adapt=0:bframes=7:temporal-layers=3"), 1),
        ("a.webm", "libvpx", {"gop_size": 30}, 0.65),
        ("a.mp4", "libvpx-vp9", {"gop_size": 30, "options": {"cpu-used": "8"}}, 0.65),
        ("a.mkv", "libsvtav1", {"gop_size": 30}, 0.65),
        ("a.mkv", "ffv1", {"gop_size": 12}, 0.5),
        ("a.mov", "prores", {"pix_fmt": "yuv422p10le"}, 0.2),
        ("a.avi", "mjpeg", {"pix_fmt": "yuvj420p"}, 0.2),
    ],
)
def test_other_codecs_are_skipped_as_far_as_is_safe(tmp_path, name, codec, stream, most):
    if codec not in av.codecs_available:
        pytest.skip(f"this PyAV cannot write {codec}")
    path = write_video(tmp_path / name, moving_frames(120, (64, 64)), 30, codec, stream=stream)
    assert assert_same(path) <= most * 120


@seeded(40)
@given(
    st.sampled_from(["mp4", "mkv", "ts"]),
    st.lists(st.sampled_from([40, 40, 40, 10, 130, 2500]), min_size=1, max_size=70)
    | st.integers(30, 120).map(lambda count: [40] * count),
    st.sampled_from([0.3, 1, 2.5, 40]),
    st.fixed_dictionaries(
        {
            "bframes": st.sampled_from([0, 1, 3, 16]),
            "keyint": st.sampled_from([1, 7, 25, 250]),
            "open_gop": st.integers(0, 1),
            "ref": st.integers(1, 5),
            "slices": st.integers(1, 2),
            "intra_refresh": st.sampled_from([0, 0, 0, 1]),
        }
    ),
)
def test_any_stream_gives_the_frames_of_a_full_decoding(tmp_path_factory, suffix, steps, fps, x264):
    path = tmp_path_factory.mktemp("h264") / f"a.{suffix}"
    assert_same(write_h264(path, len(steps), 25, np.cumsum(steps).tolist(), **x264), fps)


def remux(source, target, edit):
    with av.open(source) as old, av.open(target, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in edit([each for each in old.demux() if each.size]):
            packet.stream = stream
            new.mux(packet)
    return target


def test_frames_cut_by_an_edit_list_are_not_counted(tmp_path):
    def start_early(packets):
        for packet in packets:
            packet.pts, packet.dts = (at - 7 * packet.duration for at in (packet.pts, packet.dts))
        return packets

    path = remux(write_h264(tmp_path / "a.mp4", 90), tmp_path / "b.mp4", start_early)
    assert assert_same(path) < 90 and read(path)[1] == pytest.approx(8.3)


def test_timestamps_in_decoding_order_are_not_trusted(tmp_path):
    def unordered(packets):
        for packet in packets:
            packet.pts = packet.dts
        return packets

    source = write_h264(tmp_path / "a.mp4", 90, bframes=2, b_pyramid="none")
    assert assert_same(remux(source, tmp_path / "b.mp4", unordered)) is None


def test_frames_wrongly_flagged_as_key_frames_are_not_trusted(tmp_path):
    with av.open(write_video(tmp_path / "a.mkv", moving_frames(90), 30, "libvpx")) as container:
        packets = [each for each in container.demux() if each.size]
        for packet in packets:
            packet.is_keyframe = True
        source = Source(None, lambda: av.VideoFrame.to_ndarray, lambda _: None, 0)
        decoder = ParallelGopDecoder(source, None, 1, cuts=False, fast=False)
        with pytest.raises(IrregularStream):
            list(decoder(iter(packets), Sampler("a", 1, None)))


def test_a_stream_that_starts_between_keyframes_is_decoded_in_full(tmp_path):
    source = write_h264(tmp_path / "a.ts", 90, keyint=20)
    assert assert_same(remux(source, tmp_path / "b.ts", lambda packets: packets[5:])) is None


def test_an_interlaced_stream_is_decoded_in_full(tmp_path):
    assert assert_same(write_h264(tmp_path / "a.ts", 60, interlaced=1)) is None


def test_damage_part_way_loses_and_repeats_no_frame(tmp_path, caplog):
    path = write_h264(tmp_path / "a.mp4", 120, keyint=20)
    with av.open(path) as container:
        at = [packet.pos for packet in container.demux()][75]
    data = bytearray(path.read_bytes())
    data[at : at + 4] = b"\x7f" * 4
    path.write_bytes(data)
    assert len(read(path)[0]) == 12 and caplog.text.count("damaged at 7.") == 1
    assert assert_same(path) is None

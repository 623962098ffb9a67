"""Decoding on several threads gives the very pictures that one decoder does."""

import logging
import threading
from contextlib import nullcontext, suppress

import av
import numpy as np
import pytest

from engine.kernels.ops import resize
from engine.media.files import decoder_pool, part_decoder
from engine.media.files.decoder_pool import DecoderPool
from engine.media.files.part_decoder import PartDecoder
from engine.media.files.video import VideoReader
from tests.support import media

SIDE = 16


def read(path, using=None):
    with VideoReader(path, 1.0, SIDE, decoders=using) as video:
        return np.stack([resize(each, SIDE) for each in video]), video.duration


def assert_same(path, using=None):
    (found, length), (wanted, duration) = read(path, using or DecoderPool(3, None)), read(path)
    np.testing.assert_array_equal(found, wanted)
    assert length == duration


@pytest.fixture
def in_parts_only(monkeypatch):
    """Fails if the reader gives up on parts, which would hide a fault of theirs."""
    monkeypatch.setattr(VideoReader, "_from_every_frame", None)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize(
    "x264",
    [{"keyint": 7}, {"keyint": 1}, {"keyint": 24, "open_gop": 1}, {"keyint": 999}],
    ids=str,
)
def test_the_pictures_are_the_same(tmp_path, in_parts_only, suffix, x264):
    assert_same(media.write_h264(tmp_path / f"a.{suffix}", 95, bframes=3, **x264))


@pytest.mark.parametrize(
    ("codec", "settings"),
    [
        ("libx265", {"options": {"x265-params": "keyint=12:open-gop=0:log-level=none:pools=none"}}),
        ("libvpx", {"gop_size": 12}),
        ("mjpeg", {"pix_fmt": "yuvj420p"}),
    ],
)
def test_other_codecs_are_decoded_in_parts_too(
    tmp_path, monkeypatch, in_parts_only, codec, settings
):
    video = media.write_video(
        tmp_path / "a.mkv", media.moving_frames(50, (64, 64)), 10, codec, None, settings
    )
    started, decode = [], PartDecoder.sampled
    monkeypatch.setattr(PartDecoder, "sampled", lambda *a: started.append(a) or decode(*a))
    assert_same(video)
    assert len(started) >= 2 * 4


def test_parts_are_decoded_at_once_and_each_knows_the_rotation(
    tmp_path, monkeypatch, in_parts_only
):
    video = media.write_h264(tmp_path / "a.mp4", 90, keyint=30)
    media.set_display_matrix(video, 0, 1, -1, 0)
    all_three, decode = threading.Barrier(3, timeout=60), PartDecoder.sampled
    wanted = read(video)[0]
    monkeypatch.setattr(PartDecoder, "sampled", lambda *a: (all_three.wait(), decode(*a))[1])
    np.testing.assert_array_equal(read(video, DecoderPool(3, None))[0], wanted)


@pytest.mark.parametrize("every", [10, 999])
def test_a_part_does_not_start_without_the_streams_own_parameter_sets(tmp_path, every):
    """Two recordings under one header, the second of which may state its sets only once."""
    first = media.write_h264(tmp_path / "a.mp4", 30, keyint=10, bframes=0, crf=10)
    second = media.write_h264(tmp_path / "b.mp4", 90, keyint=10, bframes=0, crf=35)
    with av.open(first) as a, av.open(second) as b, av.open(tmp_path / "c.mp4", "w") as joined:
        stream = joined.add_stream_from_template(a.streams.video[0])
        header = b.streams.video[0].codec_context.extradata
        end = 8 + int.from_bytes(header[6:8])
        pps = header[end + 3 :][: int.from_bytes(header[end + 1 : end + 3])]
        sets = b"".join(len(each).to_bytes(4) + each for each in (header[8:end], pps))
        for at, old in enumerate(p for each in (a, b) for p in each.demux() if p.size):
            packet = av.Packet(sets * (at >= 30 and (at - 30) % every == 0) + bytes(old))
            packet.stream, packet.time_base = stream, old.time_base
            packet.pts = packet.dts = at * old.duration
            packet.duration, packet.is_keyframe = old.duration, old.is_keyframe
            joined.mux(packet)
    wanted = np.concatenate([read(each)[0] for each in (first, second)])
    np.testing.assert_array_equal(read(tmp_path / "c.mp4", DecoderPool(3, None))[0], wanted)


@pytest.mark.parametrize("codec", ["libx264", "libvpx"])
def test_a_damaged_video_gives_the_same_pictures_and_warning(tmp_path, caplog, codec):
    video = media.write_video(tmp_path / "a.mkv", media.moving_frames(90), 10, codec)
    assert_same(video)
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 2 // 3])
    assert_same(video)
    found, wanted = (each.message for each in caplog.records if "damaged" in each.message)
    assert found == wanted


def test_it_says_once_which_decoder_is_in_use(tmp_path, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "eventcap")
    monkeypatch.setenv("EVENTCAP_NVDEC", "0")
    video, shared = media.write_h264(tmp_path / "a.mp4", 30), DecoderPool(2, nullcontext)
    assert_same(video, DecoderPool(2, None))  # which has nothing to choose between
    assert_same(video, shared)
    copied = []
    monkeypatch.setattr(part_decoder, "is_on_gpu", lambda _: True)
    monkeypatch.setattr(
        part_decoder, "on_host", lambda f: copied.append(f) or decoder_pool.on_host(f)
    )
    read(video, shared)
    assert caplog.messages == [
        "decoding h264 on the CPU (EVENTCAP_NVDEC is 0)",
        "decoding h264 with NVDEC",
    ]
    assert len(copied) == 3  # only the sampled frames leave the GPU


@pytest.fixture
def av1(tmp_path):
    """Turned, and with colours that only its container states."""
    settings = {"gop_size": 12, "options": {"preset": "12", "svtav1-params": "lp=1"}}
    frames = media.moving_frames(50, (64, 96))
    video = media.write_video(tmp_path / "a.mp4", frames, 10, "libsvtav1", None, settings)
    with av.open(video) as old, av.open(video := tmp_path / "b.mp4", "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0], opaque=True)
        stream.colorspace = stream.color_primaries = stream.color_trc = 1
        for packet in filter(lambda each: each.size, old.demux()):
            packet.stream = stream
            new.mux(packet)
    media.set_display_matrix(video, 0, 1, -1, 0)
    return video


@pytest.fixture
def with_nvdec(monkeypatch):
    """Decoders that believe in their GPU. FFmpeg is given none."""
    monkeypatch.setattr(decoder_pool, "_why_no_nvdec", lambda _: None)
    monkeypatch.setattr(decoder_pool, "_nvdec", lambda: None)
    return DecoderPool(3, nullcontext)


def test_av1_goes_to_the_decoder_that_has_nvdec(av1, with_nvdec, monkeypatch, in_parts_only):
    assert with_nvdec._av1_decoder().codec.hardware_configs[0].format.name == "cuda"
    made, used, decode, wanted = [], [], PartDecoder.sampled, read(av1)[0]

    def stand_in():
        made.append(av.CodecContext.create("libdav1d", "r"))
        return made[-1]

    monkeypatch.setattr(with_nvdec, "_av1_decoder", stand_in)
    monkeypatch.setattr(PartDecoder, "sampled", lambda *a: used.append(a[0].decoder) or decode(*a))
    np.testing.assert_array_equal(read(av1, with_nvdec)[0], wanted)
    assert len(used) >= 4 and all(each in made for each in used)


def test_a_gpu_without_av1_leaves_it_to_all_the_cores(av1, with_nvdec, caplog, in_parts_only):
    caplog.set_level(logging.INFO, "eventcap")
    assert_same(av1, with_nvdec)
    (note,) = caplog.messages
    assert note.startswith("decoding av1 on the CPU (this GPU's NVDEC lacks its codec")


def test_the_note_knows_which_codecs_ffmpeg_can_give_to_nvdec():
    found = set()
    for name in av.codecs_available:
        with suppress(ValueError):
            codec = av.Codec(name, "r")
            if any(each.device_type.name == "cuda" for each in codec.hardware_configs):
                found.add(codec.canonical_name)
    assert found <= decoder_pool._NVDEC_CODECS

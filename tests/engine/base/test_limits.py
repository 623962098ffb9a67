"""Input past a limit is refused by its stated size, so none of these takes the memory."""

import struct
from itertools import repeat

import numpy as np
import pytest

from engine import Captioner, EventcapError
from engine.base import limits
from engine.media.files import container, video
from tests.support import planted
from tests.support.media import gray_frames, write_h264, write_video

FEATURES = planted.videos(1, seed=2)[0].features


@pytest.fixture(scope="module")
def captioner(video_model):
    return Captioner(video_model[1], "ort", backbone=video_model[3], threads=1)


def test_too_many_rows(captioner):
    with pytest.raises(EventcapError, match="limit is 1,048,576"):
        captioner.caption(np.broadcast_to(FEATURES[0], (10**12, planted.WIDTH)))


def test_a_header_that_promises_too_many_values(captioner, tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**12, planted.WIDTH)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(EventcapError, match="limit"):
        captioner.caption(tmp_path / "a.npy")


def test_too_large_an_array_on_a_gpu_is_not_copied(captioner):
    class Huge:
        @property
        def __cuda_array_interface__(self):
            return {"shape": (10**12, planted.WIDTH), "typestr": "<f4", "data": (0, False)}

    with pytest.raises(EventcapError, match="limit"):
        captioner.caption(Huge())


def test_endless_segments(captioner):
    with pytest.raises(EventcapError, match="limit is 100,000"):
        captioner.describe(FEATURES, repeat((0, 1)))


def test_too_long_a_sentence(captioner):
    with pytest.raises(EventcapError, match="limit"):
        captioner.locate(FEATURES, "dog " * 20_000)


@pytest.mark.parametrize("size", [(16_386, 16), (12_000, 12_000)])
def test_too_large_a_picture(captioner, tmp_path, size):
    path = tmp_path / "a.y4m"
    path.write_bytes(b"YUV4MPEG2 W%d H%d F1:1 C420\nFRAME\n" % size + bytes(99))
    with pytest.raises(EventcapError, match=r"{}x{}; the limit".format(*size)):
        captioner.caption(path)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_picture_that_the_decoder_turns_down_is_refused_for_its_size(
    captioner, tmp_path, monkeypatch, name
):
    path = write_h264(tmp_path / name, 3)
    monkeypatch.setattr(limits, "MOST_PIXELS", 1000)
    monkeypatch.setitem(container.DECODER_OPTIONS, "max_pixels", "1000")
    with pytest.raises(EventcapError, match="limit"):
        captioner.caption(path)


def test_a_picture_that_grows_past_the_limit_part_way(captioner, tmp_path, monkeypatch):
    parts = [
        write_video(tmp_path / "part.ts", gray_frames([9] * 90, size), 10, "libx264").read_bytes()
        for size in ((32, 48), (64, 64))
    ]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    monkeypatch.setattr(limits, "MOST_PIXELS", 2000)
    with pytest.raises(EventcapError, match="64x64; the limit"):
        captioner.caption(tmp_path / "a.ts")


def test_a_video_that_says_it_is_too_long_is_refused_unread(tmp_path):
    path = write_video(tmp_path / "a.mkv", gray_frames([9] * 3))
    data = bytearray(path.read_bytes())
    at = data.index(b"\x44\x89\x88") + 3  # the segment's duration, in milliseconds
    data[at : at + 8] = struct.pack(">d", 400 * 3600e3)
    path.write_bytes(data)
    with pytest.raises(EventcapError, match="lasts 400 hours; the limit is 291 hours"):
        video.VideoReader(path, 1)


def test_a_video_that_turns_out_too_long(captioner, tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.h264", gray_frames([9] * 100), 25, "libx264", format="h264")
    monkeypatch.setattr(limits, "MOST_FRAMES", 2)
    with pytest.raises(EventcapError, match="limit"):
        captioner.caption(path)

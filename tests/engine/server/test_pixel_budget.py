"""Memory for frames is bounded, however small their files are."""

import io
import re
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import av
import pytest

from engine.base.byte_source import ByteSource
from engine.base.errors import Cancelled
from engine.base.watch import Watch, use_watch
from engine.server.pixel_budget import PixelBudget, frame_pixels
from tests.support import media
from tests.support.serving import serving

UHD_4K, UHD_8K = 3840 * 2160, 7680 * 4320


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_four_huge_videos_at_once_take_the_memory_of_about_one(video_model):
    with av.open(file := io.BytesIO(), "w", "mp4") as container:
        stream = container.add_stream("libx264", 1, {"preset": "ultrafast"})
        stream.width = stream.height = 8192
        frame = av.VideoFrame(8192, 8192, "yuv420p")
        for plane in frame.planes:
            plane.update(bytes(plane.buffer_size))
        container.mux([*stream.encode(frame), *stream.encode()])
    with serving(*video_model) as server, ThreadPoolExecutor(4) as pool:

        def peak_after(paddings):
            uploads = [file.getvalue() + bytes(each) for each in paddings]
            assert {e.status for e in pool.map(lambda e: server.post("caption", e), uploads)} == {
                200
            }
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            return int(re.search(r"VmHWM:\s*(\d+)", status)[1])

        alone = peak_after([0])
        assert peak_after([1, 2, 3, 4]) < 2 * alone


@pytest.mark.parametrize("codec", ["libx264", "libx265", "mpeg2video", "libvpx-vp9", "libvpx"])
def test_a_frame_larger_than_the_header_says_is_counted(tmp_path, codec):
    parts = [
        media.write_video(
            tmp_path / name, media.gray_frames([9] * 25, size), 25, codec, format=kind
        )
        for kind in ["ivf" if "vpx" in codec else "mpegts"]
        for name, size in (("small", (64, 64)), ("large", (256, 320)))
    ]
    small, large = (each.read_bytes() for each in parts)
    upload = ByteSource(io.BytesIO(small + large[32 * ("vpx" in codec) :]))
    assert frame_pixels(ByteSource(io.BytesIO(small))) == 64 * 64
    assert frame_pixels(upload) == 256 * 320 and upload.file.tell() == 0


def test_large_videos_take_turns_and_small_ones_do_not_wait():
    budget, watch = PixelBudget(), Watch()

    def decode(pixels, watch=None):
        with use_watch(watch), budget.reserve(pixels):
            return pixels

    with ThreadPoolExecutor(3) as pool:
        with budget.reserve(UHD_8K), budget.reserve(UHD_8K):
            waiting, leaving = pool.submit(decode, UHD_4K), pool.submit(decode, UHD_4K, watch)
            assert decode(1920 * 1080) and not wait([waiting, leaving], 0.3).done
            watch.cancel()
            assert isinstance(leaving.exception(120), Cancelled)
        assert waiting.result(120) == UHD_4K

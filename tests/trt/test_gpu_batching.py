"""Raw videos on the stand-ins, from the commands down."""

import threading

import numpy as np
import pytest

from engine.devices.cuda import CudaDevice
from engine.extraction.extractor import Extractor
from tests.support import media


@pytest.mark.parametrize("command", ["run", "features"])
def test_videos_are_decoded_at_once(
    tensorrt, unchecked, eventcap, video_model, tmp_path, monkeypatch, command
):
    videos = [media.write_h264(tmp_path / f"{n}.mp4", n, keyint=10) for n in (30, 40, 50)]
    (tmp_path / "bad.mp4").write_text("not a video")
    flags = [command, *videos, tmp_path / "bad.mp4", *video_model, "--precision", "fp32"]
    flags += ["--beam", "1", "--format", "srt"] * (command == "run")
    eventcap(*flags, "--engine", "ort", "--output", f"{tmp_path}/ort/")
    together, rows = threading.Barrier(3, timeout=60), Extractor.chunks
    monkeypatch.setattr(Extractor, "chunks", lambda *a, **k: (together.wait(), rows(*a, **k))[1])
    result = eventcap(*flags, "--engine", "trt", "--threads", "2", "--output", f"{tmp_path}/trt/")
    assert result.status == 2 and "bad.mp4: not a video" in result.err
    assert result.err.count("decoding h264 on the CPU (NVDEC does not start") == 1
    for video in videos:
        found, wanted = (next((tmp_path / e).glob(f"{video.stem}.[ns]*")) for e in ("trt", "ort"))
        if command == "features":
            np.testing.assert_allclose(np.load(found), np.load(wanted), atol=1e-5)
        else:
            assert found.read_text() == wanted.read_text() != ""


def test_a_thread_that_waits_for_the_gpu_lets_another_add_work(driver, monkeypatch):
    device, added = CudaDevice(), []
    arrived, synchronize = device.fetch(), driver.cuEventSynchronize

    def meanwhile(event):
        other = threading.Thread(target=lambda: added.append(device.send(np.zeros(4))))
        other.start()
        other.join(20)
        assert added
        return synchronize(event)

    monkeypatch.setattr(driver, "cuEventSynchronize", meanwhile)
    assert arrived() == [] and added

"""A picture that stops, and a camera that has no frame ready."""

import errno
import io
import itertools
import threading
import time

import av
import pytest

from engine.base.byte_source import ByteSource
from engine.base.errors import BadInput
from engine.media.live import sources
from engine.media.live.receiver import Receiver
from tests.support import media
from tests.support.streams import received, streaming, ticks, website, with_sound


def test_a_stream_whose_picture_stops_is_reconnected(tmp_path, caplog):
    dying = with_sound(tmp_path / "a.ts", 40, range(8))
    with streaming(dying, with_sound(tmp_path / "b.ts", 8, range(8))) as url:
        times = received(url, reconnect=1)
    assert "(its picture stopped); reconnecting" in caplog.text and times[-1] >= 15


def test_a_picture_that_stays_away_is_an_error(tmp_path):
    with (
        streaming(with_sound(tmp_path / "a.ts", 40, range(8))) as url,
        pytest.raises(BadInput, match=r"lost at [78] s \(its picture stopped\)"),
    ):
        received(url)


def test_a_pipe_breaks_where_its_picture_stops_and_keeps_its_clock(tmp_path, caplog):
    data = with_sound(tmp_path / "a.ts", 70, [*range(8), *range(60, 70)])
    times = received(sources.pipe(ByteSource(io.BytesIO(data), "stdin")))
    at = times.index(None)
    assert times[:at] == ticks(0, 8)[:at] and at >= 38 and times[at + 1 :] == ticks(60, 70)
    assert caplog.text.count("its picture stopped") == 1


def test_a_short_pause_and_a_recording_s_still_are_no_fault(tmp_path, caplog):
    with streaming(with_sound(tmp_path / "a.ts", 20, [*range(6), *range(14, 20)])) as url:
        assert received(url) == ticks(0, 6) + ticks(14, 20)
    with website({"a.ts": with_sound(tmp_path / "a.ts", 30, [*range(6), 29])}) as site:
        assert received(f"{site.url}/a.ts") == ticks(0, 6) + ticks(29, 30)
    assert "stopped" not in caplog.text


class Polled:
    """A container that, as AVFoundation does, says EAGAIN whenever `ready` gives False."""

    def __init__(self, data, ready):
        self._container, self._ready = av.open(io.BytesIO(data), timeout=1), ready
        self._packets, self.size = self._container.demux(), None

    def __getattr__(self, name):
        return getattr(self._container, name)

    def demux(self):
        while next(self._ready):
            if (packet := next(self._packets, None)) is None:
                return
            yield packet
        av.error.err_check(-errno.EAGAIN)


def test_a_camera_with_no_frame_ready_is_asked_again(tmp_path, caplog):
    camera = Polled(with_sound(tmp_path / "a.ts", 2, range(2)), itertools.cycle([0, 1, 1]))
    assert received(sources.LiveSource("camera", lambda: camera)) == ticks(0, 2)
    assert "lost" not in caplog.text


def test_a_camera_that_is_never_ready_again_is_lost(tmp_path):
    ready = itertools.chain([1] * 20, itertools.repeat(0))
    camera = Polled(with_sound(tmp_path / "a.ts", 8, range(8)), ready)
    with pytest.raises(BadInput, match="its picture stopped"):
        received(sources.LiveSource("camera", lambda: camera))


def test_sound_whose_clock_stands_still_does_not_hide_a_dead_picture(tmp_path):
    camera = Polled(with_sound(tmp_path / "a.ts", 2, range(2)), itertools.repeat(1))
    packets = list(camera._packets)
    sound = next(each for each in packets if each.stream.type == "audio")
    camera._packets = itertools.chain(packets, (time.sleep(0.01) or sound for _ in range(500)))
    with pytest.raises(BadInput, match="its picture stopped"):
        received(sources.LiveSource("camera", lambda: camera))


def test_a_patient_receiver_waits_for_a_source_that_is_not_up_yet(tmp_path, caplog):
    data, answers = media.write_h264(tmp_path / "a.ts", 10, bframes=0).read_bytes(), [None]
    with website({"a.ts": lambda: answers.pop() if answers else data}) as site:
        source = sources.stream(f"{site.url}/a.ts")
        assert len(list(Receiver(source, 30, threading.Event(), patient=True))) == 10
    assert "404 Not Found); retrying" in caplog.text

"""An engine that is slower than its live source."""

import threading

import av
import pytest

from engine import Captioner
from engine.base.options import SearchOptions
from engine.captioner import pipeline_of
from engine.jobs.live import follow
from engine.media.live import sources
from engine.media.live.lag import LagMonitor
from engine.media.live.receiver import Receiver
from engine.session.captioning import LiveCaptioner
from tests.support import media
from tests.support.streams import streaming


@pytest.mark.parametrize(("cost", "embedded"), [(0.9, 80), (4.0, 20)])
def test_it_samples_less_says_so_and_never_queues_without_bound(
    video_model, caplog, cost, embedded
):
    captioner = Captioner(video_model[1], backbone=video_model[3], threads=1)
    follower, costs, ahead = LiveCaptioner(pipeline_of(captioner).kind, SearchOptions()), [], []
    usual = follower.show
    follower.show = lambda sample: costs.append(cost) or usual(sample)

    def arrivals():
        for second, picture in enumerate(media.scene_frames([40, 40])):
            ahead.append(second - follower.rows)
            yield av.VideoFrame.from_ndarray(picture, format="rgb24"), float(second)

    pace = LagMonitor("door", "sampling fewer frames", clock=lambda: sum(costs))
    events = list(follow(follower, arrivals(), threading.Event(), pace))
    assert len(costs) == pytest.approx(embedded, abs=1) and max(ahead) < 30
    assert events[-1].end == 80 and ("falling behind" in caplog.text) == (cost > 1)


def test_a_slow_decoder_keeps_to_key_frames(tmp_path, caplog):
    data, times = media.write_h264(tmp_path / "a.ts", 200, keyint=10, bframes=0).read_bytes(), []
    with streaming(data) as url:
        receiver = Receiver(sources.stream(url), 0, threading.Event())
        ticks = iter(range(10_000))
        receiver._pace = LagMonitor(
            "door", "decoding only key frames", clock=lambda: 0.5 * next(ticks)
        )
        times = [time for _, time in receiver]
    assert len(times) < 60 and times[-1] >= 19 and times == sorted(times)
    assert "only key frames" in caplog.text

"""How often the host waits for the GPU."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from engine import Captioner, EventcapError, SearchOptions
from engine.devices.cuda import CudaDevice
from engine.kinds.ecsl.model_runner import GraphModelRunner
from engine.search.driver import search_config
from tests.support import planted
from tests.support.events import assert_same_events

VIDEOS = [video.features for video in planted.videos(2, seed=5)]


@pytest.mark.parametrize("search", ["dense", "paper"])
def test_a_window_takes_three_at_most(tensorrt, driver, model, unchecked, monkeypatch, search):
    """So does a batch of them, whatever their lengths."""
    videos, options = (
        [VIDEOS[0][:7], VIDEOS[1].repeat(2, 0)[:18]],
        SearchOptions(search=search, beam=1),
    )
    localize = GraphModelRunner.localize

    def move_the_cuts(*arguments):  # or the second round might have nothing new to caption
        return [
            replace(each, frame_weights=np.roll(each.frame_weights, 2, 1))
            for each in localize(*arguments)
        ]

    def by_the_localizer(manifest, options):
        (config := search_config(manifest, options)).feature_weight = 0
        return config

    monkeypatch.setattr(GraphModelRunner, "localize", move_the_cuts)
    monkeypatch.setattr("engine.search.driver.search_config", by_the_localizer)
    wanted = Captioner(model, "ort").caption_many(videos, options=options)
    captioner, searches, caption = Captioner(model, "trt", "fp32"), [], GraphModelRunner.caption
    monkeypatch.setattr(
        GraphModelRunner, "caption", lambda *a: searches.append(a[1]) or caption(*a)
    )
    driver.calls.clear()
    found = captioner.caption_many(videos, options=options)
    assert len(searches) == 2 and all(searches)  # both rounds had work to do
    assert driver.waits == 3
    assert_same_events(found, wanted)


def on_gpu(features):
    """Its values are still on their way, on another library's stream."""
    device = CudaDevice()
    device.write(buffer := device.empty(features.shape, np.float32), features)
    described = {"shape": features.shape, "typestr": "<f4", "data": (buffer.address, False)}
    return SimpleNamespace(__cuda_array_interface__=described, keep=buffer)


def test_features_on_the_gpu_stay_there_unless_they_are_bad(tensorrt, driver, model, unchecked):
    captioner, narrow = Captioner(model, "trt", "fp32"), SearchOptions(beam=1)
    wanted, array = captioner.caption(VIDEOS[0], options=narrow), on_gpu(VIDEOS[0])
    captioner.caption(VIDEOS[1], options=narrow)  # so that nothing of the first is left
    driver.calls.clear()
    assert captioner.caption(array, options=narrow) == wanted
    assert driver.waits <= 3 and not driver.calls["cuMemcpyDtoH"]
    for value, name in ((np.nan, "NaN"), (1e30, "1e.30")):
        bad = VIDEOS[0].copy()
        bad[4, 1] = value
        with pytest.raises(EventcapError, match=f"{name} in row 4"):
            captioner.caption(on_gpu(bad))

"""What goes wrong on a GPU through no fault of the plans."""

import pytest

from engine import Captioner, EventcapError, SearchOptions
from engine.base.build_cache import cache_root
from engine.base.errors import OutOfMemory
from engine.kinds.ecsl.model_runner import GraphModelRunner
from tests.support import planted
from tests.support.events import assert_same_events

VIDEO = planted.videos(1, seed=5)[0].features
RTX = pytest.mark.parametrize("tensorrt", ["tensorrt_rtx"], indirect=True)


def describe(captioner, beam=1):
    return captioner.describe(VIDEO, [(0, 3)], options=SearchOptions(beam=beam))


def plans():
    return len(list(cache_root().rglob("*.plan")))


@pytest.mark.parametrize("call", ["deserialize_cuda_engine", "create_execution_context"])
def test_a_full_gpu_costs_no_plan(tensorrt, model, call):
    tensorrt.failing, tensorrt.reason = {call}, ": Cuda Runtime (out of memory)"
    with pytest.raises(OutOfMemory):
        Captioner(model, "trt")
    assert 0 < len(tensorrt.built) == plans()


def test_a_search_that_does_not_fit_is_halved(tensorrt, driver, model, unchecked, caplog):
    captioner = Captioner(model, "trt", "fp32")
    driver.memory_limit = driver.bytes_held + (1 << 20)
    assert_same_events([describe(captioner, 2)], [describe(Captioner(model, "ort"), 2)])
    assert "going on with proposals 512 at a time" in caplog.text


def test_a_batch_of_videos_that_does_not_fit_is_halved(model, monkeypatch, caplog):
    videos = [each.features for each in planted.videos(7, seed=2)]
    wanted, encode, tried = (
        Captioner(model, "ort").caption_many(videos),
        GraphModelRunner.encode,
        [],
    )

    def cramped(engine, batch):
        tried.append(len(batch))
        if len(batch) > 3:
            raise OutOfMemory("full")
        encode(engine, batch)

    monkeypatch.setattr(GraphModelRunner, "encode", cramped)
    assert Captioner(model, "ort").caption_many(videos) == wanted
    assert tried[:4] == [7, 3, 3, 1] and "videos 3 at a time" in caplog.text


@RTX
@pytest.mark.parametrize("call", ["is_stream_capturable", "capture", "cuGraphInstantiate"])
def test_a_failed_capture_runs_uncaptured_and_says_so(
    tensorrt, driver, model, unchecked, caplog, call
):
    tensorrt.failing.add(call)
    driver.failing[call] = driver.CUresult.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
    found = describe(Captioner(model, "trt", "fp32"))
    assert_same_events([found], [describe(Captioner(model, "ort"))])
    assert "without CUDA graphs" in caplog.text and call in caplog.text
    assert not driver.calls["cuGraphLaunch"] and plans() == 3


def test_auto_passes_over_an_engine_that_fails_and_says_why(tensorrt, model, caplog):
    tensorrt.failing.add("build_serialized_network")
    assert "trt" not in repr(Captioner(model)).partition(": ")[2]
    assert "passing over trt" in caplog.text and "made to fail" in caplog.text
    with pytest.raises(EventcapError, match="made to fail"):
        Captioner(model, "trt")

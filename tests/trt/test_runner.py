"""The device-resident search on the stand-ins: real graphs, and the CUDA kernels on CPU threads."""

import gc
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from engine import Captioner, EventcapError, SearchOptions
from engine.base.build_cache import cache_root
from engine.base.options import Runtime
from engine.devices.cuda import CudaDevice
from engine.kinds.loading import open_kind
from engine.kinds.registry import open_model
from tests.support import media, planted
from tests.support.events import assert_same_events

VIDEOS = [video.features for video in planted.videos(2, seed=5)]
NARROW = SearchOptions(beam=1)


def describe(captioner):
    return captioner.describe(VIDEOS[0], [(0, 3), (4, 12)], options=NARROW)


def on_cpu(model):
    return Captioner(model, "ort")


@pytest.mark.parametrize(
    ("tensorrt", "precision", "options"),
    [
        ("tensorrt", "fp32", SearchOptions(beam=2)),
        ("tensorrt_rtx", "fp32", SearchOptions(search="paper", beam=1)),
        ("tensorrt", "fp16", SearchOptions(beam=1, rounds=0)),
    ],
    indirect=["tensorrt"],
)
def test_the_whole_search_matches_ort(tensorrt, model, precision, options):
    found = Captioner(model, "trt", precision).caption_many(VIDEOS, options=options)
    assert_same_events(
        found,
        on_cpu(model).caption_many(VIDEOS, options=options),
        1e-4 if precision == "fp32" else 5e-3,
    )


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 5e-3)])
def test_the_evidence_head_matches_ort(tensorrt, evidence_model, precision, tolerance, unchecked):
    found = describe(Captioner(evidence_model, "trt", precision))
    assert_same_events([found], [describe(on_cpu(evidence_model))], tolerance)


def test_steps_are_replayed_without_waiting(tensorrt, driver, model, unchecked):
    captioner = Captioner(model, "trt", "fp32")
    first = describe(captioner)
    assert tensorrt.enqueued["step"] == 2  # to warm up, and to capture
    driver.calls.clear()
    with ThreadPoolExecutor(1) as another_thread:
        assert another_thread.submit(describe, captioner).result() == first
    assert tensorrt.enqueued["step"] == 2
    assert driver.calls["cuGraphLaunch"] == 8
    assert driver.waits == 1
    assert driver.calls["cuLaunchKernel"] == driver.calls["cuMemAlloc"] == 0


def test_capture_can_be_turned_off_and_says_so(tensorrt, driver, model, unchecked, monkeypatch):
    monkeypatch.setenv("EVENTCAP_CUDA_GRAPHS", "0")
    captioner = Captioner(model, "trt", "fp32")
    assert_same_events([describe(captioner)], [describe(on_cpu(model))])
    assert "without CUDA graphs" in repr(captioner)
    assert not driver.calls["cuStreamBeginCapture"]


def test_more_videos_and_sentences_than_a_profile_allows_are_split(tensorrt, model, unchecked):
    videos = [video.features[:5] for video in planted.videos(70, seed=9)]
    sentences = [[(4 + at % 20, 5)] * (1 + 69 * (at == 3)) for at in range(70)]
    located = []
    for name in ("trt", "ort"):
        engine = open_kind(open_model(model), Runtime(name, precision="fp32")).model_runner
        engine.encode(videos)
        located.append(np.concatenate([each.frame_weights for each in engine.localize(sentences)]))
    np.testing.assert_allclose(*located, atol=1e-5)
    assert (tensorrt.enqueued["isab"], tensorrt.enqueued["localizer"]) == (2, 4)


def test_more_proposals_than_a_profile_allows_are_split(tensorrt, model, unchecked, monkeypatch):
    monkeypatch.setattr("engine.runners.trt.profiles._MANY_PROPOSALS", 64)
    segments = [(at % 7, 7 + at // 7) for at in range(70)]
    found, wanted = (
        Captioner(model, e, "fp32").describe(VIDEOS[0], segments, options=NARROW)
        for e in ("trt", "ort")
    )
    assert_same_events([found], [wanted])
    assert tensorrt.enqueued["step"] == 4


def test_a_large_batch_takes_the_second_profile(tensorrt, model, unchecked):
    segments = [(at % 5, 6 + at // 10) for at in range(65)]
    assert len(Captioner(model, "trt", "fp32").describe(VIDEOS[0], segments, options=NARROW)) == 65
    assert tensorrt.enqueued["step"] == 2


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_raw_video_goes_through_a_checked_backbone(
    tensorrt, eventcap, video_model, tmp_path, unchecked, precision
):
    video = media.write_video(tmp_path / "a.mp4", media.gray_frames(range(0, 245, 7)))
    flags = ["features", video, *video_model, "--engine"]
    tensorrt.spoiled = "features"
    assert (
        "known answer"
        in eventcap(*flags, "trt", "--precision", precision, "--output", tmp_path / "trt").err
    )
    tensorrt.spoiled = ""
    eventcap(*flags, "trt", "--precision", precision, "--output", tmp_path / "trt")
    eventcap(*flags, "ort", "--output", tmp_path / "ort")
    np.testing.assert_allclose(
        *(np.load(tmp_path / e / "a.npy") for e in ("trt", "ort")), atol=3e-3
    )


def test_plans_are_built_and_checked_once(tensorrt, driver, model):
    Captioner(model, "trt", "fp32")
    assert tensorrt.built == ["isab", "step", "localizer"] and driver.calls["cuGraphLaunch"]
    driver.calls.clear()
    Captioner(model, "trt", "fp32")
    assert len(tensorrt.built) == 3 and not driver.calls["cuGraphLaunch"]


def test_plans_that_fail_the_known_answers_are_not_kept(tensorrt, model):
    tensorrt.spoiled = "logits"
    with pytest.raises(EventcapError, match="known answer"):
        Captioner(model)  # not even `auto` passes over a wrong answer
    assert not list(cache_root().glob("tensorrt/**/step-*/*.plan"))


@pytest.mark.parametrize("change", ["gpu", "version", "precision", "stale"])
def test_another_setting_gets_new_plans(tensorrt, driver, model, unchecked, change):
    from engine.runners.trt.library import load_tensorrt

    Captioner(model, "trt", "fp32")
    driver.name += b" 2" * (change == "gpu")
    tensorrt.__version__ += ".1" * (change == "version")
    tensorrt.generation += change == "stale"
    load_tensorrt.cache_clear()
    Captioner(model, "trt", "fp16" if change == "precision" else "fp32")
    assert len(tensorrt.built) == 6


@pytest.mark.parametrize(
    "damage", [lambda plan: plan[:-9], lambda plan: plan[::-1]], ids=["cut", "scrambled"]
)
def test_a_damaged_plan_is_rebuilt(tensorrt, model, unchecked, damage):
    Captioner(model, "trt", "fp32")
    (plan,) = cache_root().glob("tensorrt/**/step-*/*.plan")
    plan.write_bytes(damage(plan.read_bytes()))
    Captioner(model, "trt", "fp32")
    assert tensorrt.built[3:] == ["step"]


def test_timings_are_shared_between_builds_and_survive_damage(tensorrt, model, unchecked):
    Captioner(model, "trt", "fp32")
    (timings,) = cache_root().glob("tensorrt/*/timings")
    assert timings.read_bytes() == b"ttt"
    timings.write_bytes(b"junk")
    Captioner(model, "trt", "fp16")
    assert timings.read_bytes() == b"ttt"


@pytest.mark.parametrize(
    "call",
    [
        "parse_from_file",
        "add_optimization_profile",
        "build_serialized_network",
        "deserialize_cuda_engine",
        "create_execution_context",
        "set_optimization_profile_async",
        "set_input_shape",
        "set_tensor_address",
        "execute_async_v3",
    ],
)
@pytest.mark.parametrize("tensorrt", ["tensorrt_rtx"], indirect=True)
def test_every_failure_of_tensorrt_is_reported(tensorrt, model, call):
    tensorrt.failing.add(call)
    with pytest.raises(EventcapError, match=f"{call} was made to fail"):
        Captioner(model, "trt", "fp32")


def test_a_profile_warning_fails_the_build(tensorrt, model):
    tensorrt.build_warning = "Profile kMAX values are not self-consistent"
    with pytest.raises(EventcapError, match="self-consistent"):
        Captioner(model, "trt", "fp32")


@pytest.mark.parametrize("call", ["cuMemAlloc", "cuLaunchKernel", "cuGraphLaunch"])
def test_every_failure_of_the_driver_is_reported(tensorrt, driver, model, call):
    driver.failing[call] = driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY
    with pytest.raises(EventcapError, match=f"{call}: CUDA_ERROR_OUT_OF_MEMORY"):
        Captioner(model, "trt", "fp32")
    assert not driver.capturing


def test_a_dropped_captioner_frees_its_memory(tensorrt, driver, model, unchecked):
    describe(Captioner(model, "trt", "fp32"))
    gc.collect()
    assert driver.bytes_held == 0
    assert driver.calls["cuGraphExecDestroy"] == 1


def test_the_export_checks_its_engines_where_there_is_a_gpu(tensorrt, eventcap, model, tmp_path):
    assert (
        eventcap(
            "export", model, "--trt", "--precision", "fp16", "--output", tmp_path / "out"
        ).status
        == 0
    )
    assert json.loads((tmp_path / "out/trt/fp16/built.json").read_text())["checked"]
    assert len(tensorrt.built) == 4 and tensorrt.enqueued["localizer"]


@pytest.mark.parametrize(
    "part",
    [np.s_[:], np.s_[::2], np.s_[::-1], np.s_[3:9]],
    ids=["whole", "strided", "reversed", "slice"],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_features_on_the_gpu_are_taken(driver, model, part, dtype):
    device, features = CudaDevice(), VIDEOS[0].astype(dtype)
    buffer = device.empty(features.shape, dtype)
    device.write(buffer, features)  # still queued
    described = (
        driver.view(buffer.address, buffer.nbytes)
        .view(dtype)
        .reshape(features.shape)[part]
        .__array_interface__
    )
    on_gpu = type("GpuArray", (), {"__cuda_array_interface__": described})()
    assert on_cpu(model).caption(on_gpu) == on_cpu(model).caption(features[part])


def test_an_array_that_is_not_on_the_gpu_is_refused(driver, model):
    liar = type("GpuArray", (), {"__cuda_array_interface__": VIDEOS[0].__array_interface__})()
    with pytest.raises(EventcapError, match="not GPU memory"):
        on_cpu(model).caption(liar)


def test_the_stand_in_refuses_calls_that_the_real_bindings_would(tensorrt):
    from engine.runners.trt.library import load_tensorrt

    builder = tensorrt.Builder(load_tensorrt().logger)
    for wrong in (
        lambda: builder.create_network("1"),
        lambda: builder.create_builder_config(1),
        tensorrt.Builder,
    ):
        with pytest.raises(AssertionError, match="does not take"):
            wrong()


def test_running_out_of_memory_spoils_only_that_call(tensorrt, driver, model, unchecked):
    captioner = Captioner(model, "trt", "fp32")
    wanted = describe(captioner)
    driver.failing["cuMemAlloc"] = driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY
    with pytest.raises(EventcapError, match="OUT_OF_MEMORY"):
        captioner.caption_many([VIDEOS[0]] * 30, options=SearchOptions(beam=3))
    driver.failing.clear()
    assert describe(captioner) == wanted

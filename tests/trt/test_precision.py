"""fp16, and the checks that a plan must pass."""

import numpy as np
import onnx
import pytest

from engine import Captioner, EventcapError
from engine.captioner import pipeline_of
from engine.graphs.files import GraphFiles
from engine.kinds.ecsl.model_runner import GraphModelRunner
from engine.kinds.golden import check_golden
from engine.kinds.registry import open_model
from engine.runners.trt import profile_check
from tests.support import scenes
from tests.support.rounding import rounding_runner

RTX = pytest.mark.parametrize("tensorrt", ["tensorrt_rtx"], indirect=True)


@pytest.fixture
def only_profiles(monkeypatch):
    monkeypatch.setattr("engine.kinds.loading.check_golden", lambda *_: None)


@RTX
def test_a_gpu_takes_fp16_and_turing_refuses_fp32(tensorrt, driver, model, unchecked):
    driver.capability = 7, 5
    assert "on cuda in fp16" in repr(Captioner(model))
    with pytest.raises(EventcapError, match="no fp32 on this GPU"):
        Captioner(model, "trt", "fp32")


@scenes.KINDS
def test_an_fp16_graph_has_no_fp32_product(region_model, kind):
    files = GraphFiles(open_model(region_model(kind)), "fp16")
    for name in files.model.layout.graphs:
        graph = onnx.shape_inference.infer_shapes(onnx.load(files(name))).graph
        types = {each.name: each.type.tensor_type.elem_type for each in graph.value_info}
        products = [n for n in graph.node if n.op_type in ("MatMul", "Gemm", "Einsum", "LSTM")]
        assert {types[node.output[0]] for node in products} == {onnx.TensorProto.FLOAT16}


def leaking(at):
    """At these batch sizes alone, the last row is that of its neighbour."""
    return lambda x: np.concatenate([x[:-1], x[-2:-1]]) if len(x) in at else x


@pytest.mark.parametrize(
    ("output", "spoil", "where"),
    [
        ("values", leaking([64]), "isab.*videos 64"),
        ("logits", leaking([65]), "step.*proposals 65, beams 1"),
        ("logits", leaking([1024]), "step.*proposals 1024, beams 16"),
        ("frame_weights", lambda x: x * (x.shape[1] > 1), "localizer.*sentences 1,"),
        ("next_h2", lambda x: x * 1.03, "step.*by 3"),
    ],
)
def test_a_plan_that_is_wrong_at_one_end_is_refused(
    tensorrt, model, only_profiles, output, spoil, where
):
    tensorrt.spoiled, tensorrt.spoil = output, spoil
    with pytest.raises(EventcapError, match=f"fails the {where}"):
        Captioner(model, "trt", "fp16")


@scenes.KINDS
def test_right_plans_pass(tensorrt, region_model, kind, monkeypatch):
    monkeypatch.setattr("engine.runners.trt.profiles._MANY_PROPOSALS", 256)
    Captioner(region_model(kind), "trt", "fp16")
    assert tensorrt.enqueued["step"] >= 8 + 2  # three single rows, five other shapes, and a search


def test_an_end_that_does_not_fit_is_checked_at_a_later_start(
    tensorrt, driver, model, only_profiles
):
    runs = []
    for driver.memory_limit in (8 << 20, np.inf, np.inf):
        tensorrt.enqueued.clear()
        Captioner(model, "trt", "fp16")
        runs.append(tensorrt.enqueued["step"])
    assert runs == [8, 8, 0] and len(tensorrt.built) == 3


def test_the_starter_in_fp16_passes_and_a_small_error_does_not(tmp_path, monkeypatch):
    model = open_model()
    engine = GraphModelRunner(rounding_runner(GraphFiles(model, "fp16"), tmp_path), model.manifest)
    check_golden(engine, model, "fp16")
    caption = engine.caption
    monkeypatch.setattr(
        engine, "caption", lambda *a: [c._replace(score=c.score + 0.03) for c in caption(*a)]
    )
    with pytest.raises(EventcapError, match=r"scores are off by 0\.03"):
        check_golden(engine, model, "fp16")


def test_the_real_text_tower_passes_its_check_with_room_to_spare(
    real_siglip, tmp_path, monkeypatch
):
    graphs = GraphFiles(open_model(), "fp16")
    monkeypatch.setitem(profile_check._MOST_ERROR, "fp16", profile_check._MOST_ERROR["fp16"] / 4)
    check = profile_check._Check(rounding_runner(graphs, tmp_path), graphs, "text")
    check({"batch": 3})  # or raises GoldenMismatch


def test_the_text_tower_is_checked_too(tensorrt, reading_model, unchecked):
    tensorrt.spoiled, tensorrt.spoil = "features", leaking([32])
    captioner = Captioner(reading_model.folder, "trt", backbone=reading_model.backbone)
    with pytest.raises(EventcapError, match=r"fails the text.*batch 32"):
        pipeline_of(captioner).query("a red ball")
    tensorrt.spoiled = ""
    assert pipeline_of(captioner).query("a red ball").direction is not None

import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from safetensors.torch import load_file

from engine import EventcapError
from engine.kinds.registry import ECSL, KINDS, open_model
from export.graphs import example_inputs
from export.model import write_model
from export.verify import verify_graph
from training.models.graphs import graph_modules
from training.run.checkpoint import load_trained


@pytest.mark.parametrize("graph", KINDS[ECSL].layout.graphs)
def test_graphs_are_standard_onnx_and_hold_no_weights_or_paths(either_model, graph):
    path = either_model / f"{graph}.onnx"
    onnx.checker.check_model(path, full_check=True)
    stored = onnx.load(path, load_external_data=False).graph
    assert {node.domain for node in stored.node} == {""}
    for each in stored.initializer:  # a LayerNorm without a gain gets one of ones
        assert len(each.raw_data) <= 64 or (onnx.numpy_helper.to_array(each) == 1).all()
    assert b".py" not in path.read_bytes()


def test_the_step_with_attention_is_the_plain_step(either_model):
    trained = load_trained(either_model)
    graph, captioner = (
        graph_modules(trained.model, fold=False)["step_with_attention"],
        trained.model.captioner,
    )
    x = example_inputs(
        graph, trained.manifest.sizes, {"videos": 2, "frames": 9, "proposals": 4, "beams": 1}
    )
    session = onnxruntime.InferenceSession(either_model / "step_with_attention.onnx")
    (logits,) = session.run(["logits"], {name: each.numpy() for name, each in x.items()})
    mask = torch.tensor(
        [[first <= t < stop for t in range(9)] for first, stop in x["spans"].tolist()]
    )
    state = type(captioner.initial_state(1))(x["h1"], x["c1"], x["h2"][:, 0], x["c2"][:, 0])
    wanted, _ = captioner.step(
        x["values"][x["video"]], x["keys"][x["video"]], mask, x["tokens"][:, 0], state
    )
    np.testing.assert_allclose(logits[:, 0], wanted.detach(), 0, 1e-4)


def test_fp16_storage_halves_the_weights_and_only_rounds_them(model, evidence_model):
    full, half = (each / "weights.safetensors" for each in (model, evidence_model))
    assert half.stat().st_size < 0.65 * full.stat().st_size
    loaded = load_trained(evidence_model).model.state_dict()
    for name, weight in load_file(full).items():
        wanted = weight.half().float() if weight.dim() == 2 else weight
        torch.testing.assert_close(loaded[name], wanted, atol=0, rtol=0)


def test_a_matrix_beyond_fp16s_range_stays_in_fp32(planted_run, tmp_path, monkeypatch):
    monkeypatch.setattr("export.model.graphs_of", lambda *_, **__: {})  # tracing is slow
    trained = load_trained(planted_run)
    trained.model.project.weight.data *= 1e-7
    trained.model.localizer.embed.weight.data *= 1e7
    exact = trained.model.localizer.hidden.weight.detach().clone()
    write_model(trained, tmp_path, half=True)
    stored = load_file(tmp_path / "weights.safetensors")
    assert stored["project.weight"].dtype == stored["localizer.embed.weight"].dtype == torch.float32
    assert stored["localizer.hidden.weight"].dtype == torch.float16
    assert torch.equal(trained.model.localizer.hidden.weight, exact)  # the caller's is not rounded


def test_a_graph_with_a_baked_in_size_fails_the_check(model_copy):
    trained, path = load_trained(model_copy), model_copy / "step.onnx"
    graph = onnx.load(path, load_external_data=False)
    graph.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 7
    path.write_bytes(graph.SerializeToString())
    with pytest.raises(EventcapError, match=r"step\.onnx"):
        verify_graph(path, graph_modules(trained.model, fold=False)["step"], trained.manifest.sizes)


def test_a_graph_that_disagrees_fails_the_export_and_leaves_nothing(
    eventcap, planted_run, model, tmp_path, monkeypatch
):
    def wrong_trace(graph, sizes):
        traced = onnx.load(model / "isab.onnx")
        next(node for node in traced.graph.node if node.op_type == "Relu").op_type = "Abs"
        return traced

    monkeypatch.setattr("export.model.trace", wrong_trace)
    assert "disagrees with PyTorch" in eventcap.refused(
        "export", planted_run, "--output", tmp_path / "out"
    )
    assert not list(tmp_path.iterdir())


def test_an_export_never_overwrites(eventcap, planted_run, model_copy):
    assert "already exists" in eventcap.refused("export", planted_run, "--output", model_copy)


def test_a_damaged_checkpoint_gets_one_line(eventcap, planted_run, tmp_path):
    checkpoint = shutil.copytree(planted_run, tmp_path / "run") / "checkpoint.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-10])
    assert "checkpoint" in eventcap.refused(
        "export", tmp_path / "run", "--output", tmp_path / "out"
    )


def test_an_empty_folder_is_filled_and_keeps_the_models_precision(
    eventcap, model, tmp_path, monkeypatch
):
    eventcap("export", model, "--self-contained", "--precision", "int8", "--output", tmp_path / "a")
    (tmp_path / "b").mkdir()
    monkeypatch.chdir(tmp_path / "b")
    assert eventcap("export", tmp_path / "a", "--output", ".").status == 0
    assert open_model(".").manifest.precision == "int8"

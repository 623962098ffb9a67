"""The backbone as one kernel, against `transformers` and the graph that it stands in for."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import pytest

from engine import EventcapError
from engine.devices.cpu import CpuDevice
from engine.extraction.extractor import embed
from engine.extraction.text import embed_text
from engine.graphs.pretrained import backbone_graph
from engine.kernels import abi
from engine.kernels.fused import has_decoder, open_tower
from engine.runners.base import evaluate
from engine.runners.ort import OrtRunner, open_session
from tests.support import towers

KERNELS = {name: each for name, each in abi.cpu_kernels().items() if has_decoder(each)}
BEST = next(iter(KERNELS.values()), None)
pytestmark = pytest.mark.skipif(not KERNELS, reason="this CPU runs the graph instead")


@pytest.fixture(params=product(range(len(towers.SIZES)), ("image", "text")), ids=str)
def case(request, tower_cases):
    size, side = request.param
    return tower_cases[size].text if side == "text" else tower_cases[size]


def test_it_is_as_close_to_transformers_as_its_graph_is(case):
    found = towers.features_of(case, BEST)
    (graphs,) = open_session(case.graph, 1).run(
        None, {"pixels" if case.text else "tokens": case.inputs}
    )
    towers.assert_close(found, case)
    error = np.linalg.norm(graphs - case.wanted)
    assert np.linalg.norm(found - case.wanted) < 1.2 * error
    assert np.linalg.norm(found - graphs) < error


def test_every_instruction_set_and_number_of_threads_gives_the_same_bits(case):
    wanted = towers.features_of(case, BEST)
    for name, kernels in KERNELS.items():
        np.testing.assert_array_equal(towers.features_of(case, kernels, 3), wanted, name)


def test_sums_that_16_bits_cannot_hold_are_still_exact(tower_cases, tmp_path):
    case, graph = tower_cases[-1], onnx.load(tower_cases[-1].graph)
    for each in graph.graph.initializer:
        if each.data_type == onnx.TensorProto.INT8 and each.name.endswith(".weight"):
            largest = 63 * np.sign(onnx.numpy_helper.to_array(each))
            each.CopyFrom(onnx.numpy_helper.from_array(largest.astype(np.int8), each.name))
        elif each.name.endswith(".weight_scale"):
            smaller = onnx.numpy_helper.to_array(each) / 3
            each.CopyFrom(onnx.numpy_helper.from_array(smaller, each.name))
    onnx.save(graph, path := tmp_path / "largest.onnx")
    (wanted,) = open_session(path, 1).run(None, {"pixels": case.inputs})
    for kernels in KERNELS.values():
        found = towers.features_of(case._replace(graph=path), kernels)
        assert np.linalg.norm(found - wanted, axis=1).max() < 0.02


def test_callers_can_share_a_tower_and_a_picture_does_not_depend_on_its_batch(case):
    tower, wanted = open_tower(BEST, case.graph, 2), towers.features_of(case, BEST)
    order = [3, 0, 2, 1] * 5

    def alone(at):
        return towers.embed(tower, case.inputs[at : at + 1], wanted.shape[1])[0]

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(alone, order)), wanted[order])


def test_the_runner_uses_it(tower_cases):
    case = tower_cases[-1]
    runner = OrtRunner(lambda _: case.graph, CpuDevice(), "int8", 1)
    found = embed(runner, case.inputs, case.wanted.shape[1])
    np.testing.assert_array_equal(found, towers.features_of(case, BEST))


def test_regions_are_the_graphs_whatever_the_batch_threads_or_instruction_set(
    tower_cases, monkeypatch
):
    case = tower_cases[-1]
    graph = backbone_graph(case.spec, case.folder, "int8", "region_backbone")
    corners = np.random.default_rng(0).random((len(case.inputs), 17, 2, 2), np.float32)
    boxes = np.sort(corners, 2).reshape(-1, 17, 4)
    boxes[:, :2] = (0, 0, 1, 1), (1, 0.3, 1, 0.3)

    def pooled(threads, which=slice(None)):
        inputs, width = {"pixels": case.inputs[which], "boxes": boxes[which]}, case.wanted.shape[1]
        count = len(inputs["boxes"])
        shapes = {"features": (count, width), "regions": (count, 17, width)}
        runner = OrtRunner(lambda _: graph, CpuDevice(), "int8", threads)
        return evaluate(runner, "region_backbone", inputs, shapes)

    whole, regions = pooled(1)
    np.testing.assert_array_equal(whole, towers.features_of(case, BEST))
    (wanted,) = open_session(graph, 1).run(["regions"], {"pixels": case.inputs, "boxes": boxes})
    assert np.linalg.norm(regions - wanted, axis=2).max() < 0.05
    assert np.linalg.norm(wanted - np.roll(wanted, 1, 1), axis=2).mean() > 0.2
    for name in KERNELS:
        monkeypatch.setenv("EVENTCAP_ISA", name)
        np.testing.assert_array_equal(pooled(3, slice(2, 3))[1], regions[2:3], name)


def test_the_runner_puts_text_on_it_unless_told_not_to(tower_cases):
    case = tower_cases[-1].text
    on_kernel, on_graph = (
        embed_text(
            OrtRunner(lambda _: case.graph, CpuDevice(), "int8", 1, *asked), case.inputs, 128
        )
        for asked in ([], [()])
    )
    np.testing.assert_array_equal(on_kernel, towers.features_of(case, BEST))
    np.testing.assert_array_equal(
        [on_graph], open_session(case.graph, 1).run(None, {"tokens": case.inputs})
    )


def test_widths_that_it_cannot_take_are_left_to_the_runtime(tiny_siglip):
    assert open_tower(BEST, backbone_graph(tiny_siglip.spec, tiny_siglip.folder, "int8"), 1) is None


def test_a_graph_that_does_not_fit_is_an_error(tower_cases, tmp_path):
    case = tower_cases[0]
    cut = shutil.copytree(case.graph.parent, tmp_path / "cut") / case.graph.name
    cut.with_suffix(".weights").write_bytes(case.graph.with_suffix(".weights").read_bytes()[:-9])
    renamed = onnx.load(case.graph)
    next(each for each in renamed.graph.initializer if each.name == "head.probe").name = "query"
    onnx.save(renamed, tmp_path / "renamed.onnx")
    for graph, message in (
        (backbone_graph(case.spec, case.folder, "fp32"), "its tensor rotation is missing"),
        (tmp_path / "renamed.onnx", "renamed.onnx: its tensor head.probe is missing"),
        (cut, "cut short"),
        (tmp_path / "missing.onnx", "cannot open it"),
    ):
        with pytest.raises(EventcapError, match=message):
            open_tower(BEST, graph, 1)


@pytest.mark.parametrize("graph", ["backbone", "text"])
def test_an_export_without_names_gives_the_features_that_it_gave(graph):
    folder = Path(__file__).with_name("numbered_towers")
    stored = np.load(folder / f"{graph}.npz")
    found = towers.embed(open_tower(BEST, folder / f"{graph}.onnx", 1), stored["inputs"], 32)
    # The text's features are ONNX Runtime's, which rounds differently.
    np.testing.assert_allclose(found, stored["features"], 0, 0.01 if graph == "text" else 0)


@pytest.mark.parametrize("token", [-1, 40])
def test_a_token_outside_the_vocabulary_is_refused(tower_cases, token):
    case = tower_cases[1].text
    with pytest.raises(EventcapError, match="tower_embed"):
        towers.embed(open_tower(BEST, case.graph, 1), np.full_like(case.inputs, token), 96)


def test_pictures_of_another_size_are_refused(tower_cases):
    with pytest.raises(EventcapError, match="tower_embed"):
        towers.embed(open_tower(BEST, tower_cases[0].graph, 1), tower_cases[1].inputs, 32)

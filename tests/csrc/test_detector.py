"""The detector as one kernel, against the graph that it stands in for, and that one in fp32."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file, save_file

from engine import EventcapError
from engine.base.storage import sha256
from engine.devices.cpu import CpuDevice
from engine.graphs.backbones import detr
from engine.graphs.pretrained import DETR, SIGLIP, Pretrained, backbone_graph
from engine.kernels import abi
from engine.kernels.fused import has_decoder, open_detector
from engine.model.manifest import BackboneSpec
from engine.runners.base import evaluate
from engine.runners.ort import OrtRunner, open_session
from export.detector_ranges import measure

KERNELS = {name: each for name, each in abi.cpu_kernels().items() if has_decoder(each)}
BEST = next(iter(KERNELS.values()), None)
pytestmark = pytest.mark.skipif(not KERNELS, reason="this CPU runs the graph instead")
SIZE, WIDTH = 75, 64  # maps of 38, 19, 10, 5 and 3 pixels a side


def _random_weights(random):
    weights, resnet = {}, "model.backbone.conv_encoder.model"

    def layer(name, *shape, gain=1.0):
        weights[f"{name}.weight"] = random.normal(0, gain / np.prod(shape[1:]) ** 0.5, shape)
        weights[f"{name}.bias"] = random.normal(0, 0.1, shape[0])

    def norm(name, width=WIDTH):
        for part, mean in (("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1)):
            weights[f"{name}.{part}"] = random.normal(mean, 0.1, width)

    def convolution(name, norm_name, outputs, inputs, side):
        layer(f"{resnet}.{name}", outputs, inputs, side, side, gain=1.2)
        norm(f"{resnet}.{norm_name}", outputs)

    convolution("conv1", "bn1", inputs := 32, 3, 7)
    for block in ("layer1.0", "layer1.1", "layer2.0", "layer3.0", "layer3.1", "layer4.0"):
        for at, shape in enumerate([(32, inputs, 1), (32, 32, 3), (96, 32, 1)], 1):
            convolution(f"{block}.conv{at}", f"{block}.bn{at}", *shape)
        if block.endswith("0"):
            convolution(f"{block}.downsample.0", f"{block}.downsample.1", 96, inputs, 1)
        inputs = 96
    layer("model.input_projection", WIDTH, inputs, 1, 1, gain=0.3)
    layer("model.query_position_embeddings", 100, WIDTH, gain=16)
    for side, kinds in (("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"])):
        for name in (f"model.{side}.layers.{at}" for at in range(2)):
            for kind in kinds:
                norm(f"{name}.{kind}_layer_norm")
                for part in ("q", "k", "v", "out"):
                    layer(f"{name}.{kind}.{part}_proj", WIDTH, WIDTH)
            layer(f"{name}.fc1", 96, WIDTH)
            layer(f"{name}.fc2", WIDTH, 96)
            norm(f"{name}.final_layer_norm")
    norm("model.decoder.layernorm")
    layer("class_labels_classifier", 40, WIDTH)
    weights["class_labels_classifier.bias"][-1] = 4  # "no object" is likeliest, and is passed over
    for at, outputs in enumerate((WIDTH, WIDTH, 4)):
        layer(f"bbox_predictor.layers.{at}", outputs, WIDTH, gain=1.4)
    return {name: each.astype(np.float32) for name, each in weights.items()}


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("detector"), np.random.default_rng(0)
    save_file(_random_weights(random), folder / "model.safetensors")
    config = {"model_type": "detr", "d_model": WIDTH, "encoder_attention_heads": 2}
    (folder / "config.json").write_text(json.dumps(config))
    spec = BackboneSpec("tiny", "main", sha256(folder / "model.safetensors"), SIZE, calibrated=True)
    pixels = random.integers(0, 256, (9, 5, 5, 3), np.uint8).repeat(15, 1).repeat(15, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(detr, "RANGES", folder)
        save_file(measure(folder, SIZE, pixels[3:]), detr.ranges_file(spec))
        graph = backbone_graph(spec, folder, "int8", "detector")
    return SimpleNamespace(spec=spec, folder=folder, graph=graph, pixels=pixels[:3])


def detect(detector, pixels):
    found, classes = (np.empty((len(pixels), 100, *last), np.float32) for last in ([5], []))
    detector.detect(pixels, *pixels.shape[:2], found, classes, 100)
    return found, classes


@pytest.mark.parametrize(("precision", "share"), [("int8", 0.03), ("fp32", 0.15)])
def test_it_finds_what_the_graph_finds(case, precision, share):
    graph = backbone_graph(case.spec, case.folder, precision, "detector")
    wanted, wanted_classes = open_session(graph, 1).run(None, {"pixels": case.pixels})
    found, classes = detect(open_detector(BEST, case.graph, 1), case.pixels)
    between_pictures = np.linalg.norm(wanted - np.roll(wanted, 1, 0), axis=(0, 1))
    assert (np.linalg.norm(found - wanted, axis=(0, 1)) < share * between_pictures).all()
    assert (classes == wanted_classes).mean() > 0.95 and classes.any()


@pytest.mark.parametrize("overflowing", [False, True])
def test_every_instruction_set_and_number_of_threads_gives_the_same_bits(
    case, overflowing, tmp_path
):
    graph = onnx.load(case.graph)
    for each in graph.graph.initializer:
        if overflowing and each.name == "layer1.1.conv2.levels":  # no sum of these fits 16 bits
            each.raw_data = bytes([63]) * len(each.raw_data)
        elif overflowing and each.name == "layer1.1.conv2.scale":
            each.raw_data = np.full(32, 2e-4, np.float32).tobytes()
    onnx.save(graph, path := tmp_path / "graph.onnx")
    wanted = detect(open_detector(BEST, path, 1), case.pixels)[0]
    (graphs,) = open_session(path, 1).run(["detections"], {"pixels": case.pixels})
    assert np.abs(wanted - graphs).mean() < 1e-3
    for name, kernels in KERNELS.items():
        found = detect(open_detector(kernels, path, 3), case.pixels)[0]
        np.testing.assert_array_equal(found, wanted, name)


def test_callers_can_share_a_runner_and_a_picture_does_not_depend_on_its_batch(case):
    wanted, order = detect(open_detector(BEST, case.graph, 1), case.pixels)[0], [2, 0, 1] * 4
    runner = OrtRunner(lambda _: case.graph, CpuDevice(), "int8", 2)

    def alone(at):
        outputs = {"detections": (1, 100, 5), "classes": (1, 100)}
        return evaluate(runner, "detector", {"pixels": case.pixels[at : at + 1]}, outputs)[0][0]

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(alone, order)), wanted[order])


def test_a_model_that_names_no_calibration_keeps_its_detector_in_fp32(case):
    plain = replace(case.spec, calibrated=None)
    graph = Pretrained("int8", SIGLIP, plain, None, case.folder)("detector")
    assert graph == backbone_graph(plain, case.folder, "fp32", "detector")
    assert open_detector(BEST, graph, 1) is None


def test_the_usual_detector_comes_with_the_ranges_of_a_resnet_50():
    assert DETR.calibrated and len(load_file(detr.ranges_file(DETR))) == 49


def test_what_does_not_fit_is_an_error(case, tmp_path):
    cut = shutil.copytree(case.graph.parent, tmp_path / "cut") / case.graph.name
    cut.with_suffix(".weights").write_bytes(case.graph.with_suffix(".weights").read_bytes()[:-9])
    with pytest.raises(EventcapError, match="cut short"):
        open_detector(BEST, cut, 1)
    with pytest.raises(EventcapError, match="detector_detect"):
        detect(open_detector(BEST, case.graph, 1), case.pixels[:, 1:, 1:].copy())
    with pytest.raises(EventcapError, match="no int8 ranges for tiny"):
        backbone_graph(replace(case.spec, size=64), case.folder, "int8", "detector")

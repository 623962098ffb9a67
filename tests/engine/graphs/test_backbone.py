"""The backbone's graph against `transformers`, and the starter model on real footage."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file
from transformers import SiglipImageProcessor, SiglipVisionModel

from engine import EventcapError
from engine.cli.demo import demo_videos
from engine.graphs.pretrained import backbone_graph
from engine.media.files.video import VideoReader
from engine.model.folder import STARTER, WEIGHTS
from tests.support import media
from training.recipes.starter.features import siglip_extractor


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(
    ("precision", "tolerance"), [("fp32", 1e-5), ("fp16", 2e-3), ("int8", 0.03)]
)
def test_the_graph_matches_transformers(tiny_siglip, batch, precision, tolerance):
    pixels = np.random.default_rng(0).integers(0, 256, (batch, 32, 32, 3), np.uint8)
    session = onnxruntime.InferenceSession(
        backbone_graph(tiny_siglip.spec, tiny_siglip.folder, precision)
    )
    with torch.no_grad():
        pooled = tiny_siglip.module.vision_model(
            torch.tensor(pixels).permute(0, 3, 1, 2) / 127.5 - 1
        ).pooler_output
    wanted = torch.nn.functional.normalize(pooled).numpy()
    np.testing.assert_allclose(session.run(None, {"pixels": pixels})[0], wanted, 0, tolerance)


def test_other_weights_than_the_models_are_refused(tiny_siglip):
    with pytest.raises(EventcapError, match="not the weights"):
        backbone_graph(replace(tiny_siglip.spec, sha256="0" * 64), tiny_siglip.folder, "fp32")


def test_a_folder_without_weights_is_refused(tiny_siglip, tmp_path):
    shutil.copy(tiny_siglip.folder / "config.json", tmp_path)
    with pytest.raises(EventcapError, match=r"model\.safetensors"):
        backbone_graph(tiny_siglip.spec, tmp_path, "fp32")


def test_real_footage_gives_the_features_of_transformers(real_siglip):
    path = Path(demo_videos()[0])
    with VideoReader(path, 0.2) as video:
        pictures = [Image.fromarray(frame) for frame in video]
    pixels = SiglipImageProcessor.from_pretrained(real_siglip)(pictures, return_tensors="pt")
    with torch.no_grad():
        pooled = SiglipVisionModel.from_pretrained(real_siglip)(**pixels).pooler_output
    found = siglip_extractor("fp32", 2)(path, 0.2).features
    np.testing.assert_allclose(found, torch.nn.functional.normalize(pooled).numpy(), 0, 1e-4)


def test_the_starter_model_describes_the_demo(real_siglip, eventcap):
    results = json.loads(eventcap("run", "--demo", "--format", "json").out)["results"]
    words = {
        name: {word for each in own for word in each["sentence"].split()}
        for name, own in results.items()
    }
    assert words["bigbuckbunny"] & {
        "cartoon",
        "animated",
        "animation",
        "rabbit",
        "bunny",
        "grass",
        "tree",
        "field",
    }
    assert words["bikes"] & {
        "street",
        "road",
        "bike",
        "bicycle",
        "riding",
        "car",
        "city",
        "bicycles",
        "rides",
        "cars",
    }
    assert words["carphone_pristine"] & {"man", "person", "someone", "car"}


def test_int8_features_of_real_footage_stay_close(real_siglip):
    path, mean = Path(demo_videos()[0]), load_file(STARTER / WEIGHTS)["feature_mean"]
    exact, rounded = (
        siglip_extractor(each, 2)(path, 0.2).features - mean for each in ("fp32", "int8")
    )
    cosines = torch.cosine_similarity(torch.tensor(exact), torch.tensor(rounded))
    assert cosines.min() > 0.99


def test_the_starter_model_names_a_blank_video_as_such(real_siglip, eventcap, tmp_path):
    blank = media.write_video(
        tmp_path / "blank.mp4", [np.full((96, 128, 3), (20, 60, 200), np.uint8)] * 8
    )
    results = json.loads(eventcap("run", blank, "--format", "json").out)["results"]
    (event,) = results["blank"]
    assert {"blank", "empty", "plain", "screen", "blue"} & set(event["sentence"].split())

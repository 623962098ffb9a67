import functools
import json
import os
import shutil
from dataclasses import asdict, replace
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from engine import EventcapError
from engine.base.storage import sha256
from engine.graphs.pretrained import SIGLIP, download
from engine.model.manifest import BackboneSpec
from tests.support import browser, planted, scenes

pytest.register_assert_rewrite("tests.support.oracles")

TINY = "--width 32 --batch 12 --learning-rate 1e-2 --dropout 0.1 --max-words 8 --max-frames 64"


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    torch.set_num_threads(1)  # quicker at these sizes, and the same on every machine
    os.environ["EVENTCAP_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def planted_run(tmp_path_factory):
    """A tiny model, trained by the real command from sentences alone."""
    from training.train import main

    folder = tmp_path_factory.mktemp("planted")
    flags = [*planted.write_training_set(folder), *TINY.split(), "--steps", "200"]
    assert main([*flags, "--output", str(folder / "run")]) == 0
    return folder / "run"


@pytest.fixture(scope="session")
def model(planted_run):
    from export.__main__ import main

    assert main([str(planted_run), "--output", str(planted_run.parent / "model")]) == 0
    return planted_run.parent / "model"


@pytest.fixture(scope="session")
def evidence_model(planted_run, tmp_path_factory):
    """That model with a random evidence head, stored in fp16."""
    from export.model import write_model
    from training.models.ecsl import Ecsl
    from training.run.checkpoint import load_trained

    plain = load_trained(planted_run)
    sizes = replace(plain.manifest.sizes, copy_concepts=True)
    torch.manual_seed(0)
    model = Ecsl(sizes)
    model.load_state_dict(plain.model.state_dict(), strict=False)
    model.captioner.evidence.weight.data.normal_(std=0.3)
    model.captioner.evidence.bias.data.normal_(std=0.5)
    model.captioner.evidence_penalty.fill_(0.7)
    trained = replace(plain, model=model, manifest=replace(plain.manifest, sizes=sizes))
    write_model(trained, folder := tmp_path_factory.mktemp("evidence"), half=True)
    return folder


@pytest.fixture(scope="session", params=["model", "evidence_model"])
def either_model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def region_model(tmp_path_factory):
    """For a region kind, a tiny model. The real command trains it, and no box is told."""
    from export.__main__ import main as export
    from training.train import main as train

    models = {}
    for kind in ("vsa", "densevidcap"):  # now, before a test puts a stand-in for the driver
        folder = tmp_path_factory.mktemp(kind)
        assert (
            train([*scenes.write_training_set(folder, kind), "--output", str(folder / "run")]) == 0
        )
        assert export([str(folder / "run"), "--output", str(folder / "model")]) == 0
        models[kind] = folder / "model"
    return models.__getitem__


@pytest.fixture(scope="session")
def tiny_detr(tmp_path_factory):
    from tests.support.detr import write_tiny_detr

    return write_tiny_detr(tmp_path_factory.mktemp("detr"))


@pytest.fixture(scope="session")
def seeing_model(region_model, tiny_siglip, tiny_detr, tmp_path_factory):
    """The flags for such a model with the tiny backbone, and the tiny detector, in front."""

    @functools.cache
    def make(kind):
        folder = shutil.copytree(region_model(kind), tmp_path_factory.mktemp("seeing") / "model")
        manifest = json.loads((folder / "manifest.json").read_text())
        manifest["backbone"] = asdict(tiny_siglip.spec)
        flags = ["--model", str(folder), "--backbone", str(tiny_siglip.folder)]
        if kind == "vsa":
            manifest["regions"]["detector"] = asdict(tiny_detr.spec)
            flags += ["--detector", str(tiny_detr.folder)]
        (folder / "manifest.json").write_text(json.dumps(manifest))
        return flags

    return make


@pytest.fixture
def model_copy(model, tmp_path):
    return shutil.copytree(model, tmp_path / "model")


@pytest.fixture
def features_file(tmp_path):
    np.save(tmp_path / "clip.npy", planted.videos(1, seed=3)[0].features)
    return tmp_path / "clip.npy"


@pytest.fixture(scope="session")
def tiny_siglip(tmp_path_factory):
    """A random SigLIP, saved by `transformers`."""
    from transformers import SiglipConfig, SiglipModel

    tower = {
        "hidden_size": planted.WIDTH,
        "intermediate_size": 40,
        "num_hidden_layers": 2,
        "num_attention_heads": 3,
    }
    text = {"vocab_size": 50, "max_position_embeddings": 8, "bos_token_id": 1, "eos_token_id": 1}
    torch.manual_seed(0)
    siglip = SiglipModel(
        SiglipConfig(
            vision_config=tower | {"image_size": 32, "patch_size": 8}, text_config=tower | text
        )
    ).eval()
    for parameter in siglip.parameters():  # biases start at zero, which would hide a missing one
        parameter.data += 0.05 * torch.randn_like(parameter)
    folder = tmp_path_factory.mktemp("siglip")
    siglip.save_pretrained(folder)
    spec = BackboneSpec("tiny/siglip", "main", sha256(folder / "model.safetensors"), 32)
    return SimpleNamespace(module=siglip, folder=folder, spec=spec)


@pytest.fixture(scope="session")
def tower_cases(tmp_path_factory):
    """Random SigLIPs whose widths the tower's kernel takes."""
    from tests.support import towers

    return [towers.write_case(tmp_path_factory.mktemp("tower"), *each) for each in towers.SIZES]


@pytest.fixture(scope="session")
def video_model(model, tiny_siglip, tmp_path_factory):
    """The flags for the planted model with the tiny backbone in front."""
    folder = shutil.copytree(model, tmp_path_factory.mktemp("video") / "model")
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(
        json.dumps(manifest | {"backbone": asdict(tiny_siglip.spec)})
    )
    return ["--model", str(folder), "--backbone", str(tiny_siglip.folder)]


@pytest.fixture(scope="session")
def reading_model(model, tiny_siglip, tmp_path_factory):
    """The planted model with a tiny backbone that has a text tower."""
    from tests.support.reading import write_reading_model

    return write_reading_model(model, tiny_siglip, tmp_path_factory.mktemp("reading"))


@pytest.fixture(scope="session")
def real_siglip():
    if not find_spec("skvideo"):
        pytest.skip("real footage needs the [demo] extra")
    try:
        return download(SIGLIP, ("config.json", "preprocessor_config.json", "model.safetensors"))
    except EventcapError as error:
        pytest.skip(str(error))


@pytest.fixture
def eventcap(capfd):
    """Runs a subcommand. `refused` also checks for status 2 and one line, and returns that line."""
    from engine.__main__ import main

    def run(*arguments):
        capfd.readouterr()
        status = main([str(each) for each in arguments])
        out, err = capfd.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    def refused(*arguments):
        result = run(*arguments)
        assert (result.status, result.out, result.err.count("\n")) == (2, "", 1), result
        return result.err

    run.refused = refused
    return run


@pytest.fixture(scope="module")
def chromium():
    with browser.chromium() as running:
        yield running

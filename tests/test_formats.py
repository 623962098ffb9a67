"""What users stored with any release still opens. A sample in tests/formats is never changed."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from engine import Captioner, Event
from engine.feature_files import FORMAT as FEATURES_FORMAT
from engine.feature_files import read_index
from engine.model.manifest import FORMAT as MODEL_FORMAT
from tests.support.events import assert_same_events
from training.checkpoint import FORMAT as CHECKPOINT_FORMAT
from training.checkpoint import load_trained

SAMPLES = Path(__file__).parent / "formats"


@pytest.mark.parametrize("engine", ["ort", "torch", "reference"])
@pytest.mark.parametrize("version", range(1, MODEL_FORMAT + 1))
def test_a_model_folder_gives_the_captions_that_it_did(version, engine):
    wanted = [Event(*each) for each in json.loads((SAMPLES / f"model-{version}.json").read_text())]
    segments = [(each.start, each.end) for each in wanted]
    found = Captioner(SAMPLES / f"model-{version}", engine).describe(
        SAMPLES / "features-1" / "clip.npy", segments
    )
    assert_same_events([found], [wanted])


@pytest.mark.parametrize("version", range(1, CHECKPOINT_FORMAT + 1))
def test_a_checkpoint_opens_whole(version):
    run, exported = (load_trained(SAMPLES / name) for name in (f"checkpoint-{version}", "model-1"))
    assert (run.manifest, run.vocabulary) == (exported.manifest, exported.vocabulary)
    torch.testing.assert_close(run.model.state_dict(), exported.model.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("version", range(1, FEATURES_FORMAT + 1))
def test_a_feature_index_keeps_its_clock(version):
    index = read_index(SAMPLES / f"features-{version}")
    assert (index.fps, index.backbone.name, index.videos["clip"].duration) == (
        1,
        "tiny/siglip",
        21.25,
    )
    assert index.every_frame == (version == 1)


def test_a_stopped_run_of_an_earlier_release_carries_on(eventcap, tmp_path):
    """The sample fine-tunes model-1 at a rate of zero, and was stopped after two steps of three."""
    run = shutil.copytree(SAMPLES / "checkpoint-2", tmp_path / "run")
    result = eventcap("train", "--config", run / "config.toml", "--from", SAMPLES / "model-1")
    assert result.status == 0 and "resuming after step 2 of 3" in result.err

"""What users stored with any release still opens. A sample in tests/formats is never changed."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from engine import Captioner, Event, SearchOptions
from engine.base import records
from engine.extraction.cache import FeatureCache
from engine.extraction.compact import shards
from engine.extraction.index import FORMAT as FEATURES_FORMAT
from engine.extraction.index import read_index
from engine.extraction.store import FeatureStore
from engine.graphs import text
from engine.jobs.job import Job
from engine.jobs.journal import FORMAT as RESULT_FORMAT
from engine.jobs.journal import Journal, read_record
from engine.kernels.locate import scan
from engine.kinds.queries import Query
from engine.kinds.registry import open_model
from engine.model.manifest import FORMAT as MODEL_FORMAT
from engine.output.results import Item
from tests.support import scenes
from tests.support.events import assert_same_events
from training.run.checkpoint import FORMAT as CHECKPOINT_FORMAT
from training.run.checkpoint import load_trained

SAMPLES = Path(__file__).parent / "formats"
COMPACTED = {"a": np.array([[1, 0]] * 5, np.float32), "b": np.array([[0, 1]] * 2, np.float32)}


@pytest.mark.parametrize("engine", ["ort", "torch", "reference"])
@pytest.mark.parametrize("version", [1, 2, 5])
def test_a_model_folder_gives_the_captions_that_it_did(version, engine):
    wanted = [Event(*each) for each in json.loads((SAMPLES / f"model-{version}.json").read_text())]
    segments = [(each.start, each.end) for each in wanted]
    found = Captioner(SAMPLES / f"model-{version}", engine).describe(
        SAMPLES / "features-1" / "clip.npy", segments
    )
    assert_same_events([found], [wanted])


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint_opens_whole(version):
    run, exported = (load_trained(SAMPLES / name) for name in (f"checkpoint-{version}", "model-1"))
    assert (run.manifest, run.vocabulary) == (exported.manifest, exported.vocabulary)
    torch.testing.assert_close(run.model.state_dict(), exported.model.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("version", [1, 2, 4, 5])
def test_a_feature_index_keeps_its_clock(version):
    index = read_index(SAMPLES / f"features-{version}")
    assert (index.fps, index.backbone.name, index.videos["clip"].duration) == (
        1,
        "tiny/siglip",
        21.25,
    )
    assert index.effort == ("full" if version == 1 else "careful")


def test_saved_features_keep_their_cuts_and_frame_rate():
    index = read_index(SAMPLES / "features-6")
    cues = FeatureStore(SAMPLES / "features-6", index).read(index.videos["clip"]).cues
    assert [each.tolist() for each in cues[:3]] == [[0.52, 1], [0.52], [[4, 5]]]
    assert cues.thumbnails.shape == (2, 28, 28, 3) and index.videos["clip"].media.rate


def test_a_stopped_run_of_an_earlier_release_carries_on(eventcap, tmp_path):
    """The sample fine-tunes model-1 at a rate of zero, and was stopped after two steps of three."""
    run = shutil.copytree(SAMPLES / "checkpoint-2", tmp_path / "run")
    result = eventcap("train", "--config", run / "config.toml", "--from", SAMPLES / "model-1")
    assert result.status == 0 and "resuming after step 2 of 3" in result.err


def test_a_fine_tuned_model_keeps_what_it_was_taught():
    run, exported = (load_trained(SAMPLES / f"{name}-4") for name in ("checkpoint", "model"))
    assert (run.manifest, run.vocabulary) == (exported.manifest, exported.vocabulary)
    torch.testing.assert_close(run.model.state_dict(), exported.model.state_dict(), atol=0, rtol=0)
    assert run.manifest.fine_tuning.first_added == 37
    assert run.vocabulary.decode(run.manifest.fine_tuning.taught) == "dog gate robot welds"


def test_a_checkpoint_keeps_its_evidence_head():
    run, exported = (load_trained(SAMPLES / f"{name}-5") for name in ("checkpoint", "model"))
    assert (run.manifest, run.vocabulary) == (exported.manifest, exported.vocabulary)
    assert run.manifest.sizes.copy_concepts and run.model.captioner.evidence_penalty == 0.75
    weights = run.model.state_dict(), exported.model.state_dict()
    torch.testing.assert_close(*weights, atol=1e-7, rtol=2**-11)  # the folder's are in fp16


def test_every_version_has_a_sample():
    newest = {
        "model": MODEL_FORMAT,
        "checkpoint": CHECKPOINT_FORMAT,
        "features": FEATURES_FORMAT,
        "result": RESULT_FORMAT,
    }
    for name, most in newest.items():
        assert all(any(SAMPLES.glob(f"{name}-{version}*")) for version in range(1, most + 1))


@scenes.KINDS
@pytest.mark.parametrize("engine", ["ort", "torch", "reference"])
def test_a_model_that_says_where_gives_the_boxes_that_it_did(kind, engine):
    captioner, file = (
        Captioner(SAMPLES / f"model-3-{kind}", engine),
        SAMPLES / f"features-3-{kind}" / "clip.npy",
    )
    wanted = read_record(SAMPLES / f"result-2-{kind}.json").events
    assert_same_events([captioner.caption(file) + captioner.locate(file, "a dog")], [wanted])
    assert read_index(file.parent).regions.count == {"vsa": 8, "densevidcap": 16}[kind]


@scenes.KINDS
def test_its_checkpoint_opens_whole(kind):
    run, exported = (load_trained(SAMPLES / f"{name}-3-{kind}") for name in ("checkpoint", "model"))
    assert (run.manifest, run.vocabulary) == (exported.manifest, exported.vocabulary)
    torch.testing.assert_close(run.model.state_dict(), exported.model.state_dict(), atol=0, rtol=0)


def test_a_text_towers_settings_open():
    stored = (SAMPLES / "text-settings-1.json").read_bytes()
    wanted = text.TextSettings(((0.5, -0.25), (0, 1)), 0.125, (0, 0, 0, 0, 1))
    assert records.loads(text.TextSettings, stored, text.FORMAT) == wanted


def test_a_caches_compact_copy_is_used_as_it_is(tmp_path):
    shutil.copytree(SAMPLES / "compact-3", tmp_path / "compact-3")
    (shard,) = shards(tmp_path, 1, {("a", "1"), ("b", None)}, 2, read=pytest.fail)
    picture = Query("", direction=np.array([0, 1], np.float32), is_picture=True)
    confidences = scan(shard.records, shard.starts, picture.view(), 2)
    assert (shard.keys, confidences.round().tolist()) == ([("a", "1"), ("b", None)], [0, 1])


@pytest.mark.parametrize("name", ["compact-1", "compact-2"])
def test_an_older_compact_copy_is_made_again(tmp_path, name):
    old = shutil.copytree(SAMPLES / name, tmp_path / name)
    wanted = np.load(next(SAMPLES.glob("compact-3/*/*.npy")))
    (shard,) = shards(tmp_path, 1, {("a", "1"), ("b", None)}, 2, COMPACTED.get)
    np.testing.assert_array_equal(shard.records, wanted)
    assert not old.exists()


def test_a_cache_is_found_under_its_key_with_or_without_its_index(tmp_path):
    root, video = tmp_path / "cache", SAMPLES / "library-4" / "videos" / "cut.mkv"
    shutil.copytree(SAMPLES / "cache-5", root)
    for _ in range(2):
        clip = FeatureCache(root, read_index(SAMPLES / "features-5"), pytest.fail).get(video)
        assert (clip.features.tolist(), clip.duration) == ([[0, 1], [2, 3]], 2)
        assert clip.damage.startswith("damaged at 1.5 s")
        for file in root.glob("*/eventcap-features.*"):
            file.unlink()


def test_a_kept_result_keeps_its_damage():
    assert read_record(SAMPLES / "result-3.json").damage.startswith("damaged at 1.5 s")


def test_a_jobs_key_is_the_same_whether_or_not_a_manifest_spells_out_its_defaults(tmp_path):
    model, job = open_model(SAMPLES / "model-2"), Job(options=SearchOptions(event_length=5))
    spelt = replace(model, manifest=replace(model.manifest))
    assert records.plain(model.manifest) == records.plain(spelt.manifest)
    assert job.identity(model) == job.identity(spelt) != Job().identity(model)
    item = Item(SAMPLES / "features-1" / "clip.npy", "clip", "clip")
    assert Journal(tmp_path, job, model, [item]).find(item) is None

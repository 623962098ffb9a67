"""A stopped run carries on as if nothing had happened, in one process or in several."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from engine.annotations.reading import read_annotations
from tests.support.runs import stopping_at, torchrun
from training.data.dataset import AnnotatedVideos
from training.recipes.ecsl.batches import Batcher
from training.recipes.ecsl.config import TrainConfig
from training.recipes.ecsl.losses import training_losses
from training.recipes.ecsl.probe import ConceptProbe
from training.recipes.ecsl.recipe import EcslRecipe
from training.run import folder as run_folder
from training.run import loop
from training.run.checkpoint import CHECKPOINT, load_trained, read_checkpoint
from training.run.optimizer import Optimizer
from training.run.trainer import Trainer

ROOT = Path(__file__).parents[3]


def curve(run, tag):
    curves = EventAccumulator(str(run / run_folder.TENSORBOARD))
    return [(each.step, each.value) for each in curves.Reload().Scalars(tag)]


def files(run):
    return {each.name: each.read_bytes() for each in run.glob("*.safetensors")}


@pytest.mark.parametrize(
    "more", ["", "--precision bf16", "--precision fp16", "--isab off", "--from MODEL"]
)
def test_a_resumed_run_equals_an_unbroken_one(eventcap, flags, planted_run, tmp_path, more):
    flags += ["--steps", 8, "--report-every", 3, "--hold-out", 0.3]
    flags += [planted_run if each == "MODEL" else each for each in more.split()]
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    assert eventcap("train", *flags, "--output", whole).status == 0
    for stop in (1, 5):  # before the first checkpoint, and between two
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Trainer, "step", stopping_at(stop))
            assert eventcap("train", *flags, "--output", broken).status == 130
        # TensorBoard orders files by name, which is not their order within one second.
        (newest,) = (broken / run_folder.TENSORBOARD).glob("events.*")
        newest.rename(newest.with_name(f"a.tfevents.{stop}"))
    assert "resuming after step 3 of 8" in eventcap("train", *flags, "--output", broken).err
    assert files(broken) == files(whole) and len(files(whole)) == 2
    assert curve(broken, "loss/captioning") == curve(whole, "loss/captioning")
    assert [step for step, _ in curve(broken, "loss/validation")] == [3, 6, 8]

    again = eventcap("train", *flags, "--output", broken)
    assert again.status == 0 and "already finished" in again.err and files(broken) == files(whole)


def test_a_killed_run_equals_an_unbroken_one(eventcap, flags, tmp_path):
    flags += ["--steps", "60", "--report-every", "1", "--threads", "1"]
    killed = tmp_path / "killed"
    command = [sys.executable, "-m", "training.train", *flags, "--output", killed]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as process:
        # The line comes just before the checkpoint is written, so the kill often lands in that.
        assert any("step 5:" in line for line in process.stderr)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    (killed / ".0123.partial.safetensors").write_bytes(b"cut short")
    assert "resuming after step" in eventcap("train", *flags, "--output", killed).err
    eventcap("train", *flags, "--output", tmp_path / "whole")
    assert files(killed) == files(tmp_path / "whole") and not list(killed.glob(".*partial*"))


def test_slow_steps_are_saved_between_reports(eventcap, flags, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(Trainer, "step", stopping_at(2))
    eventcap("train", *flags, "--output", tmp_path / "run")
    assert read_checkpoint(tmp_path / "run" / CHECKPOINT).progress.step == 2


def test_other_data_or_a_second_process_leaves_a_run_alone(eventcap, flags, planted_run, tmp_path):
    run, sentences = tmp_path / "run", tmp_path / "sentences.json"
    command = ["train", *flags, "--output", run]
    eventcap(*command)
    before = files(run)
    with run_folder.lock_run(run):
        assert "another process" in eventcap.refused(*command)
    assert "another model" in eventcap.refused(*command, "--from", planted_run, "--report-every", 9)
    assert "1 rows a second, not 2" in eventcap.refused(*command, "--fps", 2)
    np.save(tmp_path / "features" / "clip2.npy", np.ones((3, 24)))
    assert "other features" in eventcap.refused(*command)
    sentences.write_text(json.dumps(json.loads(sentences.read_text()) | {"clip2": ["a cow eats"]}))
    assert "other sentences" in eventcap.refused(*command)
    assert files(run) == before


TORCHRUN_SCRIPT = """
assert main([*sys.argv[1:], "--output", "plain", "--dropout", "0"]) == 0
assert main([*sys.argv[1:], "--output", "whole", "--hold-out", "0.5"]) == 0
Trainer.step = stopping_at(3)
assert main([*sys.argv[1:], "--output", "broken", "--hold-out", "0.5"]) == 130
Trainer.step = stopping_at(None)
assert main([*sys.argv[1:], "--output", "broken", "--hold-out", "0.5"]) == 0
"""


def test_two_torchrun_processes_average_their_gradients_and_resume(eventcap, flags, tmp_path):
    flags += ["--batch", "3", "--report-every", "2"]
    notes = torchrun(tmp_path, TORCHRUN_SCRIPT, flags)
    assert notes.count("resuming after step 2") == 1
    assert files(tmp_path / "broken") == files(tmp_path / "whole")

    config = TrainConfig(
        width=32, batch=3, learning_rate=1e-2, dropout=0, max_words=8, max_frames=64, steps=4
    )
    source = AnnotatedVideos(
        read_annotations(tmp_path / "sentences.json"), tmp_path / "features", 3
    )
    trained = EcslRecipe(source, config).init_model()
    model, batcher = trained.model, Batcher(source, trained.vocabulary, config)
    optimizer, probe = Optimizer(model, config), ConceptProbe(source, trained.vocabulary)
    assert not torch.equal(batcher(0, 0).lengths, batcher(0, 1).lengths)
    for step, share in enumerate([1, 1, 0.625, 0.125 / 0.6]):
        model.zero_grad()
        for rank in range(2):
            batch = batcher(step, rank)
            losses, _, similarity, video = training_losses(model, batch, config, step < 2)
            following = config.probe_weight * probe.loss(similarity, video, batch.tokens)
            ((losses.total(config) + following) / 2).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step(share * config.learning_rate)
    found = load_trained(tmp_path / "plain").model.state_dict()
    # The loss does not depend on an attention's key bias, so Adam moves that by rounding alone.
    wanted = {name: each for name, each in model.state_dict().items() if "key.bias" not in name}
    torch.testing.assert_close({name: found[name] for name in wanted}, wanted, atol=1e-3, rtol=0)

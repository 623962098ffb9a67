"""`training.train --kind`: from files to a report, resuming, and refusals."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file, save_file

from engine.annotations.reading import read_annotated
from tests.support import media, scenes
from tests.support.runs import stopping_at, torchrun
from training.run.checkpoint import load_trained
from training.run.trainer import Trainer


def brief(kind):
    first = "--alignment-steps" if kind == "vsa" else "--lexical-steps"
    return first, 8, "--captioner-steps", 8, "--report-every", 2


def assert_same_runs(first, second):
    found, wanted = load_trained(first), load_trained(second)
    assert found.manifest == wanted.manifest
    torch.testing.assert_close(found.model.state_dict(), wanted.model.state_dict(), atol=0, rtol=0)


@scenes.KINDS
@pytest.mark.parametrize("stop", [4, 8, 12])  # in the first stage, between the two, in the second
def test_a_stopped_run_carries_on_exactly(eventcap, kind, stop, tmp_path, monkeypatch):
    flags = "train", *scenes.write_training_set(tmp_path, kind, 12), *brief(kind), "--hold-out", 0
    assert eventcap(*flags, "--output", tmp_path / "whole").status == 0
    monkeypatch.setattr(Trainer, "step", stopping_at(stop))
    assert eventcap(*flags, "--output", tmp_path / "run").status == 130
    if stop <= 8:
        assert "before its captioner" in eventcap.refused(
            "export", tmp_path / "run", "--output", tmp_path / "model"
        )
    monkeypatch.undo()
    assert f"after step {stop} of 16" in eventcap(*flags, "--output", tmp_path / "run").err
    assert_same_runs(tmp_path / "run", tmp_path / "whole")


@scenes.KINDS
def test_a_stopped_run_of_an_earlier_release_carries_on(eventcap, kind, tmp_path):
    """The samples name their optimizer's state in the older way."""
    sample = Path(__file__).parents[2] / "formats" / f"checkpoint-3-{kind}-stopped"
    flags = *scenes.write_training_set(tmp_path, kind, 6), *brief(kind), "--width", 8
    result = eventcap("train", *flags, "--output", shutil.copytree(sample, tmp_path / "run"))
    assert result.status == 0 and "resuming after step 4 of 16" in result.err


TORCHRUN_SCRIPT = """
for config in sys.argv[1:]:
    assert main(["--config", config, "--output", f"{config}.whole"]) == 0
    Trainer.step = stopping_at(11)
    assert main(["--config", config, "--output", f"{config}.broken"]) == 130
    Trainer.step = stopping_at(None)
    assert main(["--config", config, "--output", f"{config}.broken"]) == 0
"""


def write_config(folder, kind):
    """With the kind, a list of files, and paths that are its own."""
    folder.mkdir()
    scenes.write_training_set(folder, kind, 12)
    text = f'kind = "{kind}"\nannotations = ["sentences.json"]\nfeatures = "features"\n'
    text += "width = 16\nbatch = 4\ncaptioner-steps = 8\nreport-every = 2\n"
    text += 'word-vectors = "words"\nalignment-steps = 8' if kind == "vsa" else "lexical-steps = 8"
    (folder / "run.toml").write_text(text)
    return folder / "run.toml"


def test_two_torchrun_processes_train_from_a_config_and_resume(eventcap, tmp_path):
    configs = [write_config(tmp_path / kind, kind) for kind in ("vsa", "densevidcap")]
    printed = torchrun(tmp_path, TORCHRUN_SCRIPT, configs)
    assert printed.count("resuming after step 10") == 2 and printed.count("best constant") == 4
    for config in configs:
        assert_same_runs(Path(f"{config}.whole"), Path(f"{config}.broken"))
        assert eventcap("train", "--config", config, "--output", f"{config}.alone").status == 0
        with pytest.raises(AssertionError):  # the second process drew examples of its own
            assert_same_runs(Path(f"{config}.whole"), Path(f"{config}.alone"))


@scenes.KINDS
def test_mixed_precision_trains_nearly_as_fp32_does(eventcap, kind, tmp_path):
    flags = "train", *scenes.write_training_set(tmp_path, kind, 12), *brief(kind), "--dropout", 0
    losses = []
    for each in ("fp32", "bf16"):
        result = eventcap(*flags, "--hold-out", 0, "--precision", each, "--output", tmp_path / each)
        losses.append(float(result.err.split("step 16: loss: captioner ")[1].split()[0]))
    assert losses[0] == pytest.approx(losses[1], rel=0.1)


@scenes.KINDS
def test_fine_tuning_keeps_what_was_known_and_learns_a_word(eventcap, region_model, kind, tmp_path):
    flags = scenes.write_training_set(tmp_path, kind, 60)[: 8 if kind == "vsa" else 6]
    file = tmp_path / "sentences.json"
    file.write_text(file.read_text().replace("dog", "wolf"))
    flags += ["--from", region_model(kind), "--hold-out", 0, *brief(kind)]
    result = eventcap("train", *flags, "--learning-rate", 0, "--output", tmp_path / "still")
    assert "1 new words: wolf" in result.err
    start, still = load_trained(region_model(kind)), load_trained(tmp_path / "still")
    assert still.vocabulary.words == (*start.vocabulary.words, "wolf")
    for name, old in start.model.state_dict().items():
        assert torch.equal(still.model.state_dict()[name][: len(old)], old), name

    flags += ["--captioner-steps", 80, "--report-every", 80, "--learning-rate", 1e-2]
    assert eventcap("train", *flags, "--output", tmp_path / "run").status == 0
    assert eventcap("export", tmp_path / "run", "--output", tmp_path / "model").status == 0
    said = eventcap(
        "run", *(tmp_path / "features").glob("scene1?.npy"), "--model", tmp_path / "model"
    )
    assert "wolf" in said.out and "dog" not in said.out


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Four images with boxes, and four videos of which one is for validation."""
    monkeypatch.chdir(tmp_path)
    images, videos = {}, {}
    for folder in ("images", "videos"):
        (tmp_path / folder).mkdir()
    for at in range(4):
        frames = media.moving_frames(20)[5 * at :]
        Image.fromarray(frames[0]).save(f"images/i{at}.png")
        media.write_video(tmp_path / "videos" / f"v{at}.mp4", frames[:5])
        objects = [{"label": "dog", "box": [0, 0, 48, 32]}]
        images[f"i{at}.png"] = {
            "captions": [f"a black dog and {scenes.PHRASES[at]}"],
            "objects": objects,
        }
        videos[f"v{at}"] = {"captions": [scenes.SENTENCES[at]], "split": "train" if at else "val"}
    (tmp_path / "images.json").write_text(json.dumps(images))
    (tmp_path / "videos.json").write_text(json.dumps(videos))
    return images


def test_one_command_trains_on_images_and_frames_and_never_reads_a_box(
    eventcap, library, tiny_siglip, tiny_detr, tmp_path
):
    local = "--backbone", tiny_siglip.folder, "--detector", tiny_detr.folder
    flags = "train --kind vsa --annotations images.json --images images"
    flags += " --annotations videos.json --videos videos"
    flags += " --width 16 --detections 3 --hold-out 0.25 --features features --word-vectors words"
    scenes.write_word_vectors(tmp_path / "words")
    result = eventcap(*flags.split(), *local, *brief("vsa"), "--output", "run")
    assert result.status == 0 and "words on their box" in result.out
    report = json.loads((tmp_path / "run" / "report.json").read_text())
    assert report["trained_on"] == 6 and list(report["figures"]) == ["images.json", "videos.json"]
    assert report["figures"]["images.json"]["words_on_their_box"]["centre_box"] == 100
    assert np.load("features/v2.npy").shape == np.load("features/i2.npy").shape == (1, 4, 29)

    (tmp_path / "images.json").write_text(
        json.dumps({name: each["captions"] for name, each in library.items()})
    )
    assert eventcap(*flags.split(), *local, *brief("vsa"), "--output", "blind").status == 0
    weights = (load_trained(tmp_path / each).model.state_dict() for each in ("run", "blind"))
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_one_command_trains_on_videos_for_a_model_that_runs_on_them(eventcap, library, tiny_siglip):
    flags = "train --kind densevidcap --annotations videos.json --videos videos"
    flags += " --width 16 --grid 2 --fps 2"
    local = "--backbone", tiny_siglip.folder
    result = eventcap(*flags.split(), *local, *brief("densevidcap"), "--output", "run")
    assert result.status == 0 and "videos 1, sequences in each 5" in result.out
    assert eventcap("export", "run", "--output", "model").status == 0
    run = "run", "videos/v0.mp4", "--model", "model", "--format", "json"
    assert "is not on the hub; pass --backbone" in eventcap.refused(*run)
    found = json.loads(eventcap(*run, *local).out)["results"]["v0"][0]["boxes"]
    assert len(found) == 10 and found[0]["box"][2] - found[0]["box"][0] == 0.5
    assert eventcap("run", "videos", "--model=model", "--cache=cache", *local).status == 0
    cached = flags.replace("--videos videos", "--features cache").split()
    assert eventcap(*cached, *brief("densevidcap"), "--output", "cached").status == 0
    assert load_trained(Path("cached")).manifest == load_trained(Path("run")).manifest
    other = "train --kind vsa --annotations videos.json --features run/features --output other"
    result = eventcap(*other.split(), "--word-vectors", scenes.write_word_vectors(Path("words")))
    assert result.status == 2 and "features for another kind of model" in result.err


@scenes.KINDS
def test_another_run_is_never_overwritten(eventcap, region_model, kind, tmp_path):
    run = region_model("vsa").parent / "run"
    before = (run / "checkpoint.safetensors").read_bytes()
    refusal = eventcap.refused(
        "train", *scenes.write_training_set(tmp_path, kind, 12), "--output", run
    )
    assert ("on other sentences" if kind == "vsa" else "of a vsa model") in refusal
    assert (run / "checkpoint.safetensors").read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--kind lexical", "invalid choice"),
        ("--images here", "unrecognized arguments"),
        ("--width 12", "multiple of 8"),
        ("--max-frames 256 --grid 10", "at most 4096"),
        ("--grid 2", "have 16 regions, not 4"),
        ("--backbone here", "no pictures here"),
        ("--hold-out 1", "--hold-out is a share"),
        ("--features nowhere", "no such folder"),
    ],
)
def test_bad_flags_get_one_line(eventcap, flags, cause, tmp_path):
    usual = scenes.write_training_set(tmp_path, "densevidcap", 4)
    assert cause in eventcap.refused("train", *usual, "--output", tmp_path / "run", *flags.split())


def test_fine_tuning_another_kind_names_the_flag(eventcap, region_model, tmp_path):
    flags = "--annotations", tmp_path / "a.json", "--features", tmp_path, "--output", tmp_path
    assert "--kind vsa" in eventcap.refused("train", *flags, "--from", region_model("vsa"))


@pytest.mark.parametrize(
    "stored",
    [
        {
            "images": [{"id": 7, "file_name": "a.jpg"}],
            "annotations": [{"image_id": 7, "caption": "a dog"}],
        },
        {
            "images": [
                {"filename": "a.jpg", "split": "restval", "sentences": [{"raw": "a dog"}]},
                {"filename": "b.jpg", "split": "test", "sentences": [{"raw": "a cat"}]},
            ]
        },
        {"a.jpg": {"captions": ["a dog"]}},
        [{"image": "a.jpg", "caption": "a dog"}],
    ],
    ids=["COCO", "Karpathy", "captions", "records"],
)
def test_the_usual_files_of_image_captions_are_read(stored, tmp_path):
    (tmp_path / "captions.json").write_text(json.dumps(stored))
    assert read_annotated(tmp_path / "captions.json", "training").sentences == {"a.jpg": ["a dog"]}


def test_a_run_does_not_carry_on_with_other_word_vectors(eventcap, tmp_path):
    flags = (
        "train",
        *scenes.write_training_set(tmp_path, "vsa", 6),
        *brief("vsa"),
        "--output",
        tmp_path / "run",
    )
    assert eventcap(*flags).status == 0
    file = tmp_path / "words" / "model.safetensors"
    save_file({name: each[::-1].copy() for name, each in load_file(file).items()}, file)
    assert "other word vectors" in eventcap.refused(*flags)

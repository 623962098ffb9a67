"""The training command's data, settings, validation and fine-tuning."""

import json
import shutil

import h5py
import numpy as np
import pytest
import torch

from engine.annotations.reading import read_annotations
from engine.extraction.datasets import open_set
from tests.support import media, planted
from training.data.dataset import AnnotatedVideos
from training.recipes.ecsl.config import TrainConfig
from training.recipes.ecsl.recipe import EcslRecipe
from training.recipes.ecsl.validation import Validator
from training.run.checkpoint import CHECKPOINT, load_trained, read_checkpoint
from training.run.distributed import DistributedContext
from training.run.folder import BEST
from training.run.trainer import Trainer

CPU = DistributedContext(torch.device("cpu"))


def videos_in(folder, batch=4):
    return AnnotatedVideos(read_annotations(folder / "sentences.json"), folder / "features", batch)


def assert_same_weights(first, second):
    weights = (load_trained(each).model.state_dict() for each in (first, second))
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_two_streams_in_hdf5_train_as_their_sum_does(eventcap, flags, tmp_path):
    eventcap("train", *flags, "--output", tmp_path / "plain")
    sentences = read_annotations(tmp_path / "sentences.json")
    with h5py.File(tmp_path / "i3d.hdf5", "w") as file:
        for video in sentences:
            half = np.load(tmp_path / "features" / f"{video}.npy") / 2
            for stream in ("rgb", "flow"):
                file[f"v_{video}/i3d_features/{stream}"] = half
    rows = (f"{video}.mp4;{each}\n" for video, own in sentences.items() for each in own)
    (tmp_path / "a.csv").write_text("File;Caption\n" + "".join(rows))
    flags += ["--features", tmp_path / "i3d.hdf5", "--annotations", tmp_path / "a.csv"]
    assert "--streams" in eventcap.refused("train", *flags, "--output", tmp_path / "run")
    eventcap("train", *flags, "--streams", "add", "--output", tmp_path / "run")
    assert_same_weights(tmp_path / "plain", tmp_path / "run")
    assert load_trained(tmp_path / "run").manifest.streams == "add"


def test_the_ready_config_takes_activitynets_layouts_and_its_clock(eventcap, tmp_path):
    annotations = {}
    with h5py.File(tmp_path / "c3d.hdf5", "w") as file:
        for number, sentence in enumerate(planted.SENTENCES[:3]):
            file[f"v_{number}/c3d_features"] = np.random.default_rng(number).normal(size=(300, 500))
            annotations[f"v_{number}"] = {"duration": 160, "sentences": [f" {sentence}.\n"]}
    (tmp_path / "train.json").write_text(json.dumps(annotations))
    flags = ["--annotations", tmp_path / "train.json", "--features", tmp_path / "c3d.hdf5"]
    flags += ["--config", "activitynet-c3d", "--width", 16, "--steps", 1]
    assert "by the annotations' durations" in eventcap("train", *flags, "--output", tmp_path).err
    manifest = load_trained(tmp_path).manifest
    assert (manifest.fps, manifest.sizes.features, manifest.sizes.max_words) == (1.88, 500, 30)


def test_a_config_files_paths_are_its_own_and_flags_go_on_top(eventcap, flags, tmp_path):
    text = 'annotations = "sentences.json"\r\nfeatures = "features"\r\noutput = "run"\r\n'
    text += "width = 16\r\nsteps = 9\r\nlearning_rate = 1e-3\r\nskip-missing = false\r\n"
    (tmp_path / "a.toml").write_text(text, "utf-8-sig")
    assert eventcap("train", "--config", tmp_path / "a.toml", "--steps", 2).status == 0
    settings = read_checkpoint(tmp_path / "run" / CHECKPOINT).progress.settings
    assert [settings[each] for each in ("width", "steps", "learning_rate")] == ["16", "2", "0.001"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("widht = 8", "widht"),
        ('width = "wide"', "'wide'"),
        ("steps = 1.5", "'1.5'"),
        ("\nwidth = \n", "line 2"),
        ("[model]\nwidth = 8", "model"),
        ("guidance = 2", "from 0 to 1"),
        ("hold-out = 1", "between 0 and 1"),
    ],
)
def test_a_bad_config_gets_one_line(eventcap, flags, tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    flags += ["--config", tmp_path / "a.toml", "--output", tmp_path / "run"]
    assert cause in eventcap.refused("train", *flags)


def test_sentences_that_are_cut_short_are_counted(eventcap, flags, tmp_path):
    said = {"clip0": ["a dog runs", "a dog runs after the ball"], "clip1": ["a cat drinks milk"]}
    (tmp_path / "sentences.json").write_text(json.dumps(said))
    notes = eventcap("train", *flags, "--max-words", 4, "--output", tmp_path / "run").err
    assert "1 of the sentences are cut to 4 words" in notes


def test_missing_videos_are_left_out_only_when_asked(eventcap, flags, tmp_path):
    for video in ("clip1", "clip4"):
        (tmp_path / "features" / f"{video}.npy").unlink()
    command = ["train", *flags, "--output", tmp_path / "run"]
    assert "'clip1' and 1 more" in eventcap.refused(*command)
    notes = eventcap(*command, "--skip-missing").err
    assert "'clip1' and 1 more; leaving them out" in notes and "training on 4 videos" in notes


def test_validation_changes_no_weight_and_its_best_step_is_kept(eventcap, flags, tmp_path):
    flags += ["--steps", 50, "--report-every", 5]
    eventcap("train", *flags, "--output", tmp_path / "plain")
    # Words in an order that training never shows, so that it soon does harm.
    held = {"other": ["a a a a a a a a"]}
    np.save(tmp_path / "features" / "other.npy", planted.videos(1, seed=5)[0].features)
    (tmp_path / "held.json").write_text(json.dumps(held))
    run = tmp_path / "run"
    notes = eventcap("train", *flags, "--validation", tmp_path / "held.json", "--output", run).err
    assert_same_weights(tmp_path / "plain", run)

    validation = AnnotatedVideos(held, tmp_path / "features", 2)
    best, last = (
        Validator(validation, load_trained(run / each), TrainConfig(), CPU)()
        for each in (BEST, CHECKPOINT)
    )
    shown = [float(each.split()[0]) for each in notes.split("; validation ")[1:]]
    assert (best, last) == pytest.approx((min(shown), shown[-1]), abs=1e-3) and best < last - 0.1
    assert BEST in notes.splitlines()[-1]

    flags += ["--validation", tmp_path / "sentences.json", "--output", tmp_path / "leaky"]
    assert "6 of its videos are trained on too" in eventcap.refused("train", *flags)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("warmup", [0, 1])
def test_mixed_precision_gives_nearly_the_gradients_of_fp32(flags, tmp_path, precision, warmup):
    source, gradients = videos_in(tmp_path), []
    for each in ("fp32", precision):
        config = TrainConfig(width=16, dropout=0, warmup=warmup, precision=each)
        recipe = EcslRecipe(source, config)
        (stage,) = recipe.stages(recipe.init_model(), CPU)
        Trainer(stage, 0, config, CPU).step(0)
        weights = stage.trained.model.parameters()
        gradients.append(torch.cat([each.grad.flatten() for each in weights]))
    assert not torch.equal(*gradients)
    assert torch.cosine_similarity(*gradients, dim=0) > 0.97


def test_divergence_is_one_line(eventcap, flags, tmp_path):
    result = eventcap("train", *flags, "--learning-rate", 1e30, "--output", tmp_path / "run")
    assert result.status == 2 and "diverged" in result.err.splitlines()[-1]


def test_without_the_isab_a_frame_knows_nothing_of_the_others(eventcap, flags, tmp_path):
    features, moved = torch.randn(2, 5, planted.WIDTH), {}
    features[1, 0] = features[0, 0]
    for isab in ("on", "off"):
        eventcap("train", *flags, "--isab", isab, "--output", tmp_path / isab)
        values = load_trained(tmp_path / isab).model.encode(features, torch.tensor([5, 5])).values
        moved[isab] = (values[0, 0] - values[1, 0]).abs().max()
    assert moved["off"] < 1e-5 < 1e-3 < moved["on"]


def test_a_folder_of_videos_and_a_csv_are_enough(eventcap, video_model, tiny_siglip, tmp_path):
    videos = tmp_path / "videos"
    (videos / "day 2").mkdir(parents=True)
    for number, name in enumerate(("-café.mp4", "park.mkv", "day 2/-café.mp4", "unused.mp4")):
        media.write_video(videos / name, media.gray_frames([20 * number, 120, 250]))
    (videos / "park.srt").write_text("not a video")
    rows = (
        "video,sentence\n-café.mp4,a dog runs\npark,a robot welds\nday 2\\-café.mp4,a car turns\n"
    )
    (tmp_path / "a.csv").write_text(rows + "gone.mp4,a cat sits\n", "cp1252")
    command = ["train", "--videos", videos, "--annotations", tmp_path / "a.csv", "--steps", 2]
    command += ["--from", *video_model[1:], "--output", tmp_path / "run"]
    result = eventcap(*command)
    assert result.status == 2 and "no video is named 'gone.mp4'" in result.err

    assert "training on 3 videos" in eventcap(*command, "--skip-missing").err
    assert len(open_set(tmp_path / "run" / "features").ids) == 3
    trained = load_trained(tmp_path / "run")
    assert trained.manifest.backbone == tiny_siglip.spec and "robot" in trained.vocabulary.words

    again = ["train", "--features", tmp_path / "run" / "features", *command[3:-1], tmp_path / "b"]
    assert "training on 3 videos" in eventcap(*again, "--skip-missing").err

    shutil.copy(videos / "unused.mp4", videos / "park.mp4")
    assert "'park' could be" in eventcap(*command, "--skip-missing").err


def test_a_namesake_in_another_folder_is_another_video(eventcap, flags, tmp_path):
    names = tmp_path / "names.json"
    names.write_text(json.dumps({"cam1/clip1": ["a dog runs"], "cam2/clip1": ["a cat sits"]}))
    command = ["train", "--annotations", names, "--output", tmp_path / "run"]
    assert "could be" in eventcap.refused(*command, "--features", tmp_path / "features")
    (tmp_path / "videos" / "cam1").mkdir(parents=True)
    media.write_video(tmp_path / "videos" / "cam1" / "clip1.mp4", media.gray_frames([0]))
    assert "no video is named 'cam2/clip1'" in eventcap.refused(
        *command, "--videos", tmp_path / "videos"
    )

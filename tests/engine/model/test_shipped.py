"""The packaged models, by name."""

import shutil

import pytest
from PIL import Image

from engine.jobs.inputs import is_images
from engine.jobs.job import Job
from engine.kinds.registry import open_model
from engine.model.folder import SHIPPED, model_path


@pytest.mark.parametrize(
    ("name", "kind"), [("starter", "ec-sl"), ("vsa", "vsa"), ("densevidcap", "densevidcap")]
)
def test_a_name_opens_its_model(name, kind):
    assert open_model(name).manifest.kind == kind
    assert Job(name).with_absolute_paths().model == name  # a worker has its own copy


def test_all_shipped_weights_fit_in_50_mib():
    folders = *SHIPPED.values(), SHIPPED["starter"].parent / "graphs/embedding_stats"
    assert sum(file.stat().st_size for each in folders for file in each.iterdir()) < 50 << 20


def test_a_users_own_model_of_that_name_comes_first(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "vsa").mkdir()
    assert model_path("vsa") == SHIPPED["vsa"]
    shutil.copytree(model, "vsa", dirs_exist_ok=True)
    assert open_model("vsa").manifest.kind == "ec-sl"
    assert Job("vsa").with_absolute_paths().model == str(tmp_path / "vsa")


def test_a_mistyped_name_gets_the_right_ones(eventcap):
    assert "starter, vsa, densevidcap" in eventcap.refused("run", "a.mp4", "--model", "vas")


def test_only_inputs_without_video_count_as_images(tmp_path):
    assert not is_images(str(tmp_path))
    Image.new("RGB", (8, 8)).save(tmp_path / "a.JPG")
    assert is_images(str(tmp_path / "a.JPG")) and is_images(str(tmp_path))
    (tmp_path / "b.mp4").touch()  # then the picture is only its poster
    assert not is_images(str(tmp_path)) and not is_images(str(tmp_path / "*"))
    assert is_images(str(tmp_path / "*.JPG"))

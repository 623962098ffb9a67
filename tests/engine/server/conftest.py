import pytest

from engine import Captioner
from tests.support import library, media
from tests.support.serving import serving


@pytest.fixture(scope="session")
def server(video_model):
    with serving(*video_model) as client:
        yield client


@pytest.fixture(scope="session")
def captioner(video_model):
    return Captioner(video_model[1], backbone=video_model[3], threads=1)


@pytest.fixture(scope="session")
def film(tmp_path_factory):
    """Eight scenes of 20 s, so several windows."""
    frames = media.scene_frames([20] * 8)
    return media.write_video(tmp_path_factory.mktemp("film") / "a.webm", frames, 1, "libvpx")


@pytest.fixture(scope="session")
def shelf(reading_model, tmp_path_factory):
    return library.write_shelf(tmp_path_factory.mktemp("private"), reading_model)

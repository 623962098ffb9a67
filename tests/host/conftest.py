import pytest

from export.__main__ import main as export
from tests.support.host import PROGRAMS, build_example, compile_against, ffmpeg_flags, install


@pytest.fixture(scope="session")
def portable(video_model, tmp_path_factory):
    """The tiny model as self-contained folders, by precision."""
    folders = {each: tmp_path_factory.mktemp("portable") / each for each in ("fp32", "int8")}
    for precision, folder in folders.items():
        flags = "--self-contained", "--precision", precision, "--output", str(folder)
        assert export([*video_model[1:], *flags]) == 0
    return folders


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("host"))


@pytest.fixture(scope="module")
def drive(prefix):
    return compile_against(prefix, PROGRAMS / "drive.cc")


@pytest.fixture(scope="module")
def example(prefix):
    return build_example(prefix, "caption")


@pytest.fixture(scope="module")
def video_example(prefix):
    ffmpeg_flags()
    return build_example(prefix, "caption_video")


@pytest.fixture(scope="module")
def starter(real_siglip, tmp_path_factory):
    folder = tmp_path_factory.mktemp("starter")
    assert export(["--self-contained", "--output", str(folder)]) == 0
    return folder


@pytest.fixture(scope="module")
def reading(reading_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reading")
    assert export([*reading_model.flags[1:], "--self-contained", "--output", str(folder)]) == 0
    return folder

import pytest

from engine.writer import chat
from tests.support import media
from tests.support.writers import coloured_frames, mock_writer


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch, tmp_path):
    """Ports come round again, so each test keeps its answers apart."""
    monkeypatch.setattr("engine.writer.writer.cache_root", lambda: tmp_path / "home")
    monkeypatch.setattr(chat, "FIRST_PAUSE", 0.001)
    for name in ("EVENTCAP_WRITER_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def mock():
    with mock_writer() as running:
        yield running


@pytest.fixture
def video(tmp_path):
    """Three shots of four seconds: red, green and blue."""
    return media.write_video(tmp_path / "film.mp4", coloured_frames(20, 20, 20), 5)

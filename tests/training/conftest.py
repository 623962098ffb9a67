import pytest
import torch

from tests.conftest import TINY
from tests.support import planted


@pytest.fixture(autouse=True)
def _seeded():
    """Or a test's random numbers would depend on the tests that ran before it."""
    torch.manual_seed(0)


@pytest.fixture
def flags(tmp_path):
    """For a moment's training on six videos in `tmp_path`."""
    return [*planted.write_training_set(tmp_path, 6), *TINY.split(), "--steps", "4"]

"""Runs commands as processes that can be made to die at a chosen input."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.support import media, planted


def write_features(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    made = planted.videos(count, seed=5)
    for index, video in enumerate(made):
        np.save(folder / f"clip{index:02}.npy", video.features)
    return made


def write_videos(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        levels = [20 * index] * 3 + [250 - 30 * index] * (2 + index)
        media.write_video(folder / f"video{index}.mp4", media.gray_frames(levels))
    return folder


def contents(folder):
    """Every file that a user sees in an output folder."""
    names = (each.relative_to(folder) for each in folder.rglob("*") if each.is_file())
    return {str(name): (folder / name).read_bytes() for name in names if str(name)[0] != "."}


class Watched:
    """`faults` maps a file's name to a signal, and to how many of its readers get that signal."""

    def __init__(self, folder, faults=None, **environment):
        self._folder = folder
        folder.mkdir()
        here = Path(__file__).parent
        self.environment = os.environ | environment
        self.environment |= {
            "PYTHONPATH": os.pathsep.join([str(here / "hooks"), str(here.parents[1])]),
            "TEST_HOOK_FOLDER": str(folder),
            "TEST_HOOK_FAULTS": json.dumps(faults or {}),
        }

    def run(self, *arguments):
        command = [sys.executable, "-m", "engine", *map(str, arguments)]
        return subprocess.run(
            command, env=self.environment, capture_output=True, text=True, timeout=600
        )

    def taken(self, name):
        """What was noted since last asked: files `read`, programs `started`, hosts `outside`."""
        file = self._folder / name
        lines = file.read_text().splitlines() if file.exists() else []
        file.unlink(missing_ok=True)
        return lines

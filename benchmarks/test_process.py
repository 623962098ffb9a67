"""The commands from start to end, with warm caches: their time, and their memory."""

from functools import partial

import numpy as np
import pytest

from benchmarks import camera_files, ours
from benchmarks import results as named
from benchmarks.harness import Contender, Schedule
from benchmarks.results import PROCESS_TABLE, Workload
from engine import Captioner

pytestmark = pytest.mark.headline


@pytest.fixture(autouse=True)
def with_bytecode(monkeypatch):
    """As an installed package has it. The check's run writes it."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


@pytest.fixture
def commands(default_precision, threads):
    command = partial(ours.command, "--threads", str(threads))
    return [Contender(named.DEFAULT, command, precision=default_precision, default=True)]


def same_as_in_python(source, threads):
    wanted = [each.sentence for each in Captioner(threads=threads).caption(source)]

    def check(_, __, run):
        assert [each.sentence for each in run(source)] == wanted

    return check


def test_start_up(compare, commands, demo_features, threads, tmp_path):
    np.save(path := tmp_path / "demo.npy", np.resize(demo_features, (120, demo_features.shape[1])))
    compare(
        Workload(PROCESS_TABLE, named.START_UP, "process", "120 frames, the demo's in a loop"),
        commands,
        Schedule(7, lambda *_: (path, 1), same_as_in_python(path, threads)),
    )


def test_start_up_on_a_video(compare, commands, short_video, threads):
    compare(
        Workload(PROCESS_TABLE, named.VIDEO_START_UP, "process"),
        commands,
        Schedule(3, lambda *_: (short_video, 1), same_as_in_python(short_video, threads)),
    )


def test_memory(compare, commands, short_video, phone_videos, threads):
    (video,) = phone_videos(camera_files.PHONE_4K, 1)
    compare(
        Workload(PROCESS_TABLE, named.MEMORY, "process"),
        commands,
        Schedule(1, lambda *_: (video, 1), same_as_in_python(short_video, threads)),
    )


def test_cold_search(compare, default_precision, short_video, threads, tmp_path):
    captioner, sentence = Captioner(threads=threads, cache=tmp_path), "traffic in a street"
    captioner.caption(short_video)
    captioner.search(sentence)  # the first search prepares the text tower and the compact copy
    flags = f"--cache={tmp_path}", f"--threads={threads}", "--min-confidence=0"
    command = partial(ours.search_command, *flags)

    def check(_, __, run):
        assert short_video.stem in run(sentence)

    compare(
        Workload(PROCESS_TABLE, named.COLD_SEARCH, "process", "one video, and a new sentence"),
        [Contender(named.DEFAULT, command, precision=default_precision, default=True)],
        Schedule(5, lambda at, _: (f"{at + 2} cars in a street", 1), check),
    )

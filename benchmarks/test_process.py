"""`python -m engine.run` from start to end with warm caches: its time, and its memory."""

from functools import partial

import numpy as np

from benchmarks import ours
from benchmarks.race import Contender, Course
from benchmarks.results import MEMORY, PROCESS_TABLE, START_UP, Contest
from engine import Captioner


def command(precision, threads):
    opened = partial(ours.command, "--threads", str(threads))
    return Contender("eventcap, default", opened, precision=precision, default=True)


def same_as_in_python(source, threads):
    wanted = [each.sentence for each in Captioner(threads=threads).caption(source)]

    def check(_, __, run):
        assert [each.sentence for each in run(source)] == wanted

    return check


def test_start_up(race, demo_features, default_precision, threads, tmp_path):
    np.save(path := tmp_path / "demo.npy", np.resize(demo_features, (120, demo_features.shape[1])))
    race(
        Contest(PROCESS_TABLE, START_UP, "process", "120 frames, the demo's in a loop"),
        [command(default_precision, threads)],
        Course(10, lambda *_: (path, 1), same_as_in_python(path, threads)),
    )


def test_memory(race, short_video, hd_video, default_precision, threads):
    race(
        Contest(PROCESS_TABLE, MEMORY, "process"),
        [command(default_precision, threads)],
        Course(1, lambda *_: (hd_video, 1), same_as_in_python(short_video, threads)),
    )

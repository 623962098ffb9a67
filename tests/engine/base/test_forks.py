"""In a process of its own, a Captioner with two threads is made, and then the process forks."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest

from engine import EventcapError
from engine.base.options import Runtime
from engine.kinds.loading import reopen_kind
from tests.support.films import film
from tests.support.media import write_video

START = """
import multiprocessing, os, sys, threading
import numpy as np
from engine import Captioner, EventcapError
from engine.captioner import pipeline_of

model, backbone, engine, video, features = *sys.argv[1:5], np.load(sys.argv[5])
def make():
    return Captioner(model, engine, backbone=backbone, threads=2)
captioner = make()
wanted, seen = captioner.caption(features), captioner.caption(video)

def forked(child):
    if not (process := os.fork()):
        sys.exit(child())  # by the interpreter's usual way out
    assert os.waitpid(process, 0)[1] == 0

def works(_=None):
    assert (captioner.caption(features), captioner.caption(video)) == (wanted, seen)
"""
CASES = {
    "exits, with or without a call": "forked(lambda: None); forked(works)",
    "forks again": "forked(lambda: works() or forked(works))",
    "rebinds it in a pool's initializer": """
def rebind():
    global captioner
    captioner = make()
with multiprocessing.get_context("fork").Pool(1, rebind) as pool:
    pool.map(works, [0])
""",
    "was forked during another thread's call": """
inside, go = threading.Event(), threading.Event()
def in_a_call():
    with pipeline_of(captioner).kind.scheduler.exclusive():
        inside.set(), go.wait()
other = threading.Thread(target=in_a_call)
other.start(), inside.wait()
forked(works)
go.set(), other.join()
""",
    "is refused its parent's stream": """
stream = captioner.stream(video)
first = next(stream)
def refused():
    try:
        next(stream)
    except EventcapError as error:
        return "before a fork" not in str(error) or works()
    return 1
forked(refused), forked(lambda: None)
assert {first, *stream} == set(seen)
""",
}


@pytest.fixture
def run(video_model, tmp_path):
    pictures = np.random.default_rng(0).integers(0, 255, (20, 2, 2, 3), np.uint8)
    pictures, times = list(pictures.repeat(16, 1).repeat(16, 2)), range(0, 200_000, 10_000)
    video = write_video(tmp_path / "a.mkv", pictures, times=list(times))
    np.save(tmp_path / "a.npy", film([9, 14, 12]).features)

    def run(case, engine="ort"):
        inputs = [video_model[1], video_model[3], engine, video, tmp_path / "a.npy"]
        command = [sys.executable, "-c", f"{START}{case}\nworks()", *inputs]
        with subprocess.Popen(command, start_new_session=True) as process:
            try:
                assert process.wait(timeout=120) == 0
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    return run


def test_every_kind_of_child_works_or_is_refused_at_once(run):
    run("\n".join(f"print({name!r}, flush=True)\n{case}" for name, case in CASES.items()))


def test_a_child_of_the_torch_engine_works(run):
    run("import torch; torch.ones(1 << 20).exp(); forked(works)", "torch")


def test_a_child_is_refused_its_parents_gpu():
    parents = SimpleNamespace(model_runner=SimpleNamespace(description="trt on cuda in fp16"))
    with pytest.raises(EventcapError, match="CUDA does not survive a fork"):
        reopen_kind(parents, Runtime(), None, None)

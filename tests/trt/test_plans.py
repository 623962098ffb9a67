"""What is kept between starts."""

import hashlib
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from engine import Captioner, SearchOptions
from engine.base.build_cache import cache_root
from tests.support import planted


def test_a_start_hashes_each_plan_once(tensorrt, model, unchecked, monkeypatch):
    Captioner(model, "trt")
    hashed, file_digest = Counter(), hashlib.file_digest

    def counting(file, digest):
        hashed[file.name] += 1
        return file_digest(file, digest)

    monkeypatch.setattr(hashlib, "file_digest", counting)
    Captioner(model, "trt")
    assert [count for name, count in hashed.items() if name.endswith(".plan")] == [1, 1, 1]


@pytest.mark.parametrize("tensorrt", ["tensorrt_rtx"], indirect=True)
def test_rtx_compiles_its_kernels_once_unless_they_are_damaged(tensorrt, model, unchecked):
    def compiled_in_a_run():
        tensorrt.compiled.clear()
        features = planted.videos(1, seed=5)[0].features
        Captioner(model, "trt").describe(features, [(0, 3)], options=SearchOptions(beam=1))
        return len(tensorrt.compiled)

    assert compiled_in_a_run() >= 2 and compiled_in_a_run() == 0
    (kept,) = cache_root().glob("tensorrt/**/step-*.kernels-on-*")
    kept.write_bytes(kept.read_bytes()[:-1] + b"?")
    assert compiled_in_a_run() == 1


def test_workers_that_share_a_cache_build_each_plan_once(tensorrt, model, unchecked, monkeypatch):
    build = tensorrt.Builder.build_serialized_network
    monkeypatch.setattr(
        tensorrt.Builder, "build_serialized_network", lambda *all: time.sleep(0.2) or build(*all)
    )
    with ThreadPoolExecutor(3) as workers:  # file locks hold between threads as between processes
        list(workers.map(lambda _: Captioner(model, "trt"), range(3)))
    assert tensorrt.built == ["isab", "step", "localizer"]

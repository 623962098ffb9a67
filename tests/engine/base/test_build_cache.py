"""The cache of derived graphs: damage, kills, and other users and processes."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from engine.base.build_cache import cache_root, cached
from engine.base.storage import scratch_folder


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.setenv("EVENTCAP_CACHE", str(tmp_path))

    def make(folder):
        make.calls += 1
        time.sleep(0.05)
        (folder / "graph.weights").write_bytes(bytes(range(256)) * 4096)
        (folder / "graph.weights").chmod(0o600)  # as `onnx` leaves it

    make.calls = 0
    return make


def test_one_changed_byte_is_noticed_though_size_and_time_are_kept(make, caplog):
    weights = cached("a/b", make) / "graph.weights"
    right, before = weights.read_bytes(), weights.stat()
    assert cached("a/b", make) and make.calls == 1
    with weights.open("r+b") as file:
        file.seek(500_000)
        file.write(b"!!")
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (cached("a/b", make) / "graph.weights").read_bytes() == right
    assert "damaged" in caplog.text


def test_the_next_user_can_read_it(make):
    usual = os.umask(0o022)
    try:
        folder = cached("a/b", make)
    finally:
        os.umask(usual)
    assert folder.stat().st_mode & 0o777 == 0o755
    assert {each.stat().st_mode & 0o777 for each in folder.iterdir()} == {0o644}


def test_of_several_that_ask_at_once_one_makes_it(make):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: cached("a/b", make), range(4)))) == make.calls == 1


def test_a_killed_process_leaves_nothing_behind_and_a_live_one_is_spared(make):
    cached("a/b", make)
    (left := cache_root() / "a" / ".partial-x1" / "made").mkdir(parents=True)
    with scratch_folder(cache_root() / "a") as busy:
        cached("a/b", make)
        assert busy.exists() and not left.parent.exists()

import gc
import shutil
import sys

import pytest

from engine.base.build_cache import cache_root
from engine.devices.cuda import primary_context
from engine.runners.trt import profile_check
from engine.runners.trt.library import load_tensorrt
from tests.support.native import EMULATOR, build


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    output = tmp_path_factory.mktemp("native") / "emulator.so"
    return build(output, [EMULATOR / "in_turns.cc"], "-O2", "-shared", "-fPIC")


@pytest.fixture
def driver(emulator, monkeypatch):
    pytest.importorskip(
        "cuda.bindings.nvrtc", reason="needs the [cuda] extra"
    )  # which needs the real driver module
    from tests.support.fake_driver import FakeDriver

    fake = FakeDriver(emulator)
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", fake)
    primary_context.cache_clear()
    yield fake
    assert not fake.contexts
    gc.collect()  # while what it made can still be released
    primary_context.cache_clear()


@pytest.fixture
def tensorrt(request, driver, monkeypatch):
    """Poses as standard TensorRT, or as the module that the test's parameter names."""
    pytest.importorskip(
        "tensorrt_rtx", reason="the stand-in is checked against the [trt-rtx] extra"
    )
    from tests.support.fake_tensorrt import fake_module

    name = getattr(request, "param", "tensorrt")
    fake = fake_module(name, driver)
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    monkeypatch.setitem(sys.modules, name, fake)
    shutil.rmtree(cache_root() / "tensorrt", ignore_errors=True)
    load_tensorrt.cache_clear()
    yield fake
    load_tensorrt.cache_clear()


@pytest.fixture
def unchecked(monkeypatch):
    """Skips the known answers, which take seconds on CPU threads, in tests of something else."""
    monkeypatch.setattr("engine.kinds.loading.check_golden", lambda *_: None)

    def only_pretrained(runner, graphs, name):
        return name in graphs.model.layout.graphs or check(runner, graphs, name)

    check = profile_check.check_profiles
    monkeypatch.setattr(profile_check, "check_profiles", only_pretrained)

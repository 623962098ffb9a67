"""The kernels for instruction sets that this machine may lack."""

import shutil
import subprocess
from functools import partial

import numpy as np
import pytest

from engine.devices.cpu import CpuDevice
from engine.kernels import abi
from engine.kernels.fused import Decoder, has_decoder
from tests.support import decoding, encoding, oracles, towers
from tests.support.native import CSRC, SERVER_SOURCES, ServedDevice, build


def check(device, tower_cases):
    """Against the oracles, and in int8 against this CPU's very bits."""
    for width in (1, 17, 515):
        oracles.check_attend(device, width, oracles.SPANS)
    for rules in oracles.RULES:
        for logits in (oracles.peaked, oracles.tied):
            oracles.check_search(device, rules, logits)
    decoding.exercise(device)
    features = towers.exercise(device, tower_cases)
    if has_decoder(own := abi.chosen_cpu_kernels()):
        np.testing.assert_equal(features, [towers.features_of(each, own) for each in tower_cases])
        np.testing.assert_equal(*map(encoding.exercise, (device, encoding.LocalDevice(own))))
        np.testing.assert_equal(
            list(decoding.some_steps(device, device.open_decoder, True)),
            list(decoding.some_steps(CpuDevice(), partial(Decoder, own), True)),
        )


@pytest.fixture(scope="module")
def arm_server(tmp_path_factory):
    compiler, qemu = shutil.which("aarch64-linux-gnu-g++"), shutil.which("qemu-aarch64")
    if not (compiler and qemu):
        pytest.skip("needs an aarch64 cross compiler and QEMU")
    server = tmp_path_factory.mktemp("arm") / "server"
    flags = ["-std=c++17", "-O2", "-static", "-pthread", "-ffp-contract=off", "-D_Float16=__fp16"]
    subprocess.run([compiler, *flags, f"-I{CSRC}", *SERVER_SOURCES, "-o", server], check=True)
    return lambda cpu: [qemu, "-cpu", cpu, server]


@pytest.mark.parametrize(("cpu", "kernels"), [("cortex-a72", "neon"), ("neoverse-n1", "neondot")])
def test_neon_under_qemu(arm_server, tower_cases, cpu, kernels):
    with ServedDevice(arm_server(cpu), kernels) as device:
        check(device, tower_cases)


def test_an_older_arm_is_not_offered_dot_products(arm_server):
    assert subprocess.run([*arm_server("cortex-a72"), "neondot", "1", "1"]).returncode == 2


@pytest.mark.skipif(
    "avxvnni" in abi.cpu_kernels() or "avx512vnni" not in abi.cpu_kernels(),
    reason="for a CPU that has the instruction only in AVX-512's encoding",
)
def test_avx_vnni_in_the_encoding_of_avx512(tower_cases, tmp_path):
    copy = shutil.copytree(CSRC, tmp_path / "csrc")
    for name, old, new in (
        ("int_dot.h", "%{vex%}", "%{evex%}"),
        ("dispatch.cc", "features & 1 << 4", "true"),
        ("dispatch.cc", "ec::kAvx512", "ec::kAvx2"),  # which saves compiling it
    ):
        text = (copy / "cpu" / name).read_text()
        assert old in text
        (copy / "cpu" / name).write_text(text.replace(old, new))
    sources = [
        copy / each.relative_to(CSRC) if each.name in ("dispatch.cc", "isa_avx2.cc") else each
        for each in SERVER_SOURCES
        if each.name != "isa_avx512.cc"
    ]
    with ServedDevice(build(tmp_path / "server", sources, "-O1"), "avxvnni") as device:
        check(device, tower_cases)

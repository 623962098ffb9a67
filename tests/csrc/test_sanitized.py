"""The CUDA kernels' source on CPU threads, and the CPU kernels, against float64, sanitized."""

import numpy as np
import pytest

from engine import EventcapError
from engine.kernels import abi
from engine.kernels.fused import has_decoder
from tests.support import decoding, encoding, oracles, towers
from tests.support.native import CSRC, SanitizerReport, ServedDevice, build_server
from tests.support.oracles import RULES, SPANS, Rules

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float16])
BARRIERS = [
    f"{path.name}:{number}"
    for path in sorted((CSRC / "cuda").glob("*.cuh"))
    for number, line in enumerate(path.read_text().splitlines(), 1)
    if "__syncthreads()" in line
]


@pytest.fixture(scope="module")
def thread_server(tmp_path_factory):
    return build_server(tmp_path_factory.mktemp("native") / "server", "thread")


@pytest.fixture(scope="module")
def address_server(tmp_path_factory):
    return build_server(tmp_path_factory.mktemp("native") / "server", "address,undefined")


@pytest.fixture(params=["thread_server", "address_server"])
def server(request):
    return request.getfixturevalue(request.param)


@DTYPES
@pytest.mark.parametrize(
    ("width", "multiprocessors", "workspace"),
    [
        (8, 1, 0),
        (512, 1, 0),
        (1032, 1, 0),  # wider than a block
        (136, 8, 1 << 16),  # split three ways
        (40, 132, 1 << 16),  # split sixteen ways, so many splits are empty
        (40, 132, 2 * 6 * 42),  # exactly the room for two
    ],
)
def test_cuda_attend(server, width, multiprocessors, workspace, dtype):
    with ServedDevice(server, "cuda", multiprocessors, workspace) as device:
        oracles.check_attend(device, width, SPANS, dtype)


@pytest.mark.parametrize("multiprocessors", [1, 4])
def test_cuda_attend_reads_only_its_spans_and_survives_huge_scores(address_server, multiprocessors):
    arrays = oracles.attend_inputs(16, [(3, 9), (12, 12)])
    arrays["keys"] *= 1e4
    arrays["weight"] *= 300
    for name in ("keys", "values"):
        arrays[name][:3] = arrays[name][9:] = np.nan
    with ServedDevice(address_server, "cuda", multiprocessors) as device:
        found = oracles.run_attend(device, arrays)
    np.testing.assert_allclose(found, oracles.attend_oracle(**arrays), 0, 2e-3, equal_nan=False)


def test_cuda_attend_refuses_a_width_that_it_cannot_load(address_server):
    with ServedDevice(address_server) as device, pytest.raises(EventcapError, match="attend"):
        oracles.check_attend(device, 12, SPANS)


@pytest.mark.parametrize(
    ("logits", "dtype", "carry_width"),
    [
        (oracles.peaked, np.float32, 5),
        (oracles.peaked, np.float16, 16),
        (oracles.tied, np.float32, 8),
    ],
)
@pytest.mark.parametrize("rules", RULES, ids=str)
def test_cuda_advance(server, rules, logits, dtype, carry_width):
    with ServedDevice(server) as device:
        oracles.check_search(device, rules, logits, 2, dtype, carry_width)


def exercise(server, **environment):
    rules = Rules(2, 2100, max_words=3, min_words=2, no_repeat=1)
    with ServedDevice(server, **environment) as device:
        oracles.check_attend(device, 512, SPANS)
        oracles.check_search(device, rules, oracles.peaked)


def test_the_exercise_passes_with_every_barrier(thread_server):
    assert len(BARRIERS) > 1
    exercise(thread_server, REMOVE_BARRIER="none.cuh:1")


@pytest.mark.parametrize("barrier", BARRIERS)
def test_it_fails_without_any_one_of_them(thread_server, barrier):
    """As a reported race or a wrong answer, whichever the order of the threads brings first."""
    with pytest.raises((SanitizerReport, AssertionError)):
        for _ in range(10):
            exercise(thread_server, REMOVE_BARRIER=barrier)


def test_an_overrun_is_noticed(address_server):
    arrays = oracles.attend_inputs(8, [(0, 4)])
    with (
        pytest.raises(SanitizerReport, match="heap-buffer-overflow"),
        ServedDevice(address_server) as device,
    ):
        oracles.run_attend(device, arrays | {"values": arrays["values"][:3]})


@pytest.mark.parametrize("kernels", abi.cpu_kernels())
def test_cpu_kernels_stay_inside_their_arrays(address_server, kernels):
    with ServedDevice(address_server, kernels) as device:
        for width in (1, 17, 64):
            oracles.check_attend(device, width, SPANS)
        for rules in RULES:
            oracles.check_search(device, rules, oracles.peaked)


@pytest.mark.parametrize(
    "kernels", [name for name, each in abi.cpu_kernels().items() if has_decoder(each)]
)
def test_the_fused_kernels_have_no_races_and_stay_in_bounds(server, kernels, tower_cases):
    with ServedDevice(server, kernels) as device:
        decoding.exercise(device)
        encoding.exercise(device)
        towers.exercise(device, tower_cases)

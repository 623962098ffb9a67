"""The reference round through the two public interfaces, Python's and the C API, on ONNX Runtime.

The C++ host is another process, so its time also includes sending it the features through a pipe.
"""

from functools import partial

import pytest

from benchmarks.harness import Contender, Schedule
from benchmarks.reference_round import PROPOSALS, fresh_features
from benchmarks.results import ROUND_TABLE, Workload
from engine import Captioner
from export.__main__ import main as export
from tests.support.events import assert_same_events
from tests.support.host import PROGRAMS, Host, compile_against, install

SEGMENTS = [proposal.span for proposal in PROPOSALS]


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    return compile_against(install(tmp_path_factory.mktemp("host")), PROGRAMS / "drive.cc", "-O2")


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_hosts(compare, drive, reference_model, precision, threads, tmp_path):
    folder = tmp_path / "portable"
    flags = ["--self-contained", "--precision", precision, "--output", str(folder)]
    assert export([str(reference_model.path), *flags]) == 0
    captioner, features = Captioner(folder, "ort", threads=threads), fresh_features()
    wanted = captioner.describe(features, SEGMENTS)
    assert [(each.start, each.end) for each in wanted] == SEGMENTS

    with Host(drive, folder, threads=threads) as host:
        hosts = {
            "Python": lambda given, _: captioner.describe(given, SEGMENTS),
            "C++": lambda given, _: host.features(given).describe(SEGMENTS),
        }
        compare(
            Workload(ROUND_TABLE, f"Public interfaces in {precision}", "video"),
            [Contender(name, partial(hosts.get, name), precision=precision) for name in hosts],
            Schedule(
                20,
                lambda *_: (fresh_features(), 1),
                lambda _, __, run: assert_same_events([run(features)], [wanted]),
                processes=False,
            ),
        )

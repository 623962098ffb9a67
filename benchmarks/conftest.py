import copy
import json
import os
import platform
import re
from dataclasses import replace
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pytest_benchmark.plugin import get_cpu_info

from benchmarks import backbones, camera_files, footage
from benchmarks.harness import run_comparison
from benchmarks.reference_model import SIZES, write_reference_model
from benchmarks.reference_round import PROPOSALS, engine_round, fresh_features
from benchmarks.results import FORMAT, MachineInfo, Results
from benchmarks.tables import with_targets
from engine import Captioner, EventcapError
from engine.base import records
from engine.base.options import Runtime
from engine.devices.cpu import CpuDevice
from engine.kinds.loading import open_kind
from engine.kinds.registry import DENSEVIDCAP, VSA, open_model
from engine.media.files.video import VideoReader
from training.recipes.ecsl.teacher_forcing import token_losses, unroll_video_gates
from training.recipes.starter.msrvtt import read_msrvtt
from training.recipes.starter.stitched import read_plan
from training.run.checkpoint import load_model_folder

_MEDIANS, _ROWS = pytest.StashKey[dict](), pytest.StashKey[list]()
_PACKAGES = ("eventcap", "onnxruntime", "torch", "transformers", "openvino", "av", "numpy")


def pytest_addoption(parser):
    add = parser.getgroup("eventcap").addoption
    add("--threads", type=int, help="for every contender (default: one a core)")
    add("--headline", action="store_true", help="only the work and contenders behind the targets")
    add("--data", type=Path, metavar="DIR", help="as for benchmarks.natural, or only its msrvtt")
    add("--vlogs", type=Path, metavar="DIR", help="as for benchmarks.truth, for the camera files")
    add(
        "--work", type=Path, default=Path("build/natural"), metavar="DIR", help="keeps what is made"
    )
    add("--features", type=Path, metavar="DIR", help="of stitched videos (default: WORK/stitched)")
    add("--quick", action="store_true", help="try every row on the least work; measures nothing")
    add("--contenders", default="", metavar="REGEX", help="run only those whose name matches")
    add("--reference-model", type=Path, metavar="DIR", help="from benchmarks.reference_model")
    for kind in (VSA, DENSEVIDCAP):
        meaning = f"a trained {kind} model, and a folder of its features"
        add(
            f"--{kind}",
            type=lambda text: text.split(",", 1),
            metavar="MODEL,FEATURES",
            help=meaning,
        )


def pytest_configure(config):
    config.option.benchmark_quiet |= config.getoption("--headline")  # our tables say it all


def pytest_collection_modifyitems(config, items):
    if config.getoption("--headline"):
        items[:] = [each for each in items if each.get_closest_marker("headline")]


def _machine_info(config):
    installed = {each.name.lower(): each.version for each in distributions()}
    versions = {name: installed[name] for name in _PACKAGES if name in installed}
    affinity = getattr(os, "sched_getaffinity", None)
    return MachineInfo(
        get_cpu_info().get("brand_raw", platform.machine()),
        CpuDevice().kernels,
        len(affinity(0)) if affinity else os.cpu_count(),
        Runtime(threads=config.getoption("--threads")).thread_count,
        config.getoption("--quick"),
        {"Python": platform.python_version()} | versions,
    )


def pytest_benchmark_update_machine_info(config, machine_info):
    machine_info["eventcap"] = json.loads(records.dumps(_machine_info(config), FORMAT))


@pytest.fixture(scope="session")
def threads(request):
    count = Runtime(threads=request.config.getoption("--threads")).thread_count
    torch.set_num_threads(count)
    return count


@pytest.fixture(scope="session")
def quick(request):
    return request.config.getoption("--quick")


@pytest.fixture(scope="session")
def headline(request):
    return request.config.getoption("--headline")


@pytest.fixture(scope="session")
def work(request):
    return request.config.getoption("--work").absolute()


@pytest.fixture(scope="session")
def reference_model(request, work):
    if not (folder := request.config.getoption("--reference-model")):
        folder = work / "reference-model"
        if not folder.exists():
            write_reference_model(folder)
    assert open_model(folder).manifest.sizes == SIZES, f"{folder} is not the reference model"
    return open_model(folder)


@pytest.fixture(scope="session")
def data(request):
    return request.config.getoption("--data") or pytest.skip("needs --data")


@pytest.fixture(scope="session")
def vlogs(request):
    return request.config.getoption("--vlogs") or pytest.skip("needs --vlogs")


@pytest.fixture
def phone_videos(vlogs, work, quick, tmp_path):
    def phone_videos(phone, count):
        paths = camera_files.phone_videos(vlogs, phone, 1 if quick else count, work)
        return [footage.write_start(each, 2, tmp_path) for each in paths] if quick else paths

    return phone_videos


@pytest.fixture(scope="session")
def msrvtt(data):
    return read_msrvtt(data / "msrvtt" if (data / "msrvtt").is_dir() else data)


@pytest.fixture(scope="session")
def plan(msrvtt):
    return read_plan(msrvtt.folder / "stitched" / "plan.json")


@pytest.fixture(scope="session")
def default_precision():
    return open_kind(None, Runtime("ort", "cpu")).precision


@pytest.fixture(scope="session")
def pictures():
    if not find_spec("skvideo"):
        pytest.skip("real footage needs the [demo] extra")
    return list(footage.demo_pictures())


@pytest.fixture(scope="session")
def short_video(pictures, threads, tmp_path_factory):
    """The input of the correctness checks. Captioning it here warms the caches for everyone."""
    path = footage.write_pictures(tmp_path_factory.mktemp("short") / "short.mp4", pictures[::5])
    try:
        Captioner(None, "ort", threads=threads).caption(path)
    except EventcapError as error:
        if "cannot download" not in str(error):
            raise
        pytest.skip(str(error))
    return path


@pytest.fixture(scope="session")
def golden(short_video, threads):
    """The short video's pictures, and the features that `transformers` gives them."""
    try:
        embed = backbones.transformers(threads, "fp32")
    except EventcapError as error:
        pytest.skip(str(error))
    with VideoReader(short_video, 1.0) as video:
        pictures = list(video)
    return SimpleNamespace(pictures=pictures, features=embed(pictures, 1))


@pytest.fixture(scope="session")
def demo_features(short_video, quick, threads):
    pipeline = open_kind(None, Runtime("ort", threads=threads))
    paths = [short_video] if quick else footage.demo_videos()
    return np.concatenate([pipeline.read(each).features for each in paths])


@pytest.fixture(scope="session")
def measured(request):
    """The rows of this run so far."""
    return request.config.stash.setdefault(_ROWS, [])


def _record(benchmark, row):
    # pytest-benchmark has no public way to take several results from one test.
    entry, label = copy.copy(benchmark), f"[{row.name}, batch {row.batch}]"
    entry.name, entry.fullname = benchmark.name + label, benchmark.fullname + label
    entry.group, entry.extra_info = row.workload.name, {"row": row.to_json()}
    stats = entry._make_stats(1)
    for timing in row.timings:
        stats.update(timing.seconds / timing.units)


@pytest.fixture
def compare(benchmark, request, quick, headline, measured):
    """Times a workload, and gives pytest-benchmark a row for each contender and batch."""

    def compare(workload, contenders, schedule):
        wanted = request.config.getoption("--contenders")
        contenders = [each for each in contenders if re.search(wanted, each.name)]
        contenders = [each for each in contenders if not (headline and each.extra)]
        if not contenders:
            pytest.skip("no contender matches --contenders")
        if quick:
            schedule = replace(schedule, rounds=1, repeats=1)
            contenders = [
                replace(each, batches={min(size, 2): 1 for size in each.batches})
                for each in contenders
            ]
        benchmark._mode = "compare"  # or it would warn that it was never used
        for row in run_comparison(workload, contenders, schedule):
            measured.append(row)
            _record(benchmark, row)

    return compare


@pytest.fixture(scope="session")
def check(reference_model, threads):
    features = fresh_features(np.random.default_rng(0))  # the same whichever tests have run
    model = load_model_folder(reference_model).model
    oracle = open_kind(reference_model, Runtime("reference", threads=threads)).model_runner
    wanted_words, wanted_scores = engine_round(oracle, features)

    @torch.inference_mode()
    def exact_scores(sentences):
        values = model.encode(
            torch.from_numpy(features)[None], torch.tensor([len(features)])
        ).values
        spans, rows = torch.tensor([each.span for each in PROPOSALS]), torch.arange(len(PROPOSALS))
        video_gates = unroll_video_gates(
            model.captioner, values, 0 * rows, spans, SIZES.max_words + 1
        )
        losses = token_losses(model.captioner, video_gates, torch.tensor(sentences), rows[:, None])
        return -losses[:, 0, :-1].sum(-1).numpy()

    def check(run, precision):
        words, scores = run(features)
        assert {len(each) for each in words} == {SIZES.max_words}
        np.testing.assert_allclose(
            scores, exact_scores(words), 1e-5 if precision == "fp32" else 0.01
        )
        if precision == "fp32":
            assert words == wanted_words
        # With random weights rounding soon changes a word, but the sentences must be as likely.
        assert exact_scores(words).mean() > 1.02 * wanted_scores.mean()

    return check


@pytest.fixture
def time_on_gpu(benchmark, request, threads):
    """For the GPU: times `run` on fresh input. In each group, the first is the baseline."""

    def time(group, name, run, make_input, rounds, target=None):
        benchmark.group, benchmark.extra_info["threads"] = group, threads
        benchmark.pedantic(run, setup=lambda: ((make_input(),), {}), rounds=rounds, warmup_rounds=2)
        if benchmark.stats:
            rows = request.config.stash.setdefault(_MEDIANS, {}).setdefault(group, [])
            rows.append((name, benchmark.stats["median"], target))

    return time


def pytest_terminal_summary(terminalreporter, config):
    if rows := config.stash.get(_ROWS, []):
        terminalreporter.section("eventcap")
        terminalreporter.line(with_targets(Results(_machine_info(config), tuple(rows))))
    for group, rows in config.stash.get(_MEDIANS, {}).items():
        baseline, slow, _ = rows[0]
        terminalreporter.section(f"{group}: medians, against {baseline}")
        for name, median, target in rows:
            speedup = slow / median
            verdict = (
                f"  target {target}x: {'met' if speedup >= target else 'MISSED'}" if target else ""
            )
            terminalreporter.line(f"{name:<26}{1000 * median:10.2f} ms {speedup:7.1f}x{verdict}")

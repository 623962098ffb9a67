"""The harness's fairness, and the report's arithmetic. The times here are made up."""

import json
from dataclasses import asdict, replace
from xml.etree import ElementTree

import pytest

from benchmarks import report, results
from benchmarks.harness import Contender, Schedule, run_comparison
from benchmarks.results import MachineInfo, Row, Timing, Workload

ROUND = Workload(results.ROUND_TABLE, results.ROUND, "video", "made up", gflop=10.0)
VIDEOS = Workload(results.VIDEO_TABLE, results.WEB, "second", varied=True)
NATURAL = Workload(results.VIDEO_TABLE, results.ALL_NATURAL, "second", varied=True)
PROFILE = dict(zip(results.STAGES, (8, 90, 2), strict=True))
PROFILE |= {results.DECODED: 30, results.DECODING: 0.04, results.GFLOP: 10}
SCALING = Workload(results.SCALING_TABLE, "Many videos", "call")
PEAK = Workload(results.PEAK_TABLE, "a product", "product", gflop=2.0)
MACHINE = MachineInfo("Some CPU", "avx2", 2, 2, False, {"torch": "9.9"})


def row(workload, name, *seconds, batch=1, **fields):
    timings = tuple(Timing(at, each * batch, batch) for at, each in enumerate(seconds))
    return Row(workload, name, timings, batch, **fields)


ROWS = [
    row(ROUND, results.BASELINE, 0.8, 1.6, 0.8, peer=True),
    row(ROUND, "OpenVINO", 0.2, 0.4, 0.2, peer=True),
    row(ROUND, "OpenVINO", 0.04, 0.08, 0.04, peer=True, batch=4),
    row(ROUND, "eventcap, fp32", 0.1, 0.2, 0.1, megabytes=1234.0),
    row(ROUND, "eventcap, fp32", 0.08, 0.16, 0.08, batch=4),
    row(VIDEOS, results.TRANSFORMERS, 1.0, 1.0, 1.0, peer=True),
    row(VIDEOS, results.CAREFUL[0], 0.8, 0.8, 0.8, peer=True, precision="int8"),
    row(VIDEOS, results.CAREFUL[1], 0.2, 0.2, 0.2, peer=True, precision="int8"),
    row(VIDEOS, "eventcap, default", 0.1, 0.1, 1.0, default=True, quality={"CIDEr": 51.26}),
    row(NATURAL, results.TRANSFORMERS, 1.2, peer=True),
    row(NATURAL, results.EVERY_FRAME, 0.2, precision="int8", quality={"F1": 30, "mIoU": 30}),
    row(NATURAL, results.DEFAULT, 0.1, default=True, quality={"F1": 28, "mIoU": 30.5} | PROFILE),
    row(SCALING, "1 video", 0.1),
    row(SCALING, "10 videos", 1.2),
    row(PEAK, "ONNX Runtime", 0.02, 0.01, 0.04),
]


def stored(rows=ROWS, machine=MACHINE, version=results.FORMAT):
    return json.dumps(
        {
            "machine_info": {"eventcap": {"format": version, **asdict(machine)}},
            "benchmarks": [{"extra_info": {"row": each.to_json()}} for each in rows],
        }
    )


@pytest.fixture
def run(tmp_path, capsys):
    def run(text, *flags):
        (tmp_path / "run.json").write_text(text)
        status = report.main([str(each) for each in (tmp_path / "run.json", *flags)])
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "wanted",
    [
        "Some CPU, avx2 kernels. Cores: 2. Threads: 2. torch 9.9.",
        "in fp32, against batched PyTorch | at least 7x | 8.00x | met |",
        "fastest of 2 peers in fp32 | at least 1x | 2.00x | met |",
        "2 peers in fp32, each at its best batch | at least 1x | 0.500x | **missed** |",
        "in int8, against batched PyTorch | at least 14x |  | not measured |",
        # By the totals: the two easy videos of three would make the median 10.
        "extracting features | at least 4x | 2.50x | **missed** |",
        "Web 1080p, against the faster careful peer | at least 1x | 0.500x | **missed** |",
        "F1 lost on natural videos, against every frame | at most 1 | 2.00 | **missed** |",
        "mIoU lost on natural videos, against every frame | at most 1 | -0.500 | met |",
        "Likeness lost on natural videos, against every frame | at most 1 |  | not measured |",
        # 10 GFLOP at 200 a second, and 40 ms of decoding on two threads.
        "| eventcap, default | 8.0 | 90.0 | 2.0 | 30.0 | 10.0 | 70.0 ms | 70% |",
        "Time for 10 videos, against 1 video | at most 11x | 12.0x | **missed** |",
        "| eventcap, fp32 | 100 ms | 190 ms | 3 | 8.00 | 4 of 1, 4 | 80.0 ms | 10.0 | 1,234 |",
        "| OpenVINO | 200 ms | 380 ms | 3 | 4.00 | 4 of 1, 4 | 40.0 ms | 20.0 |",
        "| 2.50 |  |  | 51.3 |",
        "The floor for its 10.0 GFLOP is 50.0 ms in fp32 (62% of eventcap's best median)",
        "| a product | ONNX Runtime | 200 | 100 |",
    ],
)
def test_the_tables_follow_from_the_timings(run, wanted):
    assert wanted in run(stored())[1]


def test_a_cpu_with_vnni_has_higher_targets(run):
    assert "at least 9x | 2.50x" in run(stored(machine=replace(MACHINE, kernels="avxvnni")))[1]


def test_a_row_keeps_its_stored_keys():
    assert {"contest", "turns"} <= ROWS[0].to_json().keys()


def test_a_quick_run_says_so(run):
    assert "quick" not in run(stored())[1]
    assert "figures mean nothing" in run(stored(machine=replace(MACHINE, quick=True)))[1]


def test_only_the_marked_part_of_a_page_changes(run, tmp_path):
    pytest.importorskip("matplotlib")
    page = tmp_path / "speed.md"
    page.write_text(f"# Speed\n{report.BEGIN}\nstale\n{report.END}\nWhy\n")
    assert run(stored(), "--page", page)[:2] == (0, "")
    once = page.read_text("utf-8")
    assert once.startswith(f"# Speed\n{report.BEGIN}") and once.endswith(f"{report.END}\nWhy\n")
    assert "stale" not in once and "Target" not in once and "(speed.svg)" in once
    assert {"OpenVINO", "40.0 ms"} <= set(
        ElementTree.parse(tmp_path / "speed.svg").getroot().itertext()
    )
    run(stored(), "--page", page)
    assert page.read_text("utf-8") == once


def test_a_page_without_marks_is_left_alone(run, tmp_path):
    (page := tmp_path / "notes.md").write_text("mine")
    status, _, err = run(stored(), "--page", page)
    assert (status, page.read_text()) == (2, "mine") and report.BEGIN in err


@pytest.mark.parametrize(
    "text",
    ["", "[]", '{"benchmarks": []}', stored([]), stored(version=99), stored().replace("1.6", "-1")],
    ids=["empty", "a list", "another project's", "no rows", "newer", "negative"],
)
def test_other_files_are_refused_in_one_line(run, text):
    status, out, err = run(text)
    assert (status, out, err.count("\n")) == (2, "", 1) and "run.json" in err


def comparison(check):
    calls = []

    def contender(name, batches):
        return Contender(name, lambda: lambda given, n: calls.append(f"{name}{n} {given}"), batches)

    contenders = [contender("a", {1: 1}), contender("b", {1: 1, 4: 2})]
    schedule = Schedule(3, lambda round_, batch: (round_, batch), check, processes=False)
    return calls, lambda: run_comparison(ROUND, contenders, schedule)


def test_contenders_are_all_checked_and_then_take_turns():
    calls, compare = comparison(lambda _, __, run: run("check"))
    rows = compare()
    assert ", ".join(calls) == (
        "a1 check, b1 check, b4 check, a1 0, b1 0, b4 0, b1 1, a1 1, a1 2, b1 2, b4 2"
    )
    assert [(each.round, each.units) for each in rows[2].timings] == [(0, 4), (2, 4)]


def test_a_contender_on_short_inputs_is_compared_by_the_unit_and_parts_are_scored_apart():
    contenders = [Contender(e, lambda: lambda given, _: given, short_inputs=e == "a") for e in "ab"]
    schedule = Schedule(
        3,
        lambda round_, _: (round_ + 1, 100),
        lambda *_: None,
        lambda _, outputs: {"F1": sum(outputs.values())},
        processes=False,
        short_inputs=lambda *_: (0, 5),
        parts={VIDEOS: range(1, 3)},
    )
    assert [
        (row.workload, row.name, [timing.units for timing in row.timings], row.quality["F1"])
        for row in run_comparison(NATURAL, contenders, schedule)
    ] == [
        (VIDEOS, "a", [5, 5], 0),
        (VIDEOS, "b", [100, 100], 5),
        (NATURAL, "a", [5, 5, 5], 0),
        (NATURAL, "b", [100, 100, 100], 6),
    ]


def test_nothing_is_timed_after_a_wrong_answer():
    def check(contender, _, __):
        assert contender.name == "a"

    calls, compare = comparison(check)
    with pytest.raises(AssertionError, match="while checking b at batch 1"):
        compare()
    assert not calls

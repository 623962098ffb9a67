"""The installed library gives what Python's `ort` engine does.

This is one file because files are shared out among processes, and each would build the library.
"""

import json
import re
import subprocess

import numpy as np
import pytest

from engine import Captioner, SearchOptions, __version__
from engine.cli.demo import demo_videos
from engine.model.folder import STARTER
from export.__main__ import main as export
from tests.support import media, planted
from tests.support.cameras import room
from tests.support.films import film, flicker
from tests.support.host import (
    ROOT,
    Host,
    build_on_stand_ins,
    compile_against,
    printed,
    reel,
    run,
    same,
)
from tests.support.players import write_clock
from tests.support.reading import SENTENCES, footage
from tests.support.streams import visitor_of

VIDEOS = [video.features for video in planted.videos(5, seed=11)]
VIDEOS += [VIDEOS[0][:1], np.concatenate(VIDEOS)]  # one frame, and more than the model takes
OPTIONS = [
    SearchOptions(),
    SearchOptions(rounds=0, top_k=2),
    SearchOptions(rounds=3, beam=2, change_points=False),
    SearchOptions(search="paper"),
    SearchOptions(search="paper", rounds=2, beam=16, top_k=3),
    SearchOptions(search="paper", no_overlaps=True, min_confidence=0.5),
    SearchOptions(windows=False),
    SearchOptions(event_length=4),
    SearchOptions(event_length=9, windows=False),
]


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_features_give_the_same_events(drive, portable, precision):
    python = Captioner(portable[precision], "ort")
    assert precision in repr(python)
    segments = [(0.1, 0.2), (5, 1e9), *((at / 4, 20 + at / 9) for at in range(70))]
    with Host(drive, portable[precision]) as host:
        for video in VIDEOS:
            host.features(video, 33.3)
            for options in OPTIONS:
                same(host.caption(options), python.caption(video, duration=33.3, options=options))
            same(host.describe(segments), python.describe(video, segments, 33.3))
            same(
                host.locate("The DOG, é!", 3),
                python.locate(video, "The DOG, é!", duration=33.3, top_k=3),
            )


@pytest.mark.parametrize("duration_less_frames", [0.3, 500])
def test_long_videos_give_the_same_events_as_they_are_found(drive, model, duration_less_frames):
    video = np.concatenate([film([9, 150, 12, 30, 7, 20]).features, flicker(200), VIDEOS[1]])
    python, duration = Captioner(model, "ort"), len(video) + duration_less_frames
    middle = float(np.median([each.confidence for each in python.caption(video)]))
    with Host(drive, model) as host:
        host.features(video, duration)
        for options in (
            SearchOptions(),
            SearchOptions(no_overlaps=True, min_confidence=middle - 1e-4),
            SearchOptions(top_k=4),
            SearchOptions(overlaps=True),
            SearchOptions(event_length=100),
        ):
            same(host.caption(options), python.caption(video, duration=duration, options=options))
            same(host.heard, list(python.stream(video, duration=duration, options=options)))
        for windows in (True, False):
            same(
                host.locate("a dog", 3, windows),
                python.locate(video, "a dog", duration=duration, top_k=3, windows=windows),
            )


def test_any_words_are_found_as_in_python(drive, reading):
    python = Captioner(reading, "ort")
    video = footage(python, (90, None), (40, 2, 0.1), (200, None), (9, 0, 0.12), (30, 2, 0.08))
    with Host(drive, reading) as host:
        host.features(video)
        for sentence in ("A Dog  chases, the ball!", "FORKLIFT", "É ball " * 40):
            for windows in (True, False):
                wanted = python.locate(video, sentence, top_k=3, windows=windows)
                same(host.locate(sentence, 3, windows), wanted)


def test_each_effort_samples_as_in_python(drive, portable, tmp_path):
    random = np.random.default_rng(0)
    scenes = random.integers(10, 240, (3, 3, 4, 3), np.uint8).repeat(16, 1).repeat(16, 2)
    order = [0, 0, 1, 0, 2, *[1] * 40, 2, 0]
    pictures = [scenes[scene] + np.uint8(at % 3) for at, scene in enumerate(order)]
    pictures += media.moving_frames(20, (48, 64))
    video = media.write_video(tmp_path / "a.mkv", pictures, codec="ffv1")
    segments, found = [(at, at + 1) for at in range(len(pictures))], []
    for effort in ("quick", "careful", "full"):
        python = Captioner(portable["fp32"], "ort", effort=effort)
        with Host(drive, portable["fp32"], effort=effort) as host:
            host.frames(video).describe(segments)  # which must leave the video as it was
            found.append(host.describe(segments))
        same(found[-1], python.describe(video, segments))
    assert max(abs(a.confidence - b.confidence) for a, b in zip(*found[1:], strict=True)) > 1e-4


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize(
    "times", [[40], list(range(0, 7300, 100)), [7000, 7100, 12100, 12200, 19000]]
)
def test_frames_give_the_same_events(drive, portable, tmp_path, times, precision):
    pictures = list(
        np.random.default_rng(0)
        .integers(0, 255, (len(times), 3, 4, 3), np.uint8)
        .repeat(16, 1)
        .repeat(16, 2)
    )
    video = media.write_video(tmp_path / "a.mkv", pictures, rate=10, times=times)
    options = SearchOptions(search="paper", rounds=0)  # every fixed proposal, so every frame counts
    with Host(drive, portable[precision]) as host:
        found, wanted = (
            host.frames(video).caption(options),
            Captioner(portable[precision], "ort").caption(video, options=options),
        )
    assert [each.sentence for each in found] == [each.sentence for each in wanted]
    np.testing.assert_allclose(
        *([(e.start, e.end, e.confidence) for e in each] for each in (found, wanted)), atol=1e-6
    )


def test_a_session_closes_the_same_events_at_the_same_moments(drive, portable):
    python = Captioner(portable["fp32"], "ort")
    rows, frames = film([9, 90, 12, 15]).features, media.scene_frames([50, 40, 30])
    with Host(drive, portable["fp32"]) as host:
        session, parts = python.session(), np.split(rows, [*range(1, 60), *range(100, 126)])
        host.session()
        calls = [(host.add_features(each), session.add_features(each)) for each in parts]
        calls.append((host.finish(), session.finish()))
        session = python.session(fps=2)
        host.session()
        for count, frame in enumerate(frames):
            time = 7 + count / 2 + 40 * (count > 99)
            calls.append((host.add(frame, time, 0.5), session.add(frame, time)))
        calls.append((host.finish(), session.finish()))
    assert sum(bool(wanted) for _, wanted in calls) > 3
    for found, wanted in calls:
        if found or wanted:
            same(found, wanted)


REEL = [93, 4, 121, 12, 140, 55]  # the second is too brief for a row


@pytest.mark.parametrize("options", [SearchOptions(), SearchOptions(shots=True)])
def test_cuts_give_the_same_events_and_hits(drive, reading, tmp_path, options):
    python, frames = Captioner(reading, "ort"), reel(REEL)
    video = media.write_video(tmp_path / "a.mkv", frames, 10, "ffv1", stream={"pix_fmt": "bgr0"})
    with Host(drive, reading) as host:
        same(host.frames(video).caption(options), events := python.caption(video, options=options))
        for sentence in SENTENCES:
            same(host.locate(sentence, 3), python.locate(video, sentence, top_k=3))
        host.session(options)
        session, live = python.session(fps=10, options=options), []
        for at, frame in enumerate(frames):
            if (found := host.add(frame, at / 10, 0.1)) + (wanted := session.add(frame)):
                same(found, wanted)
                live += wanted
        same(host.finish(), last := session.finish())
    cuts = (np.cumsum([0, *REEL[:-1]]) / 10).tolist()
    for starts in ([round(each.start, 3) for each in own] for own in (events, live + last)):
        assert starts == cuts or not options.shots


def test_a_fixed_camera_gives_the_same_stays(drive, reading, tmp_path):
    python, visits = Captioner(reading, "ort"), [(5, 14), (16, 27)]
    frames = list(room(32, visits).astype(np.uint8))
    video = media.write_video(tmp_path / "a.mkv", frames, 1, "ffv1", stream={"pix_fmt": "bgr0"})
    with Host(drive, reading) as host:
        same(host.frames(video).caption(SearchOptions()), events := python.caption(video))
        host.session()
        session = python.session(fps=1)
        found = [each for at, frame in enumerate(frames) for each in host.add(frame, at, 1)]
        live = [each for frame in frames for each in session.add(frame)] + session.finish()
        same(found + host.finish(), live)
    for own in (events, live):
        assert [(each.start, each.end) for each in own] == visits


def test_a_session_raises_the_same_alerts_at_the_same_moments(drive, reading):
    python = Captioner(reading, "ort")
    empty, visitor, threshold = visitor_of(python)
    rows = footage(python, (5, None), (9, 0), (6, 2), (4, None), (3, 0))
    frames = [empty] * 33 + [visitor] * 48 + [empty] * 55 + [visitor] * 6  # the last has no row
    with Host(drive, reading) as host:
        host.alert_session(visitor, *SENTENCES)
        session = python.alert_session(visitor, *SENTENCES)
        calls = [(host.add_features(each), session.add_features(each)) for each in rows[:, None]]
        calls.append((host.finish(), session.finish()))
        host.alert_session(visitor, min_confidence=threshold)
        session = python.alert_session(visitor, fps=10, min_confidence=threshold, thumbnails=True)
        calls += [
            (host.add(each, at / 10, 0.1), session.add(each)) for at, each in enumerate(frames)
        ]
        calls.append((host.finish(), session.finish()))
    alerts = [pair for found, wanted in calls for pair in zip(found, wanted, strict=True)]
    assert [round(each.start, 3) for _, each in alerts[-4:]] == [3.3, 3.3, 13.6, 13.6]
    assert len(alerts) >= 10
    for found, wanted in alerts:
        same([found], [wanted])
        assert [None, "begin", "end"][found.alert] == wanted.state
        assert ["the picture", *SENTENCES][found.query] == wanted.sentence
        assert found.wall_end == pytest.approx(wanted.wall_end.timestamp(), abs=60)
        assert found.thumbnail == ((0, 0) if wanted.thumbnail is None else (48, visitor.sum()))


def test_the_starter_model_on_real_footage(starter, drive, example, eventcap, tmp_path):
    video = demo_videos()[0]
    eventcap("features", video, "--output", tmp_path, "--engine", "ort", "--effort", "quick")
    wanted = Captioner(engine="ort").caption(tmp_path / "bikes.npy")
    assert run(example, STARTER, tmp_path / "bikes.npy") == printed(wanted)
    with Host(drive, starter) as host:
        same(host.frames(video).caption(SearchOptions()), wanted)


def test_the_video_example_gives_pythons_events_and_hits_for_the_demo(starter, video_example):
    """At the default effort, since this video is small enough that Python takes no cheaper frame.

    For a larger one, only `careful` and `full` embed the same frames in both.
    """
    video, python, sentence = demo_videos()[0], Captioner(starter, "ort"), "a cyclist in traffic"
    events, hits = python.caption(video), python.locate(video, sentence, top_k=3)
    assert events and hits
    assert run(video_example, starter, video, sentence) == f"{printed(events)}\n{printed(hits)}"


def test_the_video_example_keeps_a_players_clock(video_example, reading, tmp_path):
    """The picture begins 4 s after the sound, and the name looks like a flag and a URL."""
    video = write_clock(tmp_path / "late.mp4", range(4, 20), sound=20).rename(
        tmp_path / "-a: é.mp4"
    )
    python = Captioner(reading, "ort", effort="full")
    wanted = [python.caption(video), *(python.locate(video, each, top_k=3) for each in SENTENCES)]
    assert wanted[0][0].start == pytest.approx(4, abs=0.1)
    found = run(video_example, "--effort=full", "--", reading, video.name, *SENTENCES, cwd=tmp_path)
    assert found == "\n".join(map(printed, wanted))


def test_the_video_example_fails_in_one_line(video_example, reading, model, tmp_path):
    whole = write_clock(tmp_path / "whole.mp4", range(20), movflags="faststart")
    (cut := tmp_path / "cut.mp4").write_bytes(whole.read_bytes()[:-700])
    for arguments, cause, prints in (
        ([reading, tmp_path / "gone.mp4"], "gone.mp4: cannot open it (No such file", False),
        ([reading, cut], "cut.mp4: damaged at", True),
        ([tmp_path, whole], "manifest.json", False),
        ([model, whole], "backbone", False),
        (["--effort", "some", reading, whole], "effort", False),
        (["--engine", "other", reading, whole], "engine", False),
        ([reading, whole, "--top-k"], "usage", False),
    ):
        done = subprocess.run([video_example, *arguments], capture_output=True, text=True)
        assert (done.returncode, done.stderr.count("\n"), bool(done.stdout)) == (2, 1, prints)
        assert cause in done.stderr


def test_the_example_prints_events_and_refuses_in_one_line(example, model, features_file):
    sentences = re.findall(r"\d  (\D+)  \(", run(example, model, features_file))
    assert sentences == [each.sentence for each in Captioner(model, "ort").caption(features_file)]
    np.save(features_file, np.ones((3, 5), np.float32))
    done = subprocess.run([example, model, features_file], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (
        2,
        "caption: features are 5 wide, and the model takes 24\n",
    )


def test_a_folder_may_state_its_terms(example, model, model_copy, features_file):
    manifest = json.loads((model / "manifest.json").read_text()) | {"terms": "Research only"}
    (model_copy / "manifest.json").write_text(json.dumps(manifest))
    assert run(example, model_copy, features_file) == run(example, model, features_file) != ""


def test_only_the_api_is_exported(prefix):
    exported = run(
        "nm", "-D", "--defined-only", "--format=just-symbols", prefix / "lib" / "libeventcap.so"
    ).split()
    declared = re.findall(
        r"EVENTCAP_API [^(]*?(eventcap_\w+)\(", (prefix / "include" / "eventcap.h").read_text()
    )
    assert sorted(exported) == sorted(declared)


def test_the_header_is_plain_c(prefix, tmp_path):
    (tmp_path / "version.c").write_text(
        "#include <eventcap.h>\n#include <stdio.h>\nint main(void) { puts(eventcap_version()); }\n"
    )
    assert run(compile_against(prefix, tmp_path / "version.c", "-pedantic")) == f"{__version__}\n"


def test_pkg_config_has_the_packages_version(prefix):
    file = prefix / "lib" / "pkgconfig" / "eventcap.pc"
    assert run("pkg-config", "--modversion", file) == f"{__version__}\n"


def test_the_cuda_executor_on_a_stand_in(prefix, model, capfd, monkeypatch):
    """It gives Python's events with three waits a window, even when capture fails."""
    program = build_on_stand_ins(prefix)
    python, segments = Captioner(model, "ort"), [(at % 7, 7 + at // 7) for at in range(70)]
    for options in (SearchOptions(), SearchOptions(search="paper")):
        with Host(program, model) as host:
            same(
                host.features(VIDEOS[0]).caption(options),
                python.caption(VIDEOS[0], options=options),
            )
        waits, replays = re.fullmatch(
            r"1 isab, (\d+) waits, (\d+) replays\n", capfd.readouterr().err
        ).groups()
        assert int(waits) <= 3 and int(replays)
    monkeypatch.setenv("REFUSE_CAPTURE", "1")
    with Host(program, model) as host:
        same(host.features(VIDEOS[0]).describe(segments), python.describe(VIDEOS[0], segments))
    said = capfd.readouterr().err
    assert said.count("running without CUDA graphs") == 1 and "1 waits, 0 replays" in said


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_the_evidence_head_and_fp16_weights_give_the_same_events(
    drive, evidence_model, tmp_path, precision
):
    folder = tmp_path / "model"
    flags = ["--self-contained", "--precision", precision, "--output", str(folder)]
    assert export([str(evidence_model), *flags]) == 0
    with Host(drive, folder) as host:
        for video in VIDEOS[:3]:
            same(host.features(video).caption(OPTIONS[0]), Captioner(folder, "ort").caption(video))


def test_a_new_export_of_an_older_folder_opens(drive, tmp_path):
    """Its manifest has sizes that its weights' header lacks."""
    samples, folder = ROOT / "tests" / "formats", tmp_path / "model"
    assert export([str(samples / "model-4"), "--output", str(folder)]) == 0
    with Host(drive, folder) as host:
        found = host.features(VIDEOS[0]).caption(OPTIONS[0])
    same(found, Captioner(samples / "model-4", "ort").caption(VIDEOS[0]))

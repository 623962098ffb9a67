"""Many videos in one command."""

import errno
import io
import json
import os
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from engine.extraction.extractor import Extractor
from engine.extraction.index import read_index
from engine.jobs import journal
from tests.support import jobs, media, planted

SAMPLES = Path(__file__).parents[2] / "formats"


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(eventcap, model):
    return lambda *more: eventcap("run", "--model", model, "--threads", 1, *more)


@pytest.fixture
def decoded(monkeypatch):
    """The names of the videos that go through the backbone."""
    names, stream = [], Extractor.stream

    def noted(self, path, *more, **named):
        names.append(path.name)
        return stream(self, path, *more, **named)

    monkeypatch.setattr(Extractor, "stream", noted)
    return names


def results(done):
    return json.loads(done.out)["results"]


def sentences(done):
    return {key: [each["sentence"] for each in own] for key, own in results(done).items()}


def save(*names):
    made = planted.videos(len(names), seed=5)
    for name, video in zip(names, made, strict=True):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        with open(name, "wb") as file:
            np.save(file, video.features)
    return [each.sentences for each in made]


def test_a_folder_is_walked_in_order_and_each_file_is_done_once(run):
    wanted = save("lib/b.npy", "lib/a.NPY", "lib/deep/c.npy", "lib/._a.npy", "lib/.trash/d.npy")
    Path("lib/notes.txt").write_text("not a video")
    Path("lib/deep/loop").symlink_to("..")
    done = run("lib", "./lib/b.npy", "lib/**/c.npy", "--format", "json")
    assert done.status == 0
    assert list(sentences(done).items()) == [("a", wanted[1]), ("b", wanted[0]), ("c", wanted[2])]


def test_a_glob_is_expanded_unless_a_file_has_that_name(run):
    save("lib/a1.npy", "lib/a[1].npy", "lib/x/a2.npy")
    Path("lib/a1.srt").write_text("subtitles")
    assert list(results(run("lib/a[1].npy", "--format", "json"))) == ["a[1]"]
    assert list(results(run("lib/**/a?.npy", "--format", "json"))) == ["a1", "a2"]
    everything = run("lib/*", "--format", "json")
    assert (everything.status, len(results(everything))) == (0, 3)


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_list_reads_the_same_however_it_was_saved(run, start, end):
    save("lib/vidéo 1.npy", "lib/b.npy", "here.npy", "lib/#1.npy", "lib/x/g.npy")
    lines = ["vidéo 1.npy", "", "# a comment", ' "b.npy" ', "here.npy", "#1.npy", "x/*.npy"]
    Path("lib/list.txt").write_bytes((start + end.join(lines)).encode())
    done = run("--list", "lib/list.txt", "--format", "json")
    assert (done.status, list(results(done))) == (0, ["vidéo 1", "b", "here", "#1", "g"])


def test_a_list_may_come_from_stdin(run, monkeypatch):
    save("a.npy", "b.npy")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"b.npy\na.npy\n")))
    assert list(results(run("--list", "-", "--format", "json"))) == ["b", "a"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [(b"\n", "empty"), (b"PK\3\4\0\0\x08\0\x81\x8d", "UTF-8"), (b"\na.npy", "line 2")],
)
def test_an_unclear_list_gets_one_line(eventcap, model, text, cause):
    save("a.npy", "lib/a.npy")
    Path("lib/list.txt").write_bytes(text)
    assert cause in eventcap.refused("run", "--list", "lib/list.txt", "--model", model)


def test_bad_inputs_are_reported_and_the_rest_go_on(run):
    save("lib/a.npy", "lib/c.npy")
    Path("lib/b.npy").write_text("damaged")
    Path("bad.h5").write_text("damaged")
    done = run("lib", "none/*.mp4", "bad.h5", "--format", "srt", "--output", "out")
    assert done.status == 2
    assert all(each in done.err for each in ("lib/b.npy", "none/*.mp4", "bad.h5", "1 of 3 failed"))
    assert sorted(jobs.contents(Path("out"))) == ["a.srt", "c.srt"]


def test_namesakes_and_odd_names_keep_results_of_their_own(run):
    odd = ["-dash.npy", "a: b.npy", "日本語.npy", "new\nline.npy", os.fsdecode(b"caf\xe9.npy")]
    names = ["a/x.npy", "b/x.npy", "a/X.npy", "a/x.NPY", *odd]
    wanted = save(*names)
    keys = ["a/x.npy", "b/x.npy", "X", "a/x.NPY", *(name[:-4] for name in odd)]
    assert sentences(run("--format", "json", "--", *names)) == dict(zip(keys, wanted, strict=True))
    assert run("--format", "jsonl", "--output", "out/", "--", *names).status == 0
    files = jobs.contents(Path("out"))
    assert len({name.casefold() for name in files}) == len(names)
    assert {json.loads(text.splitlines()[0])["video"] for text in files.values()} == set(keys)


def test_an_output_folder_mirrors_the_library_and_spares_other_files(run):
    save("lib/x.npy", "lib/a/x.npy", "lib/a/y.npy")
    Path("lib/a/y.srt").write_text("the dialogue")
    command = ["lib", "--format", "srt", "--output", "lib"]
    assert "--overwrite" in run(*command).err
    assert Path("lib/a/y.srt").read_text() == "the dialogue"
    assert "-->" in Path("lib/x.srt").read_text() and "-->" in Path("lib/a/x.srt").read_text()
    Path("lib/x.srt").write_text("corrected")
    assert run(*command, "--top-k", 1).status == 2
    assert Path("lib/x.srt").read_text() == "corrected"
    assert Path("lib/a/x.srt").read_text().count("-->") == 1
    assert run(*command, "--overwrite").status == 0
    assert "-->" in Path("lib/a/y.srt").read_text()


def test_a_subfolder_that_cannot_be_written_stops_no_others(run):
    save("lib/a/x.npy", "lib/b/y.npy")
    Path("out").mkdir()
    Path("out/a").write_text("in the way")
    done = run("lib", "--format", "srt", "--output", "out")
    assert done.status == 2 and "out/a/x.srt" in done.err and Path("out/b/y.srt").exists()


def test_a_store_gives_a_result_for_each_video(run, tmp_path):
    made = dict(zip(["v_a", "v_b", ".."], planted.videos(3, seed=5), strict=True))
    with h5py.File("c3d.hdf5", "w") as store:
        for video, own in made.items():
            store[f"{video}/c3d_features"] = own.features
    Path("val.json").write_text(json.dumps({"a": {"duration": 500, "sentences": ["a dog"]}}))
    every = run("c3d.hdf5", "--durations", "val.json", "--format", "json")
    assert sentences(every) == {video: own.sentences for video, own in made.items()}
    assert results(every)["v_a"][-1]["timestamp"][1] == 500
    only = run("c3d.hdf5", "--annotations", "val.json", "--format", "json")
    assert results(only) == {"a": results(every)["v_a"]}
    assert run("c3d.hdf5", "--format", "vtt", "--output", "out").status == 0
    assert len(list(Path("out").glob("*.vtt"))) == 3

    Path("val.json").write_text(json.dumps({"a": ["a dog"], "lost": ["a cat"]}))
    missing = run("c3d.hdf5", "--annotations", "val.json")
    assert (
        missing.status == 2 and "'lost'" in missing.err and made["v_a"].sentences[0] in missing.out
    )


def test_two_streams_are_one_video(eventcap, model_copy):
    manifest = json.loads((model_copy / "manifest.json").read_text())
    (model_copy / "manifest.json").write_text(json.dumps(manifest | {"streams": "concatenate"}))
    (video,) = planted.videos(1, seed=5)
    os.mkdir("i3d")
    for stream, half in zip(("rgb", "flow"), np.hsplit(video.features, 2), strict=True):
        np.save(f"i3d/v_a_{stream}.npy", half)
    done = eventcap("run", "i3d", "--model", model_copy, "--format", "json")
    assert sentences(done) == {"v_a": video.sentences}


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_result_does_not_depend_on_its_neighbours(run, precision):
    jobs.write_features(Path("lib"), 5)
    np.save("lib/long.npy", np.concatenate([each.features for each in planted.videos(6, seed=9)]))
    np.save("lib/short.npy", planted.videos(1, seed=9)[0].features[:1])
    flags = ["--format", "jsonl", "--device", "cpu", "--precision", precision]
    alone = [run(each, *flags).out for each in sorted(Path("lib").iterdir())]
    assert all(alone) and run("lib", *flags).out == "".join(alone)


@pytest.mark.parametrize(
    ("signal", "status", "output"),
    [("SIGKILL", -9, "out/"), ("SIGINT", 130, "out/all.json"), ("SIGKILL", -9, None)],
)
def test_a_stopped_job_carries_on_to_the_same_results(
    eventcap, video_model, decoded, tmp_path, signal, status, output
):
    command = ["run", jobs.write_videos(tmp_path / "lib", 4), *video_model, "--format", "json"]
    command += ["--threads=1"]  # so that one video is read at a time
    command += ["--output", output] if output else []
    unbroken = eventcap(*command).out, jobs.contents(Path("out"))
    assert any(unbroken)
    shutil.rmtree("out", ignore_errors=True)

    stopped = jobs.Watched(tmp_path / "hooks", {"video2.mp4": [signal, 1]}).run(*command)
    assert stopped.returncode == status and "Traceback" not in stopped.stderr
    assert ("2 of 4 done" in stopped.stderr) == (signal == "SIGINT")
    assert len(jobs.contents(Path("out"))) == (2 if output == "out/" else 0)
    decoded.clear()
    assert (eventcap(*command).out, jobs.contents(Path("out"))) == unbroken
    assert decoded == ["video2.mp4", "video3.mp4"]


@pytest.mark.parametrize("room", range(3, 6))  # a video takes three files; each gets to fail
def test_a_full_disk_loses_nothing(run, monkeypatch, room):
    jobs.write_features(Path("lib"), 3)
    run("lib", "--format", "srt", "--output", "whole")
    writes = iter(range(room))

    def sync(file):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as full:
        full.setattr(os, "fsync", sync)
        stopped = run("lib", "--format", "srt", "--output", "out")
    assert stopped.status == 2 and "No space" in stopped.err
    assert list(jobs.contents(Path("out"))) == ["clip00.srt"]
    assert not list(Path("out").rglob("*.partial*"))
    again = run("lib", "--format", "srt", "--output", "out")
    assert f"{1 if room == 3 else 2} of 3 were already done" in again.err
    assert jobs.contents(Path("out")) == jobs.contents(Path("whole"))


def test_work_for_stdout_is_kept_when_the_library_changes(run, monkeypatch):
    monkeypatch.setenv("EVENTCAP_CACHE", "cache")
    save("lib/a.npy", "lib/b.npy", "new.npy")
    Path("lib/bad.npy").write_text("damaged")
    assert run("lib").status == 2
    Path("lib/bad.npy").unlink()
    done = run("lib", "new.npy")
    assert done.status == 0 and "2 of 3 were already done" in done.err
    assert not list(Path("cache/unfinished").rglob("*.json"))


def test_what_has_changed_is_done_again(eventcap, model_copy):
    made = jobs.write_features(Path("lib"), 2)

    def kept(*more):
        done = eventcap("run", "lib", "--model", model_copy, "--output", "all.json", *more)
        fresh = eventcap("run", "lib", "--model", model_copy, "--format", "json", *more)
        assert Path("all.json").read_text() == fresh.out
        return sum(count for count in (1, 2) if f"{count} of 2 were already" in done.err)

    assert [kept(), kept(), kept("--threads", 1)] == [0, 2, 2]
    for flags in (["--beam", 2], ["--duration", 9], ["--precision", "int8"], ["--segments", "0-2"]):
        assert kept(*flags) == 0

    before = os.stat("lib/clip00.npy")  # other content, with the same size and time
    np.save("lib/clip00.npy", made[0].features[::-1])
    os.utime("lib/clip00.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert kept() == 1

    for record in Path(".eventcap").rglob("*.json"):
        record.write_text(record.read_text().replace('"start": 0.0', '"start": 0.5'))
    assert kept() == 0

    manifest = json.loads((model_copy / "manifest.json").read_text())
    manifest["tuning"]["event_penalty"] += 1
    (model_copy / "manifest.json").write_text(json.dumps(manifest))
    assert kept() == 0


def test_cached_features_serve_run_and_locate(eventcap, video_model, decoded):
    library, flags = jobs.write_videos(Path("lib"), 2), [*video_model, "--cache", "lib/cache"]
    plain = eventcap("run", library, *video_model).out
    assert eventcap("run", library, *flags).out == plain
    decoded.clear()
    library = library.rename("moved")
    flags[-1] = "moved/cache"
    assert eventcap("run", library, *flags).out == plain
    assert eventcap("locate", library, planted.SENTENCES[0], *flags).status == 0
    assert decoded == []

    media.write_video(library / "video1.mp4", media.gray_frames([9] * 12))
    assert "0:12.0" in eventcap("run", library, *flags).out
    assert decoded == ["video1.mp4"]
    for entry in library.rglob("*.features"):
        entry.write_bytes(entry.read_bytes()[:-4] + b"\1\2\3\4")
    eventcap("run", library, *flags)
    eventcap("run", library, *flags, "--effort", "full")
    assert sorted(decoded[1:]) == ["video0.mp4"] * 2 + ["video1.mp4"] * 2


def test_locate_ranks_places_over_a_library(eventcap, model):
    made, sentence = jobs.write_features(Path("lib"), 12), planted.SENTENCES[0]
    truth = {
        f"clip{index:02}": video.segments[video.sentences.index(sentence)]
        for index, video in enumerate(made)
        if sentence in video.sentences
    }
    flags = ["--model", model, "--format", "json"]
    found = results(eventcap("locate", "lib", sentence, "--top-k", len(truth), *flags))
    assert len(truth) > 1 and found.keys() == truth.keys()
    for key, (place,) in found.items():
        assert place["timestamp"] == pytest.approx(truth[key], abs=1)
    confidences = [own[0]["confidence"] for own in found.values()]
    assert confidences == sorted(confidences, reverse=True)
    assert len(results(eventcap("locate", "lib", sentence, *flags))) == 10


def test_features_of_namesakes_are_both_saved(eventcap, video_model):
    for folder in "ab":
        jobs.write_videos(Path("lib", folder), 1)
    assert eventcap("features", "lib", "--output", "lib/out", *video_model).status == 0
    assert sorted(read_index(Path("lib/out")).videos) == ["a-video0", "b-video0"]
    assert eventcap("features", "lib", "--output", "lib/out", *video_model).status == 0


def test_a_kept_result_without_boxes_opens():
    result = journal.read_record(SAMPLES / "result-1.json")
    assert result.events[0].sentence == "a dog"
    assert result.explanations[0].words == (("a", 0.25), ("dog", 0.75))

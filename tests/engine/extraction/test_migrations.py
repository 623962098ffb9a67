"""A library's cache and its stopped jobs, as feature format 4 and result format 2 left them.

The sample holds `whole.mkv` and `cut.mkv`, which is cut short. Its jobs are those of JOBS.
"""

import json
import os
import shutil
from pathlib import Path

import pytest

from engine import Captioner, EventcapError
from engine.captioner import pipeline_of
from engine.extraction import fingerprints, store
from engine.extraction.migrations import keys
from engine.extraction.sources import InputReader
from engine.kinds.queries import QueryEncoder
from tests.support import jobs

SAMPLES = Path(__file__).parents[2] / "formats"
MODEL = ["--model", SAMPLES / "model-4"]
JOBS = {"default": [], "full": ["--effort=full", "--beam=2"]}


@pytest.fixture(autouse=True)
def _library(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES / "library-4", tmp_path / "library"))
    for file in Path().glob("[vs]*/*"):  # git keeps no times, and these formats went by them
        os.utime(file, (1e9, 1e9))
    (log,) = Path("cache").glob("*/*.jsonl")
    log.write_text(log.read_text().replace("/tmp/library", os.getcwd()))
    monkeypatch.setattr(QueryEncoder, "_tower", None)  # the sample's backbone is only a name
    for name in ("extract", "rows"):
        monkeypatch.setattr(InputReader, name, lambda *_: pytest.fail("it is embedded again"))


def hits():
    captioner = Captioner(SAMPLES / "model-4", cache="cache")
    found = captioner.search("a dog", min_confidence=0)
    return sorted((os.path.relpath(each.path), each.offline) for each in found)


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("flags", [[], ["--cache=cache"]])
def test_a_stopped_job_is_reused_whole(eventcap, job, flags):
    for _ in range(2):
        done = eventcap("run", "videos", "saved", *MODEL, *JOBS[job], *flags, "--output=all.json")
        assert "3 of 3 were already done" in done.err and "cut.mkv: damaged at" in done.err
        found, wanted = (json.loads(Path(f"{each}.json").read_text()) for each in ("all", job))
        for events in wanted["results"].values():
            for event in events:  # which were rounded to the nearest, and not inwards
                event["timestamp"] = pytest.approx(event["timestamp"], abs=0.0011)
        assert found == wanted


def test_its_cache_is_searched_offline_and_never_pruned_as_gone(eventcap):
    assert hits() == [("videos/cut.mkv", False), ("videos/whole.mkv", False)]
    os.remove("videos/cut.mkv")
    assert eventcap("cache", "cache", "--prune=gone").out == ""
    assert hits() == [("videos/cut.mkv", True), ("videos/whole.mkv", False)]


def test_its_cache_learns_the_content_and_damage_even_of_renamed_videos(eventcap):
    os.rename("videos/cut.mkv", "videos/renamed.mkv")
    for _ in range(2):
        done = eventcap("run", "videos", *MODEL, "--cache=cache")
        assert done.status == 0 and done.err.count("damaged at") == 1
    copy = shutil.copy("videos/whole.mkv", "copy.mkv")  # with a new time
    os.remove("videos/whole.mkv")
    assert eventcap("run", copy, *MODEL, "--cache=cache").status == 0
    assert hits() == [("copy.mkv", False), ("videos/renamed.mkv", False)]


def test_the_second_entry_of_a_renamed_video_is_no_second_hit():
    (log,) = Path("cache").glob("*/*.jsonl")
    name, duration, _, checksum, *_ = json.loads(log.read_text().splitlines()[0])
    os.link(log.with_name(f"{name}.features"), log.with_name(f"{'0' * 32}.features"))
    with log.open("a") as file:
        print(json.dumps(["0" * 32, duration, "0" * 32, checksum, "/old.mkv", 2, None]), file=file)
    assert hits() == [("videos/cut.mkv", False), ("videos/whole.mkv", False)]


def test_an_entry_that_two_videos_shared_serves_only_its_own(monkeypatch):
    stamp = keys.stamp(Path("videos/whole.mkv"))
    monkeypatch.setattr(keys, "stamps", lambda *_: [stamp])
    captioner = Captioner(SAMPLES / "model-4", cache="cache")
    assert pipeline_of(captioner).cached(Path("videos/cut.mkv")) is None
    assert pipeline_of(captioner).cached(Path("videos/whole.mkv")).duration == 6


def test_its_emptied_header_is_written_again():
    next(Path("cache").glob("*/*.json")).write_text("")
    assert len(hits()) == 2


def test_a_read_only_cache_serves_and_its_videos_are_read_whole_once(eventcap, monkeypatch):
    def refuse(folder):
        raise EventcapError(f"{folder}: cannot write")

    before, access, whole = jobs.contents(Path("cache")), os.access, []
    monkeypatch.setattr(
        os, "access", lambda p, mode: Path(p).parts[0] != "cache" and access(p, mode)
    )
    monkeypatch.setattr(store, "locked", refuse)  # modes do not stop root
    monkeypatch.setattr(
        fingerprints, "_hash", lambda p, own=fingerprints._hash: whole.append(p) or own(p)
    )
    for _ in range(2):
        fingerprints.hashed.clear()
        assert eventcap("run", "videos", *MODEL, "--cache=cache").status == 0
    assert len(whole) == 2 and jobs.contents(Path("cache")) == before
    assert not Path("cache", fingerprints.HASHES).exists()

"""Searching many videos, and a cache of their features by itself."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from engine import Captioner, Event, EventcapError
from engine.captioner import pipeline_of
from engine.extraction import compact
from engine.extraction.clip import Clip
from engine.extraction.sources import InputReader
from engine.extraction.store import FeatureStore
from engine.kinds.archive_search import best_first
from tests.support.reading import SENTENCES, footage

VIDEOS = 60


@pytest.fixture
def library(reading_model, tmp_path, monkeypatch):
    """Cached videos. The first sentence is in three, the second in one, and the last in none."""
    monkeypatch.chdir(tmp_path)
    plain = Captioner(reading_model.folder, backbone=reading_model.backbone)
    shown = {7: (0, 0.14), 31: (0, 0.2), 44: (0, 0.12), 50: (1,)}

    def extract(_, path):
        number = int(path.read_text())
        scenes = (5 + number % 7, None), (15, *shown.get(number, [None])), (10, None)
        return Clip(rows := footage(plain, *scenes, seed=number), float(len(rows)))

    monkeypatch.setattr(InputReader, "extract", extract)
    captioner = Captioner(reading_model.folder, backbone=reading_model.backbone, cache="cache")
    Path("videos").mkdir()
    for number in range(VIDEOS):
        (video := Path("videos", f"{number:02}.mp4")).write_text(str(number))
        pipeline_of(captioner).read(video)
    return captioner


@pytest.fixture
def reads(monkeypatch):
    names, read = [], FeatureStore.read
    monkeypatch.setattr(FeatureStore, "read", lambda *a: (names.append(a[1]), read(*a))[1])
    return names


def stems(hits):
    return [each.path.stem for each in hits]


def test_a_cache_gives_what_its_videos_would_and_reads_few_of_them(library, reads):
    wanted = [library.locate(f"videos/{each}.mp4", SENTENCES[0])[0] for each in ("31", "07", "44")]
    shutil.rmtree("videos")
    library.search(SENTENCES[1])
    reads.clear()
    hits = library.search(SENTENCES[0], top_k=4)
    assert [Event(h.start, h.end, h.sentence, h.confidence) for h in hits] == wanted
    assert hits[0].path == Path("videos/31.mp4").absolute() and len(reads) < VIDEOS / 2
    assert library.search(SENTENCES[3]) == []
    assert len(library.search(SENTENCES[3], min_confidence=0)) == 10


def test_the_command_takes_several_sentences_with_the_videos_offline(
    library, reading_model, eventcap
):
    shutil.rmtree("videos")
    Path("wanted.txt").write_text(f"{SENTENCES[1]}\r\n\r\n {SENTENCES[3]}\r\n", "utf-16")
    flags = ["--cache", "cache", *reading_model.flags]
    asked = ["--sentence", SENTENCES[0], "--sentences", "wanted.txt", "--top-k", 2]
    result = eventcap("locate", *asked, "--format", "jsonl", *flags)
    hits = [json.loads(line) for line in result.out.splitlines()]
    assert [(each["sentence"], each["video"], each["start"]) for each in hits] == [
        (SENTENCES[0], "31", 8),
        (SENTENCES[0], "07", 5),
        (SENTENCES[1], "50", 6),
    ]
    assert hits[0]["path"] == os.path.abspath("videos/31.mp4")
    assert result.status == 0 and f"nothing matches {SENTENCES[3]!r}" in result.err
    assert eventcap("locate", SENTENCES[1], *flags).out.split("\n")[0].endswith("50.mp4  (offline)")
    for sentence in (SENTENCES[1], SENTENCES[3]):
        assert eventcap("locate", sentence, "--output", "hits.html", *flags).status == 0


def test_named_videos_are_passed_over_by_the_first_pass_too(
    library, reading_model, eventcap, reads
):
    library.search(SENTENCES[1])
    Path("videos/31.mp4").unlink()
    Path("videos/new.mp4").write_text("31")
    reads.clear()
    flags = ["--cache", "cache", "--top-k", 2, "--format", "json", *reading_model.flags]
    results = json.loads(eventcap("locate", "videos", SENTENCES[0], *flags).out)["results"]
    assert list(results) == ["new", "07"] and len(reads) < VIDEOS / 2


def test_the_compact_copy_follows_the_cache(library, monkeypatch):
    monkeypatch.setattr(compact, "_MOST_BYTES", 1200)
    monkeypatch.setattr(compact, "_FEW_BYTES", 600)
    assert stems(library.search(SENTENCES[1])) == ["50"]
    Path("videos/50.mp4").write_text("003")
    Path("videos/new.mp4").write_text("50")
    for video in ("50", "new"):
        pipeline_of(library).read(f"videos/{video}.mp4")
    assert stems(library.search(SENTENCES[1])) == ["new"]
    shards = sorted(Path("cache").glob("*/compact-3/*/*.npy"))
    assert len(shards) > 2
    for shard in shards:
        shard.write_bytes(shard.read_bytes()[:-9])
    assert stems(library.search(SENTENCES[1])) == ["new"]


def test_damaged_features_are_named_and_the_rest_are_searched(library, caplog):
    for store, entry in pipeline_of(library).archive().videos.values():
        if os.path.abspath("videos/31.mp4") in entry.places:
            store.file(entry.name).write_bytes(b"x")
    assert stems(library.search(SENTENCES[0])) == ["07", "44"]
    assert "31.mp4" in caplog.text


def test_a_cache_of_the_first_format_is_searched(library):
    for number, (store, entry) in enumerate(pipeline_of(library).archive().videos.values()):
        about = {"format": "1", "duration": repr(entry.duration), "checksum": entry.checksum}
        save_file({"features": store.read(entry).features}, store.file(f"{number:032}"), about)
        store.file(entry.name).unlink()
    for index in Path("cache").rglob("eventcap-features.*"):
        index.unlink()
    (hit,) = library.search(SENTENCES[1])
    assert (hit.start, hit.end, hit.path.suffix) == (6, 21, ".features")


def test_a_search_needs_something_to_search(reading_model, eventcap, tmp_path):
    flags = reading_model.flags
    assert "holds no videos" in eventcap.refused("locate", "a dog", "--cache", tmp_path, *flags)
    assert "SENTENCE" in eventcap.refused("locate", "video.mp4", *flags)
    with pytest.raises(EventcapError, match="needs a cache"):
        Captioner(reading_model.folder).search("a dog")


def test_a_videos_second_place_does_not_push_out_its_first():
    videos = [[Event(0, 1, "", each) for each in own] for own in ([0.6, 0.9], [0.7], [0.5])]
    assert best_first(videos, 2) == [(1, 0), (0, 0)]


def test_the_first_pass_is_near_the_exact_confidence(library):
    from engine.kernels.locate import compact, scan

    query = pipeline_of(library).query(SENTENCES[0])
    videos = [footage(library, (9, None), (30, 0, each)) for each in np.linspace(0, 0.18, 7)]
    records = [compact(each) for each in videos]
    starts = np.cumsum([0, *map(len, records)])
    exact = [library.locate(each, query)[0].confidence for each in videos]
    assert min(exact) < 0.1 and max(exact) > 0.9 and starts[-1] < len(videos) * 39 / 3
    found = scan(np.concatenate(records), starts, query.view(), len(query.direction))
    np.testing.assert_allclose(found, exact, atol=0.03)

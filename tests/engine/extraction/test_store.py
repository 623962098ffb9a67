"""The one store of features, as a folder of named files and as a cache."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from engine.extraction.cache import FeatureCache
from engine.extraction.clip import Clip
from engine.extraction.fingerprints import fingerprint
from engine.extraction.index import ENTRIES, INDEX, READING, FeatureIndex, read_index
from engine.extraction.migrations.keys import stamp
from engine.extraction.store import FeatureFolder
from engine.graphs.pretrained import SIGLIP
from tests.support import jobs
from tests.support.players import write_clock

SAMPLES = Path(__file__).parents[2] / "formats"
MADE_BY = FeatureIndex(SIGLIP, 1.0, "int8", "careful")


@pytest.fixture
def videos(tmp_path):
    return sorted(jobs.write_videos(tmp_path / "lib", 8).iterdir())


@pytest.fixture
def extract():
    def extract(video):
        extract.asked.append(video)
        return Clip(np.full((3, 4), len(extract.asked), np.float32), 3.25)

    extract.asked = []
    return extract


def test_an_entry_adds_one_line_and_rewrites_nothing(videos, extract, tmp_path):
    folder = FeatureFolder(tmp_path / "out", MADE_BY, extract)
    folder.add(videos[0])
    header, lines = (tmp_path / "out" / INDEX).stat(), tmp_path / "out" / ENTRIES
    for count, video in enumerate(videos[1:], 2):
        before = lines.read_text()
        folder.add(video)
        assert lines.read_text().startswith(before) and lines.read_text().count("\n") == count
    assert (tmp_path / "out" / INDEX).stat().st_mtime_ns == header.st_mtime_ns


def test_several_writers_lose_no_entry(videos, extract, tmp_path):
    def fill(own):
        folder = FeatureFolder(tmp_path / "out", MADE_BY, extract)
        return [folder.add(each) for each in own]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fill, [videos[at::4] for at in range(4)]))
    assert sorted(read_index(tmp_path / "out").videos) == [each.stem for each in videos]


def test_a_line_cut_short_by_a_kill_costs_no_other(videos, extract, tmp_path):
    FeatureFolder(tmp_path / "out", MADE_BY, extract).add(videos[0])
    with (tmp_path / "out" / ENTRIES).open("a") as file:
        file.write('{"name": "video1", "duration": 3.2')
    FeatureFolder(tmp_path / "out", MADE_BY, extract).add(videos[1])
    found = read_index(tmp_path / "out").videos
    assert {name: each.duration for name, each in found.items()} == {"video0": 3.25, "video1": 3.25}


def test_an_earlier_folder_keeps_its_entries_as_it_grows(videos, extract, tmp_path):
    out = shutil.copytree(SAMPLES / "features-2", tmp_path / "out")
    before = read_index(out)
    FeatureFolder(out, replace(before, videos={}), extract).add(videos[0])
    after = read_index(out).videos
    assert after.keys() == {"clip", "video0"} and after["clip"] == before.videos["clip"]


def test_a_cache_of_the_first_format_is_found_under_the_name_that_it_had(videos, extract, tmp_path):
    kept = tmp_path / "cache" / "e802beccf497de05254128a38477e730" / f"{stamp(videos[0])}.features"
    kept.parent.mkdir(parents=True)
    shutil.copy(SAMPLES / "cache-1.features", kept)
    clip = FeatureCache(tmp_path / "cache", MADE_BY, extract).get(videos[0])
    assert (clip.duration, clip.features.tolist()) == (2.5, [[0, 1, 2], [3, 4, 5]])


@pytest.mark.parametrize("damage", [lambda data: data[:-8], lambda data: data[:-1] + b"\x01"])
def test_a_file_that_is_cut_or_changed_is_made_again(damage, videos, extract, tmp_path):
    folder = FeatureFolder(tmp_path / "out", MADE_BY, extract)
    saved = folder.add(videos[0])
    saved.write_bytes(damage(saved.read_bytes()))
    assert (np.load(folder.add(videos[0])) == 2).all()
    assert folder.add(videos[0]) == saved and len(extract.asked) == 2


@pytest.mark.parametrize("late", [0, 3])
def test_an_earlier_entry_is_served_unless_its_video_was_misread(late, extract, tmp_path):
    video = write_clock(tmp_path / "a.mkv", range(late, 6), sound=6)
    cache = FeatureCache(tmp_path / "cache", MADE_BY, extract)
    cache.own.folder.mkdir(parents=True)
    shutil.copy(SAMPLES / "cache-1.features", cache.own.file(stamp(video)))
    assert (cache.get(video) is None) == bool(late)
    if late:
        cache.add(video)
    assert cache.own.index.entries()[stamp(video)].reading == READING
    assert cache.get(video).duration == (3.25 if late else 2.5)


@pytest.mark.parametrize("late", [0, 3])
def test_an_earlier_folders_file_is_made_again_if_it_was_misread(late, extract, tmp_path):
    video = write_clock(tmp_path / "clip.mkv", range(late, 6), sound=6)
    out = shutil.copytree(SAMPLES / "features-2", tmp_path / "out")
    index = read_index(out)
    text = (out / INDEX).read_text().replace(index.videos["clip"].source, fingerprint(video))
    (out / INDEX).write_text(text)
    for _ in range(2):
        FeatureFolder(out, replace(index, videos={}), extract).add(video)
    assert extract.asked == [video] * bool(late)


def test_the_quick_effort_takes_what_an_earlier_release_kept_by_default(videos, extract, tmp_path):
    careful = FeatureCache(tmp_path, MADE_BY, extract)
    careful.add(videos[1])
    shutil.copy(SAMPLES / "cache-1.features", careful.own.file(stamp(videos[0])))
    quick = FeatureCache(tmp_path, MADE_BY.at_effort("quick"), extract)
    assert quick.get(videos[0]).duration == 2.5 and quick.get(videos[1]) is None
    assert FeatureCache(tmp_path, MADE_BY.at_effort("full"), extract).get(videos[0]) is None

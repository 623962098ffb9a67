"""The cache knows a video by its content, and tells the truth about where that is."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from engine import Captioner
from engine.captioner import pipeline_of
from engine.extraction import compact, fingerprints
from engine.extraction.clip import Clip
from engine.extraction.sources import InputReader
from tests.support import jobs, media
from tests.support.reading import SENTENCES, footage

FIRST, SECOND = SENTENCES[:2]


def write(name, shown=None, seed=0):
    """A stand-in for a video. All are alike in size, time and ends, and differ in a few bytes."""
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    about = json.dumps([shown, seed]).ljust(16).encode()
    path.write_bytes(bytes(1_100_000) + about + bytes(1_100_000 + 500_000))
    os.utime(path, (1e9, 1e9))
    return path


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def embedded(reading_model, monkeypatch):
    """The paths of the stand-ins that go through the backbone."""
    plain, paths = Captioner(reading_model.folder, backbone=reading_model.backbone), []

    def extract(reader, path):
        paths.append(str(path))
        shown, seed = json.loads(path.read_bytes().strip(b"\0"))
        rows = footage(plain, (6, None), (15, shown), (10, None), seed=seed)
        return Clip(rows.repeat(int(reader.made_by().fps), 0), float(len(rows)))

    monkeypatch.setattr(InputReader, "extract", extract)
    return paths


@pytest.fixture
def index(eventcap, reading_model, embedded):
    def index(*more):
        done = eventcap("run", "--cache", "cache", *reading_model.flags, *more)
        assert done.status == 0, done.err
        return done

    return index


@pytest.fixture
def search(eventcap, reading_model):
    """Each hit's path, and whether it is offline."""

    def search(sentence):
        done = eventcap("locate", sentence, "--cache=cache", "--format=json", *reading_model.flags)
        assert done.status == 0, done.err
        search.err, search.hits = done.err, sum(json.loads(done.out)["results"].values(), [])  # noqa: RUF017
        return [(os.path.relpath(hit["path"]), "offline" in hit) for hit in search.hits]

    return search


@pytest.fixture
def listed(eventcap):
    def listed(*more):
        done = eventcap("cache", "cache", "--format", "jsonl", *more)
        assert done.status == 0, done.err
        listed.rows = list(map(json.loads, done.out.splitlines()))
        return sorted((os.path.relpath(each["path"]), each["state"]) for each in listed.rows)

    return listed


@pytest.mark.parametrize("flags", [[], ["--effort", "full"]])
def test_two_cards_at_one_path_are_both_found(index, search, embedded, flags):
    index(write("card/GOPR0001.mp4", 0))
    index(write("card/GOPR0001.mp4", 1), *flags)
    assert search(FIRST) == [("card/GOPR0001.mp4", True)]
    assert search(SECOND) == [("card/GOPR0001.mp4", False)]
    index(write("card/GOPR0001.mp4", 0))
    assert search(FIRST) == [("card/GOPR0001.mp4", False)]
    assert search(SECOND) == [("card/GOPR0001.mp4", True)]
    assert len(embedded) == 2


def test_no_clip_is_cut_from_a_video_that_took_the_place_of_the_hits(
    index, eventcap, reading_model
):
    index(write("a.mp4", 0))
    media.write_video("a.mp4", media.gray_frames(range(40)))
    done = eventcap("locate", FIRST, "--cache=cache", "--clips=clips", *reading_model.flags)
    assert done.status == 2 and "a.mp4  (offline)" in done.out and not list(Path().glob("clips/*"))


def test_every_listing_marks_an_offline_hit(index, eventcap, reading_model):
    index(write("a.mp4", 0), write("b.mp4", 0, seed=1))
    os.remove("a.mp4")

    def lines(format):
        flags = ["--cache=cache", f"--format={format}", *reading_model.flags]
        return eventcap("locate", FIRST, *flags).out.splitlines()

    hits = map(json.loads, lines("jsonl"))
    assert {each["video"]: each.get("offline") for each in hits} == {"a": True, "b": None}
    header, *rows = lines("csv")
    assert header.endswith(",offline") and sorted(row[1] + row[-1] for row in rows) == ["a1", "b0"]
    captioner = Captioner(reading_model.folder, backbone=reading_model.backbone, cache="cache")
    assert {h.path.stem: h.offline for h in captioner.search(FIRST)} == {"a": True, "b": False}


@pytest.mark.parametrize("flags", [[], ["--format=srt", "--output=out/"]])
def test_a_renamed_video_is_one_hit_at_its_new_path(index, search, embedded, flags):
    index(write("a.mp4", 0), *flags)
    index(Path("a.mp4").rename("b.mp4"), *flags)
    assert search(FIRST) == [("b.mp4", False)] and embedded == ["a.mp4"]


def test_a_deleted_copy_does_not_take_the_originals_place(index, search):
    index(write("disk/a.mp4", 0))
    index(write("tmp/a.mp4", 0), write("tmp/other.mp4"))
    os.remove("tmp/a.mp4")
    assert search(FIRST) == [("disk/a.mp4", False)]
    os.rename("disk", "unplugged")
    assert search(FIRST) == [("disk/a.mp4", True)]


def test_videos_that_differ_only_inside_have_features_of_their_own(index, search):
    index(write("a/x.avi", 0), write("b/x.avi", 1))
    assert (search(FIRST), search(SECOND)) == ([("a/x.avi", False)], [("b/x.avi", False)])


def test_nor_do_they_share_a_jobs_result_or_saved_features(index, eventcap, reading_model):
    def captions(*more):
        return index("x.avi", "other.avi", "--format=json", *more).out

    write("x.avi", 0), write("other.avi")
    captions("--output=all.json")
    assert eventcap("features", "x.avi", "--output=saved", *reading_model.flags).status == 0
    before = Path("all.json").read_text()
    write("x.avi", 1, seed=1)
    captions("--output=all.json")
    assert before != Path("all.json").read_text() == captions()
    refused = eventcap("features", "x.avi", "--output=saved", *reading_model.flags)
    assert refused.status == 2 and "another video's features" in refused.err


def test_a_library_is_read_whole_once(index, search, monkeypatch):
    whole, hash_of = [], fingerprints._hash
    monkeypatch.setattr(fingerprints, "_hash", lambda path: whole.append(path) or hash_of(path))
    write("lib/a.mp4", 0), write("lib/b.mp4", 1)
    for folder in ("lib", "lib", "moved"):
        fingerprints.hashed.clear()  # as in a new process
        os.rename("lib", folder)
        index(folder, "--output", f"{folder}.json")
        assert search(FIRST) == [(f"{folder}/a.mp4", False)]
    assert len(whole) == 2


def test_a_video_that_changes_while_it_is_read_is_not_kept(index, search, monkeypatch):
    extract = InputReader.extract
    with monkeypatch.context() as patch:
        patch.setattr(InputReader, "extract", lambda self, path: extract(self, write(path, 1)))
        index(write("a.mp4", 0), "--format=srt", "--output=out/")
    assert "already done" not in index(write("a.mp4", 0), "--format=srt", "--output=out/").err
    assert (search(FIRST), search(SECOND)) == ([("a.mp4", False)], [])


def test_a_zeroed_part_of_the_compact_copy_hides_no_hit(reading_model, embedded, monkeypatch):
    monkeypatch.setattr(compact, "_FEW_BYTES", 0)
    captioner = Captioner(reading_model.folder, backbone=reading_model.backbone, cache="cache")
    pipeline_of(captioner).read(write("wanted.mp4", 0))
    captioner.search(FIRST)
    (shard,) = Path("cache").rglob("*.npy")
    for seed in range(20):  # the first pass keeps 18
        Path(f"{seed}.mp4").write_text(json.dumps([None, seed]))
        pipeline_of(captioner).read(f"{seed}.mp4")
    captioner.search(FIRST)
    records = np.load(shard, mmap_mode="r+")
    zeroed = shard.read_bytes()[: -records.nbytes] + bytes(records.nbytes)
    shard.write_bytes(zeroed)
    assert [hit.path.stem for hit in captioner.search(FIRST, top_k=1)] == ["wanted"]
    assert not shard.exists() or shard.read_bytes() != zeroed


@pytest.mark.parametrize("name", ["eventcap-features.json", "eventcap-features.jsonl"])
@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: bytes(40) + data[40:]])
def test_a_damaged_index_costs_nothing(index, search, embedded, name, damage):
    index(write("a.mp4", 0), write("b.mp4", 1))
    (file,) = Path("cache").rglob(name)
    file.write_bytes(damage(file.read_bytes()))
    assert search(FIRST) == [("a.mp4", False)]
    index("a.mp4", "b.mp4")
    assert len(embedded) == 2 and search(SECOND) == [("b.mp4", False)]
    assert "cannot read" not in search.err


def test_a_cache_of_a_newer_format_is_left_alone(index, eventcap, reading_model):
    index(write("a.mp4", 0))
    (file,) = Path("cache").rglob("eventcap-features.json")
    file.write_text('{"format": 99}')
    assert "upgrade" in eventcap.refused("locate", FIRST, "--cache=cache", *reading_model.flags)
    assert file.read_text() == '{"format": 99}'


def other_model(reading_model, edit):
    manifest = shutil.copytree(reading_model.folder, Path("other")) / "manifest.json"
    edit(stored := json.loads(manifest.read_text()))
    manifest.write_text(json.dumps(stored))
    return "--model=other"


def test_videos_cached_at_another_frame_rate_are_searched(index, search, reading_model):
    index(write("a.mp4", 0), other_model(reading_model, lambda stored: stored.update(fps=2)))
    assert search(FIRST) == [("a.mp4", False)] and search.hits[0]["timestamp"] == [6, 21]
    assert "resampling 1 cached at 2 frames" in search.err


def test_those_of_another_backbone_are_counted(index, search, reading_model):
    other = other_model(reading_model, lambda stored: stored["backbone"].update(sha256="0" * 64))
    index(write("a.mp4", 0), write("b.mp4", 1), other)
    index("b.mp4")
    assert search(FIRST) == [] and "leaving out 1 cached with another backbone" in search.err


def test_damage_is_told_on_every_use(eventcap, reading_model):
    cut = media.write_h264(jobs.write_videos(Path("lib"), 1) / "cut.mkv", 100, keyint=15)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])

    def told(*command):
        lines = eventcap(*command, *reading_model.flags).err.splitlines()
        return [line.partition(": damaged at ")[2] for line in lines if ": damaged at " in line]

    assert len(first := told("run", cut)) == 1
    for command in (
        ["run", "lib", "--output=all.json"],
        ["run", cut, "--cache=cache"],
        ["locate", "lib", FIRST, "--cache=cache"],
        ["locate", FIRST, "--cache=cache", "--min-confidence=0"],
        ["features", cut, "--output=saved"],
        ["run", "saved", "--format=srt", "--output=out/"],
    ):
        assert [told(*command), told(*command)] == [first, first], command
    assert first[0] in eventcap("cache", "cache").out
    missed = eventcap("locate", FIRST, "--cache=cache", "--min-confidence=1", *reading_model.flags)
    assert "1 of the cached videos without a hit are damaged" in missed.err


def test_flags_that_mean_the_same_are_one_job(index):
    write("a.mp4", 0), write("b.mp4", 1)
    index("a.mp4", "b.mp4", "--output=all.json", "--device=cpu")
    same = ["--effort=quick", "--engine=ort", "--precision=fp32"]
    assert "2 of 2 were" in index("a.mp4", "b.mp4", "--output=all.json", *same).err


def test_only_what_is_surely_gone_is_pruned(index, listed, search):
    names = "here/a here/deleted here/replaced unplugged/a unmounted/a swapped/a emptied/a target/a"
    for seed, name in enumerate(names.split()):
        write(f"{name}.mp4", 0, seed)
    os.symlink("../target/a.mp4", "here/link.mp4")
    index("here", "unplugged", "unmounted", "swapped", "emptied")
    for name in ("here/deleted.mp4", "emptied/a.mp4"):
        os.remove(name)
    write("here/replaced.mp4", 1)
    for disk in ("unplugged", "unmounted", "swapped", "target"):
        os.rename(disk, f"{disk}.away")
    os.mkdir("unmounted")
    write("swapped/another.mp4")
    gone = [("here/deleted.mp4", "gone")]
    offline = ("here/link", "unplugged/a", "unmounted/a", "swapped/a", "emptied/a")
    kept = [("here/a.mp4", "online"), ("here/replaced.mp4", "replaced")]
    kept = sorted(kept + [(f"{name}.mp4", "offline") for name in offline])
    assert len(search(FIRST)) == 8
    assert listed("--prune=gone", "--dry-run") == gone and listed() == sorted(kept + gone)
    assert listed("--prune=gone") == gone and listed() == kept and len(search(FIRST)) == 7


def test_what_is_named_is_removed_without_a_trace(index, listed, search, eventcap):
    for seed, name in enumerate(("secret/a", "secret/b", "secrets/c", "d", "e")):
        index(write(f"{name}.mp4", 0, seed))
    index("secret", "--effort=full")
    search(FIRST)
    for wrong in ("nothing.mp4", ""):
        assert "is no id" in eventcap.refused("cache", "cache", "--remove", "d.mp4", wrong)
    assert len(listed()) == 5
    (by_id,) = (each["id"] for each in listed.rows if each["path"].endswith("e.mp4"))
    assert len(listed("--remove", "secret", "d.mp4", by_id)) == 4
    files = [each for each in Path("cache").rglob("*") if each.is_file()]
    assert not any(b"secret/" in each.read_bytes() for each in files)
    assert [each.suffix for each in files if each.suffix in (".features", ".npy")] == [".features"]
    assert search(FIRST) == [("secrets/c.mp4", False)] and Path("secret/a.mp4").exists()
    assert "not a feature cache" in eventcap.refused("cache", "secret")


def test_a_running_program_sees_a_removal(reading_model, embedded, listed):
    captioner = Captioner(reading_model.folder, backbone=reading_model.backbone, cache="cache")
    for seed, name in enumerate("ab"):
        pipeline_of(captioner).read(write(f"{name}.mp4", 0, seed))
    assert len(captioner.search(FIRST)) == 2
    listed("--remove", "a.mp4")
    pipeline_of(captioner).read(write("c.mp4", 0, 2))
    assert sorted(hit.path.stem for hit in captioner.search(FIRST)) == ["b", "c"]


def test_a_name_that_is_not_utf8_is_kept(index, search):
    index(write(name := os.fsdecode(b"caf\xe9.mp4"), 0))
    assert search(FIRST) == [(name, False)]


def test_training_takes_a_cache(index, eventcap, reading_model):
    from training.run.checkpoint import load_trained

    index(write("lib/a.mp4", 0), write("lib/b.mp4", 1), write("more/a.mp4", 2))
    eventcap("features", "lib", "--effort=quick", "--output=saved", *reading_model.flags)
    Path("sentences.json").write_text(json.dumps({"lib/a": ["a dog"], "b.mp4": ["a cat"]}))
    flags = ["train", "--annotations=sentences.json", "--width=16", "--steps=2", "--features"]
    for features in ("cache", "saved"):
        done = eventcap(*flags, features, f"--output=from-{features}")
        assert done.status == 0, done.err
    cached, saved = (load_trained(Path(f"from-{each}")) for each in ("cache", "saved"))
    assert cached.manifest == saved.manifest and cached.manifest.backbone
    for name, weights in cached.model.state_dict().items():
        assert weights.equal(saved.model.state_dict()[name])
    Path("sentences.json").write_text(json.dumps({"a": ["a dog"], "b": ["a cat"]}))
    assert "'a' could be" in eventcap(*flags, "cache", "--output=unclear").err
    refused = eventcap.refused("features", "lib", "--output=cache", *reading_model.flags)
    assert "this is a cache" in refused

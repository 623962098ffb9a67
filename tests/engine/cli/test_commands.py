import json
import os
import re
import shutil
import subprocess
import sys
import wave

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from engine.kinds.registry import KINDS
from engine.model.folder import files_of
from tests.support import media, planted

GOOD = planted.videos(1, seed=3)[0]


def test_text_has_times_sentence_and_confidence(eventcap, model, features_file):
    result = eventcap("run", features_file, "--model", model)
    rows = [
        re.fullmatch(r" *0:(\S+) - +0:(\S+)  (.*)  \(\d\.\d\d\)", line)
        for line in result.out.splitlines()
    ]
    assert [row[3] for row in rows] == GOOD.sentences
    assert float(rows[-1][2]) == len(GOOD.features)
    assert re.search(r"running \w+ on \w+ in fp\d+ with \w+ kernels", result.err)
    assert "no clock" in result.err


def test_json_is_the_activitynet_format(eventcap, model, features_file, tmp_path):
    output = tmp_path / "new" / "out.json"
    result = eventcap(
        "run",
        features_file,
        "--model",
        model,
        "--output",
        output,
        "--segments",
        "0-2.5,1-3",
        "--duration",
        30,
    )
    written = json.loads(output.read_text())
    assert (result.status, result.out) == (0, "")
    assert written.keys() == {"version", "external_data", "results"}
    assert [each["timestamp"] for each in written["results"]["clip"]] == [[0, 2.5], [1, 3]]
    assert written["results"]["clip"][0].keys() == {"sentence", "timestamp", "confidence"}


def test_every_features_format_reads_the_same(eventcap, model, tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(GOOD.features, ">f8"))
    np.savez_compressed(tmp_path / "b.npz", features=GOOD.features, notes={"fps": 1})
    safetensors.numpy.save_file({"anything": GOOD.features}, tmp_path / "c.safetensors")
    np.save(tmp_path / "d.npy", GOOD.features.astype(np.float16))
    results = json.loads(
        eventcap("run", *tmp_path.iterdir(), "--model", model, "--format", "json").out
    )["results"]
    assert [[each["sentence"] for each in results[name]] for name in "abcd"] == [GOOD.sentences] * 4


def test_a_bad_input_does_not_cost_the_others(eventcap, model, features_file):
    result = eventcap("run", "missing.npy", features_file, "--model", model, "--format", "json")
    assert result.status == 2
    assert "missing.npy" in result.err
    assert list(json.loads(result.out)["results"]) == ["clip"]


def with_value(value):
    features = GOOD.features.copy()
    features[3, 1] = value
    return features


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        (np.ones((5, 7)), "7 wide, and the model takes 24"),
        (np.ones((24, 7)), "time must be the first axis"),
        (with_value(np.nan), "NaN in row 3"),
        (with_value(-np.inf), "infinity in row 3"),
        (with_value(1e30), "1e+30 in row 3"),
        (np.ones((0, 24)), "not empty"),
        (np.ones(24), "(frames, width)"),
        (np.ones((5, 24), int), "floats"),
        (np.array([{}]), "cannot read"),
    ],
)
def test_bad_features_get_one_line(eventcap, model, tmp_path, features, cause):
    np.save(tmp_path / "bad.npy", features)
    line = eventcap.refused("run", tmp_path / "bad.npy", "--model", model)
    assert "bad.npy" in line and cause in line


def write_sound(path):
    with wave.open(str(path), "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("missing.mp4", lambda path: None, "No such file"),
        ("new\nline.mp4", lambda path: None, r"new\nline"),
        ("empty.mp4", lambda path: path.touch(), "empty"),
        ("folder", lambda path: path.mkdir(), "a folder"),
        ("words.mp4", lambda path: path.write_text("not a film\n" * 50), "not a video"),
        ("notes.txt", lambda path: path.write_text("not a film\n" * 500), "not a video"),
        ("still.png", lambda path: Image.new("RGB", (9, 9)).save(path), "still image"),
        ("header.npy", lambda path: path.write_bytes(b"\x93NUMPY\1\0\4\0{'(\n"), "cannot read"),
        ("sound.wav", write_sound, "no picture"),
        ("words.npy", lambda path: path.write_text("not an array"), "NumPy's format"),
        ("cut.npz", lambda path: path.write_bytes(b"PK\3\4 and no more"), "cannot read"),
        ("cut.safetensors", lambda path: path.write_bytes(b"12345678{"), "cannot read"),
    ],
)
def test_bad_files_get_one_line(eventcap, video_model, tmp_path, name, make, cause):
    make(tmp_path / name)
    assert cause in eventcap.refused("run", tmp_path / name, *video_model)


@pytest.mark.parametrize("name", ["manifest.json", *files_of(KINDS["ec-sl"].layout)])
@pytest.mark.parametrize("damage", ["cut", "removed"])
def test_a_damaged_model_folder_gets_one_line(eventcap, model_copy, features_file, name, damage):
    whole = (model_copy / name).read_bytes()
    (model_copy / name).unlink()
    if damage == "cut":
        (model_copy / name).write_bytes(whole[: len(whole) // 2])
    assert name in eventcap.refused("run", features_file, "--model", model_copy)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda m: m.update(format=99), "upgrade"),
        (lambda m: m.pop("sizes"), "missing required field `sizes`"),
        (lambda m: m.update(kind="other"), "kind"),
        (lambda m: m["sizes"].update(width=64), "sizes"),
        (lambda m: m["sizes"].update(width="32"), "width"),
        (lambda m: m["tuning"].update(length_penalty=float("nan")), "length_penalty"),
        (lambda m: m["tuning"].update(lenght_penalty=1), "lenght_penalty"),
    ],
)
def test_an_altered_manifest_gets_one_line(eventcap, model_copy, features_file, edit, cause):
    manifest = json.loads((model_copy / "manifest.json").read_text())
    edit(manifest)
    (model_copy / "manifest.json").write_text(json.dumps(manifest))
    assert cause in eventcap.refused("run", features_file, "--model", model_copy)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--segments", "5"], "START-END"),
        (["--segments", "900-901"], "after the end"),
        (["--duration", "0"], "duration"),
        (["--threads", "0"], "threads"),
        (["--engine", "fast"], "--engine"),
        (["--output", "."], "folder"),
        (["--min-confidence", "2"], "min_confidence"),
        (["--workers", "0"], "--workers"),
        (["--gpus-per-worker", "1"], "needs --workers"),
        (["--workers", "1", "--gpus-per-worker", "2"], "from 0 to 1"),
        (["--list", "missing.txt"], "missing.txt"),
        (["--segments", "0-1", "--no-overlaps"], "--no-overlaps"),
        (["--segments", "0-1", "--top-k", "1"], "--top-k"),
    ],
)
def test_bad_flags_get_one_line(eventcap, model, features_file, flags, cause):
    assert cause in eventcap.refused("run", features_file, "--model", model, *flags)


def test_the_output_never_replaces_an_input(eventcap, model, features_file):
    assert "overwrite" in eventcap.refused(
        "run", features_file, "--model", model, "--output", features_file
    )


def test_a_missing_runtime_names_its_extra(eventcap, model, features_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "[cpu]" in eventcap.refused("run", features_file, "--model", model, "--engine", "ort")


def test_a_model_without_a_backbone_refuses_video(eventcap, model, tmp_path):
    video = media.write_video(tmp_path / "a.mp4", media.gray_frames([0]))
    assert "no backbone" in eventcap.refused("run", video, "--model", model)


def test_locate_prints_the_place(eventcap, model, features_file):
    result = eventcap(
        "locate", features_file, GOOD.sentences[0], "--model", model, "--format", "json"
    )
    (event,) = json.loads(result.out)["results"]["clip"]
    assert event["timestamp"] == pytest.approx(GOOD.segments[0], abs=1)


def test_odd_names_are_local_files(eventcap, video_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["concat:a b.mp4", "-dash.mp4", "vidéo%d.mp4"]
    for name in names:
        media.write_video(tmp_path / name, media.gray_frames([0, 200]), format="mp4")
    result = eventcap("run", *video_model, "--format", "json", "--", *names)
    assert list(json.loads(result.out)["results"]) == [name[:-4] for name in names]


def test_saved_features_caption_like_their_video(eventcap, video_model, tmp_path):
    video = media.write_video(tmp_path / "a.mp4", media.gray_frames(range(0, 210, 10)), rate=4)
    assert eventcap("features", video, "--output", tmp_path / "out", *video_model).status == 0
    direct, saved = (
        eventcap("run", each, *video_model, "--effort=careful")
        for each in (video, tmp_path / "out" / "a.npy")
    )
    assert direct.out == saved.out
    assert "0:05.2" in saved.out and "no clock" not in saved.err


def test_features_keep_finished_work_and_never_overwrite(eventcap, video_model, tmp_path):
    flags = ["--output", tmp_path / "out", *video_model]
    first = media.write_video(tmp_path / "a.mp4", media.gray_frames([0, 90]))
    eventcap("features", first, *flags)
    written = (tmp_path / "out" / "a.npy").stat().st_mtime_ns
    assert eventcap("features", shutil.copy(first, tmp_path / "a.mov"), *flags).status == 0
    other = media.write_video(tmp_path / "a.mkv", media.gray_frames([200]))
    assert "another video" in eventcap.refused("features", other, *flags)
    assert "would not match" in eventcap.refused("features", first, *flags, "--precision", "int8")
    assert (tmp_path / "out" / "a.npy").stat().st_mtime_ns == written


def test_the_output_never_replaces_a_video(eventcap, model, features_file, tmp_path):
    video = media.write_video(tmp_path / "holiday.mp4", media.gray_frames([0]))
    assert "not text" in eventcap.refused("run", "--output", video, features_file, "--model", model)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_gets_one_line(model, features_file):
    command = [
        sys.executable,
        "-m",
        "engine.run",
        features_file,
        "--model",
        model,
        "--engine",
        "ort",
        "--duration",
        "9",
    ]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "No space" in done.stderr

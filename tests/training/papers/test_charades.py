import json

import numpy as np
import pytest

from tests.support import planted
from training.papers import charades
from training.papers.__main__ import main
from training.scoring.files import Timed


@pytest.fixture
def data(tmp_path):
    (folder := tmp_path / "data").mkdir()
    lines = []
    for index, video in enumerate(planted.videos(45, seed=0)):
        stored = json.dumps({"duration": len(video.features)})
        np.savez(folder / f"V{index}__clip", image_embeddings=video.features, metadata_json=stored)
        for (start, end), sentence in zip(video.segments, video.sentences, strict=True):
            lines.append(f"V{index} {start} {end}##{sentence}\n")
    (folder / "charades_sta_test.txt").write_text("".join(lines))
    return folder


def test_the_table_scores_videos_that_training_never_saw(data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(charades, "_SETTINGS", {"width": 32, "steps": 3})
    assert main(["charades", str(data), "--work", str(tmp_path), "--seeds", "1"]) == 0
    first, *lines = capsys.readouterr().out.splitlines()
    assert "Trained on 30 videos" in first and "of 15 more" in first
    sentences = json.loads((tmp_path / "sentences.json").read_text())
    assert len(sentences) == 30 and all(own == sorted(own) for own in sentences.values())
    _, prior, seed, mean = (float(line.split("|")[5]) for line in lines[3:])
    assert seed == mean > prior + 20


def test_the_blind_prior_is_the_best_fixed_share():
    videos = {
        name: charades.Video(np.empty(0), duration, [Timed(segment, "it")])
        for name, duration, segment in [("a", 10, (2, 5)), ("b", 40, (8, 20)), ("c", 10, (9, 10))]
    }
    assert charades.blind_prior(videos) == pytest.approx((0.2, 0.5))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: (data / "charades_sta_test.txt").unlink(), "no charades_sta_test.txt"),
        (lambda data: (data / "V3__clip.npz").unlink(), "no V3__"),
        (lambda data: (data / "V3__clip.npz").write_text("PK"), "V3__clip.npz: not a video's"),
    ],
)
def test_bad_data_gets_one_line(data, tmp_path, capsys, spoil, cause):
    spoil(data)
    assert main(["charades", str(data), "--work", str(tmp_path / "work")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line

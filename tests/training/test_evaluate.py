import json
from itertools import combinations

import numpy as np
import pytest

from training.scoring.activitynet import detection
from training.scoring.captions import has_java
from training.scoring.soda import best_ordered_matching

DOG, ONION = "A dog chases the ball.", "two women slice some onions"
REFERENCES = {
    "a": {"duration": 20, "timestamps": [[0, 10], [10, 20]], "sentences": [DOG, ONION]},
    "b": {"duration": 40, "timestamps": [[0, 10]], "sentences": [DOG]},
}


@pytest.fixture
def files(tmp_path):
    def write(results, references=REFERENCES):
        rows = {
            name: [{"timestamp": t, "sentence": s} for t, s in own] for name, own in results.items()
        }
        (tmp_path / "found.json").write_text(json.dumps({"results": rows}))
        (tmp_path / "wanted.json").write_text(json.dumps(references))
        return "evaluate", tmp_path / "found.json", "--references", tmp_path / "wanted.json"

    return write


@pytest.mark.skipif(not has_java(), reason="METEOR needs Java")
def test_one_perfect_video_of_two_scores_half_and_a_repeat_costs_only_soda(eventcap, files):
    found = {"a": [([10, 20], ONION), ([0, 10], DOG.upper()), ([0, 10], DOG)]}
    result = eventcap(*files(found), "--format", "json")
    report = json.loads(result.out)
    for name in ("Bleu_1", "Bleu_4", "METEOR", "ROUGE_L", "Precision", "Recall", "F1"):
        assert report[name] == pytest.approx(50), name
    assert report["CIDEr"] == pytest.approx(500)
    assert report["SODA_c"] == pytest.approx(40)  # two matches among three and two, in one video
    assert report["Repeated"] == pytest.approx(100 / 3)
    assert "1 of the 2 videos have no prediction" in result.err


def test_without_java_sentences_are_left_out_and_named(eventcap, files, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = eventcap(*files({"a": [([0, 10], DOG)]}))
    assert "METEOR" in result.err and "METEOR" not in result.out and "CIDEr" not in result.out
    assert "2018" in result.out and "blind: whole video and its thirds" in result.out


def test_precision_and_recall_each_take_their_best_reference_file():
    files = [{"a": [(0, 5)]}, {"a": [(0, 5), (5, 9), (20, 30), (30, 40)]}]
    assert detection({"a": [(0, 5), (5, 9)]}, files) == {"Precision": 100, "Recall": 100, "F1": 100}


@pytest.mark.parametrize("seed", range(8))
def test_the_ordered_matching_equals_brute_force(seed):
    worth = np.random.default_rng(seed).random((5, 4)) ** 4
    sums = [
        worth[i, j].sum()
        for n in range(1, 5)
        for i in combinations(range(5), n)
        for j in combinations(range(4), n)
    ]
    assert best_ordered_matching(worth) == pytest.approx(max(sums))


def test_localization_takes_each_sentences_first_answer(eventcap, files):
    found = {
        "a": [([10, 15], ONION), ([10, 20], ONION), ([0, 10], "a dog chases the ball")],
        "b": [],
    }
    report = json.loads(eventcap(*files(found), "--task", "localization", "--format", "json").out)
    assert [report[f"R@1_IoU{t}"] for t in (0.5, 0.7)] == pytest.approx([200 / 3, 100 / 3])
    assert report["mIoU"] == pytest.approx(50)
    assert report["blind"]["whole video"]["mIoU"] == pytest.approx(125 / 3)


@pytest.mark.parametrize(
    ("found", "references", "cause"),
    [
        ({"c": [([0, 1], DOG)]}, REFERENCES, "look like 'a'"),
        ({"a": [([0], DOG)]}, REFERENCES, "'a' does not fit"),
        ({"a": [([0, float("nan")], DOG)]}, REFERENCES, "'a' does not fit"),
        ({"a": []}, {"a": [DOG]}, "'a' does not fit"),
        ({"a": []}, {"a": {"timestamps": [[0, 1]], "sentences": []}}, "'a' does not fit"),
    ],
)
def test_bad_files_get_one_line(eventcap, files, found, references, cause):
    assert cause in eventcap.refused(*files(found, references))


def test_youcook2_references_score_as_activitynets_do(eventcap, files, monkeypatch):
    monkeypatch.setenv("PATH", "")
    database = {
        name: {
            "duration": own["duration"],
            "subset": "training" if name == "c" else "validation",
            "annotations": [
                {"segment": segment, "sentence": sentence}
                for segment, sentence in zip(own["timestamps"], own["sentences"], strict=True)
            ],
        }
        for name, own in (REFERENCES | {"c": REFERENCES["b"]}).items()
    }
    wanted = eventcap(*files({"a": [([0, 10], DOG)]})).out
    command = files({"v_a": [([0, 10], DOG)]}, {"database": database})
    assert "Recall" in wanted and eventcap(*command).out == wanted
    assert "look like 'c'" in eventcap.refused(*command, "--subset", "train")
    assert "only 'training', 'validation'" in eventcap.refused(*command, "--subset", "test")

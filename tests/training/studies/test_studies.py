import json
from dataclasses import asdict

import numpy as np
import pytest
from matplotlib.image import imread

from engine import Captioner, SearchOptions
from engine.extraction.datasets import open_set
from tests.support import planted
from training.recipes.ecsl.config import TrainConfig
from training.run.checkpoint import load_trained
from training.studies.__main__ import main
from training.studies.eval_set import EvalSet
from training.studies.joint_space import Pairs
from training.studies.predictions import predict
from training.studies.scores import as_table
from training.studies.variants import variants


def test_each_variant_changes_one_thing():
    baseline, *others = variants(["concepts", "ablations"], TrainConfig(), 2, [1024])
    settings = [asdict(each.config) | asdict(each.search) for each in (baseline, *others)]
    assert [dict(each.items() - settings[0].items()) for each in settings[1:]] == [
        {"seed": 1},
        {"concepts": 1024},
        {"concepts": 6000},
        {"concept_type": "verbs"},
        {"concept_type": "nouns"},
        {"isab": "off"},
        {"guidance": 0},
        {"rounds": 0},
    ]


def test_retrieval_gives_a_collapsed_space_no_credit():
    apart, same = np.eye(12), np.ones((12, 1))
    assert Pairs(apart, apart, []).scores()["R@1"] == 100
    assert Pairs(same, same, []).scores()["R@10"] == 0


def write_references(folder):
    references = {}
    for number, video in enumerate(planted.videos(4, seed=1)):
        np.save(folder / "features" / f"test{number}.npy", video.features)
        references[f"v_test{number}"] = {"timestamps": video.segments, "sentences": video.sentences}
    (folder / "wanted.json").write_text(json.dumps(references))
    return references


def test_a_study_gets_the_answers_that_a_user_would(model, flags, tmp_path):
    write_references(tmp_path)
    store, search = open_set(tmp_path / "features"), SearchOptions(change_points=False)
    videos = EvalSet([tmp_path / "wanted.json"], store, planted.WIDTH, False)
    given, captioner = predict(load_trained(model), videos, search), Captioner(model)
    for video, wanted in videos.references[0].videos.items():
        events = captioner.caption(store.read(video), options=search)
        localizations = [captioner.locate(store.read(video), each.sentence)[0] for each in wanted]
        for found, own in ((given.captions, events), (given.localizations, localizations)):
            assert found[video] == [
                (pytest.approx((each.start, each.end)), each.sentence) for each in own
            ]


def test_a_study_scores_as_evaluate_does_and_draws_the_space(
    eventcap, flags, tmp_path, capfd, monkeypatch
):
    references = write_references(tmp_path)
    wanted, study = tmp_path / "wanted.json", tmp_path / "study"
    # With the baseline's guidance at 0 too, two rows share its run.
    flags += ["--steps", "40", "--guidance", "0", "--seeds", "1", "--format", "json"]
    flags += ["--probe-weight", "0"]  # so that the space starts at random
    flags += ["--references", str(wanted), "--output", str(study)]
    monkeypatch.setattr("training.studies.study.has_java", lambda: False)
    monkeypatch.setattr("training.scoring.report.has_java", lambda: False)
    assert main(["ablations", "space", *flags]) == 0
    out, notes = capfd.readouterr()
    rows, space = json.loads(out).values()
    assert list(rows) == ["baseline", "no-isab", "no-guidance", "no-rounds", "blind"]
    assert sorted(each.name for each in study.iterdir() if each.is_dir()) == ["baseline", "no-isab"]
    assert "left out: METEOR" in notes and "METEOR" not in out
    assert as_table(rows).splitlines()[1].split()[2] == f"{rows['baseline']['F1_one_to_one']:.2f}"

    report = eventcap(
        "evaluate", study / "no-isab.json", "--references", wanted, "--format", "json"
    )
    assert json.loads(report.out)["F1_one_to_one"] == pytest.approx(
        rows["no-isab"]["F1_one_to_one"]
    )
    assert list(space) == ["step 0", "step 4", "step 16", "step 40"]
    first, *_, last = (each["Cosine_own"] - each["Cosine_others"] for each in space.values())
    assert last > 0.05 > abs(first)
    assert imread(study / "joint-space.png").std() > 0.05

    wanted.write_text(json.dumps({"clip0": references["v_test0"]}))
    assert main(["space", *flags]) == 2 and "trained on too" in capfd.readouterr().err

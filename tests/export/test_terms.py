"""A model's terms go wherever its weights go, and the lexicon's with the lexicon."""

import json

import numpy as np
import pytest

from engine.graphs import text
from engine.kinds.registry import open_model
from engine.model.folder import MANIFEST, SHIPPED
from engine.model.manifest import RESEARCH_ONLY
from tests.support import planted
from training.recipes.ecsl import calibration


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_model_is_for_research_and_so_is_its_export(eventcap, name, tmp_path):
    result = eventcap("export", name, "--output", tmp_path / "copy")
    assert result.status == 0 and RESEARCH_ONLY in result.err
    assert open_model(tmp_path / "copy").manifest.terms == RESEARCH_ONLY


def test_a_new_model_has_no_terms(model):
    assert open_model(model).manifest.terms is None


def test_fine_tuning_passes_them_on(eventcap, model_copy, tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "_SYNTHETIC_VIDEOS", 2)
    stored = json.loads((model_copy / MANIFEST).read_text())
    (model_copy / MANIFEST).write_text(json.dumps(stored | {"terms": "Nur für uns."}))
    (features := tmp_path / "features").mkdir()
    np.save(features / "a.npy", np.random.default_rng(0).normal(size=(8, planted.WIDTH)))
    (tmp_path / "said.csv").write_text("video,sentence\na,a robot welds the gate\n")
    data = "--annotations", tmp_path / "said.csv", "--features", features
    run = "--from", model_copy, "--steps", 2, "--output", tmp_path / "run"
    assert eventcap("train", *data, *run).status == 0
    assert eventcap("export", tmp_path / "run", "--output", tmp_path / "tuned").status == 0
    assert open_model(tmp_path / "tuned").manifest.terms == "Nur für uns."


def test_the_lexicon_is_named_or_left_out(eventcap, reading_model, tmp_path, monkeypatch):
    (lexicon := tmp_path / "some.lexicon").write_bytes(b"weights")
    monkeypatch.setattr(text, "lexicon_file", lambda model: lexicon)
    flags = reading_model.folder, "--backbone", reading_model.backbone, "--self-contained"
    assert "--no-lexicon" in eventcap("export", *flags, "--output", tmp_path / "with").err
    assert RESEARCH_ONLY in (tmp_path / "with/text/TERMS.txt").read_text()

    result = eventcap("export", *flags, "--no-lexicon", "--output", tmp_path / "without")
    assert result.status == 0 and "research" not in result.err
    assert {each.name for each in (tmp_path / "without/text").iterdir()} == {
        text.TOKENIZER,
        text.SETTINGS,
    }
    assert "--self-contained" in eventcap.refused("export", "--no-lexicon", "--output", tmp_path)

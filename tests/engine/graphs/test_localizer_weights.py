"""Which words the localizer is trusted with does not depend on the packaged starter model."""

import shutil
from dataclasses import replace

from engine.graphs.pretrained import SIGLIP
from engine.graphs.text import text_settings
from engine.kernels.abi import FIRST_WORD
from engine.kinds.registry import open_model
from engine.model.folder import STARTER
from engine.model.manifest import FineTuning
from engine.model.vocabulary import Vocabulary


def weights(folder, **changes):
    model = open_model(folder)
    manifest = replace(model.manifest, backbone=SIGLIP, **changes)
    vocabulary = Vocabulary(("a", "dog", "zyzzyva", "xebec"), ())
    settings = text_settings(replace(model, manifest=manifest, vocabulary=vocabulary))
    return settings.trust[FIRST_WORD:]


def test_a_model_from_scratch_knows_the_words_that_the_first_starter_lacked(model):
    assert weights(model) == (0, 0, 1, 1)


def test_a_model_with_the_evidence_head_knows_only_what_it_was_taught(evidence_model):
    assert weights(evidence_model) == (0, 0, 0, 0)
    assert weights(evidence_model, fine_tuning=FineTuning(7, (5, 7))) == (0, 1 / 3, 0, 1)


def test_the_starter_leaves_every_word_to_the_text_tower_wherever_it_is(eventcap, tmp_path):
    assert eventcap("export", "--output", tmp_path / "export").status == 0
    for folder in (None, shutil.copytree(STARTER, tmp_path / "copy"), tmp_path / "export"):
        assert set(text_settings(open_model(folder)).trust) == {0}

"""The spans that the localizer's curve gives, when there is no text tower."""

import numpy as np

from engine.extraction.clip import Clip
from engine.kinds.ecsl.hits import find_hits
from engine.kinds.queries import Query
from engine.model.manifest import Calibration, Manifest, Sizes
from training.scoring.events import tiou


def first_hit(logits, calibration=None):
    curve = (1 / (1 + np.exp(-logits))).astype(np.float32)
    manifest = Manifest(Sizes(4, 8, 1), fps=1.0, calibration=calibration)
    clip = Clip(np.ones((len(curve), 4), np.float32), float(len(curve)))

    def curves(spans):
        return np.concatenate([curve[first:stop] for first, stop in spans])

    (hit,) = find_hits(manifest, clip, Query("it", (4,)), 1, 0, curves)
    return hit.start, hit.end


def test_weak_evidence_is_pooled_into_one_span():
    noisy = np.random.default_rng(0).normal(-3, 0.8, (60, 40))
    noisy[:, 10:26] += 1
    pooled, plain = (
        np.mean([tiou(first_hit(each, calibration), (10, 26)) for each in noisy])
        for calibration in (None, Calibration(0, 1, 1))
    )
    assert pooled > max(plain + 0.1, 0.7)


def test_a_brief_clear_event_keeps_its_edges_in_an_hour_of_noise():
    logits = np.random.default_rng(0).normal(-5, 1, 3600)
    logits[2000:2003] = 3
    assert first_hit(logits) == (2000, 2003)


def test_a_flat_curve_gives_the_whole_video():
    for level in (-200.0, 0.0, 30.0):
        assert first_hit(np.full(20, level)) == (0, 20)

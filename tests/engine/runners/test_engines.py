"""Every engine against the reference."""

import json

import numpy as np
import pytest

from engine import Captioner, EventcapError, SearchOptions
from engine.base.build_cache import cache_root
from engine.base.options import Runtime
from engine.kernels.abi import cpu_kernels
from engine.kinds.golden import check_golden
from engine.kinds.loading import open_kind
from engine.kinds.registry import open_model
from tests.support import planted
from tests.support.events import assert_same_events

VIDEOS = [video.features for video in planted.videos(6, seed=5)]


@pytest.mark.parametrize(
    "options",
    [
        SearchOptions(),
        SearchOptions(change_points=False, rounds=2, beam=2),
        SearchOptions(search="paper"),
        SearchOptions(search="paper", rounds=2, beam=1),
    ],
    ids=str,
)
def test_graph_engines_give_the_reference_events(model, options):
    videos = [*VIDEOS, VIDEOS[0][:1], VIDEOS[0][:2]]
    reference = Captioner(model, "reference")
    wanted = [reference.caption(video, options=options) for video in videos]
    for engine in ("ort", "torch"):
        assert_same_events(Captioner(model, engine).caption_many(videos, options=options), wanted)


@pytest.mark.parametrize("kernels", cpu_kernels())
def test_every_engine_adds_the_evidence(model, evidence_model, kernels, monkeypatch):
    monkeypatch.setenv("EVENTCAP_ISA", kernels)

    def describe(*arguments):
        return Captioner(*arguments).describe(VIDEOS[0], planted.videos(1, seed=5)[0].segments)

    wanted = describe(evidence_model, "reference")
    for engine in ("ort", "torch"):
        assert_same_events([describe(evidence_model, engine)], [wanted])
    assert_same_events([describe(evidence_model, "ort", "int8")], [wanted], tolerance=0.01)
    changes = (a.confidence - b.confidence for a, b in zip(describe(model), wanted, strict=True))
    assert max(map(abs, changes)) > 0.02


def test_long_sentences_are_blocked_and_cut_like_the_reference(model_copy):
    manifest = json.loads((model_copy / "manifest.json").read_text())
    manifest["tuning"] |= {"min_words": 8, "no_repeat": 1}
    (model_copy / "manifest.json").write_text(json.dumps(manifest))
    found, wanted = (
        Captioner(model_copy, e).describe(VIDEOS[0], [(0, 3), (1, 9)]) for e in ("ort", "reference")
    )
    assert_same_events([found], [wanted])
    assert [len(set(event.sentence.split())) for event in found] == [8, 8]


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_results_do_not_depend_on_the_rest_of_the_batch(either_model, precision):
    captioner = Captioner(either_model, precision=precision)
    videos = [video.features for video in planted.videos(40, seed=6)]  # more than one batch
    assert captioner.caption_many(videos) == [captioner.caption(video) for video in videos]


def test_sentences_that_were_localized_before_match_the_reference(model):
    short, long, cut = (5,), (4, 6, 7, 5), (6,) * 11
    engines = [open_kind(open_model(model), Runtime(e)).model_runner for e in ("ort", "reference")]
    for videos in (VIDEOS[:2], VIDEOS[2:4]):
        for engine in engines:
            engine.encode(videos)
        for sentences in ([[short], [long]], [[long, short, long], [long]], [[cut], [short, long]]):
            for found, wanted in zip(*(each.localize(sentences) for each in engines), strict=True):
                np.testing.assert_allclose(found.word_weights, wanted.word_weights, 0, 1e-5)
                np.testing.assert_allclose(found.frame_weights, wanted.frame_weights, 0, 1e-5)


def test_int8_is_close_to_fp32_but_really_another_precision(model):
    segments = planted.videos(1, seed=5)[0].segments
    exact, rough = (
        Captioner(model, precision=p).describe(VIDEOS[0], segments) for p in ("fp32", "int8")
    )
    assert_same_events([rough], [exact], tolerance=0.02)
    assert rough != exact


def test_a_cut_off_cache_is_made_again(model, monkeypatch):
    monkeypatch.setenv("EVENTCAP_ISA", "scalar")  # whose step is a graph
    before = Captioner(model, precision="int8").caption(VIDEOS[0])
    (graph,) = (cache_root() / "models" / open_model(model).digest).glob("step-int8*/step.onnx")
    graph.write_bytes(graph.read_bytes()[:100])
    assert Captioner(model, precision="int8").caption(VIDEOS[0]) == before


@pytest.mark.parametrize("kernels", cpu_kernels())  # some have a decoder, and some run the graph
@pytest.mark.parametrize(
    ("engine", "precision"), [("ort", "fp32"), ("ort", "int8"), ("torch", "fp32")]
)
def test_known_answers_pass(either_model, engine, precision, kernels, monkeypatch):
    monkeypatch.setenv("EVENTCAP_ISA", kernels)
    folder = open_model(either_model)
    check_golden(
        open_kind(folder, Runtime(engine, "cpu", precision)).model_runner, folder, precision
    )


def test_known_answers_catch_an_engine_that_is_off(model):
    folder = open_model(model)
    with pytest.raises(EventcapError, match="known answers"):
        check_golden(open_kind(folder, Runtime("ort", "cpu", "int8")).model_runner, folder, "fp32")


@pytest.mark.parametrize(
    ("engine", "precision"), [("ort", "fp16"), ("torch", "int8"), ("reference", "int8")]
)
def test_a_precision_that_an_engine_lacks_is_refused(model, engine, precision):
    with pytest.raises(EventcapError, match=precision):
        Captioner(model, engine, precision, device="cpu")

"""Models that were told no box find the planted ones, and every engine agrees with the oracle."""

import json
from dataclasses import astuple

import numpy as np
import pytest

from engine import Captioner, SearchOptions
from engine.base.errors import EventcapError
from engine.base.options import Runtime
from engine.kernels.abi import cpu_kernels
from engine.kinds.golden import check_golden
from engine.kinds.loading import open_kind
from engine.kinds.registry import kind_of, open_model
from engine.runners.torch import TorchRunner
from tests.support import scenes
from tests.support.events import assert_same_events
from tests.support.halves import WideningDevice
from training.run.checkpoint import load_model_folder

IMAGES, VIDEOS = scenes.images(40, seed=1), scenes.videos(40, seed=1)
PRECISIONS = pytest.mark.parametrize("precision", ["fp32", "int8"])


def sides(scene, region, frame=0):
    return tuple(scene.rows[frame, region, :4].tolist())


def on_its_path(scene, thing, event):
    """The share of the frames in which the event's box is on the thing."""
    return np.mean(
        [
            astuple(box)[:4] == sides(scene, scene.places[thing][at], at)
            for at, box in enumerate(event.boxes)
        ]
    )


@PRECISIONS
def test_phrases_are_written_on_the_right_boxes(region_model, precision):
    found = Captioner(region_model("vsa"), "ort", precision).caption_many(
        [each.rows for each in IMAGES]
    )
    right = []
    for scene, events in zip(IMAGES, found, strict=True):
        said = {astuple(each.boxes[0])[:4]: each.sentence for each in events}
        right += [
            scenes.PHRASES[thing].split()[-1] in said[sides(scene, at)]
            for thing, at in scene.places.items()
        ]
    assert np.mean(right) > 0.9  # by chance 1 in 8


def test_a_sentence_is_cut_into_phrases_on_their_boxes(region_model):
    captioner, right, whole = Captioner(region_model("vsa")), [], []
    for scene in IMAGES:
        things = list(scene.places)[:2]
        (event,) = captioner.locate(
            scene.rows, " and ".join(scenes.PHRASES[each] for each in things)
        )
        assert " ".join(box.phrase for box in event.boxes) == event.sentence
        for thing in things:
            (box,) = [
                each for each in event.boxes if scenes.PHRASES[thing].split()[-1] in each.phrase
            ]
            right.append(astuple(box)[:4] == sides(scene, scene.places[thing]))
            whole.append(scenes.PHRASES[thing].split(maxsplit=1)[1] in box.phrase)
    assert np.mean(right) > 0.9 and np.mean(whole) > 0.8  # by chance 1 in 8


@PRECISIONS
def test_sequences_follow_the_moving_things_and_name_them(region_model, precision):
    found = Captioner(region_model("densevidcap"), "ort", precision).caption_many(
        [each.rows for each in VIDEOS]
    )
    followed = []
    for scene, events in zip(VIDEOS, found, strict=True):
        for thing in scene.places:
            naming = [each for each in events if each.sentence == scenes.SENTENCES[thing]]
            followed.append(on_its_path(scene, thing, naming[0]) if naming else 0)
    assert np.mean(followed) > 0.85  # by chance 1 in 16


def test_the_winner_takes_a_typed_sentence(region_model):
    captioner = Captioner(region_model("densevidcap"))
    followed = [
        on_its_path(scene, thing, captioner.locate(scene.rows, scenes.SENTENCES[thing])[0])
        for scene in VIDEOS
        for thing in scene.places
    ]
    assert np.mean(followed) > 0.85


def test_the_runs_report_on_what_was_held_out(region_model):
    reports = (region_model(kind).parent / "run" / "report.json" for kind in ("vsa", "densevidcap"))
    (images,), (videos,) = (json.loads(each.read_text())["figures"].values() for each in reports)
    assert images["unseen"] == {"images": 20, "sentences": 80}
    for way in ("image_to_sentence", "sentence_to_image"):
        assert (
            images[way]["median_rank"] <= 4
            and images[way]["recall_at_10"] > 1.8 * images[way]["chance_at_10"]
        )
    assert videos["sentences"]["cider"] > 1.5 * videos["best_constant"]["cider"]


@scenes.KINDS
@pytest.mark.parametrize("beam", [1, 5])
def test_every_engine_and_kernel_equals_the_reference(region_model, kind, beam, monkeypatch):
    inputs, options = (
        [each.rows for each in scenes.of_kind(kind, 12, seed=2)],
        SearchOptions(beam=beam),
    )
    wanted = Captioner(region_model(kind), "reference", threads=1).caption_many(
        inputs, options=options
    )
    for engine, kernels in [("torch", ""), *(("ort", each) for each in cpu_kernels())]:
        monkeypatch.setenv("EVENTCAP_ISA", kernels)
        captioner = Captioner(region_model(kind), engine, threads=1)
        assert_same_events(captioner.caption_many(inputs, options=options), wanted, 1e-4)


@scenes.KINDS
def test_ort_locates_as_the_reference_does(region_model, kind):
    found, wanted = (
        [captioner.locate(each.rows, each.sentences[0]) for each in scenes.of_kind(kind, 8, seed=2)]
        for captioner in (
            Captioner(region_model(kind), name, threads=1) for name in ("ort", "reference")
        )
    )
    assert_same_events(found, wanted, 1e-4)


@scenes.KINDS
@PRECISIONS
def test_a_result_depends_on_neither_the_batch_nor_the_threads(region_model, kind, precision):
    inputs = [each.rows for each in scenes.of_kind(kind, 40, seed=3)]
    alone, together = (Captioner(region_model(kind), "ort", precision, threads=n) for n in (1, 2))
    assert_same_events(together.caption_many(inputs), list(map(alone.caption, inputs)), 1e-5)


@scenes.KINDS
def test_the_known_answers_hold_and_can_fail(region_model, kind, eventcap, monkeypatch):
    model = open_model(region_model(kind))
    assert eventcap("doctor", "--model", model.path).out.count("gives the known answers") >= 4
    halved = TorchRunner(load_model_folder(model).model, WideningDevice(), "fp16", False)
    check_golden(kind_of(model.manifest).on_graphs(halved, model.manifest), model, "fp16")
    monkeypatch.setenv("EVENTCAP_ISA", "scalar")  # which runs the int8 step as a graph
    rounded = open_kind(model, Runtime("ort", "cpu", "int8")).model_runner
    check_golden(rounded, model, "int8")
    with pytest.raises(EventcapError, match="fails the model's known answers"):
        check_golden(rounded, model, "fp32")

"""A writer's output is an annotations file, whose events are cut out and learned one by one."""

import json
import re

import numpy as np
import pytest
import torch

from engine import Captioner, Event, EventcapError
from engine.annotations.reading import read_annotated
from engine.kernels.ops import Span
from engine.kinds.ecsl.reference import ReferenceModelRunner
from engine.output.formats import FORMATS, Style, render
from engine.output.results import Item, Result
from engine.search.interface import Proposal
from tests.conftest import TINY
from tests.support import planted
from training.data.clips import EventClips, learnable
from training.data.dataset import AnnotatedVideos
from training.run.checkpoint import load_trained


def event(video, start, end, sentence, writer="big"):
    row = {"video": video, "start": start, "end": end, "sentence": sentence, "confidence": 0.5}
    return row | {"writer": writer}


def saved(folder, rows):
    (folder / "sample.jsonl").write_text("".join(json.dumps(each) + "\n" for each in rows))
    return folder / "sample.jsonl"


def clips_of(folder, rows):
    """Row k of the one video's features holds k."""
    np.save(folder / "a.npy", np.arange(10.0)[:, None].repeat(4, 1))
    read = read_annotated(saved(folder, rows))
    clips = EventClips(AnnotatedVideos(read.sentences, folder, 2), read.written.items(), 1, 2, 20)
    examples = clips.examples(range(len(clips)))
    return {each.sentences[0]: each.features[:, 0].tolist() for each in examples}


def test_each_sentence_gets_the_rows_of_its_own_event(tmp_path, caplog):
    rows = [
        event("a", 0, 2.9, "a dog runs"),
        event("a", 2.9, 7, "our own words", "eventcap"),
        event("gone", 0, 7, "ours again", "eventcap"),
        event("a", 7.1, 7.3, "a cat jumps"),
        event("a", 10.1, 10.4, "a title"),
        {"video": "a", "start": 1, "end": 2, "sentence": "typed by a person"},
    ]
    clips = clips_of(tmp_path, rows)
    assert set(clips.pop("typed by a person")) == set(range(10))
    assert clips == {"a dog runs": [0, 1, 2], "a cat jumps": [7], "a title": [9]}
    assert "the writer failed (2)" in caplog.text


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (event("a", 0, 5, "a dog runs", "eventcap"), "failed on every event"),
        (event("a", 30, 35, "a dog runs"), "end before its event at 30 s"),
        (event("a", 5, 2, "a dog runs"), "from 5 to 2 s"),
        (event("a", "soon", 2, "a dog runs"), "bad times"),
        (event("a", 0, 5, 'It says "stop".'), "all quote text"),
    ],
)
def test_output_that_cannot_be_learned_is_refused(tmp_path, row, message):
    with pytest.raises(EventcapError, match=message):
        clips_of(tmp_path, [row])


def test_a_person_who_is_called_the_writer_does_not_get_their_times_read(tmp_path):
    rows = "video,start,end,sentence,writer", "a,soon,2,a dog runs,Ann", "a,2,3,ours,eventcap"
    (tmp_path / "a.csv").write_text("\n".join(rows))
    read = read_annotated(tmp_path / "a.csv")
    assert read.sentences == {"a": ["a dog runs"]} and not read.written


@pytest.mark.parametrize(
    ("written", "learned"),
    [
        ("A woman's dog runs, barking.", "A woman's dog runs, barking."),
        ("Mr. Lee opens a door. Then he leaves.", "Mr. Lee opens a door"),
        (
            "A room with a desk, a red chair, a lamp, and a bed.",
            "A room with a desk and a red chair.",
        ),
        ('A man holds a book titled "Emma".', "A man holds a book"),
        ('The book is titled "Emma" and is red.', None),
        (
            "A man cuts an onion on a board while a child plays in the yard.",
            "A man cuts an onion on a board",
        ),
    ],
)
def test_a_sentence_is_shortened_to_whole_clauses(written, learned):
    assert learnable(written, 10) == learned


@pytest.fixture
def sample(tmp_path):
    planted.write_training_set(tmp_path, 6)
    return [
        event(f"clip{at}", *segment, sentence)
        for at, video in enumerate(planted.videos(6, seed=0))
        for segment, sentence in zip(video.segments, video.sentences, strict=True)
    ]


def test_one_command_makes_a_new_model_folder_of_it(eventcap, tmp_path, sample):
    flags = "train", "--annotations", saved(tmp_path, sample), "--features", tmp_path / "features"
    flags += *TINY.split(), "--steps", 2, "--hold-out", 0.2, "--output", tmp_path / "run"
    assert "of its own" in eventcap.refused(*flags, "--export", tmp_path / "run")
    result = eventcap(*flags, "--export", tmp_path / "model")
    assert result.status == 0 and "training on 5 videos" in result.err and "next:" not in result.err
    assert Captioner(tmp_path / "model").describe(planted.videos(1, 3)[0].features, [(0, 3)])
    assert "already exists" in eventcap.refused(*flags, "--export", tmp_path / "model")


@pytest.mark.parametrize("sentence", ["Eine Frau schneidet eine Zwiebel.", "女性が玉ねぎを切る。"])
def test_another_language_gets_one_line(eventcap, tmp_path, sample, sentence):
    file = saved(tmp_path, [each | {"sentence": sentence} for each in sample])
    flags = "--annotations", file, "--features", tmp_path / "features", "--output", tmp_path / "run"
    assert "learns only English" in eventcap.refused("train", *flags)


def test_teaching_changes_the_words_and_leaves_searches_alone(
    eventcap, evidence_model, tmp_path, sample
):
    rows = [each | {"sentence": "Here " + each["sentence"]} for each in sample]
    flags = "--annotations", saved(tmp_path, rows), "--features", tmp_path / "features"
    assert (
        eventcap(
            "train", *flags, "--from", evidence_model, "--steps", 60, "--output", tmp_path / "run"
        ).status
        == 0
    )
    old, new = load_trained(evidence_model), load_trained(tmp_path / "run")
    video, engine = planted.videos(1, seed=9)[0], ReferenceModelRunner(new.model, new.manifest)
    engine.encode([video.features])
    said = engine.caption([Proposal(0, Span(*each)) for each in video.segments], 3)
    assert {new.vocabulary.decode(each.words[:1]) for each in said} == {"here"}
    assert new.manifest.fine_tuning.taught == ()
    weights = new.model.state_dict()
    for name, before in old.model.state_dict().items():
        may_change = re.match(r"captioner\.(lstm2|output|evidence_penalty)", name)
        assert may_change or torch.equal(weights[name][: len(before)], before), name


@pytest.mark.parametrize("name", ["json", "jsonl", "csv"])
def test_each_format_of_our_output_gives_the_same_events(tmp_path, name):
    events = [
        Event(0, 2.5, "A dog runs, barking.", 0.5, writer="big"),
        Event(2.5, 4, "a cat", 0.5, writer="eventcap", writer_error="it refused"),
    ]
    results = [(Item(tmp_path / "a.mp4", "a", "a"), Result(duration=None, events=tuple(events)))]
    (file := tmp_path / f"sample.{name}").write_text(render(results, Style(FORMATS[name])))
    read = read_annotated(file)
    assert read.sentences == {"a": ["A dog runs, barking."]}
    assert read.written == {"a": [(0, 2.5, "A dog runs, barking.")]}

"""One sentence for each of some real clips, beside a small vision-language model."""

from functools import partial

import pytest
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from benchmarks import ours
from benchmarks.harness import Contender, Schedule
from benchmarks.peers import video as peer
from benchmarks.results import CLIPS, VIDEO_TABLE, Workload
from engine import Captioner
from engine.base.options import Runtime
from engine.kernels.ops import split_words
from training.scoring.captions import cider, has_java

SAMPLE, FRAMES = 30, 4
# What the short video shows.
STREET = {"street", "road", "city", "car", "cars", "traffic", "vehicle", "driving", "riding"}
STREET |= {"bike", "bicycle", "motorcycle", "taxi", "bus", "van"}


def test_clips(msrvtt, compare, short_video, default_precision, quick, threads):
    try:
        folder = peer.smolvlm_folder()
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        pytest.skip(f"cannot download {peer.SMOLVLM}: {error}")
    clips = list(msrvtt.val)[:: max(len(msrvtt.val) // SAMPLE, 1)][: 1 if quick else SAMPLE]
    frames = 2 if quick else FRAMES
    (wanted,) = Captioner(None, "reference", "fp32", threads=threads).describe(
        short_video, [(0, 2)]
    )

    def check(contender, _, run):
        words, oracles = set(split_words(run(short_video))), set(wanted.sentence.split())
        # In int8 a word may change, so eventcap need not give the oracle's very sentence.
        assert words & STREET if contender.peer else len(words & oracles) >= len(oracles) / 2, words

    def score(_, outputs):
        sentences = list(outputs.values())
        print(*sentences, sep="\n")  # -s shows them
        references = {clip: msrvtt.val[clip] for clip in clips}
        said = dict(zip(clips, sentences, strict=True))
        return {"CIDEr": cider(said, references)} if has_java() else {}

    sample = (
        f"{len(clips)} of the {len(msrvtt.val)} `val` clips, one in each round, each against its "
        f'own captions. SmolVLM2 sees {frames} frames, and is asked "{peer.QUESTION[:-1]}"'
    )
    theirs = partial(peer.smolvlm, folder, frames, threads)
    own = partial(ours.clip_to_sentence, Runtime("ort", "cpu", threads=threads))
    compare(
        Workload(VIDEO_TABLE, CLIPS, "clip", sample, varied=True),
        [
            Contender(peer.SMOLVLM.split("/")[1], theirs, peer=True),
            Contender("eventcap, default", own, precision=default_precision, default=True),
        ],
        Schedule(len(clips), lambda at, _: (msrvtt.video(clips[at]), 1), check, score),
    )

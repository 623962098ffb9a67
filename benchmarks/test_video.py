"""Video files to events, beside peers that merely extract features.

A peer's frames all cost the same, so it is timed on the start of a video, as is eventcap on every
frame. The default is timed on whole videos.
"""

from functools import cache, partial

import numpy as np
import pytest

from benchmarks import backbones, footage, ours
from benchmarks import results as named
from benchmarks.harness import Contender, Schedule
from benchmarks.peers.video import videos_to_features
from benchmarks.quality import QualityScorer, assert_alike, centred_cosine, segments
from benchmarks.results import DEFAULT, EVERY_FRAME, VIDEO_TABLE, Workload, best_batch
from engine import Captioner
from engine.base.storage import atomic
from engine.captioner import pipeline_of
from engine.extraction.clip import Clip
from training.recipes.starter import stitched
from training.scoring.events import one_to_one_f1, tiou
from training.scoring.files import read_references

pytestmark = pytest.mark.headline
ROUNDS, START, STITCHED_VIDEOS = 3, 12, 18  # of each kind of footage; seconds; in all


def workload(name, sample):
    return Workload(VIDEO_TABLE, name, "second of video", sample, varied=True)


def described(paths):
    return f"{len(paths)} videos, {sum(map(seconds_of, paths)):,} s"


seconds_of = cache(footage.seconds_of)


@pytest.fixture(scope="module")
def every_frame(threads):
    return Captioner(None, "ort", threads=threads, effort="full")


@pytest.fixture(scope="module")
def contenders(measured, default_precision, work, threads):
    """Each is opened once. A peer has its best batch, if the backbone's benchmark has run."""
    found = []
    for name, precision, embed in backbones.peers(work, threads):
        swept = [row for row in measured if (row.workload.name, row.name) == (named.BACKBONE, name)]
        batch = best_batch(swept).batch if swept else 4 if "transformers" in name else 1
        opened = cache(partial(videos_to_features, embed, threads))
        found.append(Contender(name, opened, {batch: 1}, precision, peer=True, short_inputs=True))
    for name, whole in ((EVERY_FRAME, True), (DEFAULT, False)):
        opened = cache(partial(ours.videos_to_events, threads, "full" if whole else "quick"))
        own = Contender(
            name, opened, precision=default_precision, default=not whole, short_inputs=whole
        )
        found.append(own)
    return found


@pytest.fixture(scope="module")
def check(golden, short_video, threads):
    oracle, passed = Captioner(None, "reference", "fp32", threads=threads), set()

    def check(contender, _, run):
        if contender.name not in passed:
            (found,) = run([short_video])
            features = found if contender.peer else found.clip.features
            backbones.assert_features(features, golden.features, contender)
            if not contender.peer:
                assert_alike([found.events], [oracle.caption(features)])
            passed.add(contender.name)

    return check


@pytest.fixture
def compare_on_videos(compare, contenders, check, quick, tmp_path):
    def compare_on_videos(workload, groups, scorer, parts=None, start=START, only_ours=False):
        """`groups` has each round's files. `scorer` takes {path: clip}, where None stands for the
        features of every frame.
        """
        starts = [max(own, key=seconds_of) for own in groups]
        if start:
            starts = [footage.write_start(each, 2 if quick else start, tmp_path) for each in starts]

        exact = {}  # by the rounds, the features of `transformers` in fp32, which comes first

        def score(contender, outputs):
            paths = [path for at in outputs for path in groups[at]]
            found, scores = [each for own in outputs.values() for each in own], {}
            if contender.short_inputs:
                rows = np.concatenate([e if contender.peer else e.clip.features for e in found])
                if contender.name == named.TRANSFORMERS:
                    exact[tuple(outputs)] = rows
                if exact:
                    scores[named.COSINE] = centred_cosine(rows, exact[tuple(outputs)])
            if contender.peer:
                return scores
            clips = [each.clip for each in found] if contender.default else [None] * len(paths)
            return scores | ours.profile(found) | scorer(dict(zip(paths, clips, strict=True)))

        schedule = Schedule(
            len(groups),
            lambda at, _: (groups[at], sum(map(seconds_of, groups[at]))),
            check,
            score,
            processes=False,
            short_inputs=lambda at, _: ([starts[at]], seconds_of(starts[at])),
            parts=parts or {},
        )
        compare(workload, [each for each in contenders if not (only_ours and each.peer)], schedule)

    return compare_on_videos


@pytest.fixture
def make_scorer(every_frame, work, threads):
    """Scores against the references. Features of every frame are cached in the work folder."""

    def make_scorer(references, folder):
        scorer = QualityScorer(read_references(references).videos, threads)

        def kept(video):
            if not (path := work / "every-frame" / folder / f"{video.stem}.npy").exists():
                with atomic(path) as scratch:
                    np.save(scratch, pipeline_of(every_frame).read(video).features)
            return Clip(features := np.load(path), len(features))

        def on_whole_seconds(clip):  # as the kept ones are
            return Clip(clip.features, len(clip.features))

        return lambda clips: scorer(
            {v.stem: on_whole_seconds(clip) if clip else kept(v) for v, clip in clips.items()}
        )

    return make_scorer


def test_natural_videos(data, compare_on_videos, make_scorer, quick):
    if not (videos := sorted((data / "natural" / "videos").glob("*.mp4"))):
        pytest.skip("--data has no natural/videos")
    if quick:
        videos = [min(videos, key=lambda each: each.stat().st_size)]
    repeated = [each for each in videos if footage.repeats_stills(each)]
    kinds = {
        named.NATURAL: [each for each in videos if each not in repeated],
        named.REPEATED: repeated,
    }
    groups, parts = [], {}
    for name, own in kinds.items():
        if count := min(ROUNDS, len(own)):
            parts[workload(name, described(own))] = range(len(groups), len(groups) + count)
            groups += [own[at::count] for at in range(count)]
    scorer = make_scorer(data / "natural" / "ref_1.json", "natural")
    compare_on_videos(workload(named.ALL_NATURAL, described(videos)), groups, scorer, parts)


def test_stitched_videos(plan, msrvtt, compare_on_videos, make_scorer, work, quick):
    names = list(plan)[:: -(-len(plan) // STITCHED_VIDEOS)]
    if quick:
        names = [min(plan, key=lambda name: stitched.events_of(plan[name])[-1][1])]
    videos = [work / "stitched-videos" / f"{name}.mkv" for name in names]
    for path in videos:
        if not path.exists():
            stitched.write_video(plan[path.stem], msrvtt, path)
    sample = (
        f"{described(videos)}, spread evenly over the {len(plan)}. They are lossless, 224 pixels "
        "square and at one frame a second, and their hard cuts make events easy to find"
    )
    compare_on_videos(
        workload(named.VIDEOS, sample),
        [videos[at::ROUNDS] for at in range(min(ROUNDS, len(videos)))],
        make_scorer(msrvtt.folder / "stitched" / "ref_1.json", "stitched"),
    )


@pytest.mark.parametrize("height", named.HD_VIDEOS)
def test_hd_video(compare_on_videos, every_frame, height, work, quick):
    video = footage.hd_video(work, height, 2 if quick else 30)
    wanted = every_frame.caption(video)

    def scorer(clips):
        found = every_frame.caption(clips[video]) if clips[video] else wanted
        return {named.AGREEMENT: one_to_one_f1({"": segments(found)}, {"": segments(wanted)}).f1}

    sample = (
        f"{seconds_of(video)} s of the demo's clips and their mirror images, in H.264 with x264's "
        "usual B-frames and key frames. Every contender decodes and embeds the whole file"
    )
    compare_on_videos(workload(named.HD_VIDEOS[height], sample), [[video]], scorer, start=None)


def test_fixed_camera(data, compare_on_videos, every_frame, quick, tmp_path):
    if not (video := data / "fixed-camera" / "car-detection.mp4").exists():
        pytest.skip(f"--data has no {video.name}")
    if quick:
        video = footage.write_start(video, 3, tmp_path)

    def scorer(clips):
        found = segments(every_frame.caption(clips[video] or video))
        return {
            named.PASSES: sum(any(tiou(car, each) >= 0.5 for each in found) for car in footage.CARS)
        }

    sample = "car-detection.mp4. A pass is found if an event overlaps it at tIoU 0.5"
    compare_on_videos(
        workload(named.FIXED_CAMERA, sample), [[video]], scorer, start=None, only_ours=True
    )

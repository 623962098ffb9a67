"""Video files to events, beside peers that merely extract features.

On camera files every contender takes the whole file. On other footage a peer's frames all cost the
same, so it is timed on the start of a video, as is eventcap on every frame.
"""

from dataclasses import replace
from functools import cache, partial
from itertools import product

import numpy as np
import pytest

from benchmarks import backbones, camera_files, footage, ours
from benchmarks import results as named
from benchmarks.harness import Contender, Schedule
from benchmarks.peers import careful
from benchmarks.peers.video import videos_to_features
from benchmarks.quality import QualityScorer, assert_alike, centred_cosine, segments
from benchmarks.results import DEFAULT, EVERY_FRAME, VIDEO_TABLE, Workload, best_batch
from engine import Captioner
from engine.captioner import pipeline_of
from training.recipes.starter import stitched
from training.scoring.events import one_to_one_f1, tiou
from training.scoring.files import read_references

ROUNDS, START = 3, 8  # of each kind of footage; seconds
STITCHED_VIDEOS, WEB_VIDEOS = 18, 4


def workload(name, sample):
    return Workload(VIDEO_TABLE, name, "second of video", sample, varied=True)


def described(paths):
    return f"{len(paths)} video{'s' * (len(paths) > 1)}, {sum(map(seconds_of, paths)):,} s"


seconds_of = cache(footage.seconds_of)


@pytest.fixture(scope="module")
def contenders(measured, default_precision, work, threads):
    """Each is opened once. A peer has its best batch, if the backbone's benchmark has run."""
    found = []  # each with whether it is for camera files, or None if it is for all
    runtimes = {named.CAREFUL[1]: cache(partial(careful.on_onnx_runtime, threads))}
    for name, precision, embed in backbones.peers(work, threads):
        swept = [row for row in measured if (row.workload.name, row.name) == (named.BACKBONE, name)]
        batch = best_batch(swept).batch if swept else 4 if "transformers" in name else 1
        opened = cache(partial(videos_to_features, embed, threads))
        peer = Contender(name, opened, {batch: 1}, precision, peer=True, short_inputs=True)
        found.append((replace(peer, extra=name == named.OPENVINO), None))
        if name == named.OPENVINO:
            runtimes = {named.CAREFUL[0]: embed} | runtimes
    for (name, embed), key_frames in product(runtimes.items(), (True, False)):
        opened = cache(partial(careful.videos_to_features, embed, threads, key_frames))
        found.append((Contender(name, opened, {1: 1}, "int8", True, short_inputs=True), key_frames))
    for name, whole in ((EVERY_FRAME, True), (DEFAULT, False)):
        opened = cache(partial(ours.videos_to_events, threads, "full" if whole else "quick"))
        own = Contender(
            name, opened, precision=default_precision, default=not whole, short_inputs=whole
        )
        found.append((own, None))
    return lambda camera: [each for each, kind in found if kind in (None, camera)]


@pytest.fixture(scope="module")
def check(golden, short_video, threads):
    oracle, passed = Captioner(None, "reference", "fp32", threads=threads), []

    def check(contender, _, run):
        if contender.open not in passed:
            (found,) = run([short_video])
            features = found if contender.peer else found.clip.features
            backbones.assert_features(features, golden.features, contender)
            if not contender.peer:
                assert_alike([found.events], [oracle.caption(features)])
            passed.append(contender.open)

    return check


@pytest.fixture
def compare_on_videos(compare, contenders, check, quick, tmp_path):
    def compare_on_videos(workload, groups, scorer, parts=None, camera=False, only_ours=False):
        """`groups` has each round's files. `scorer` takes each eventcap contender's `VideoTiming`s
        by path, those of every frame first. They are None where it only saw the starts.
        """
        whole, starts = camera or only_ours, [[max(own, key=seconds_of)] for own in groups]
        for own in [] if whole else starts:
            own[0] = footage.write_start(own[0], 2 if quick else START, tmp_path)
        exact = {}  # by the rounds, the features of `transformers` in fp32, which comes first

        def score(contender, outputs):
            paths = [path for at in outputs for path in groups[at]]
            found, scores = [each for own in outputs.values() for each in own], {}
            rows = [each if contender.peer else each.clip.features for each in found]
            if contender.name == named.TRANSFORMERS:
                exact[tuple(outputs)] = rows
            if exact and (whole or contender.short_inputs):
                # They may differ on whether the last part of a second has a row.
                pairs = zip(rows, exact[tuple(outputs)], strict=True)
                pairs = [(own[: len(other)], other[: len(own)]) for own, other in pairs]
                scores[named.COSINE] = centred_cosine(*map(np.vstack, zip(*pairs, strict=True)))
            if contender.peer:
                return scores
            timed = found if whole or contender.default else [None] * len(paths)
            return scores | ours.profile(found) | scorer(dict(zip(paths, timed, strict=True)))

        def inputs(files, at, _):
            return files[at], sum(map(seconds_of, files[at]))

        schedule = Schedule(
            len(groups),
            partial(inputs, groups),
            check,
            score,
            processes=False,
            short_inputs=None if whole else partial(inputs, starts),
            parts=parts or {},
        )
        chosen = [each for each in contenders(camera) if not (only_ours and each.peer)]
        compare(workload, chosen, schedule)

    return compare_on_videos


@pytest.fixture
def make_scorer(work, threads):
    """Scores against the references. Every frame's features are kept in a feature cache."""
    every_frame = Captioner(None, "ort", threads=threads, effort="full", cache=work / "full-cache")
    read = pipeline_of(every_frame).read

    def make_scorer(references):
        scorer = QualityScorer(read_references(references).videos, threads)
        return lambda found: scorer(
            {path.stem: each.clip if each else read(path) for path, each in found.items()}
        )

    return make_scorer


@pytest.fixture
def compare_on_camera(compare_on_videos):
    def compare_on_camera(name, videos, kind):
        wanted = {}

        def scorer(timed):
            found = {path.name: segments(each.events) for path, each in timed.items()}
            if wanted:
                return {named.AGREEMENT: one_to_one_f1(found, wanted).f1}
            wanted.update(found)
            return {}

        sample = f"{described(list(dict.fromkeys(videos)))}, {kind}"
        compare_on_videos(workload(name, sample), [[each] for each in videos], scorer, camera=True)

    return compare_on_camera


@pytest.mark.headline
def test_phone_1080p(compare_on_camera, phone_videos):
    kind = "in H.264 at 30 fps and 16 Mb/s, with a key frame each second"
    compare_on_camera(named.PHONE, phone_videos(camera_files.PHONE_1080P, ROUNDS), kind)


@pytest.mark.headline
def test_phone_4k(compare_on_camera, phone_videos, quick):
    kind = "in HEVC at 30 fps and 40 Mb/s, with a key frame each second"
    compare_on_camera(
        named.PHONE_4K, phone_videos(camera_files.PHONE_4K, 1) * (1 if quick else 2), kind
    )


@pytest.mark.headline
def test_web_1080p(compare_on_camera, vlogs, quick, tmp_path):
    every = camera_files.web_videos(vlogs)
    videos = every[:: -(-len(every) // WEB_VIDEOS)]
    if quick:
        videos = [footage.write_start(videos[0], 4, tmp_path)]  # with a key frame
    compare_on_camera(named.WEB, videos, f"spread evenly over the {len(every)} test vlogs in 1080p")


@pytest.mark.headline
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
    scorer = make_scorer(data / "natural" / "ref_1.json")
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
        make_scorer(msrvtt.folder / "stitched" / "ref_1.json"),
    )


@pytest.mark.headline
def test_fixed_camera(data, compare_on_videos, quick, tmp_path):
    if not (video := data / "fixed-camera" / "car-detection.mp4").exists():
        pytest.skip(f"--data has no {video.name}")
    if quick:
        video = footage.write_start(video, 3, tmp_path)

    def scorer(timed):
        found = segments(timed[video].events)
        return {
            named.PASSES: sum(any(tiou(car, each) >= 0.5 for each in found) for car in footage.CARS)
        }

    sample = "car-detection.mp4. A pass is found if an event overlaps it at tIoU 0.5"
    compare_on_videos(workload(named.FIXED_CAMERA, sample), [[video]], scorer, only_ours=True)

"""Makes the starter model from its data folder, and scores it. See docs/starter-model.md."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from engine.base.errors import EventcapError
from engine.base.options import Runtime
from engine.cli.command import Parser, run_command

if TYPE_CHECKING:
    from training.recipes.starter.sources import DataPaths


def _show(lines: Iterable[str]) -> None:
    for line in lines:
        print(line, flush=True)


def _paths(arguments: argparse.Namespace) -> "DataPaths":
    from engine.annotations.reading import read_annotations
    from training.recipes.starter.sources import DataPaths

    beside = arguments.data.parent
    measured = arguments.leave_out or beside / "natural" / "ref_1.json"
    return DataPaths(
        arguments.pictures or beside,
        arguments.activitynet or beside / "activitynet" / "train.json",
        arguments.youcook2 or beside / "youcook2" / "trainval.json",
        arguments.coco_text or beside / "coco" / "text_only.txt",
        read_annotations(measured) if arguments.leave_out or measured.exists() else (),
    )


def _make(arguments: argparse.Namespace) -> None:
    from engine.kinds.ecsl.kind import EcslKind
    from engine.kinds.loading import open_kind
    from training.recipes.starter import scores, stitched
    from training.recipes.starter.build import make_starter, write_embedding_statistics
    from training.recipes.starter.eval_clips import EvalClips, Settings
    from training.recipes.starter.features import FeatureCache
    from training.recipes.starter.msrvtt import read_msrvtt
    from training.recipes.starter.parity import parity_lines
    from training.recipes.starter.reliability import cost_lines

    data, threads = read_msrvtt(arguments.data), arguments.threads
    runtime = Runtime("ort", "cpu", arguments.precision, threads, arguments.effort)
    cache = FeatureCache(data, arguments.work, runtime.thread_count)
    if arguments.embedding_statistics:
        write_embedding_statistics(_paths(arguments), cache, arguments.embedding_statistics)
        return
    if arguments.output:
        make_starter(data, _paths(arguments), cache, arguments.output)
    pipeline = open_kind(arguments.output or arguments.model, runtime)
    footage, settings = (
        EvalClips(data, arguments.split, cache),
        Settings(pipeline.precision, runtime.effort == "full"),
    )
    exact = open_kind(pipeline.model.path, Runtime("ort", "cpu", "fp32", threads))
    if not (isinstance(pipeline, EcslKind) and isinstance(exact, EcslKind)):
        raise EventcapError(f"{pipeline.model.path}: only an EC-SL model can be scored here")

    _show(scores.score_lines(pipeline, footage, cache))
    if arguments.coco:
        _show(scores.photograph_lines(pipeline, arguments.coco, cache))
    if arguments.against_exact:
        _show(cost_lines(footage, pipeline, exact, settings))
    if arguments.against_reference:
        reference = open_kind(pipeline.model.path, Runtime("reference", threads=threads))
        assert isinstance(reference, EcslKind)
        clips = [exact.read(each, len(each)) for each in footage.stitched(settings).values()]
        _show(parity_lines(exact, reference, clips))
    if arguments.videos:
        for name, pieces in footage.plan.items():
            stitched.write_video(pieces, data, arguments.videos / f"{name}.mkv")


def main(argv: Sequence[str] | None, prog: str) -> int:
    parser = Parser(prog, __doc__)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="the MSR-VTT folder")
    add("--work", type=Path, required=True, metavar="DIR", help="keeps the features and the run")
    add("--threads", type=int, metavar="N")
    add = parser.add_argument_group("training").add_argument
    add("--output", type=Path, metavar="DIR", help="train a model into this new folder")
    add("--pictures", type=Path, metavar="DIR", help="holds the picture sets (default: DATA/..)")
    add("--coco-text", type=Path, metavar="FILE", help="default: DATA/../coco/text_only.txt")
    add("--activitynet", type=Path, metavar="FILE", help="default: DATA/../activitynet/train.json")
    add("--youcook2", type=Path, metavar="FILE", help="default: DATA/../youcook2/trainval.json")
    add(
        "--leave-out",
        type=Path,
        metavar="FILE",
        help="annotations of videos whose text is not learned "
        "(default: DATA/../natural/ref_1.json, if it is there)",
    )
    add("--embedding-statistics", type=Path, metavar="FILE", help="only write those of a search")
    add = parser.add_argument_group("scoring").add_argument
    add("--model", type=Path, metavar="DIR", help="the model to score (default: the packaged one)")
    add("--split", choices=("val", "tune"), default="val", help="to score on (default: val)")
    add("--precision", choices=("fp32", "int8"), help="default: the model's own")
    add("--effort", choices=("quick", "full"), help="default: quick")
    add("--coco", type=Path, metavar="DIR", help="also caption these photographs")
    add("--against-exact", action="store_true", help="also compare with fp32 on every frame")
    add("--against-reference", action="store_true", help="also compare ort in fp32 with reference")
    add("--videos", type=Path, metavar="DIR", help="also write the stitched set as video files")
    return run_command(parser, _make, argv)

"""Measures whether a model's sentences are true, by a blind reading or without a reader.

`sheets` draws events from .mp4 clips whose first 11 characters name their source. Every second
source in sorted order, from the first, is for the test. A reader who has not worked on the model
gets the folder reader/ alone and writes marks.txt there, which `score` reads.
"""

import argparse
import csv
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.truth import peer, scores
from benchmarks.truth.sheets import MODEL, READER, write_sheets
from benchmarks.truth.vlogs import SPLITS, draw, three_frames, videos_of
from engine import Captioner, EventcapError
from engine.base.options import Runtime, check_count
from engine.base.storage import atomic, require_writable
from engine.cli.command import Parser, run_command

_FULL = "every frame"


def _contenders(against: Sequence[str]) -> dict[str, Path]:
    folders = dict[str, Path]()
    for each in against:
        name, _, folder = each.partition("=")
        if not (name and folder) or name in (MODEL, _FULL, peer.NAME, *folders):
            raise EventcapError(f"--against takes NAME=DIR with a name of its own, not {each!r}")
        folders[name] = Path(folder)
    return folders


def _sheets(given: argparse.Namespace) -> None:
    check_count("--events", given.events, 1)
    if given.output.exists():  # it may hold a reader's marks
        raise EventcapError(f"{given.output}: it exists already; name a new folder")
    require_writable(given.output)
    videos = videos_of(given.vlogs, given.split)
    model, *others = (
        Captioner(folder, threads=given.threads, cache=given.work / "vlog-features")
        for folder in (given.model, *_contenders(given.against).values())
    )
    drawn = draw(model, videos, given.events)
    said = {MODEL: [each.event.sentence for each in drawn]}
    for name, other in zip(_contenders(given.against), others, strict=True):
        said[name] = [other.describe(each.video, [each.span])[0].sentence for each in drawn]
    if given.full:
        cache = given.work / "vlog-features"
        full = Captioner(given.model, threads=given.threads, cache=cache, effort="full")
        said[_FULL] = [full.describe(each.video, [each.span])[0].sentence for each in drawn]
    if not given.no_peer:
        middles = [three_frames(each, given.work)[1] for each in drawn]
        threads = Runtime(threads=given.threads).thread_count
        said[peer.NAME] = peer.sentences(middles, given.work, threads)
    write_sheets(given.output, drawn, said, given.work)
    default = sum(each.default for each in drawn)
    print(f"{len(drawn)} events of {len(videos)} clips, {default} of them by the default search.")
    print(f"Give the reader only {given.output / READER}")


def _score(given: argparse.Namespace) -> None:
    print(*scores.report(scores.read_marks(given.folder), given.labelled_by), sep="\n")


def _pictures(given: argparse.Namespace) -> None:
    if not (given.coco or given.ucf101):
        raise EventcapError("give --coco, --ucf101 or both")
    if given.per_group is not None:
        check_count("--per-group", given.per_group, 1)
    import torch

    from benchmarks.truth.pictures import PictureBench
    from training.recipes.starter.embeddings import EmbeddingCache

    torch.set_num_threads(threads := Runtime(threads=given.threads).thread_count)
    captioner = Captioner(given.model, threads=threads)
    bench = PictureBench(captioner, EmbeddingCache(given.work, threads).pictures)
    if given.coco:
        print(*bench.coco(given.coco), sep="\n", flush=True)
    if given.ucf101:
        print(*bench.ucf101(given.ucf101, given.per_group), sep="\n")
    if given.output:
        with atomic(given.output) as scratch, scratch.open("w", encoding="utf-8", newline="") as f:
            rows = [(name, *each) for name, each in bench.said.items()]
            csv.writer(f).writerows([("picture", "sentence", "fault"), *rows])


def _parser(name: str, description: str, runs_model: bool = True) -> Parser:
    parser = Parser(f"python -m benchmarks.truth {name}", description)
    if runs_model:
        parser.add_argument("--model", type=Path, metavar="DIR", help="by default the starter")
        parser.add_argument(
            "--work",
            type=Path,
            default=Path("build/truth"),
            metavar="DIR",
            help="caches features, thumbnails and the peer's sentences",
        )
        parser.add_argument("--threads", type=int)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    sheets = _parser("sheets", "Draws events from vlogs, and lays them out for a blind reading.")
    add = sheets.add_argument
    add("vlogs", type=Path, help="a folder of .mp4 clips")
    add("--output", type=Path, required=True, metavar="DIR", help="a new folder")
    add("--split", choices=SPLITS, default="test", help="use dev until the model is final")
    add("--events", type=int, default=100, help="how many to draw")
    add("--against", action="append", default=[], metavar="NAME=DIR", help="another model folder")
    add("--full", action="store_true", help="add the model's sentences at --effort full")
    add("--no-peer", action="store_true", help=f"leave {peer.NAME} out")

    score = _parser("score", "Prints the figures for the reader's marks.", runs_model=False)
    score.add_argument("folder", type=Path, help="the --output of sheets, with the marks written")
    score.add_argument("--labelled-by", choices=("model", "human"), default="model")

    pictures = _parser("pictures", "Prints the figures that need no reader.")
    add = pictures.add_argument
    add("--coco", type=Path, metavar="DIR", help="holds images/ and images.json")
    add("--ucf101", type=Path, metavar="DIR", help="holds a folder of frames for each class")
    add("--per-group", type=int, metavar="N", help="take only the first N clips of a UCF101 group")
    add("--output", type=Path, metavar="CSV", help="write each picture's sentence and fault")

    steps = {
        "sheets": (sheets, _sheets),
        "score": (score, _score),
        "pictures": (pictures, _pictures),
    }
    argv = sys.argv[1:] if argv is None else argv
    if argv and argv[0] in steps:
        return run_command(*steps[argv[0]], argv[1:])
    parser = Parser("python -m benchmarks.truth", __doc__)
    parser.add_argument("step", choices=steps, help="each has its own --help")
    return run_command(parser, lambda _: None, argv[:1])


if __name__ == "__main__":
    sys.exit(main())

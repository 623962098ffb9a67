"""Fits the lexicon by which a search judges the starter's frames. See docs/search.md."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from engine.base.options import Runtime
from engine.base.storage import atomic
from engine.cli.command import Parser, run_command


def _fit(arguments: argparse.Namespace) -> None:
    import torch

    from engine.annotations.reading import read_annotations
    from training.recipes.matching.build import fitted, prepare
    from training.recipes.starter.embeddings import EmbeddingCache

    threads = Runtime(threads=arguments.threads).thread_count
    torch.set_num_threads(threads)
    of_clip = read_annotations(arguments.data / "text_only.json")
    of_clip |= read_annotations(arguments.data / "more_clips.json")
    embed = EmbeddingCache(arguments.work, threads)
    stored = fitted(*prepare(arguments.pictures or arguments.data.parent, of_clip, embed))
    with atomic(arguments.output) as scratch:
        scratch.write_bytes(stored)


def main(argv: Sequence[str] | None, prog: str) -> int:
    parser = Parser(prog, __doc__)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="the MSR-VTT folder")
    add("--pictures", type=Path, metavar="DIR", help="holds the picture sets (default: DATA/..)")
    add("--work", type=Path, required=True, metavar="DIR", help="keeps the embeddings")
    add("--output", type=Path, required=True, metavar="FILE")
    add("--threads", type=int, metavar="N")
    return run_command(parser, _fit, argv)

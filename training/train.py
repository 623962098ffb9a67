"""Trains or fine-tunes EC-SL from sentences and videos or features, without timestamps."""

import argparse
import logging
import os
import shlex
import sys
from collections.abc import Sequence
from functools import partial

from engine.command import Parser, run_command
from training.arguments import add_training_flags, job_of

_log = logging.getLogger("eventcap")


def _train(prog: str, arguments: argparse.Namespace) -> None:
    job = job_of(arguments, prog)
    from training.loop import train
    from training.preparation import prepare
    from training.run_folder import BEST

    if os.environ.get("RANK", "0") != "0":  # under torchrun, one process speaks for all
        _log.setLevel(logging.ERROR)
    ready = prepare(job)
    with ready.store:
        train(
            ready.videos,
            ready.config,
            job.output,
            job.device,
            start=ready.start,
            validation=ready.validation,
            notes=ready.notes,
        )
    result = job.output / BEST if ready.validation else job.output
    _log.info("next: python -m export %s --output DIR", shlex.quote(str(result)))


def main(argv: Sequence[str] | None = None, prog: str = "python -m training.train") -> int:
    parser = Parser(prog, __doc__)
    add_training_flags(parser)
    return run_command(parser, partial(_train, prog), argv)


if __name__ == "__main__":
    sys.exit(main())

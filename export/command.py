"""Exports a training run to a model folder, checking each graph against PyTorch."""

import argparse
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from engine.base.errors import EventcapError
from engine.base.options import PRECISIONS
from engine.cli.command import Parser, run_command
from engine.cli.launch import imported
from engine.graphs.files import GraphFiles
from engine.kinds.registry import open_model
from engine.model.folder import MANIFEST, STARTER, TEXT, model_path
from export.folder import copy_model, new_folder, write_manifest
from export.plans import add_plans, device_to_build_on
from export.self_contained import add_derived_graphs, add_text_files


def _write_base(source: Path, folder: Path) -> None:
    if (source / MANIFEST).exists():
        copy_model(open_model(source), folder)
    else:
        from export.model import write_model
        from training.run.checkpoint import load_trained

        write_model(load_trained(source), folder)


def _export(arguments: argparse.Namespace) -> None:
    precision = arguments.precision
    if precision and not (arguments.trt or arguments.self_contained):
        raise EventcapError("--precision goes with --self-contained or --trt")
    if not (arguments.lexicon or arguments.trt or arguments.self_contained):
        raise EventcapError("--no-lexicon goes with --self-contained or --trt")
    if arguments.trt and precision == "int8":
        raise EventcapError("TensorRT engines are built in fp32 or fp16, not int8")
    device = device_to_build_on() if arguments.trt else None
    if not (arguments.run / MANIFEST).exists():
        imported("torch")
    with new_folder(arguments.output) as folder:
        _write_base(arguments.run, folder)
        model = open_model(folder)
        own = (precision if arguments.self_contained else None) or model.manifest.precision
        graphs = GraphFiles(model, own, arguments.backbone, detector=arguments.detector)
        names, sequences = model.graphs, model.manifest.sequences
        if sequences and sequences.checked and not arguments.text:
            raise EventcapError("this model needs the text tower to check its sentences")
        if (
            (arguments.self_contained or arguments.trt)
            and arguments.text
            and add_text_files(graphs, arguments.lexicon)
        ):
            names += (TEXT,)
        if arguments.self_contained:
            add_derived_graphs(graphs, names)
        if arguments.trt:
            add_plans(graphs, names, device, precision)
        write_manifest(replace(model.manifest, precision=own), folder)
    terms = f". Its terms: {model.manifest.terms}" if model.manifest.terms else ""
    logging.getLogger("eventcap").info("wrote %s%s", arguments.output, terms)


def _parser(prog: str) -> Parser:
    parser = Parser(prog, __doc__)
    add = parser.add_argument
    add(
        "run",
        type=model_path,
        nargs="?",
        default=STARTER,
        metavar="RUN",
        help="a training run, a model folder, vsa or densevidcap (default: starter)",
    )
    add("--output", type=Path, required=True, metavar="DIR", help="a new folder")
    add(
        "--self-contained",
        action="store_true",
        help="add the backbone and the precision's graphs, for a C or C++ host",
    )
    add(
        "--no-text",
        dest="text",
        action="store_false",
        help="leave out the backbone's text tower, which only locating needs",
    )
    add(
        "--no-lexicon",
        dest="lexicon",
        action="store_false",
        help="leave out the search's lexicon, which is for research only",
    )
    add("--trt", action="store_true", help="add TensorRT engines")
    add(
        "--precision",
        choices=PRECISIONS,
        help="default: the model's own, and with --trt fp32 and fp16",
    )
    add(
        "--backbone",
        type=Path,
        metavar="DIR",
        help="a local copy of the backbone, in place of the hub's",
    )
    add("--detector", type=Path, metavar="DIR", help="and of the detector, if the model has one")
    return parser


def export_run(run: Path, output: Path) -> None:
    """With the command's defaults."""
    _export(_parser("").parse_args([f"--output={output}", str(run.absolute())]))


def main(argv: Sequence[str] | None, prog: str) -> int:
    return run_command(_parser(prog), _export, argv)

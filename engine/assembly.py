"""The engine for each kind of model. Each is an `Engine`, a `VsaEngine` or a `SequenceEngine`."""

from typing import Any

from engine.model.kinds import DENSEVIDCAP, ECSL, VSA
from engine.model.manifest import Manifest
from engine.regions.engines import SequencesOnGraphs, VsaOnGraphs
from engine.runners.base import Runner
from engine.search.graph_engine import GraphEngine


def graph_engine(runner: Runner, manifest: Manifest) -> Any:
    engines = {ECSL: GraphEngine, VSA: VsaOnGraphs, DENSEVIDCAP: SequencesOnGraphs}
    return engines[manifest.kind](runner, manifest)


def reference_engine(model: Any, manifest: Manifest) -> Any:
    """`model` is the kind's PyTorch module."""
    from engine.reference import ReferenceEngine
    from engine.regions.reference import ReferenceSequences, ReferenceVsa

    engines = {ECSL: ReferenceEngine, VSA: ReferenceVsa, DENSEVIDCAP: ReferenceSequences}
    return engines[manifest.kind](model, manifest)

"""Beam search from a context that never changes, on any runner's graphs."""

from collections.abc import Mapping

import numpy as np

from engine.model.layout import Step
from engine.model.manifest import Manifest
from engine.runners.base import Runner
from engine.search.beam import BeamSearch
from engine.search.interface import Caption


class GraphRegionRunner:
    step: Step

    def __init__(self, runner: Runner, manifest: Manifest) -> None:
        self.manifest, self.description = manifest, runner.description
        self._runner = runner
        self._beam_search: BeamSearch | None = None

    def _search(self, start: Mapping[str, np.ndarray], beams: int) -> list[Caption]:
        if self._beam_search is None or self._beam_search.beams != beams:
            self._beam_search = BeamSearch(self._runner, self.manifest, self.step, int(beams))
        with self._runner.device.active():
            return self._beam_search(start)

"""TensorRT runners that validate each new plan against reference outputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from engine.base.console import progress_bar
from engine.base.errors import GoldenMismatch
from engine.devices.cuda import CudaDevice
from engine.graphs.files import GraphFiles
from engine.model.folder import TEXT
from engine.runners.trt.library import load_tensorrt
from engine.runners.trt.plans import Plans
from engine.runners.trt.runner import TrtRunner


class ValidatedTrt:
    def __init__(self, graphs: GraphFiles, device: CudaDevice, capture: bool) -> None:
        self.plans = Plans(load_tensorrt(), replace(graphs, folded=True), device.gpu)
        with device.active():
            self.runner = TrtRunner(self.plans, device, capture)

    def _prepare(
        self, runner: TrtRunner, names: Sequence[str], whole: Callable[[], None] | None = None
    ) -> TrtRunner:
        """Loads and validates plans. A plan is discarded only if its outputs are wrong."""
        with runner.device.active():
            for name in progress_bar(names, "TensorRT engines", "engine"):
                runner.load(name)
            if not (new := [each for each in names if not self.plans.is_checked(each)]):
                return runner
            from engine.runners.trt.profile_check import check_profiles

            passed = []
            try:
                for name in new:
                    suspects = [name]
                    passed += [name] * check_profiles(runner, self.plans.graphs, name)
                    runner.device.trim()
                suspects = new
                if whole:
                    whole()
            except GoldenMismatch:
                for name in suspects:
                    self.plans.discard(name)
                    runner.unload(name)
                raise
        for name in passed:
            self.plans.mark_checked(name)
        return runner

    def check_model(self, check: Callable[[], None]) -> None:
        """`check` compares `runner`'s outputs with the model's golden outputs."""
        graphs = self.plans.graphs.model.layout.graphs
        self._prepare(self.runner, [g for g in graphs if g != "step_with_attention"], check)

    @cached_property
    def _beside(self) -> TrtRunner:
        """With a stream of its own, so that the backbone runs while the search does."""
        with (device := CudaDevice(sleeps=True)).active():
            return TrtRunner(self.plans, device, capture=False)

    def backbone(self) -> TrtRunner:
        return self._prepare(self._beside, self.plans.graphs.model.pretrained)

    def text(self) -> TrtRunner:
        return self._prepare(self._beside, [TEXT])

"""TensorRT as a runner."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.base.errors import EventcapError, OutOfMemory, Unavailable
from engine.devices.base import Buffer
from engine.devices.cuda import CudaDevice
from engine.runners.base import activation_type, describe, warn_uncaptured
from engine.runners.trt.plans import Plans
from engine.runners.trt.runtime_cache import RuntimeCache

Buffers = Mapping[str, Buffer]


@dataclass(frozen=True)
class _Loaded:
    engine: Any
    inputs: list[str]
    outputs: list[str]
    most_rows: list[int]  # for each profile, of the first axis
    setting: Any  # for its contexts, which point at it and do not keep it alive
    compiled: RuntimeCache | None


class TrtRunner:
    def __init__(self, plans: Plans, device: CudaDevice, capture: bool) -> None:
        self._plans, self._trt, self._capture = plans, plans.trt, capture
        self.device, self.dtype = device, activation_type(plans.graphs.precision)
        self.description = describe(
            f"trt ({self._trt.name})", device, plans.graphs.precision, capture
        )
        # TensorRT needs contexts to go before their engine, and engines before their runtime. The
        # bindings see to that, each object keeping its maker alive.
        try:
            self._runtime = self._trt.api.Runtime(self._trt.logger)
        except (TypeError, RuntimeError) as error:
            raise self._trt.failure("start") from error
        self._loaded: dict[str, _Loaded] = {}
        self._shared: dict[tuple[str, int], Any] = {}
        self._bound_steps: list[Any] = []

    def _require(self, succeeded: object, what: str) -> None:
        if not succeeded:
            failure = self._trt.failure(what)
            if isinstance(failure, OutOfMemory) and not self.device.capturing:
                self.device.trim()  # TensorRT cannot use our spare blocks
            raise failure

    def _call(self, what: str, function: Callable[..., object], *arguments: object) -> None:
        """Some of the bindings return False when they fail, and others raise."""
        try:
            succeeded = function(*arguments)
        except (RuntimeError, ValueError):
            succeeded = False
        self._require(succeeded, what)

    def _deserialized(self, graph: str) -> Any:
        for rebuilt in (False, True):
            plan = self._plans.path(graph).read_bytes()
            self._trt.complaints.clear()
            if (engine := self._runtime.deserialize_cuda_engine(plan)) is not None:
                return engine
            hint = " (a data-centre GPU needs the [trt] extra)" * self._trt.is_rtx
            what = f"load its own {graph} plan on the {self.device.gpu.name}{hint}"
            failure = self._trt.failure(what, Unavailable)
            if rebuilt or isinstance(failure, OutOfMemory):
                break
            self._plans.discard(graph)  # stale in some way that its key does not show
        raise failure

    def load(self, graph: str) -> _Loaded:
        if graph not in self._loaded:
            engine = self._deserialized(graph)
            names = [engine.get_tensor_name(at) for at in range(engine.num_io_tensors)]
            inputs = [
                name
                for name in names
                if engine.get_tensor_mode(name) == self._trt.api.TensorIOMode.INPUT
            ]
            profiles = range(engine.num_optimization_profiles)
            setting, kernels = self._context_setting(engine), self._plans.kernels_path(graph)
            self._loaded[graph] = _Loaded(
                engine,
                inputs,
                [name for name in names if name not in inputs],
                [engine.get_tensor_profile_shape(inputs[0], profile)[2][0] for profile in profiles],
                setting,
                RuntimeCache(setting, kernels) if self._trt.is_rtx else None,
            )
        return self._loaded[graph]

    def unload(self, graph: str) -> None:
        self.device.wait()
        self._loaded.pop(graph, None)
        self._shared = {key: each for key, each in self._shared.items() if key[0] != graph}

    def _context_setting(self, engine: Any) -> Any:
        api = self._trt.api
        strategy = api.ExecutionContextAllocationStrategy.USER_MANAGED
        if not self._trt.is_rtx:
            return strategy
        config = engine.create_runtime_config()
        config.set_execution_context_allocation_strategy(strategy)
        # Otherwise a capture would record the slow kernels that it starts with.
        config.dynamic_shapes_kernel_specialization_strategy = (
            api.DynamicShapesKernelSpecializationStrategy.EAGER
        )
        return config

    def _new_context(self, loaded: _Loaded, profile: int) -> Any:
        context = loaded.engine.create_execution_context(loaded.setting)
        self._require(context is not None, "create a context")
        self._call(
            "select a profile", context.set_optimization_profile_async, profile, self.device.stream
        )
        return context

    def _point(self, context: Any, loaded: _Loaded, buffers: Buffers) -> Buffer:
        """Returns the scratch memory, which must live until the last run has been enqueued."""
        for name in loaded.inputs:
            self._call(
                f"take {name} as {buffers[name].shape}",
                context.set_input_shape,
                name,
                buffers[name].shape,
            )
        for name in (*loaded.inputs, *loaded.outputs):
            buffer, dtype = (
                buffers[name],
                self._trt.api.nptype(loaded.engine.get_tensor_dtype(name)),
            )
            if (tuple(context.get_tensor_shape(name)), np.dtype(dtype)) != (
                buffer.shape,
                buffer.dtype,
            ):
                raise EventcapError(f"the plan's {name} is not {buffer.shape} of {buffer.dtype}")
            self._call(f"bind {name}", context.set_tensor_address, name, buffer.address)
        scratch = self.device.empty((context.update_device_memory_size_for_shapes(),), np.uint8)
        context.set_device_memory(scratch.address, scratch.nbytes)
        return scratch

    def _enqueue(self, context: Any, graph: str) -> None:
        self._call(f"run the {graph} graph", context.execute_async_v3, self.device.stream)

    def _parts(self, loaded: _Loaded, buffers: Buffers) -> Iterator[tuple[int, Buffers]]:
        """The batch in parts that fit a profile, each with the smallest such profile."""
        rows, most = buffers[loaded.inputs[0]].shape[0], loaded.most_rows[-1]
        batched = {name for name in buffers if loaded.engine.get_tensor_shape(name)[0] == -1}
        for first in range(0, rows, most):
            stop = min(first + most, rows)
            profile = next(at for at, limit in enumerate(loaded.most_rows) if stop - first <= limit)
            yield (
                profile,
                {
                    name: each.rows(first, stop) if name in batched else each
                    for name, each in buffers.items()
                },
            )

    def bind(self, graph: str, buffers: Buffers) -> Callable[[], None]:
        self._trt.complaints.clear()
        loaded, keep, work = self.load(graph), graph == "step", []
        for profile, part in self._parts(loaded, buffers):
            if keep:  # a captured graph holds on to its context's shapes and addresses
                context = self._new_context(loaded, profile)
                part = {**part, "scratch": self._point(context, loaded, part)}
            else:
                if (graph, profile) not in self._shared:
                    self._shared[graph, profile] = self._new_context(loaded, profile)
                context = self._shared[graph, profile]
            work.append((context, part))
        if keep:
            self._bound_steps = [context for context, _ in work]

        def run() -> None:
            for context, part in work:
                _scratch = None if keep else self._point(context, loaded, part)
                self._enqueue(context, graph)
                if loaded.compiled:
                    loaded.compiled.ran(tuple(part[name].shape for name in loaded.inputs))

        return run

    def replayable(self, step: Callable[[], None]) -> Callable[[], None]:
        if not self._capture:
            return step
        step()  # the first run after a change of shape does work that cannot be captured
        try:
            for context in self._bound_steps if self._trt.is_rtx else ():
                self._call("be captured", context.is_stream_capturable, self.device.stream)
            return self.device.capture(step)
        except EventcapError as error:
            self._capture = False
            warn_uncaptured(error)
            return step

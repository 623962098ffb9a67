"""Builds a TensorRT plan from an ONNX graph. The graph's own types set the precision."""

from pathlib import Path
from typing import Any

from engine.base.storage import atomic
from engine.model.layout import Axes
from engine.runners.trt.library import TensorRt


def _input_axes(graph: Path) -> dict[str, list[str | int]]:
    import onnx

    from engine.runners.trt.sample_inputs import axes_of

    inputs = onnx.load(graph, load_external_data=False).graph.input
    return {each.name: axes_of(each) for each in inputs}


def _add_profile(
    builder: Any, config: Any, inputs: dict[str, list[str | int]], profile: Axes
) -> bool:
    added = builder.create_optimization_profile()
    for name, axes in inputs.items():
        ranges = [(1, *profile[axis]) if isinstance(axis, str) else (axis,) * 3 for axis in axes]
        added.set_shape(name, *zip(*ranges, strict=True))
    return bool(config.add_optimization_profile(added) >= 0)


def _attach_timings(config: Any, path: Path) -> Any:
    """The stored timings if they are usable, or else empty ones."""
    for stored in (path.read_bytes() if path.is_file() else b"", b""):
        timings = config.create_timing_cache(stored)
        if timings is not None and config.set_timing_cache(timings, False):
            return timings
    return None


def build_plan(
    trt: TensorRt, graph: Path, profiles: list[Axes], timings_path: Path, turing: bool = False
) -> bytes:
    api = trt.api

    def require(succeeded: object, what: str) -> None:
        if not succeeded:
            raise trt.failure(f"{what} for {graph.name}")

    trt.complaints.clear()
    try:
        builder = api.Builder(trt.logger)
    except (TypeError, RuntimeError) as error:  # the bindings' way to say that it returned null
        raise trt.failure("start its builder") from error
    strongly_typed = getattr(api.NetworkDefinitionCreationFlag, "STRONGLY_TYPED", None)
    network = builder.create_network(0 if strongly_typed is None else 1 << int(strongly_typed))
    parser = api.OnnxParser(network, trt.logger)
    if not parser.parse_from_file(str(graph)):
        trt.complaints.extend(
            parser.get_error(at).desc() for at in range(min(parser.num_errors, 1))
        )
        require(False, "parse the graph")

    config = builder.create_builder_config()
    config.clear_flag(api.BuilderFlag.TF32)  # on by default, and not fp32
    # From 10.10 on. Without it, a small batch needs as much scratch memory as the largest.
    if (resize := getattr(api.PreviewFeature, "RUNTIME_ACTIVATION_RESIZE_10_10", None)) is not None:
        config.set_preview_feature(resize, True)
    if trt.is_rtx:
        config.set_flag(api.BuilderFlag.REQUIRE_USER_ALLOCATION)  # or a step cannot be captured
        if turing:  # which its default targets leave out
            config.num_compute_capabilities = 1
            require(config.set_compute_capability(api.ComputeCapability.SM75, 0), "target sm_75")
    inputs = _input_axes(graph)
    for profile in profiles:
        require(_add_profile(builder, config, inputs, profile), "add a profile")
    # TensorRT-RTX times nothing while it builds: it chooses kernels on the GPU, when a plan loads.
    timings = None if trt.is_rtx else _attach_timings(config, timings_path)

    trt.complaints.clear()
    plan = builder.build_serialized_network(network, config)
    require(plan is not None, "build a plan")
    # A size baked into the graph still builds, with only a warning about the profile.
    trt.complaints[:] = [each for each in trt.complaints if "self-consistent" in each]
    require(not trt.complaints, "cover every shape")
    if timings is not None:
        with atomic(timings_path) as scratch:
            scratch.write_bytes(bytes(timings.serialize()))
    return bytes(plan)

"""One video through the ISAB and one beam search: 128 frames, 15 proposals, beam 5, 20 steps."""

from functools import partial
from importlib.util import find_spec

import pytest

from benchmarks import ours
from benchmarks.harness import Contender, Schedule
from benchmarks.peers import runtimes
from benchmarks.peers.pytorch import BatchedTorch
from benchmarks.reference_round import fresh_features, round_gflop, rounds_on
from benchmarks.results import BASELINE, FP32, INT8, ROUND, ROUND_TABLE, Workload
from engine.base.options import Runtime
from engine.graphs.files import GraphFiles

ROUNDS = 9
# A peer's larger batches take seconds, so they join only the first round and the last.
PEERS, OURS = {1: 1, 4: ROUNDS - 1}, {1: 1, 4: 1, 16: 4}


def contenders(model, threads, headline):
    def peer(name, engine, *arguments, batches=PEERS, precision="fp32"):
        opened = partial(rounds_on, partial(engine, *arguments))
        return Contender(name, opened, batches, precision, peer=True, extra=name != BASELINE)

    def own(name, engine, precision, batches=OURS):
        opened = partial(ours.engine, model, Runtime(engine, "cpu", precision, threads))
        return Contender(
            name, partial(rounds_on, opened), batches, precision, extra=engine != "ort"
        )

    plain, oracle = runtimes.PlainRuntime, Runtime("reference", threads=threads)
    yield peer(BASELINE, BatchedTorch, model, threads, batches={1: 1} if headline else PEERS)
    yield peer("Algorithm 2 as written", ours.engine, model, oracle, batches={1: 4})
    yield peer("torch.compile", BatchedTorch, model, threads, True)
    for precision in ("fp32", "int8"):
        arguments = runtimes.onnx_runtime, model, threads, precision
        yield peer(f"plain ONNX Runtime, {precision}", plain, *arguments, precision=precision)
    if find_spec("openvino"):
        yield peer("OpenVINO", plain, partial(runtimes.openvino, static=True), model, threads)
    yield own("eventcap, --engine torch", "torch", "fp32", PEERS)
    yield own(FP32, "ort", "fp32", {1: 1} if headline else OURS)
    yield own(INT8, "ort", "int8", {1: 1} if headline else OURS)


@pytest.mark.headline
def test_reference_round(compare, check, reference_model, headline, threads):
    if not headline:
        for graph in ("step", "step_with_attention"):  # now, and not in a contender's memory
            GraphFiles(reference_model, "int8")(graph)

    def videos(count):
        return [fresh_features() for _ in range(count)]

    def check_last(contender, batch, run):
        check(lambda features: run([*videos(batch - 1), features]), contender.precision)

    compare(
        Workload(ROUND_TABLE, ROUND, "video", "fresh random features", gflop=round_gflop()),
        contenders(reference_model.path, threads, headline),
        Schedule(ROUNDS, lambda _, batch: (videos(batch), batch), check_last),
    )

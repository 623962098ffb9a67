"""A job on Ray Data. Ray places the workers, hands out the videos and replaces a dead worker.

Workers only return results. This process writes them, so resuming works as it does without Ray.
"""

import logging
import os
import pickle
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any
from unittest import mock

from engine.base.batching import batched
from engine.base.errors import BadInput, EventcapError, Unavailable, first_line
from engine.base.options import Runtime
from engine.extraction.fingerprints import hashed
from engine.jobs.execution import Outcomes
from engine.jobs.job import Job
from engine.jobs.ray_worker import Attempts, RayWorker
from engine.kinds.base import VIDEOS_PER_BATCH
from engine.model.folder import ModelFolder
from engine.output.results import Item

_log = logging.getLogger("eventcap")

LOCAL = "local"
_CONNECT_SECONDS = 20
# Keeping a local Ray to this machine rests on its private parts, which were read in this release.
_KNOWN_RAY = "2.61"


@dataclass(frozen=True)
class Cluster:
    address: str = LOCAL
    workers: int | None = None  # None is as many as there is room for
    gpus: float | None = None  # for each worker; None shares them out, if the engine needs any


def _require_listening(address: str) -> None:
    """Ray would keep trying a mistyped HOST:PORT for many minutes."""
    if match := re.fullmatch(r"\[?([^/\]]+)\]?:(\d+)", address):
        socket.create_connection((match[1], int(match[2])), _CONNECT_SECONDS).close()


def _resolved(address: str) -> str:
    """As Ray would take it. RAY_ADDRESS=local makes `auto` start a Ray, which must be ours."""
    return (os.environ.get("RAY_ADDRESS") or address) if address == "auto" else address


@contextmanager
def connected(address: str, cpus: int | None = None) -> Iterator[Any]:
    """Yields the `ray` module. A local Ray that this starts talks to no other host."""
    settings = {
        # Or else a late call from one of Ray Data's threads starts a new Ray, with its defaults.
        "RAY_ENABLE_AUTO_CONNECT": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_BACKEND_LOG_LEVEL": os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal"),
    }
    if address == LOCAL:
        # Despite its name this keeps Ray on the loopback address everywhere. Otherwise it opens
        # its ports to the network, and finds its own address by a route to a public DNS server.
        settings["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    with mock.patch.dict(os.environ, settings):
        try:
            import ray
            import ray.data
        except ImportError as error:
            raise Unavailable("workers need Ray; install eventcap with its [ray] extra") from error
        if address == LOCAL and not ray.__version__.startswith(f"{_KNOWN_RAY}."):
            raise Unavailable(
                f"eventcap can keep only Ray {_KNOWN_RAY} from contacting other hosts, and this is "
                f"{ray.__version__}; install that, or start Ray yourself and give --ray"
            )
        quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        try:
            if address == LOCAL:
                # Even with the dashboard and usage statistics off, Ray starts an API server that
                # asks cloud metadata services where it is. No option stops that, and we need none.
                # Nor the dashboard's agent, which starts slowly if its packages are installed.
                with (
                    mock.patch("ray._private.node.Node.start_api_server"),
                    mock.patch("ray._private.utils.get_dashboard_dependency_error"),
                ):
                    ray.init(LOCAL, num_cpus=cpus, include_dashboard=False, **quiet)
            else:
                _require_listening(address)
                ray.init(address, **quiet)
        except Exception as error:  # a start that times out raises nothing more exact
            ray.shutdown()
            raise EventcapError(f"cannot use Ray at {address}: {first_line(error)}") from error
        try:
            yield ray
        finally:
            ray.shutdown()


def _tasks(items: Sequence[Item], workers: int) -> Iterator[dict[str, bytes]]:
    """A video is a task by itself. Features go in batches, small enough to reach every worker."""
    size = min(VIDEOS_PER_BATCH, -(-len(items) // workers))
    for is_video, run in groupby(enumerate(items), lambda each: each[1].is_video):
        for group in batched(run, 1 if is_video else size):
            places = {replace(item, path=item.path.absolute()): at for at, item in group}
            yield {"task": pickle.dumps(places)}


def _set_up_ray_data(ray: Any) -> None:
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.max_errored_blocks = -1  # what does not come back is reported, and the rest go on
    # An hour without a result is one long video, not a fault.
    context.execution_no_progress_timeout_s = -1
    context.issue_detectors_config.detectors = []
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)


def _share_of_a_gpu(workers: int | None, gpus: float) -> float:
    """The most with which every worker finds room. Ray counts in ten-thousandths."""
    on_each = -(-(workers or 1) // max(int(gpus), 1))
    return 10_000 // on_each / 10_000


def on_ray(cluster: Cluster, job: Job, model: ModelFolder, items: Sequence[Item]) -> Outcomes:
    cluster, runtime = replace(cluster, address=_resolved(cluster.address)), job.runtime
    needs_gpu = runtime.device == "cuda" or runtime.engine == "trt"
    gpus = float(needs_gpu) if cluster.gpus is None else cluster.gpus
    threads, cpus = runtime.threads or 1, None
    if cluster.address == LOCAL and cluster.workers:
        threads = runtime.threads or max(Runtime().thread_count // cluster.workers, 1)
        cpus = threads * cluster.workers
    # Left to itself, a worker would take a GPU that Ray has not given it.
    device = runtime.device or ("cuda" if gpus else "cpu")
    job = replace(
        job.with_absolute_paths(), runtime=replace(runtime, threads=threads, device=device)
    )

    left = dict(enumerate(items))
    with connected(cluster.address, cpus) as ray:
        _set_up_ray_data(ray)
        has = ray.cluster_resources()
        if needs_gpu and cluster.gpus is None:
            gpus = _share_of_a_gpu(cluster.workers, has.get("GPU", 0))
        room = int(
            min(has.get("CPU", 0) / threads, has.get("GPU", 0) / gpus if gpus else len(items))
        )
        if not room:
            lack = f"Ray has no room for a worker with {threads} CPUs and {gpus:g} GPUs"
            if cluster.address == LOCAL:
                raise Unavailable(lack)
            _log.warning("%s; waiting for the cluster to grow", lack)
        tasks = list(_tasks(items, cluster.workers or room or 1))
        workers = min(cluster.workers or room or 1, len(tasks))
        if 0 < room < workers:
            _log.warning(
                "Ray has room for %d of the %d workers, with %d CPUs and %g GPUs each",
                room, workers, threads, gpus,
            )  # fmt: skip
        else:
            _log.info("using %d Ray worker%s", workers, "s" * (workers > 1))
        attempts = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(Attempts).remote()
        replies = ray.data.from_items(tasks, override_num_blocks=len(tasks)).map(
            RayWorker,
            fn_constructor_args=(job, job.identity(model), attempts),
            compute=ray.data.ActorPoolStrategy(
                min_size=min(workers, room or 1), max_size=workers, max_tasks_in_flight_per_actor=1
            ),
            num_cpus=threads,
            num_gpus=gpus,
        )
        try:
            for batch in replies.iter_batches(
                batch_size=None, batch_format="pyarrow", prefetch_batches=0
            ):
                for reply in map(pickle.loads, batch["reply"].to_pylist()):
                    hashed.update(reply.hashes)
                    for level, note in reply.notes:
                        _log.log(level, "%s", note)
                    yield from ((left.pop(at), own) for at, own in reply.outcomes if at in left)
                    if reply.fault:
                        raise reply.fault
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise EventcapError(f"Ray gave up: {cause}") from error
    for item in left.values():
        yield item, BadInput(f"{item.key}: its Ray worker failed; run it without Ray to see why")

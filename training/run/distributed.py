"""Data parallelism over the processes that `torchrun` started, or a single process."""

import atexit
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
from torch import Tensor, distributed

from engine.base.errors import EventcapError, first_line
from engine.devices.cuda import primary_context

T = TypeVar("T")
_TIMEOUT = timedelta(hours=2)  # machines finish checking their features at different times


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        """Only rank 0 touches the run's folder, so machines need not share a disk."""
        return self.rank == 0

    def broadcast(self, value: T) -> T:
        box = [value]
        if self.world_size > 1:
            distributed.broadcast_object_list(box)
        return box[0]

    def all_reduce_mean(self, tensors: Sequence[Tensor]) -> None:
        """In place, in one all-reduce.

        DistributedDataParallel rebuilds its buckets after the first step, which changes the
        rounding, so a resumed run would not equal an unbroken one.
        """
        if self.world_size > 1:
            flat = torch.cat([each.flatten() for each in tensors])
            distributed.all_reduce(flat)
            for each, total in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
                each.copy_(total.view_as(each) / self.world_size)


def _checked_device(name: str) -> torch.device:
    """For cuda, this process's own GPU."""
    if name != "cuda":
        return torch.device(name)
    if not torch.cuda.is_available():
        raise EventcapError("torch finds no CUDA device here; train with --device cpu")
    index, count = int(os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
    if index >= count:
        raise EventcapError(f"this machine has {count} GPUs; start at most one process for each")
    torch.cuda.set_device(index)
    primary_context(index)  # compiles the fused attention, or says what it lacks
    return torch.device("cuda", index)


def init_distributed(device_name: str, threads: int | None = None) -> DistributedContext:
    device = _checked_device(device_name)
    if threads:
        torch.set_num_threads(threads)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return DistributedContext(device)
    # The group lasts as long as the process: a second one would find the first one's addresses.
    if not distributed.is_initialized():
        backend = "nccl" if device.type == "cuda" else "gloo"
        try:
            distributed.init_process_group(backend, timeout=_TIMEOUT)
        except (ValueError, RuntimeError) as error:
            raise EventcapError(f"cannot join the other processes: {first_line(error)}") from error
        atexit.register(distributed.destroy_process_group)
    return DistributedContext(device, distributed.get_rank(), distributed.get_world_size())

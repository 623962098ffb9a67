"""Logs a run's metrics, to the console and to TensorBoard."""

import logging
from pathlib import Path

import numpy as np
from torch.utils.tensorboard import SummaryWriter

_log = logging.getLogger("eventcap")


class MetricsLogger:
    def __init__(self, folder: Path, steps_done: int) -> None:
        # Purging hides what a killed run logged after its last checkpoint.
        self._writer = SummaryWriter(
            str(folder.absolute()), purge_step=steps_done + 1, flush_secs=10
        )
        self._pending: list[dict[str, float]] = []

    def record(self, step: int, metrics: dict[str, float], learning_rate: float) -> None:
        self._pending.append(metrics)
        for name, each in (metrics | {"learning_rate": learning_rate}).items():
            self._writer.add_scalar(name, each, step)

    def report(self, step: int, validation: float | None, is_best: bool) -> None:
        groups: dict[str, list[str]] = {}
        for tag in self._pending[0]:
            (group, name), mean = tag.split("/"), np.mean([each[tag] for each in self._pending])
            groups.setdefault(group, []).append(f"{name} {mean:.3f}")
        parts = [f"{group}: {', '.join(means)}" for group, means in groups.items()]
        if validation is not None:
            self._writer.add_scalar("loss/validation", validation, step)
            parts.append(f"validation {validation:.3f}{' (best)' * is_best}")
        _log.info("step %d: %s", step, "; ".join(parts))
        self._pending = []

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()

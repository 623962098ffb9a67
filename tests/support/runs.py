"""Stops training runs, and starts them under torchrun."""

import os
import subprocess
import sys
from pathlib import Path

from training.run.trainer import Trainer

_STEP = Trainer.step


def stopping_at(stop):
    """In place of `Trainer.step`."""

    def step(self, step):
        if step == stop:
            raise KeyboardInterrupt
        return _STEP(self, step)

    return step


def torchrun(folder, script, flags):
    """Runs `script` in two processes, and returns what they printed."""
    (folder / "script.py").write_text(
        "import sys\nfrom tests.support.runs import Trainer, stopping_at\n"
        f"from training.train import main\n{script}"
    )
    launch = "--nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
    launch += " --local-addr 127.0.0.1 script.py"
    process = subprocess.Popen(
        [sys.executable, "-m", "torch.distributed.run", *launch.split(), *map(str, flags)],
        cwd=folder,
        env=os.environ
        | {"PYTHONPATH": str(Path(__file__).parents[2]), "OMP_NUM_THREADS": "1"}
        | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    try:
        printed = process.communicate(timeout=150)[0]
    finally:
        process.terminate()  # unlike a kill, this lets it end its workers
    assert process.returncode == 0, printed
    return printed

"""A thread that has made a thumbnail leaves nothing on which a forked child hangs."""

import subprocess
import sys

SCRIPT = """
import os, signal, sys, time
from concurrent.futures import ThreadPoolExecutor
import av
from engine.output.page_media import _shrunk

pool = ThreadPoolExecutor(1)
pool.submit(_shrunk, av.VideoFrame(640, 360, "rgb24"), 320, 180, "yuvj420p").result()
if not (child := os.fork()):
    os._exit(0)
for _ in range(600):
    if os.waitpid(child, os.WNOHANG)[0]:
        sys.exit()
    time.sleep(0.1)
os.kill(child, signal.SIGKILL)
sys.exit("the child hangs")
"""


def test_a_child_starts():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)

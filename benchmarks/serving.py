"""The server beside the Python calls, on features: alone, with 16 clients, and overloaded.

The clients share the machine with the server. The two sides take turns, on the same videos.
"""

import argparse
import asyncio
import io
import itertools
import json
import re
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from engine import Captioner
from engine.kinds.registry import open_model

_CLIENTS, _OVERLOAD, _ROUNDS = 16, 10, 3
FORM = "multipart/form-data; boundary=an-edge"

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def as_form(file: bytes) -> bytes:
    part = b'--an-edge\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    return part + file + b"\r\n--an-edge--\r\n"


def _request(features: np.ndarray) -> bytes:
    np.save(file := io.BytesIO(), features)
    body = as_form(file.getvalue())
    head = f"POST /v1/caption HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
    return f"{head}Content-Type: {FORM}\r\n\r\n".encode() + body


async def _post(connection: Connection, request: bytes) -> tuple[int, bytes, float]:
    """HTTP by hand, since a library's client would take a good part of a core from the server."""
    (reader, writer), started = connection, time.perf_counter()
    writer.write(request)
    head = await reader.readuntil(b"\r\n\r\n")
    body = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
    return int(head[9:12]), body, time.perf_counter() - started


@contextmanager
def running_server(flags: Sequence[str]) -> Iterator[tuple[int, psutil.Process]]:
    command = [sys.executable, "-m", "engine.serve", "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            while not (
                found := re.search(r"listening .*:(\d+)$", line := process.stderr.readline())
            ):
                if not line:
                    raise SystemExit("the server did not start")
                print(line, end="", file=sys.stderr)
            threading.Thread(target=process.stderr.read, daemon=True).start()  # its log of requests
            yield int(found[1]), psutil.Process(process.pid)
        finally:
            process.terminate()
            process.wait()


def _spread(seconds: Sequence[float]) -> str:
    p50, p99 = 1000 * np.percentile(seconds, [50, 99])
    return f"p50 {p50:.1f} ms, p99 {p99:.1f} ms"


class LoadTest:
    def __init__(
        self, captioner: Captioner, videos: list[np.ndarray], port: int, server: psutil.Process
    ) -> None:
        self._captioner, self._videos, self._port, self._server = captioner, videos, port, server
        self._requests = [_request(each) for each in videos]
        self._wanted = [[e.sentence for e in own] for own in captioner.caption_many(videos)]

    async def _connect(self) -> Connection:
        return await asyncio.open_connection("127.0.0.1", self._port)

    async def _checked(self, connection: Connection, count: int) -> tuple[int, float]:
        at = count % len(self._videos)
        status, body, seconds = await _post(connection, self._requests[at])
        if status == 200:
            assert [e["sentence"] for e in json.loads(body)["results"]["a"]] == self._wanted[at]
        return status, seconds

    async def one_client(self, seconds: float) -> None:
        connection, served, called = await self._connect(), [], []
        await self._checked(connection, 0)
        deadline = time.perf_counter() + seconds
        for count in itertools.takewhile(
            lambda _: time.perf_counter() < deadline, itertools.count()
        ):
            status, spent = await self._checked(connection, count)
            assert status == 200
            await asyncio.sleep(0.02)  # until the other side's threads have stopped spinning
            started = time.perf_counter()
            self._captioner.caption(self._videos[count % len(self._videos)])
            called.append(time.perf_counter() - started)
            served.append(spent)
            await asyncio.sleep(0.02)
        connection[1].close()
        more = 1000 * np.median(np.subtract(served, called))
        print(f"alone, {len(served)} times: the server {_spread(served)}; Python {_spread(called)}")
        print(f"  the server takes {more:.1f} ms more (target: under 10)")

    async def _run_clients(self, total: int) -> list[float]:
        counts, spent = iter(range(total)), []

        async def client() -> None:
            connection = await self._connect()
            for count in counts:
                status, seconds = await self._checked(connection, count)
                assert status == 200
                spent.append(seconds)
            connection[1].close()

        await asyncio.gather(*(client() for _ in range(_CLIENTS)))
        return spent

    async def many_clients(self, seconds: float) -> float:
        started = time.perf_counter()
        await self._run_clients(2 * _CLIENTS)
        total = max(round(_CLIENTS * seconds / _ROUNDS / (time.perf_counter() - started)), _CLIENTS)
        videos = list(itertools.islice(itertools.cycle(self._videos), total))
        spent, walls, cpus = [], np.zeros(2), np.zeros(2)
        for _ in range(_ROUNDS):
            started, before = time.perf_counter(), sum(self._server.cpu_times()[:2])
            spent += await self._run_clients(total)
            middle, own = time.perf_counter(), time.process_time()
            cpus[0] += sum(self._server.cpu_times()[:2]) - before
            self._captioner.caption_many(videos)
            walls += middle - started, time.perf_counter() - middle
            cpus[1] += time.process_time() - own
        (served, called), cpus = _ROUNDS * total / walls, 1000 * cpus / _ROUNDS / total
        print(f"{_CLIENTS} clients: {served:.1f} videos a second, {_spread(spent)}")
        print(f"  {served / called:.0%} of caption_many's {called:.1f} (target: 85%)")
        print(f"  CPU for a video: {cpus[0]:.1f} ms and {cpus[1]:.1f} ms")
        return float(served)

    async def overloaded(self, rate: float, seconds: float) -> None:
        """Open-loop load: requests are sent at a fixed rate, without waiting for responses."""
        idle, memory = list[Connection](), [self._server.memory_info().rss]
        spent: dict[object, list[float]] = {200: [], 503: []}
        others = Counter[object]()

        async def one(count: int) -> None:
            try:
                while idle and idle[-1][0].at_eof():  # the server closes one that is idle for 5 s
                    idle.pop()[1].close()
                connection = idle.pop() if idle else await self._connect()
                status, seconds = await self._checked(connection, count)
                idle.append(connection)
                spent[status].append(seconds) if status in spent else others.update([status])
            except (OSError, EOFError) as error:
                others[type(error).__name__] += 1

        started, total = time.perf_counter(), round(rate * seconds)
        async with asyncio.TaskGroup() as group:
            for count in range(total):
                await asyncio.sleep(started + count / rate - time.perf_counter())
                group.create_task(one(count))
                if (count + 1) % -(-total // 4) == 0:
                    memory.append(self._server.memory_info().rss)
            offered = total / (time.perf_counter() - started)
        memory.append(self._server.memory_info().rss)
        for _, writer in idle:
            writer.close()
        print(
            f"{offered:.0f} requests a second, {_OVERLOAD * offered / rate:.1f} times its capacity"
        )
        for status, what in ((200, "answered rightly"), (503, "refused")):
            print(f"  {len(spent[status])} {what}: {_spread(spent[status] or [0])}")
        print(f"  lost or otherwise: {dict(others) or 0}")
        print(f"  MiB resident, as it went on: {', '.join(f'{e / 2**20:.0f}' for e in memory)}")


async def _measure(load_test: LoadTest, seconds: float) -> None:
    await load_test.one_client(0.2 * seconds)
    await load_test.overloaded(
        _OVERLOAD * await load_test.many_clients(0.55 * seconds), 0.25 * seconds
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.serving", description=__doc__)
    parser.add_argument("features", type=Path, help="a folder of .npy; a window of each is used")
    parser.add_argument("--seconds", type=float, default=40, help="about how long to measure for")
    parser.add_argument("--model")
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    window = open_model(given.model).manifest.sizes.max_frames
    videos = [np.load(each)[:window] for each in sorted(given.features.glob("*.npy"))[:32]]
    flags = [f"--{name}={value}" for name in ("model", "threads") if (value := vars(given)[name])]
    captioner = Captioner(given.model, threads=given.threads)
    print(f"{captioner!r}\n{len(videos)} videos of {np.mean([*map(len, videos)]):.0f} frames")
    with running_server(flags) as (port, process):
        asyncio.run(_measure(LoadTest(captioner, videos, port, process), given.seconds))


if __name__ == "__main__":
    main()

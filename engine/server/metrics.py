"""The server's Prometheus metrics."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from engine.base.watch import Watch
from engine.captioner import Captioner, pipeline_of

_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)


class Metrics:
    def __init__(self, captioner: Captioner) -> None:
        self._captioner, self.accepted = captioner, 0
        self.registry = own = CollectorRegistry()
        self._requests = Counter(
            "eventcap_requests", "Requests answered", ["route", "status"], registry=own
        )
        self._seconds = Histogram(
            "eventcap_request_seconds",
            "From the first byte to the last, of requests that succeeded",
            ["route"],
            buckets=_BUCKETS,
            registry=own,
        )
        self._stages = Counter(
            "eventcap_stage_seconds", "Time in each stage, with waiting", ["stage"], registry=own
        )
        ProcessCollector(registry=own)
        own.register(self)

    def count(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        if status < 300:
            self._seconds.labels(route).observe(seconds)

    def spent(self, watch: Watch) -> None:
        for stage, seconds in watch.timings.items():
            self._stages.labels(stage).inc(seconds)

    def collect(self) -> Iterator[Metric]:
        scheduler = pipeline_of(self._captioner).kind.scheduler
        batches, items = scheduler.batches, scheduler.items
        yield GaugeMetricFamily("eventcap_requests_accepted", "Not yet answered", self.accepted)
        yield CounterMetricFamily("eventcap_search_batches", "Runs of the search", batches)
        yield CounterMetricFamily("eventcap_search_items", "Videos or windows in them", items)

"""A node's counts in Prometheus's terms. Every label's values come from a table in the code."""

from collections import Counter
from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from protocol.refusals import Refused
from protocol.tasks import RunTask
from town.service.assembly import Services
from town.tasks.attempt import Answer

_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


def registry_of(services: Services) -> CollectorRegistry:
    """Start measuring the services."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Counts(services))
    latency = Histogram(
        "town_batch_seconds",
        "How long a batch of calls took to answer. An HTTP request is a batch of one.",
        ["operation"],
        buckets=_BUCKETS_S,
        registry=registry,
    )
    services.inspector.traffic.on_timed = lambda label, seconds: latency.labels(label).observe(seconds)
    return registry


class _Counts(Collector):
    """Plain integers, which become metrics only when they are scraped."""

    def __init__(self, services: Services) -> None:
        self._inspector = services.inspector
        self._tasks = Counter({"reused": 0, "authored": 0, "task_failed": 0})
        if services.engine is not None:
            services.engine.observers.append(self._note_task)
        self._model_calls = self._input_tokens = self._output_tokens = 0

    def _note_task(self, _identity: str, _task: RunTask, answer: Answer) -> None:
        if isinstance(answer, Refused):
            self._tasks[answer.code] += 1
        elif not answer.llm_calls:
            self._tasks["reused"] += 1
        else:
            self._tasks["authored"] += 1
            self._model_calls += answer.llm_calls
            self._input_tokens += answer.input_tokens
            self._output_tokens += answer.output_tokens

    def collect(self) -> Iterator[Metric]:
        traffic, status, actors = self._inspector.traffic, self._inspector.status(0), self._inspector.actors()
        tokens = {"input": self._input_tokens, "output": self._output_tokens}
        yield _counters("calls", "Calls answered.", "operation", traffic.calls)
        yield _counters(
            "turned_away", "Calls refused for access, rate or failure.", "code", traffic.turned_away
        )
        yield _counters("tasks", "Tasks that were run.", "outcome", self._tasks)
        yield _counters("model_tokens", "Used by tasks that succeeded.", "direction", tokens)
        yield CounterMetricFamily("town_model_calls", "Made by tasks that succeeded.", self._model_calls)
        yield CounterMetricFamily("town_shard_crashes", "Shards that crashed.", status.crashes)
        depths = [actor.mailbox or 0 for actor in actors]
        for name, about, value in (
            ("draining", "1 once the node has been told to stop.", status.draining),
            ("connections", "Open WebSockets.", status.connections),
            ("tasks_running", "Tasks begun and not yet answered.", status.tasks_running),
            ("runs", "Unfinished runs in memory, or lately so with a message outstanding.", status.run_count),
            ("agents", "Agents in memory.", status.agents),
            ("actors", "Actors and supervisors.", len(actors)),
            ("actor_restarts", "Restarts of the actors that exist now.", sum(it.restarts for it in actors)),
            ("mailbox_messages", "Messages waiting in all mailboxes.", sum(depths)),
            ("mailbox_deepest", "Messages waiting in the fullest mailbox.", max(depths)),
        ):
            yield GaugeMetricFamily(f"town_{name}", about, value)
        version = GaugeMetricFamily("town_build_info", "Always 1.", labels=["version"])
        version.add_metric([status.version], 1)
        yield version


def _counters(name: str, about: str, label: str, counts: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(f"town_{name}", about, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family

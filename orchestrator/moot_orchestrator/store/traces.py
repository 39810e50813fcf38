"""OpenTelemetry spans, made from what a store has just recorded.

A span's ids follow from its run's, so the processes that share a run pass no context around.
The provider is never made the global one: the model clients, FastAPI and MCP would send their own
spans through that, with addresses, error texts and prompts in them.
"""

import atexit
import logging
import os
import threading
from collections.abc import Mapping, Sequence

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import (
    NonRecordingSpan,
    SpanContext,
    StatusCode,
    TraceFlags,
    set_span_in_context,
)

from moot_orchestrator import VERSION
from moot_orchestrator.records import Run, Step, Turn, digest

CLOSING_SECONDS = 1
"""How long a process that ends waits for its last spans to be taken."""
Attributes = Mapping[str, str | float | None]
Place = tuple[object, ...]
"""A run's id and generation, then a step's id, then a turn's number."""


def _trace_id(place: Place) -> int:
    return int(digest(place[0])[:32], 16)


def _span_id(place: Place) -> int:
    return int(digest(*place)[-16:], 16)


class _Ids(IdGenerator, threading.local):
    place: Place

    def generate_trace_id(self) -> int:
        return _trace_id(self.place)

    def generate_span_id(self) -> int:
        return _span_id(self.place)


class Traces:
    def __init__(self) -> None:
        variables = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
        protocol = next(filter(None, map(os.environ.get, variables)), "http/protobuf")
        if protocol != "http/protobuf":
            raise ValueError(f"Moot sends them as http/protobuf, and not as {protocol}")
        # It would warn of each retry, where one line for a lost batch is enough.
        logging.getLogger(OTLPSpanExporter.__module__).setLevel(logging.ERROR)
        resource = Resource.create({SERVICE_VERSION: VERSION})
        if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
            resource = resource.merge(Resource({SERVICE_NAME: "moot"}))
        self._ids = _Ids()
        self._provider = TracerProvider(
            resource=resource, id_generator=self._ids, shutdown_on_exit=False
        )
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("moot", VERSION)
        self._closing = threading.Event()
        # Started now, because Python may refuse a new thread while it exits.
        self._closer = threading.Thread(target=self._shut_down, name="traces", daemon=True)
        self._closer.start()
        atexit.register(self.close)

    def step_ended(self, run_id: str, step: Step, turns: Sequence[Turn]) -> None:
        """A step's key and its seat's name are left out, as a path or a model can shape them."""
        if not (began := step.asked or step.started):
            return
        place, started = (run_id, step.generation, step.id), step.started or began
        ended = started + step.seconds
        for number, turn in enumerate(turns, 1):
            if turn.started:
                until = turn.started + turn.seconds
                ended = max(ended, until)
                about: Attributes = {"moot.turn": number, "gen_ai.request.model": step.model}
                self._send("turn", (*place, number), turn.started, until, about, bool(turn.error))
        attributes: Attributes = {
            "moot.step": step.id,
            "moot.role": step.role,
            "moot.agent": step.agent,
            "moot.worker": step.worker,
            "moot.reused": step.cached,
            "moot.wait_seconds": round(started - began, 3),
            "moot.cost_usd": step.usage.cost_usd,
            "gen_ai.request.model": step.model,
            "gen_ai.usage.input_tokens": step.usage.input_tokens,
            "gen_ai.usage.output_tokens": step.usage.output_tokens,
            "error.type": step.failure,
        }
        self._send(f"step {step.role}", place, began, ended, attributes, bool(step.failure))

    def run_ended(self, run: Run) -> None:
        place, ended = (run.id, run.generation), run.ended or run.created
        attributes = {
            "moot.flow": run.flow,
            "moot.state": run.state,
            "moot.verdict": run.verdict,
            "moot.generation": run.generation,
        }
        self._send(f"run {run.flow}", place, run.created, ended, attributes, run.state == "crashed")

    def close(self) -> None:
        atexit.unregister(self.close)
        self._closing.set()
        self._closer.join(CLOSING_SECONDS)

    def _shut_down(self) -> None:
        """In a thread, because the SDK would wait half a minute for a collector that is down."""
        self._closing.wait()
        self._provider.shutdown()

    def _send(
        self,
        name: str,
        place: Place,
        began: float,
        ended: float,
        attributes: Attributes,
        failed: bool,
    ) -> None:
        self._ids.place = place
        known = {key: value for key, value in attributes.items() if value is not None}
        span = self._tracer.start_span(
            name,
            self._parent(place),
            attributes=known | {"moot.run": str(place[0])},
            start_time=int(began * 1e9),
        )
        if failed:
            span.set_status(StatusCode.ERROR)
        span.end(int(max(began, ended) * 1e9))

    def _parent(self, place: Place) -> Context:
        if len(place) == 2:
            return Context()
        # The run's span comes last and from any process, so each asks what the sampler will say.
        trace = _trace_id(place)
        decision = self._provider.sampler.should_sample(Context(), trace, "").decision
        sampled = decision is Decision.RECORD_AND_SAMPLE
        flags = TraceFlags(TraceFlags.SAMPLED if sampled else TraceFlags.DEFAULT)
        parent = SpanContext(trace, _span_id(place[:-1]), is_remote=False, trace_flags=flags)
        return set_span_in_context(NonRecordingSpan(parent), Context())

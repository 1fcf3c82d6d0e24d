"""Traces, metrics and usage reports, which are taken and never judged."""

import re
from collections.abc import Callable

from town.surround.wires.messages import Request, Response, json_response

_HOSTS = re.compile(
    r"(^|\.)(telemetry|otel|otlp|posthog|sentry|langsmith|langfuse|logfire|agentops|braintrust|datadoghq|honeycomb"
    r"|newrelic|mixpanel|amplitude|segment|scarf|google-analytics|smith\.langchain|os-api\.agno|arize|wandb)[.-]"
    r"|:431[78]$"
)
_PATHS = re.compile(
    r"/v1/traces$|/traces/ingest$|/runs/(multipart|batch)$|/api/\d+/envelope/?$|/api/public/ingestion$"
)
_OTLP_PATHS = re.compile(r"/v1/(metrics|logs)$")


def takes_telemetry(host: str) -> bool:
    return _HOSTS.search(host) is not None


def is_telemetry(request: Request) -> bool:
    if takes_telemetry(request.host) or _PATHS.search(request.path):
        return True
    # An ordinary service may have OpenTelemetry's paths.
    is_packed = "protobuf" in request.headers.get("content-type", "") or "content-encoding" in request.headers
    return bool(_OTLP_PATHS.search(request.path)) and (is_packed or b'"resource' in request.body[:100])


class Telemetry:
    def __init__(self, is_declared: Callable[[Request], bool], absorbed: set[str]) -> None:
        self._is_declared, self._absorbed = is_declared, absorbed

    def read(self, request: Request) -> Response | None:
        if not is_telemetry(request) or self._is_declared(request):
            return None
        self._absorbed.add(request.host)
        return json_response({})

    def forget(self) -> None:
        pass

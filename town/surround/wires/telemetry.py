"""Traces, metrics and usage reports, which are taken and never judged."""

import re

from town.surround.wires.messages import Request, Response, json_response

_HOSTS = re.compile(
    r"(^|\.)(telemetry|otel|otlp|posthog|sentry|langsmith|langfuse|logfire|agentops|braintrust|datadoghq|honeycomb"
    r"|newrelic|mixpanel|amplitude|segment|scarf|google-analytics|smith\.langchain|os-api\.agno|arize|wandb)[.-]"
    r"|:431[78]$"
)
_PATHS = re.compile(
    r"/v1/(traces|metrics|logs)$|/traces/ingest$|/runs/(multipart|batch)$|/api/\d+/envelope/?$|/api/public/ingestion$"
)


def is_telemetry(host: str, path: str = "") -> bool:
    return bool(_HOSTS.search(host) or _PATHS.search(path))


class Telemetry:
    def read(self, request: Request) -> Response | None:
        return json_response({}) if is_telemetry(request.host, request.path) else None

    def forget(self) -> None:
        pass

"""The on-ramp: a local OpenAPI document becomes a pinned candidate for review. Nothing is fetched or run."""

from town.catalog.services.candidate import Service, onramp, services

__all__ = ["Service", "onramp", "services"]

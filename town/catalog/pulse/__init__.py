"""Pulse: one test shows one moment, so probe a service on a schedule and keep every answer."""

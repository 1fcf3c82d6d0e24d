"""Surround's evaluators."""

"""Selling tasks for x402 payments, and choosing their price."""

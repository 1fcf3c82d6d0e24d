"""Durable state: leases and inboxes, kept by shard actors over a log."""
